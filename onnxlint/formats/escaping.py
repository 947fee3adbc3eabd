"""Keeps text from a model inert, for the formats to share."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from onnxlint.text import printable

# GitHub Actions and Azure Pipelines obey `##[` and `##vso[` anywhere in a log, and `::` where a line begins.
_COMMAND_INSIDE_LINE = re.compile(r"(##(?:vso)?)\[", re.IGNORECASE)
_COMMAND_AS_LINE = re.compile(r"^( *)::", re.MULTILINE)
_QUOTED = re.compile(r"`([^`]+)`")


def defused(document: str, bracket: str = r"\x5b") -> str:
    """The document without CI commands inside its lines. `bracket` is how its format can spell `[`."""
    return _COMMAND_INSIDE_LINE.sub(lambda match: match[1] + bracket, document)


def log_text(document: str) -> str:
    """Plain text in which no CI runner finds a command."""
    return _COMMAND_AS_LINE.sub(r"\1\\x3a:", defused(document))


def clipped(text: str, limit: int) -> str:
    """The text made printable, and cut in the middle to `limit` characters."""
    text = printable(text)
    if len(text) <= limit:
        return text
    kept = (limit - 3) // 2
    return f"{text[:kept]}...{text[-kept:]}"


def split_quoted(text: str) -> list[tuple[str, bool]]:
    """The printable pieces of a message, each with whether it stood in backticks."""
    return [(piece, index % 2 == 1) for index, piece in enumerate(_QUOTED.split(printable(text))) if piece]


def json_text(document: object) -> str:
    """JSON in ASCII that the strictest parser accepts."""
    return defused(json.dumps(_strict(document), indent=2), r"\u005b") + "\n"


def _strict(value: Any) -> Any:
    if isinstance(value, str):
        # A file name that is not UTF-8 arrives with lone surrogates.
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, Mapping):
        return {_strict(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
