"""The ids that a tokenizer gives, and the lengths at which it cuts and pads."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from enum import StrEnum, auto
from functools import cached_property
from typing import NamedTuple

from onnxlint.bundles.bundle import Spot
from onnxlint.bundles.hugging_face.files import SENTENCEPIECE_NAMES, Files, Stated, stated
from onnxlint.bundles.hugging_face.json_files import Entry

# transformers writes 1e30 for "no limit", and others the largest int32.
_ENDLESS = 10**9
_SPECIAL = (
    *(f"{role}_token" for role in ("bos", "eos", "unk", "mask", "cls", "sep")),
    "additional_special_tokens",
)


class TokenKind(StrEnum):
    WORD = auto()  # ordinary text gives it
    INSERTED = auto()  # the tokenizer pads or frames a text with it
    SPECIAL = auto()  # only a text that spells it out gives it
    SUPERSEDED = auto()  # transformers reads a newer file, which lacks it


class Token(NamedTuple):
    id: int
    text: str
    kind: TokenKind
    place: Entry | Spot

    @property
    def spot(self) -> Spot:
        return self.place if isinstance(self.place, Spot) else self.place.spot


class _Vocabulary(NamedTuple):
    ids: Mapping[str, int]
    place: Entry | str
    """The list or the object that holds it, or a file with a token on each line."""

    def place_of(self, text: str) -> Entry | Spot:
        if isinstance(self.place, str):
            return Spot(self.place, self.ids[text] + 1)
        return self.place[text if isinstance(self.place.raw, dict) else self.ids[text]]


class Tokenizer:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._beyond: dict[int, list[Token]] = {}

    @property
    def exists(self) -> bool:
        return bool(self._vocabulary.ids or self._added)

    def beyond(self, rows: int) -> list[Token]:
        """The tokens with an id from `rows` on, in order."""
        if rows not in self._beyond:
            words = self._vocabulary
            found = {
                number: Token(number, text, self._kind(text, False), words.place_of(text))
                for text, number in words.ids.items()
                if number >= rows
            }
            found |= {token.id: token for token in self._added if token.id >= rows}
            self._beyond[rows] = [found[number] for number in sorted(found)]
        return self._beyond[rows]

    def id_of(self, role: str) -> Stated | None:
        """That of `eos_token` or its like."""
        for text, entry in self._named(role):
            number = next((t.id for t in self._added if t.text == text), self._vocabulary.ids.get(text))
            if number is not None:
                return Stated(number, entry)
        return None

    @property
    def truncations(self) -> list[Stated]:
        """sentence-transformers reads the first, the tokenizers library the second, and transformers the last."""
        config = self._files.json("tokenizer_config.json")
        entries = (
            self._files.json("sentence_bert_config.json")["max_seq_length"],
            self._files.json("tokenizer.json")["truncation"]["max_length"],
            config["model_max_length"] or config["max_len"],
        )
        finite = (entry for entry in entries if entry.raw != float("inf"))
        return [length for length in map(stated, finite) if length and length.value < _ENDLESS]

    @property
    def padding(self) -> Stated | None:
        """The length to which it pads every text."""
        strategy = self._files.json("tokenizer.json")["padding"]["strategy"]
        length = stated(strategy["Fixed"]) if isinstance(strategy.raw, dict) else None
        return length if length and length.value < _ENDLESS else None

    @cached_property
    def _vocabulary(self) -> _Vocabulary:
        files = self._files
        if whole := files.json("tokenizer.json"):
            if vocabulary := whole["model"]["vocab"]:
                return _from_json(vocabulary)
            files.pass_over("tokenizer.json", "it has no `model.vocab`, so its kind of tokenizer is unknown")
        if vocabulary := files.json("vocab.json"):
            return _from_json(vocabulary)
        if (text := files.text("vocab.txt")) is not None:
            lines = enumerate(re.split(r"\r\n?|\n", text))
            return _Vocabulary({line: number for number, line in lines if line}, files.paths["vocab.txt"])
        for name in SENTENCEPIECE_NAMES:
            if name in files.paths:
                files.pass_over(name, "its ids depend on the tokenizer's class; ship `tokenizer.json` too")
        return _Vocabulary({}, "")

    @cached_property
    def _added(self) -> list[Token]:
        """Where several files list a token, the one that is listed last here counts."""
        listed: dict[str, tuple[int, Entry]] = {}
        special: set[str] = set()

        def add(text: str | None, number: int | None, entry: Entry, is_special: bool | None = None) -> None:
            if text is not None and number is not None:
                listed[text] = number, entry
                special.update([text] if is_special else [])

        older = self._files.json("added_tokens.json")
        newer = self._files.json("tokenizer_config.json")["added_tokens_decoder"]
        for entry in older:
            add(str(entry.key), entry.of(int), entry)
        for entry in newer:
            if re.fullmatch(r"[0-9]{1,18}", str(entry.key)):
                add(entry["content"].of(str), int(entry.key), entry, entry["special"].of(bool))
        for entry in self._files.json("tokenizer.json")["added_tokens"]:
            add(entry["content"].of(str), entry["id"].of(int), entry["id"], entry["special"].of(bool))
        tokens = [
            Token(number, text, self._kind(text, text in special), entry)
            for text, (number, entry) in listed.items()
        ]
        if newer:
            tokens = [
                token._replace(kind=TokenKind.SUPERSEDED)
                if listed[token.text][1].file == older.file
                else token
                for token in tokens
            ]
        return [*tokens, *self._appended(tokens), *self._inserted]

    def _appended(self, added: list[Token]) -> Iterator[Token]:
        """transformers gives the next free id to a padding token that no vocabulary has."""
        words, taken = self._vocabulary.ids, {token.text: token.id for token in added}
        for text, entry in list(self._named("pad_token"))[:1]:
            if words and text not in words and text not in taken:
                yield Token(len(words.keys() | taken.keys()), text, TokenKind.INSERTED, entry)

    @cached_property
    def _inserted(self) -> list[Token]:
        """tokenizer.json states their ids again, and uses them without a look at the vocabulary."""
        whole = self._files.json("tokenizer.json")
        pairs = [(whole["padding"]["pad_token"], whole["padding"]["pad_id"])]
        processor = whole["post_processor"]
        for step in processor["processors"] or [processor]:
            pairs += [(step[name][0], step[name][1]) for name in ("cls", "sep")]
            pieces = (piece for template in ("single", "pair") for piece in step[template])
            for name in dict.fromkeys(piece["SpecialToken"]["id"].of(str) for piece in pieces):
                token = step["special_tokens"][name or ""]
                pairs += [(token["id"], number) for number in token["ids"]]
        return [
            Token(number, text.of(str) or "", TokenKind.INSERTED, entry)
            for text, entry in pairs
            if (number := entry.of(int)) is not None
        ]

    @cached_property
    def _kinds(self) -> Mapping[str, TokenKind]:
        config = self._files.json("tokenizer_config.json")
        inserted = [
            "pad_token",
            *(f"{end}_token" for end in ("bos", "eos") if config[f"add_{end}_token"].raw),
        ]
        if not self._files.json("tokenizer.json"):
            inserted += ["cls_token", "sep_token"]
        kinds = {text: TokenKind.SPECIAL for role in _SPECIAL for text, _ in self._named(role)}
        return kinds | {text: TokenKind.INSERTED for role in inserted for text, _ in self._named(role)}

    def _kind(self, text: str, is_special: bool) -> TokenKind:
        return self._kinds.get(text, TokenKind.SPECIAL if is_special else TokenKind.WORD)

    def _named(self, role: str) -> Iterator[tuple[str, Entry]]:
        for file in ("tokenizer_config.json", "special_tokens_map.json"):
            value = self._files.json(file)[role]
            for entry in value if isinstance(value.raw, list) else [value]:
                if text := (entry["content"] if isinstance(entry.raw, dict) else entry).of(str):
                    yield text, entry


def _from_json(vocabulary: Entry) -> _Vocabulary:
    raw = vocabulary.raw
    if isinstance(raw, dict) and all(type(number) is int for number in raw.values()):
        return _Vocabulary(raw, vocabulary)
    if isinstance(raw, list) and all(type(item) is list and item and type(item[0]) is str for item in raw):
        return _Vocabulary({item[0]: number for number, item in enumerate(raw)}, vocabulary)
    vocabulary.refuse("holds neither tokens with their ids nor pieces with their scores")
    return _Vocabulary({}, "")
