"""Which part of a pipeline a model is, and at which precision, by the name of its file."""

from __future__ import annotations

import re
from enum import StrEnum, auto
from pathlib import PurePath
from typing import NamedTuple


class PartKind(StrEnum):
    MODEL = auto()
    ENCODER = auto()
    EMBEDDER = auto()  # turns tokens into `inputs_embeds`
    DECODER = auto()
    DECODER_WITH_PAST = auto()
    MERGED_DECODER = auto()
    OTHER = auto()


_KINDS = {
    "model": PartKind.MODEL,
    "text_model": PartKind.MODEL,
    "encoder_model": PartKind.ENCODER,
    "encoder": PartKind.ENCODER,
    "text_encoder": PartKind.ENCODER,
    "embed_tokens": PartKind.EMBEDDER,
    "decoder_model": PartKind.DECODER,
    "decoder": PartKind.DECODER,
    "decoder_with_past_model": PartKind.DECODER_WITH_PAST,
    "decoder_with_past": PartKind.DECODER_WITH_PAST,
    "decoder_model_merged": PartKind.MERGED_DECODER,
    "decoder_merged": PartKind.MERGED_DECODER,
}
_PRECISION = re.compile(
    r"(b?fp?|float|q?u?int|bnb|o)\d+|q\d\w*|quant(ized)?|opt(imized)?|avx\d*|vnni|arm64", re.IGNORECASE
)


class Part(NamedTuple):
    path: str
    kind: PartKind
    stem: str
    """Equal for the precisions of one part."""
    precision: tuple[str, ...]
    """Equal for the parts that were converted together: their folder, and the words that end their names."""

    @property
    def name(self) -> str:
        return PurePath(self.path).name

    @property
    def is_decoder(self) -> bool:
        return self.kind in (PartKind.DECODER, PartKind.DECODER_WITH_PAST, PartKind.MERGED_DECODER)


def part_at(path: str) -> Part:
    file = PurePath(path)
    words = re.split(r"[._-]", file.stem)
    end = len(words)
    while end > 1 and _PRECISION.fullmatch(words[end - 1]):
        end -= 1
    stem = "_".join(words[:end])
    if stem not in _KINDS:
        # Whatever follows one of Optimum's own names tells a variant of that part.
        own = (name for name in _KINDS if "_model" in name and stem.startswith(f"{name}_"))
        stem = max(own, key=len, default=stem)
    suffix = words[stem.count("_") + 1 :]
    return Part(path, _KINDS.get(stem, PartKind.OTHER), stem, (str(file.parent), *suffix))
