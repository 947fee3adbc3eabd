"""Stdout and stderr that note a failure to write, so that it decides the exit status and stops nothing else."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

_DESCRIPTORS = {"stdout": 1, "stderr": 2}


@contextmanager
def watched_streams() -> Iterator[dict[str, OSError]]:
    """Gives the failures so far, by the name of their stream."""
    failures: dict[str, OSError] = {}
    originals = {name: getattr(sys, name) or _closed(number) for name, number in _DESCRIPTORS.items()}
    for name, stream in originals.items():
        if hasattr(stream, "buffer"):
            watched = _Watched(name, stream, failures)
            setattr(
                sys, name, io.TextIOWrapper(watched, stream.encoding, "backslashreplace", write_through=True)
            )
    try:
        yield failures
    finally:
        for name, stream in originals.items():
            setattr(sys, name, stream)


class _Watched(io.RawIOBase):
    def __init__(self, name: str, stream: TextIO, failures: dict[str, OSError]) -> None:
        self.name = name
        self._stream = stream
        self._failures = failures

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()

    def write(self, data: Any) -> int:
        try:
            rest = memoryview(data)
            # An unbuffered stream may take only a part.
            while rest:
                rest = rest[self._stream.buffer.write(rest) or 0 :]
            self._stream.buffer.flush()
        except OSError as error:
            # A reader that has seen enough, such as `head`, must not change the exit status.
            if not isinstance(error, BrokenPipeError):
                self._failures.setdefault(self.name, error)
            # Python flushes once more as it exits, and would complain.
            _point_at_nothing(self.fileno(), os.O_WRONLY)
        return len(data)


def _closed(descriptor: int) -> TextIO:
    """A stream on which every write fails. It keeps the number, which the next file opened would get."""
    _point_at_nothing(descriptor, os.O_RDONLY)
    return open(descriptor, "w", encoding="utf-8", closefd=False)


def _point_at_nothing(descriptor: int, flags: int) -> None:
    if (opened := os.open(os.devnull, flags)) != descriptor:
        os.dup2(opened, descriptor)
        os.close(opened)
