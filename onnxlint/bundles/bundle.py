"""Files that are released together, and must agree with each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self


class Spot(NamedTuple):
    """A place in a file of a bundle."""

    file: str
    line: int | None = None


class Unread(NamedTuple):
    """A file that was passed over."""

    file: str
    reason: str
    blocking: bool = False
    """It should have been checked, so the gate must not pass."""


class Bundle:
    """Paths begin as the folder was given. Nothing is read before it is asked for."""

    def __init__(self, models: Sequence[str], files: Sequence[str]) -> None:
        self.models = tuple(models)
        """Its ONNX models."""
        self.files = tuple(files)
        """Its other files that are checked."""

    @classmethod
    def among(cls, paths: Sequence[str]) -> Iterator[Self]:
        """The bundles of this kind among all the files below a folder."""
        raise NotImplementedError

    @property
    def unread(self) -> Sequence[Unread]:
        return ()

    @property
    def depends_on(self) -> Sequence[str]:
        """Files of other bundles that it is checked against, so that `--changed` checks it when they change."""
        return ()
