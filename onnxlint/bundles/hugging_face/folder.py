"""The bundle: models, in a folder or in its `onnx/`, and the files that say how they are fed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

from onnxlint.bundles.bundle import Bundle, Unread
from onnxlint.bundles.hugging_face.files import JSON_NAMES, NAMES, Files, Stated, stated
from onnxlint.bundles.hugging_face.json_files import Entry
from onnxlint.bundles.hugging_face.parts import Part, PartKind, part_at
from onnxlint.bundles.hugging_face.preprocessor import Made, made_by_preprocessor
from onnxlint.bundles.hugging_face.tokenizer import Tokenizer


class Folder(Bundle):
    def __init__(self, models: Sequence[str], files: Sequence[str]) -> None:
        super().__init__(models, files)
        self.parts = sorted(
            map(part_at, models), key=lambda part: (len(part.precision), part.kind, part.path)
        )
        """The plainest precision first."""
        self._files = Files(files)
        self.tokenizer = Tokenizer(self._files)

    @classmethod
    def among(cls, paths: Sequence[str]) -> Iterator[Self]:
        models: dict[str, list[str]] = {}
        files: dict[str, list[str]] = {}
        for path in paths:
            folder, name = os.path.split(path)
            if name in NAMES:
                files.setdefault(folder, []).append(path)
            elif name.lower().endswith(".onnx") and not name.startswith("._"):
                models.setdefault(folder, []).append(path)
        for folder in sorted({*files, *models}):
            own = models.get(folder, [])
            if folder in files:
                if found := [*own, *models.get(os.path.join(folder, "onnx"), [])]:
                    yield cls(found, files[folder])
            elif os.path.basename(folder) != "onnx" or os.path.dirname(folder) not in files:
                above = _files_above(folder)
                if above or any(part.is_decoder and "_model" in part.stem for part in map(part_at, own)):
                    yield cls(own, above)

    @property
    def unread(self) -> Sequence[Unread]:
        for name in JSON_NAMES:
            self._files.json(name)
        return list(dict.fromkeys(self._files.unread))

    @property
    def config(self) -> Entry:
        return self._files.json("config.json")

    @property
    def generation_config(self) -> Entry:
        return self._files.json("generation_config.json")

    @cached_property
    def preprocessed(self) -> Sequence[Made]:
        return made_by_preprocessor(self._files)

    def token_ids(self, name: str) -> list[Stated]:
        """What generation takes for `eos_token_id` or its like."""
        entry = self.generation_config[name] or self.config[name] or self.config["text_config"][name]
        return [number for item in entry if (number := stated(item, lowest=0))]

    @property
    def has_two_vocabularies(self) -> bool:
        """Whether the decoder writes in other tokens than the encoder reads, such as codes of audio."""
        config = self.config
        source = config["src_vocab_size"] or config["encoder"]["vocab_size"] or config["vocab_size"]
        target = config["tgt_vocab_size"] or config["decoder"]["vocab_size"] or config["decoder_vocab_size"]
        return bool(target) and target.raw != source.raw

    def partner(self, part: Part, kind: PartKind) -> Part | None:
        """The part of that kind at the same precision; failing that, the unconverted one beside it."""
        others = {other.precision: other for other in reversed(self.parts) if other.kind == kind}
        return others.get(part.precision) or others.get(part.precision[:1])


def _files_above(folder: str) -> list[str]:
    """Where `onnx/` itself was given, its repository's files are not among the paths."""
    if os.path.basename(os.path.abspath(folder)) != "onnx":
        return []
    paths = (os.path.normpath(os.path.join(folder, os.pardir, name)) for name in sorted(NAMES))
    return list(filter(os.path.isfile, paths))
