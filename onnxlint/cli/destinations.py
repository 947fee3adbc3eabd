"""Which report goes where."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from onnxlint.engine.files import MODEL_SUFFIXES
from onnxlint.errors import UsageError

_FORMAT_BY_SUFFIX = {".json": "json", ".sarif": "sarif", ".xml": "junit", ".md": "markdown", ".html": "html"}
_WEIGHT_SUFFIXES = (".data", ".onnx_data", ".bin", ".pb", ".npz")


class Destination(NamedTuple):
    format: str
    file: Path | None
    """None for stdout."""

    @property
    def color(self) -> bool:
        if self.file is not None or os.environ.get("NO_COLOR"):
            return False
        return bool(os.environ.get("FORCE_COLOR")) or (
            sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        )


def destinations(
    formats: Sequence[str], files: Sequence[Path], protected: Sequence[str | Path]
) -> list[Destination]:
    """Formats and files pair up in order. One format more goes to stdout; a file more goes by its suffix."""
    if len(formats) > len(files) + 1:
        raise UsageError("only one report can go to stdout; give the others an --output each")
    resolved = [file.resolve() for file in files]
    if len(set(resolved)) < len(files):
        raise UsageError("two reports cannot go to the same file")
    for file in files:
        refuse_to_overwrite(file, protected)
    names = [
        *formats,
        *(_FORMAT_BY_SUFFIX.get(file.suffix.lower(), "text") for file in files[len(formats) :]),
    ]
    return [
        Destination(name, files[i] if i < len(files) else None) for i, name in enumerate(names or ["text"])
    ]


def refuse_to_overwrite(file: Path, protected: Sequence[str | Path]) -> None:
    """A slip of the hand must not replace a model, its weights or a configuration with a report."""
    if not file.is_file():
        return
    is_input = any(os.path.exists(path) and file.samefile(path) for path in protected)
    if is_input or file.name.lower().endswith(MODEL_SUFFIXES + _WEIGHT_SUFFIXES) or _is_binary(file):
        raise UsageError(f"{file} is not an earlier report, so it is not overwritten; choose another name")


def _is_binary(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            head = stream.read(4096)
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from error
    text = head.decode(errors="replace")[:-4]
    return not head.startswith((b"\xff\xfe", b"\xfe\xff")) and ("\0" in text or "\ufffd" in text)
