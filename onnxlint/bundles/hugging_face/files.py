"""The files beside the models, each read once."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from onnxlint.bundles.bundle import Unread
from onnxlint.bundles.hugging_face.json_files import Entry, Malformed, absent, read_json, read_text

JSON_NAMES = (
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
)
SENTENCEPIECE_NAMES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model")
NAMES = frozenset({*JSON_NAMES, *SENTENCEPIECE_NAMES, "vocab.txt"})


class Stated(NamedTuple):
    """A number that a file states, and the entry that it follows from."""

    value: int
    entry: Entry


def stated(entry: Entry, lowest: int = 1) -> Stated | None:
    """None for a number below `lowest`, by which these files mean "none"."""
    value = entry.of(int)
    return None if value is None or value < lowest else Stated(value, entry)


class Files:
    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = {os.path.basename(path): path for path in paths}
        self.unread: list[Unread] = []
        self._parsed: dict[str, Entry] = {}

    def json(self, name: str) -> Entry:
        """False if the file is absent or malformed."""
        if name not in self._parsed:
            try:
                is_there = name in self.paths
                self._parsed[name] = read_json(self.paths[name], self.unread) if is_there else absent()
            except Malformed as problem:
                self._parsed[name] = absent()
                self.pass_over(name, str(problem))
        return self._parsed[name]

    def text(self, name: str) -> str | None:
        try:
            return read_text(self.paths[name]) if name in self.paths else None
        except Malformed as problem:
            self.pass_over(name, str(problem))
            return None

    def pass_over(self, name: str, reason: str) -> None:
        self.unread.append(Unread(self.paths[name], f"`{name}` was not read: {reason}"))
