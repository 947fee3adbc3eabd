"""Small helpers for wording, shared by every layer."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from onnxlint.errors import UsageError


def printable(text: str) -> str:
    """The text on one line, with control and invisible characters spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode("ascii") for c in text)


def decode_text(data: bytes) -> str:
    """Text as any editor may have saved it: UTF-8 with or without a mark, or UTF-16."""
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")


def closest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` most likely misspells."""
    import difflib

    by_lowercase = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.lower(), by_lowercase, n=1)
    return by_lowercase[matches[0]] if matches else None


def unknown_name(what: str, name: str, candidates: Iterable[str]) -> str:
    """A message for a name that does not exist, with the nearest one or the choices."""
    choices = list(candidates)
    if match := closest(name, choices):
        return f"unknown {what} `{name}`; did you mean `{match}`?"
    known = f"choose from {quoted(choices, limit=12)}" if choices else "there are none"
    return f"unknown {what} `{name}`; {known}"


def listed(items: Sequence[str], limit: int = 4) -> str:
    """`a, b and c`, cut short after `limit` items."""
    if len(items) > limit:
        return f"{', '.join(items[: limit - 1])} and {len(items) - limit + 1} more"
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def quoted(names: Iterable[str], limit: int = 4) -> str:
    """Like `listed`, with each name in backticks."""
    return listed([f"`{name}`" for name in names], limit)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """`1 node`, `2 nodes`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def format_shape(shape: Iterable[object] | None) -> str:
    """`[batch, 3, 224, 224]`."""
    if shape is None:
        return "[...]"
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def format_bytes(size: float) -> str:
    """`1.5 MB`."""
    for unit in ("bytes", "kB", "MB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} GB"


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        return decode_text(data)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8; save the file as UTF-8") from error
