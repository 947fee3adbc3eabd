"""Which report goes where."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from onnxlint.cli.common import emit
from onnxlint.engine.files import replacing
from onnxlint.errors import UsageError
from onnxlint.surgery.files import descriptor_of, is_stream

_FORMAT_BY_SUFFIX = {".json": "json", ".sarif": "sarif", ".xml": "junit", ".md": "markdown", ".html": "html"}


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

    def write(self, text: str) -> None:
        if self.file is None:
            emit(text)
        else:
            with replacing(self.file) as stream:
                stream.write(text.encode(errors="backslashreplace"))


def destinations(
    formats: Sequence[str], files: Sequence[Path], protected: Sequence[str | Path]
) -> list[Destination]:
    """Formats and files pair up in order. One format more goes to stdout; a file more goes by its suffix."""
    if len(formats) > len(files) + 1:
        raise UsageError("only one report can go to stdout; give the others an --output each")
    targets = [None if _is_stdout(file) else file for file in files]
    regular = [file for file in targets if file is not None and not is_stream(file)]
    if len(set(map(os.path.realpath, regular))) < len(regular):
        raise UsageError("two reports cannot go to the same file")
    for file in regular:
        _refuse_to_overwrite(file, protected)
    names = [
        *formats,
        *(_FORMAT_BY_SUFFIX.get(file.suffix.lower(), "text") for file in files[len(formats) :]),
    ]
    return [
        Destination(name, targets[i] if i < len(files) else None) for i, name in enumerate(names or ["text"])
    ]


def refuse_protected(file: Path, protected: Sequence[str | Path]) -> None:
    """They need not exist yet: a baseline is written before the reports are."""
    if os.path.realpath(file) in map(os.path.realpath, protected):
        raise UsageError(f"{file} is a model, configuration or baseline of this run; choose another name")


def _is_stdout(file: Path) -> bool:
    return str(file) == "-" or descriptor_of(file) == 1


def _refuse_to_overwrite(file: Path, protected: Sequence[str | Path]) -> None:
    """A slip of the hand must not replace anything but a report with a report."""
    from onnxlint.formats.recognition import is_report

    refuse_protected(file, protected)
    try:
        is_foreign = file.is_file() and file.stat().st_size and not is_report(file)
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from error
    if is_foreign:
        raise UsageError(
            f"{file} is not an earlier report, so it is not overwritten; remove it or choose another name"
        )
