"""Where a size came from. The origin rides on the size, so an operator that only moves sizes keeps it."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum, auto
from typing import NamedTuple

from onnxlint.graph import Node, Tensor
from onnxlint.inference.dims import Dim, Expr


class InputAxis(NamedTuple):
    input: str
    axis: int
    is_batch: bool
    is_dynamic: bool
    """As the file declares it, even where the user has given it a size."""


class OriginKind(StrEnum):
    INPUT = auto()
    WEIGHT = auto()  # an axis of a stored tensor
    CONTENTS = auto()  # a number stored in one
    NODE = auto()


class Origin:
    __slots__ = ("axis", "continues", "input_axis", "kind", "node", "parents", "size", "stored", "tensor")

    def __init__(
        self,
        kind: OriginKind,
        size: Dim,
        *,
        tensor: str = "",
        axis: int = 0,
        node: Node | None = None,
        stored: Tensor | None = None,
        continues: Origin | None = None,
        parents: tuple[Origin, ...] = (),
        input_axis: InputAxis | None = None,
    ) -> None:
        self.kind = kind
        self.size = size
        self.tensor = tensor
        self.axis = axis
        self.node = node
        self.stored = stored
        self.continues = continues
        """The same axis before this node resized it."""
        self.parents = parents
        """The other sizes that it was computed from."""
        self.input_axis: InputAxis | None = continues.input_axis if continues else input_axis
        """The axis of a model input that this one continues."""

    def trail(self) -> list[Origin]:
        """The life of this axis, from where it began up to here."""
        steps = [self]
        while (earlier := steps[-1].continues) is not None:
            steps.append(earlier)
        return steps[::-1]

    def ancestors(self) -> Iterator[Origin]:
        """This origin and all that it was computed from, nearest first."""
        queue, seen = [self], {self}
        for origin in queue:
            yield origin
            for parent in (*origin.parents, origin.continues):
                if parent is not None and parent not in seen:
                    seen.add(parent)
                    queue.append(parent)


class TracedInt(int):
    """A fixed size that knows its origin. Arithmetic gives a plain int."""

    origin: Origin


_TRACED = (TracedInt, Expr)


def origin_of(value: object) -> Origin | None:
    return value.origin if isinstance(value, _TRACED) else None


def is_batch(dim: Dim) -> bool:
    """Whether this is the batch axis of an input, wherever it has moved since."""
    origin = origin_of(dim)
    return bool(origin and origin.input_axis and origin.input_axis.is_batch)


def is_dynamic(size: Dim) -> bool:
    """Whether this is an axis that the file declares dynamic, even where the user has given it a size."""
    origin = origin_of(size)
    return bool(origin and origin.input_axis and origin.input_axis.is_dynamic)


def traced(dim: Dim, origin: Origin) -> Dim:
    if isinstance(dim, Expr):
        return dim.with_origin(origin)
    size = TracedInt(dim)
    size.origin = origin
    return size
