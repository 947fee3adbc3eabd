"""The words of protobuf's text format, as the C++ parser in Triton reads them. Python's is more lenient."""

import re
import unicodedata
from collections.abc import Iterator
from enum import StrEnum, auto
from typing import NamedTuple

# Possessive, so that nothing is ever scanned twice.
_TOKEN = rb"""(?x)
    (?P<space> (?: [ \t\r\n\v\f]++ | \#[^\n\0]*+ )++ )
  | (?P<name> [A-Za-z_]\w*+ )
  | (?P<number> \.?\d (?: [eE][+-] | [\w.] )*+ )
  | (?P<string> "(?: [^"\\\n\0]++ | \\[^\n\0] )*+" | '(?: [^'\\\n\0]++ | \\[^\n\0] )*+' )
  | (?P<mark> [\xc2-\xf4][\x80-\xbf]{1,3}+ | [\x00-\xff] )
"""
_ESCAPE = (
    rb"\\(?:([0-7]{1,3})|[xX]([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|U(00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|(.))"
)
_ESCAPED = dict(zip(b"abfnrtv\\?'\"", b"\a\b\f\n\r\t\v\\?'\"", strict=True))
_INTEGER = rb"(0[xX][0-9a-fA-F]{1,40})|(0[0-7]{0,40})|[1-9]\d{0,40}"
_FLOAT = rb"(?:(?:0|[1-9]\d*+)(?:\.\d*+)?|\.\d++)(?:[eE][+-]?\d++)?[fF]?|(?i:inf|infinity|nan)"


class TokenKind(StrEnum):
    NAME = auto()
    NUMBER = auto()
    STRING = auto()
    MARK = auto()
    END = auto()


class Token(NamedTuple):
    kind: TokenKind
    text: bytes
    line: int

    def __str__(self) -> str:
        if self.kind == TokenKind.END:
            return "the end of the file"
        if self.kind == TokenKind.MARK and not b"!" <= self.text <= b"~":
            return _stray(self.text)
        return f"`{decoded(self.text[:60])}{'...' * (len(self.text) > 60)}`"


def _stray(text: bytes) -> str:
    """Text from a web page brings curly quotes and no-break spaces, which look like the plain ones."""
    character = text.decode("utf-8", "ignore")[:1]
    name = character and unicodedata.name(character, "")
    return f"the character U+{ord(character):04X} ({name.lower()})" if name else f"the byte 0x{text[0]:02x}"


def tokens(data: bytes) -> Iterator[Token]:
    line = last_line = 1
    for found in re.finditer(_TOKEN, data):
        if found.lastgroup == "space":
            line += found[0].count(b"\n")
        else:
            last_line = line
            yield Token(TokenKind(found.lastgroup or ""), found[0], line)
    while True:
        yield Token(TokenKind.END, b"", last_line)


def decoded(text: bytes) -> str:
    return text.decode("utf-8", "backslashreplace")


def literal(text: str) -> str:
    """A string in quotes, with all but plain ASCII as octal escapes."""
    spelled = (chr(b) if 32 <= b < 127 and b not in b'"\\#' else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(spelled)}"'


def integer_of(token: Token) -> int | None:
    found = re.fullmatch(_INTEGER, token.text)
    return found and int(token.text, 16 if found[1] else 8 if found[2] else 10)


def float_of(token: Token) -> float | None:
    if not re.fullmatch(_FLOAT, token.text):
        return None
    return float(token.text.rstrip(b"fF") if token.kind == TokenKind.NUMBER else token.text)


def bytes_of(token: Token) -> bytes | None:
    """What a string stands for; None if it has an escape that the format lacks."""
    body, parts, position = token.text[1:-1], [], 0
    for found in re.finditer(_ESCAPE, body):
        octal, hexadecimal, short, long, other = found.groups()
        if other and other[0] not in _ESCAPED:
            return None
        if short or long:
            meant = chr(int(short or long, 16)).encode("utf-8", "surrogatepass")
        else:
            meant = bytes(
                [_ESCAPED[other[0]] if other else int(octal or hexadecimal, 8 if octal else 16) % 256]
            )
        parts += [body[position : found.start()], meant]
        position = found.end()
    return b"".join([*parts, body[position:]])
