"""The facts of stored tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from onnxlint import limits
from onnxlint.graph import Node, Tensor, dtypes
from onnxlint.inference.dims import Expr
from onnxlint.inference.facts import Facts, Value, ValueRange
from onnxlint.inference.origins import Origin, OriginKind, traced

INDEX_TYPES = frozenset({"int32", "int64"})

# Floats matter only as scales and factors, and those are short.
_FOLDED_FLOATS = 8


def stored_facts(tensor: Tensor, name: str, node: Node | None = None) -> Facts:
    if len(tensor.shape) > limits.RANK or (tensor.shape and min(tensor.shape) < 0):
        return Facts(None, tensor.dtype)
    shape = [
        traced(size, Origin(OriginKind.WEIGHT, size, tensor=name, axis=axis, node=node, stored=tensor))
        for axis, size in enumerate(tensor.shape)
    ]
    facts = Facts(tuple(shape), tensor.dtype, stored=tensor)
    if is_foldable(tensor.dtype, tensor.size) and not tensor.problem:
        facts.values = traced_contents(tensor.numbers(), name, node)
    return facts


def is_foldable(dtype: str | None, size: int) -> bool:
    if dtype in dtypes.FLOATS:
        return size <= _FOLDED_FLOATS
    return size <= limits.FOLDED_ELEMENTS and (dtype in dtypes.INTEGERS or dtype == "bool")


def traced_contents(numbers: Iterable[Any], name: str, node: Node | None) -> tuple[Value, ...]:
    values = [
        number
        if isinstance(number, float)
        else traced(int(number), Origin(OriginKind.CONTENTS, int(number), tensor=name, axis=index, node=node))
        for index, number in enumerate(numbers)
    ]
    return tuple(values)


def index_ranges(facts: Facts) -> tuple[ValueRange | None, ...] | None:
    """The ranges of an index tensor, also where they follow from its stored or folded contents."""
    if facts.ranges is not None or facts.dtype not in INDEX_TYPES:
        return facts.ranges
    if facts.values:
        numbers = [value for value in facts.values if isinstance(value, int)]
        if len(numbers) == len(facts.values):
            return (ValueRange(min(numbers), max(numbers)),)
        only = facts.values[0]
        if all(value == only for value in facts.values) and isinstance(only, int | Expr):
            return (ValueRange(only, only),)
    stored = facts.stored
    if stored is None or not 0 < stored.size <= limits.INDEX_ELEMENTS or stored.problem:
        return None
    array = stored.array()
    lowest, highest = (
        traced(
            int(number),
            Origin(
                OriginKind.CONTENTS,
                int(number),
                tensor=facts.name,
                node=facts.step.node if facts.step else None,
            ),
        )
        for number in (array.min(), array.max())
    )
    facts.ranges = (ValueRange(lowest, highest),)
    return facts.ranges


def fill_value(facts: Facts) -> float | None:
    """The one value that a ConstantOfShape filled a tensor with."""
    step = facts.step
    if step is not None and step.operator == "Cast" and facts.dtype == "bool":
        value = fill_value(step.input(0)) if step.input(0).dtype != "bool" else None
        return None if value is None else float(value != 0)
    if step is None or step.operator != "ConstantOfShape":
        return None
    fill = step.attributes.get("value")
    if fill is None:
        return 0
    is_number = isinstance(fill, Tensor) and fill.size == 1 and not fill.problem
    return (
        float(fill.array().item())
        if is_number and fill.dtype in ("bool", *dtypes.FLOATS, *dtypes.INTEGERS)
        else None
    )
