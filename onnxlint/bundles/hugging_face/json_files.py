"""Reads JSON at the standard parser's speed, and finds the line of a value only when a finding needs it."""

from __future__ import annotations

import json
import os
import re
import stat
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from onnxlint import limits
from onnxlint.bundles.bundle import Spot, Unread
from onnxlint.text import decode_text

T = TypeVar("T")
Key = str | int

_MOST_REFUSALS = 5
_BETWEEN_VALUES = re.compile(r"[ \t\r\n,:]*")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_KINDS: dict[type, str] = {
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a fraction",
}


class Malformed(Exception):
    """The message completes "it was not read: ..."."""


class Document(NamedTuple):
    path: str
    text: str
    unread: list[Unread]
    """Where values of the wrong type are noted."""
    refused: set[tuple[Key, ...]]


class Entry:
    """A value of a JSON file. One that is absent or null is false, and so is all below it."""

    def __init__(self, document: Document, keys: tuple[Key, ...], raw: Any) -> None:
        self._document = document
        self._keys = keys
        self.raw = raw

    def __bool__(self) -> bool:
        return self.raw is not None

    def __getitem__(self, key: Key) -> Entry:
        if isinstance(key, int):
            items = self.of(list) or []
            raw = items[key] if key < len(items) else None
        else:
            raw = (self.of(dict) or {}).get(key)
        return Entry(self._document, (*self._keys, key), raw)

    def __iter__(self) -> Iterator[Entry]:
        """The items of a list, the values of an object, or else the one value itself."""
        if isinstance(self.raw, list | dict):
            keys = self.raw if isinstance(self.raw, dict) else range(len(self.raw))
            yield from (self[key] for key in keys)
        elif self:
            yield self

    @property
    def key(self) -> Key:
        return self._keys[-1]

    @property
    def name(self) -> str:
        """`truncation.max_length`, without the positions in lists."""
        return ".".join(key for key in self._keys if isinstance(key, str))

    @property
    def file(self) -> str:
        return self._document.path

    @property
    def spot(self) -> Spot:
        text = self._document.text
        start = _skip(text, 0)
        for key in self._keys:
            # Of two equal keys the last counts, as it does for the parser.
            starts = [at for member, at in _members(text, start) if member == key]
            if not starts:
                break
            start = starts[-1]
        return Spot(self.file, text.count("\n", 0, start) + 1)

    def of(self, kind: type[T]) -> T | None:
        """The value, if it has this type. Another type is noted as unread."""
        raw: Any = self.raw
        if kind is int and type(raw) is float and raw.is_integer():
            raw = int(raw)
        if type(raw) is kind:
            return raw
        if raw is not None:
            self.refuse(f"is {_KINDS[type(raw)]}, not {_KINDS[kind]}")
        return None

    def refuse(self, complaint: str) -> None:
        document = self._document
        if self._keys in document.refused or len(document.refused) > _MOST_REFUSALS:
            return
        document.refused.add(self._keys)
        # Finding a line takes a pass over the file, so a file full of such values gets a few notes only.
        reason = "more of its values have the wrong type, and were passed over"
        if len(document.refused) <= _MOST_REFUSALS:
            reason = f"`{self.name}` on line {self.spot.line} {complaint}, so it was passed over"
        document.unread.append(Unread(self.file, reason))


def absent() -> Entry:
    return Entry(Document("", "", [], set()), (), None)


def read_json(path: str, unread: list[Unread]) -> Entry:
    """The object that a file holds. Raises `Malformed`."""
    text = read_text(path)
    if _depth(text) > limits.JSON_DEPTH:
        raise Malformed(f"it is nested more than {limits.JSON_DEPTH} deep")
    try:
        raw = json.loads(text)
    except json.JSONDecodeError as error:
        raise Malformed(f"line {error.lineno}, column {error.colno} is not JSON: {error.msg}") from error
    except ValueError as error:
        raise Malformed("it holds a number with thousands of digits") from error
    if not isinstance(raw, dict):
        raise Malformed(f"it holds {_KINDS.get(type(raw), 'null')}, not an object")
    return Entry(Document(path, text, unread, set()), (), raw)


def read_text(path: str) -> str:
    """Raises `Malformed`."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise Malformed("it is no regular file")
        if status.st_size > limits.BUNDLED_BYTES:
            raise Malformed(f"it is larger than {limits.BUNDLED_BYTES >> 20} MiB")
        with open(path, "rb") as file:
            data = file.read(limits.BUNDLED_BYTES)
    except OSError as error:
        raise Malformed(error.strerror or "it cannot be opened") from error
    if data.startswith(b"version https://git-lfs"):
        raise Malformed("it is a Git LFS pointer; fetch the file with `git lfs pull`")
    try:
        return decode_text(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Malformed(f"line {line} is not UTF-8") from error


def _depth(text: str) -> int:
    """Counted before parsing, since the parser recurses."""
    plain = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(plain.translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    brackets = marks[~(np.logical_xor.accumulate(is_quote) | is_quote)]
    steps = np.where(np.isin(brackets, tuple(b"[{")), np.int8(1), np.int8(-1))
    return int(np.cumsum(steps, dtype=np.int32).max(initial=0))


def _skip(text: str, position: int) -> int:
    found = _BETWEEN_VALUES.match(text, position)
    return found.end() if found else position


def _members(text: str, start: int) -> Iterator[tuple[Key, int]]:
    """Where each value of an object or a list begins. The text is known to be valid."""
    if text[start] not in "[{":
        return
    parse = json.JSONDecoder().raw_decode
    position, index = _skip(text, start + 1), 0
    while text[position] not in "]}":
        key: Key = index
        if text[start] == "{":
            key, end = parse(text, position)
            position = _skip(text, end)
        yield key, position
        position, index = _skip(text, parse(text, position)[1]), index + 1
