"""Helpers for operators that carry the contents of small tensors along."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxlint import limits
from onnxlint.inference.call import Call
from onnxlint.inference.constants import index_ranges
from onnxlint.inference.dims import Shape
from onnxlint.inference.facts import Facts, Step, Value, ValueRange
from onnxlint.inference.traits import Trait

ObjectArray = NDArray[Any]

_IDENTITY_DEPTH = 6


def as_array(facts: Facts) -> ObjectArray | None:
    """The contents as an array of Python objects, so that numpy can move them about."""
    shape = facts.static_shape
    if facts.values is None or shape is None or not _is_small(shape):
        return None
    array = np.empty(len(facts.values), object)
    for index, value in enumerate(facts.values):
        array[index] = value
    return array.reshape(shape)


def moved(
    source: Facts, shape: Shape, move: Callable[[ObjectArray], ObjectArray]
) -> tuple[Value, ...] | None:
    """The contents after `move`, if they are known and the result is small."""
    if source.values is None or not _is_small(shape) or (array := as_array(source)) is None:
        return None
    return tuple(move(array).flat)


def rearranged(op: Call, shape: Shape, values: tuple[Value, ...] | None) -> Facts:
    """The output of an operator that keeps every element of its first input."""
    source = op.input(0)
    ranges = index_ranges(source) if values is None else None
    if ranges is not None and len(ranges) > 1 and not (shape and _keeps_last_axis(op, shape)):
        ranges = (whole_range(op, source),)
    return Facts(shape, values=values, ranges=ranges)


def whole_range(op: Call, facts: Facts) -> ValueRange | None:
    """The range of all elements of an index tensor."""
    ranges = index_ranges(facts) or (None,)
    known = [span for span in ranges if span is not None]
    if len(known) < len(ranges):
        return None
    return ValueRange(
        op.bounds.minimum(*(s.lowest for s in known)), op.bounds.maximum(*(s.highest for s in known))
    )


def identity(facts: Facts, depth: int = _IDENTITY_DEPTH) -> Hashable:
    """Equal for two tensors that are computed in the same way from the same tensors."""
    while facts.values is None and facts.step is not None and _changes_nothing(facts.step):
        facts = facts.step.input(0)
    if facts.values is not None:
        return facts.dtype, facts.shape, facts.values
    step = facts.step
    if step is None or not depth or step.node.subgraphs or step.node.domain or len(step.inputs) > 3:
        return facts
    if step.is_a(Trait.RANDOM) or facts not in step.outputs:
        return facts
    inputs = tuple(None if item is None else identity(item, depth - 1) for item in step.inputs)
    return step.operator, step.outputs.index(facts), tuple(sorted(step.attributes.items())), inputs


def _changes_nothing(step: Step) -> bool:
    before, after = step.input(0), step.output()
    is_alike = before.shape is not None and (before.shape, before.dtype) == (after.shape, after.dtype)
    return is_alike and step.is_a("Cast", "Expand", "Identity", Trait.RESHAPES)


def _keeps_last_axis(op: Call, shape: Shape) -> bool:
    before = op.input(0).shape
    return op.node.op_type != "Transpose" and bool(before) and before is not None and before[-1] == shape[-1]


def _is_small(shape: Shape) -> bool:
    size = 1
    for dim in shape:
        if not isinstance(dim, int):
            return False
        size *= dim or 1
    return size <= limits.FOLDED_ELEMENTS and len(shape) <= 16
