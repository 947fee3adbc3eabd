"""Shapes, sizes and values as people type them, on the command line and in the configuration."""

import json
import re
from collections.abc import Iterable
from typing import Any

from onnxlint.errors import UsageError

_NUMBER = r"\s*\d{1,18}\s*"
_SHAPE = rf"(?:{_NUMBER}(?:[xX\u00d7,]{_NUMBER})*,?|\[(?:{_NUMBER}(?:,{_NUMBER})*)?\s*\])"
_NAMED_SHAPE = re.compile(rf"(.+?)[=:]({_SHAPE})(?:,(?=[^\d,].*[=:])|$)", re.ASCII | re.DOTALL)
_RANGE = re.compile(rf"({_NUMBER})(?:(\.\.)({_NUMBER})?)?", re.ASCII)


def parse_shape(text: str) -> tuple[int, ...]:
    """`1x3x224x224`, `1,3,224,224` or `[1,3,224,224]`; `[]` is a scalar."""
    if not re.fullmatch(_SHAPE, text.strip(), re.ASCII):
        raise UsageError(f"`{text}` is not a shape; write it as 1x3x224x224")
    return tuple(map(int, re.findall(r"\d+", text)))


def parse_size(text: str) -> int | tuple[int, int | None]:
    """`128`, `1..64`, or `1..` for no upper end."""
    match = _RANGE.fullmatch(text)
    if match is None:
        raise UsageError(f"`{text}` is neither a size such as 128 nor a range such as 1..64")
    return (int(match[1]), int(match[3]) if match[3] else None) if match[2] else int(match[1])


def parse_shapes(arguments: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """Each argument is `NAME=SHAPE` or `NAME:SHAPE`, or several joined by commas as trtexec takes them."""
    shapes: dict[str, tuple[int, ...]] = {}
    for argument in arguments:
        position = 0
        while position < len(argument) or not argument:
            match = _NAMED_SHAPE.match(argument, position)
            if match is None:
                raise UsageError(
                    f"--shape takes NAME=1x3x224x224, not `{argument}`; for a range of sizes use --dim"
                )
            _set_once(shapes, match[1].strip("'"), parse_shape(match[2]))
            position = match.end()
    return shapes


def parse_dims(arguments: Iterable[str]) -> dict[str, int | tuple[int, int | None]]:
    dims: dict[str, int | tuple[int, int | None]] = {}
    for argument in arguments:
        name, _, size = argument.rpartition("=")
        if not name:
            raise UsageError(f"--dim takes NAME=128 or NAME=1..64, not `{argument}`")
        _set_once(dims, name, parse_size(size))
    return dims


def parse_values(arguments: Iterable[str]) -> dict[str, Any]:
    """`NAME=true`, `NAME=3`, `NAME=0.7,1,0.8`; what is no number or list of them is a string."""
    values: dict[str, Any] = {}
    for argument in arguments:
        name, _, text = argument.partition("=")
        if not name or not text:
            raise UsageError(f"--value takes NAME=true, NAME=3 or NAME=0.7,1,0.8, not `{argument}`")
        try:
            value = json.loads((f"[{text}]" if "," in text and text[0] != "[" else text).lower())
        except json.JSONDecodeError:
            value = text
        _set_once(values, name, value)
    return values


def parse_names(arguments: Iterable[str]) -> list[str]:
    """Repeated flags and comma-separated lists alike."""
    return [name.strip() for argument in arguments for name in argument.split(",") if name.strip()]


def _set_once(entries: dict[str, Any], name: str, value: Any) -> None:
    if entries.setdefault(name, value) != value:
        raise UsageError(f"`{name}` is given twice, differently; to check both, use named scenarios")
