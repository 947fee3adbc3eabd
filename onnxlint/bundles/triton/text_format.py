"""Parses protobuf's text format against the schema table. protobuf's own parser keeps no lines of fields."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from enum import StrEnum, auto
from typing import Any, NamedTuple

from onnxlint import limits
from onnxlint.bundles.bundle import Spot
from onnxlint.bundles.triton.blocks import Block, Entry
from onnxlint.bundles.triton.schema import ROOT, Field, schema
from onnxlint.bundles.triton.spelling import meant_field, meant_value
from onnxlint.bundles.triton.tokens import Token, TokenKind, bytes_of, decoded, float_of, integer_of, tokens
from onnxlint.text import closest, quoted

_CLOSERS = {b"{": b"}", b"<": b">"}
_RANGES = {
    "int32": range(-(1 << 31), 1 << 31),
    "int64": range(-(1 << 63), 1 << 63),
    "uint32": range(1 << 32),
    "uint64": range(1 << 64),
}
_TRUTHS = dict.fromkeys(b"true True t 1".split(), True) | dict.fromkeys(b"false False f 0".split(), False)
_BYTE_ORDER_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")
_HELPS = {
    b'"': "close the string on the line where it begins",
    b"'": "close the string on the line where it begins",
    b"/": "begin a comment with `#`",
    b"=": "write `field: value`",
    b"$": "fill in the template before it is served",
}


class ProblemKind(StrEnum):
    MALFORMED = auto()
    MISSPELT = auto()
    UNKNOWN = auto()  # but a later release may have it
    UNREAD = auto()  # beyond a limit, or not to be opened


class Problem(NamedTuple):
    kind: ProblemKind
    spot: Spot
    message: str
    key: str = ""
    help: str | None = None


class Parsed(NamedTuple):
    config: Block
    """As far as it could be read."""
    problems: list[Problem]


class _Stop(Exception):
    """Nothing further can be read. The reason is among the problems."""


def parse(data: bytes, file: str) -> Parsed:
    parser = _Parser(data, file)
    config = Block(Spot(file, 1))
    try:
        if len(data) > limits.PBTXT_BYTES:
            raise parser.beyond(f"it is larger than {limits.PBTXT_BYTES:,} bytes")
        if data.startswith(_BYTE_ORDER_MARKS):
            message, help = "the file begins with a byte order mark", "save it as plain UTF-8"
            raise parser.stop(Problem(ProblemKind.MALFORMED, config.spot, message, "mark", help))
        parser.read_fields(config, schema().messages[ROOT], b"", 0)
    except _Stop:
        assert parser.problems
    return Parsed(config, parser.problems)


class _Parser:
    def __init__(self, data: bytes, file: str) -> None:
        self.problems: list[Problem] = []
        self._file = file
        self._tokens = tokens(data)
        self._token = next(self._tokens)
        self._schema = schema()

    def stop(self, problem: Problem) -> _Stop:
        self.problems.append(problem)
        return _Stop()

    def beyond(self, reason: str) -> _Stop:
        return self.stop(Problem(ProblemKind.UNREAD, Spot(self._file, self._token.line), reason))

    def read_fields(
        self, block: Block, fields: Mapping[str, Field] | None, closer: bytes, depth: int
    ) -> None:
        """`fields` is None inside an unknown field, where only the syntax is checked."""
        if depth > limits.PBTXT_DEPTH:
            raise self.beyond(f"its blocks are nested more than {limits.PBTXT_DEPTH} deep")
        while not self._accept(closer):
            if self._token.kind != TokenKind.NAME:
                help = (
                    f"close the block of line {block.spot.line} with `{closer.decode()}`" if closer else None
                )
                raise self._unexpected("the name of a field", help)
            name = self._advance()
            field = (fields or {}).get(name.text.decode())
            if fields is not None and field is None:
                self._note_unknown_field(name, fields)
            elif fields is not None and field is not None and not field.is_repeated:
                self._note_rivals(block, name, fields)
            self._read_field(block, name, field, depth)
            if not self._accept(b";"):
                self._accept(b",")

    def _read_field(self, block: Block, name: Token, field: Field | None, depth: int) -> None:
        is_scalar = field is not None and field.type not in self._schema.messages
        if not self._accept(b":") and (is_scalar or self._token.text not in (*_CLOSERS, b"[")):
            raise self._unexpected(f"`:` after {name}" if is_scalar else f"`{{` after {name}")
        entries = block.entries.setdefault(name.text.decode(), []) if field else []
        if self._token.text != b"[":
            self._read_value(entries, name, field, name.line, depth)
            return
        if field is not None and not field.is_repeated:
            raise self._unexpected(f"one value for {name}", "leave out the brackets")
        self._advance()
        is_open = not self._accept(b"]")
        while is_open:
            self._read_value(entries, name, field, self._token.line, depth)
            is_open = not self._accept(b"]")
            if is_open and not self._accept(b","):
                raise self._unexpected(
                    "`,` or `]`", f"separate the values of {name} by commas, and end with `]`"
                )
            if is_open and self._token.text == b"]":
                raise self._unexpected("another value", "remove the comma before `]`")

    def _read_value(
        self, entries: list[Entry], name: Token, field: Field | None, line: int, depth: int
    ) -> None:
        fields = self._schema.messages.get(field.type) if field else None
        if self._token.text in _CLOSERS and (field is None or fields is not None):
            block = Block(Spot(self._file, line))
            entries.append(Entry(block, line))
            self.read_fields(block, fields, _CLOSERS[self._advance().text], depth + 1)
        elif fields is not None:
            raise self._unexpected(f"`{{` after {name}", f"its fields are {quoted(fields, 6)}")
        else:
            entries.append(Entry(self._scalar(name, field.type if field else None), line))

    def _scalar(self, name: Token, type: str | None) -> Any:
        if self._token.kind == TokenKind.STRING and type in ("string", None):
            return self._string()
        is_negative = type not in ("string", "bool") and self._accept(b"-")
        token, sign = self._token, -1 if is_negative else 1
        integer, help = integer_of(token), None
        value: Any = None
        if type is None:
            expected, value = "a value", token.kind in (TokenKind.NAME, TokenKind.NUMBER) or None
        elif type == "string":
            expected, help = "a string", "put the text in plain double quotes"
        elif type == "bool":
            expected, value = "`true` or `false`", _TRUTHS.get(token.text)
        elif type in _RANGES:
            expected = f"a whole number ({type})"
            help = "write -1 for a dynamic axis" if name.text in (b"dims", b"shape") else None
            value = sign * integer if integer is not None and sign * integer in _RANGES[type] else None
        elif type in self._schema.enums:
            if integer is not None or (token.kind == TokenKind.NAME and not is_negative):
                return self._enum(name, self._schema.enums[type], integer and sign * integer)
            expected = f"a name such as `{[*self._schema.enums[type]][-1]}`"
        else:
            expected, value = "a number", (number := float_of(token)) and sign * number
        if value is None:
            help = "leave out the quotes" if token.kind == TokenKind.STRING else help
            raise self._unexpected(f"{expected} for {name}", help)
        self._advance()
        return value

    def _string(self) -> str:
        parts = []
        while self._token.kind == TokenKind.STRING:
            if (part := bytes_of(self._token)) is None:
                raise self._unexpected("a string with known escapes", "write a backslash as `\\\\`")
            parts.append(part)
            self._advance()
        return decoded(b"".join(parts))

    def _enum(self, field: Token, values: Mapping[str, int], number: int | None) -> str | None:
        token = self._advance()
        text = token.text.decode()
        found = next((name for name, code in values.items() if code == number or name == text), None)
        if found is None:
            help = f"choose from {quoted(values, 16)}"
            self._note_unknown(token, f"value {token} for {field}", meant_value(text, values), help)
        return found

    def _note_unknown_field(self, name: Token, fields: Collection[str]) -> None:
        text = name.text.decode()
        if homes := self._schema.paths_to(text):
            help = f"move it to {' or '.join(f'`{home}`' for home in homes[:3])}"
        elif near := closest(text, fields):
            help = f"did you mean `{near}`?"
        else:
            help = "remove it"
        self._note_unknown(name, f"field {name}", meant_field(text, fields), help)

    def _note_unknown(self, token: Token, what: str, meant: str | None, help: str) -> None:
        if meant is None:
            self._note(ProblemKind.UNKNOWN, token, f"Triton {self._schema.release} has no {what}", help)
        else:
            self._note(ProblemKind.MISSPELT, token, f"there is no {what}", f"write `{meant}`")

    def _note_rivals(self, block: Block, name: Token, fields: Mapping[str, Field]) -> None:
        text = name.text.decode()
        oneof = fields[text].oneof
        for other, entries in block.entries.items():
            if other == text and (oneof or self._is_set(entries[-1], fields[text])):
                message, help = f"{name} is given twice", f"keep this one or that of line {entries[0].line}"
                self._note(ProblemKind.MALFORMED, name, message, help)
            elif other != text and oneof and fields[other].oneof == oneof:
                self._note(
                    ProblemKind.MALFORMED, name, f"{name} and `{other}` exclude each other", "keep one"
                )

    def _is_set(self, entry: Entry, field: Field) -> bool:
        """protobuf cannot tell a zero from nothing, so it lets one be overwritten."""
        return bool(self._schema.enums.get(field.type, {}).get(entry.value, entry.value))

    def _note(self, kind: ProblemKind, token: Token, message: str, help: str) -> None:
        if len(self.problems) == limits.PBTXT_PROBLEMS:
            raise self.beyond(f"it has more than {limits.PBTXT_PROBLEMS} unknown or repeated fields")
        self.problems.append(Problem(kind, Spot(self._file, token.line), message, str(token), help))

    def _unexpected(self, expected: str, help: str | None = None) -> _Stop:
        token = self._token
        help = _HELPS.get(token.text) or help or f"write {expected}"
        spot, message = Spot(self._file, token.line), f"expected {expected}, but found {token}"
        return self.stop(Problem(ProblemKind.MALFORMED, spot, message, str(token), help))

    def _advance(self) -> Token:
        token, self._token = self._token, next(self._tokens)
        return token

    def _accept(self, text: bytes) -> bool:
        if is_next := self._token.text == text:
            self._advance()
        return is_next
