"""Where a model's bytes live, and which external files may be opened."""

import os
import stat
from collections.abc import Iterator
from enum import StrEnum, auto
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

EXTERNAL_KEYS = ("location", "offset", "length", "checksum")
PREPACKED = "prepacked"
"""Begins the keys under which onnxruntime saves weights in its own layout."""


class ProblemKind(StrEnum):
    MALFORMED = auto()
    MISSING = auto()
    SHORT = auto()
    OUTSIDE = auto()
    UNLOCATED = auto()  # external data of a model that has no path


class TensorProblem(NamedTuple):
    kind: ProblemKind
    reason: str


class Span(NamedTuple):
    """A run of bytes in a file or in memory."""

    source: Path | bytes
    offset: int
    length: int

    def blocks(self, size: int) -> Iterator[bytes]:
        starts = range(self.offset, self.offset + self.length, size)
        end = self.offset + self.length
        if isinstance(self.source, bytes):
            yield from (self.source[start : min(start + size, end)] for start in starts)
            return
        with self.source.open("rb") as file:
            file.seek(self.offset)
            for start in starts:
                wanted = min(size, end - start)
                block = file.read(wanted)
                if len(block) < wanted:
                    raise OSError(f"{self.source.name} shrank while it was being read")
                yield block


class Storage:
    """The file or bytes that a model came from. A model given as a proto has neither."""

    def __init__(self, source: Path | bytes | None) -> None:
        self.source = source
        self._external: dict[str, Span | TensorProblem] = {}

    def external_file(self, location: str) -> Span | TensorProblem:
        """The whole of an external data file, or why it must not or cannot be opened."""
        if location not in self._external:
            self._external[location] = self._locate(location)
        return self._external[location]

    def _locate(self, location: str) -> Span | TensorProblem:
        if not location or "\0" in location:
            return TensorProblem(ProblemKind.MALFORMED, "its external data has no usable file name")
        # Windows rules know both separators and drive letters, so they catch every spelling.
        spelled = PureWindowsPath(location)
        if spelled.anchor:
            return TensorProblem(ProblemKind.OUTSIDE, f"`{location}` is an absolute path")
        if ".." in spelled.parts:
            return TensorProblem(ProblemKind.OUTSIDE, f"`{location}` goes through `..`")
        if not isinstance(self.source, Path):
            return TensorProblem(
                ProblemKind.UNLOCATED, f"the model has no path, so `{location}` cannot be found"
            )
        try:
            return _beside(self.source, location)
        except FileNotFoundError:
            return TensorProblem(ProblemKind.MISSING, f"`{location}` is not beside the model")
        except OSError as error:
            return TensorProblem(ProblemKind.MISSING, f"`{location}` cannot be read: {error.strerror}")


def _beside(model: Path, location: str) -> Span | TensorProblem:
    target = Path(os.path.realpath(model.parent / location))
    # As onnxruntime does, allow a model and its data to be links into one folder.
    folders = model.parent.resolve(), model.resolve().parent
    if not any(target.is_relative_to(folder) for folder in folders):
        return TensorProblem(ProblemKind.OUTSIDE, f"`{location}` is a link that leaves the model's folder")
    status = target.stat()
    if not stat.S_ISREG(status.st_mode):
        return TensorProblem(ProblemKind.OUTSIDE, f"`{location}` is not a regular file")
    return Span(target, 0, status.st_size)
