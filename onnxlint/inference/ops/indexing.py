"""Operators that read or write by index, and those whose output size depends on data."""

from typing import Any

import numpy as np

from onnxlint import limits
from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import all_of, any_of, at_least, at_most, divisible, equal
from onnxlint.inference.constants import fill_value, index_ranges
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, Expr, Shape, product, total
from onnxlint.inference.facts import Facts, ValueRange
from onnxlint.inference.ops._contents import identity, moved, whole_range
from onnxlint.inference.ops._folding import cast
from onnxlint.inference.ops._parameters import require_scalar, require_shape
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Trait


@operator("Gather", traits=Trait.PICKS)
def gather(op: Call) -> Facts:
    data, indices = op.shape(0), op.shape(1)
    axis = op.axis(op.int_attribute("axis", 0), len(data))
    require_in_range(op, op.input(1), data[axis], axis)
    shape = (*data[:axis], *indices, *data[axis + 1 :])
    values, picks = op.values(0), op.values(1)
    if values is None or picks is None:
        return Facts(shape)
    numbers = [pick for pick in picks if isinstance(pick, int)]
    if len(numbers) < len(picks):
        return Facts(shape)
    if len(data) == 1:
        return Facts(shape, values=tuple(values[number] for number in numbers))
    return Facts(
        shape, values=moved(op.input(0), shape, lambda array: array.take(np.array(numbers, int), axis))
    )


@operator("GatherElements", traits=Trait.PICKS)
def gather_elements(op: Call) -> Shape:
    return _element_indices(op)


@operator("ScatterElements", "Scatter", traits=Trait.PLACES)
def scatter_elements(op: Call) -> Shape:
    data = op.shape(0)
    _require_updates(op, _element_indices(op))
    return data


def _element_indices(op: Call) -> Shape:
    if op.input(0).shape is None:
        return op.shape(1)
    data = op.shape(0)
    indices = op.shape(1, rank=len(data))
    axis = op.axis(op.int_attribute("axis", 0), len(data))
    template = (
        "indices {indices} of {op} are larger than its data {data} on axis {axis}; it does not broadcast"
    )
    for index, (left, right) in enumerate(zip(indices, data, strict=True)):
        if index != axis:
            operands = {"indices": indices, "data": data, "axis": index, "left": left, "right": right}
            op.require(at_most(left, right), "index-shape-mismatch", template, advisory=False, **operands)
    require_in_range(op, op.input(1), data[axis], axis)
    return indices


@operator("GatherND", traits=Trait.PICKS)
def gather_nd(op: Call) -> Shape:
    skips_empty = op.departs(Departure.GATHER_ND_SKIPS_EMPTY)
    return _addressed(op, op.int_attribute("batch_dims", 0), skips_empty=skips_empty)


@operator("ScatterND", traits=Trait.PLACES)
def scatter_nd(op: Call) -> Facts:
    data = op.shape(0)
    try:
        _require_updates(op, _addressed(op, 0))
    except Unknown:
        return Facts(data)
    values, picks, updates = op.values(0), op.values(1), op.values(2)
    if values is None or picks is None or updates is None or len(data) != 1 or len(picks) != len(updates):
        return Facts(data)
    if op.attribute("reduction", "none") != "none" or not all(isinstance(pick, int) for pick in picks):
        return Facts(data)
    written = list(values)
    for pick, update in zip(op.ints(1), updates, strict=True):
        written[pick] = update
    return Facts(data, values=tuple(written))


def _addressed(op: Call, batch_dims: int, *, skips_empty: bool = False) -> Shape:
    """The shape of what the index tuples in input 1 address in input 0."""
    if batch_dims < 0:
        op.fail("invalid-attribute", "`batch_dims` of {op} is negative")
    data, indices = op.shape_of_rank_at_least(0, batch_dims + 1), op.shape_of_rank_at_least(1, batch_dims + 1)
    depth = op.number(indices[-1])
    if batch_dims + depth > len(data):
        template = "{op} has index tuples of length {depth} for data of shape {data}"
        op.fail("index-shape-mismatch", template, depth=depth, data=data)
    for axis in range(batch_dims):
        template = "batch axis {axis} of {op} is {left} in its indices and {right} in its data"
        operands: dict[str, Any] = {"axis": axis, "left": indices[axis], "right": data[axis]}
        is_even = divisible(product(indices[:-1]), product(data[:batch_dims]))
        fits = is_even if op.departs(Departure.GATHER_ND_SHARES_EVENLY) else equal(indices[axis], data[axis])
        op.require(fits, "index-shape-mismatch", template, **operands)
        op.require(
            equal(indices[axis], data[axis]), "index-shape-mismatch", template, advisory=True, **operands
        )
    result = (*indices[:-1], *data[batch_dims + depth :])
    for axis, spans in enumerate(_component_ranges(op.input(1), depth), batch_dims):
        for span in spans:
            _require_span(op, span, result if skips_empty else indices, data[axis], axis)
    return result


def _component_ranges(indices: Facts, depth: int) -> list[list[ValueRange]]:
    if indices.values is not None:
        columns = [indices.values[position::depth] for position in range(depth)]
        return [
            [ValueRange(v, v) for v in dict.fromkeys(column) if isinstance(v, int | Expr)]
            for column in columns
        ]
    ranges = index_ranges(indices)
    if ranges is not None and indices.stored is not None and depth:
        table = indices.stored.array().reshape(-1, depth)
        return [[ValueRange(int(column.min()), int(column.max()))] for column in table.T]
    return [[span] if span else [] for span in ranges] if ranges is not None and len(ranges) == depth else []


def _require_updates(op: Call, expected: Shape) -> None:
    updates = op.shape(2, rank=len(expected), kind="index-shape-mismatch")
    template = "the updates of {op} are {updates}, but its indices call for {expected}"
    for left, right in zip(updates, expected, strict=True):
        op.equal(left, right, "index-shape-mismatch", template, updates=updates, expected=expected)


def require_in_range(op: Call, indices: Facts, size: Dim, axis: int, *, ignored: int | None = None) -> None:
    """Require that every index but the `ignored` one, which may count from the end, lies on an axis of this size."""
    if indices.shape is None:
        return
    if size == 0:
        _require_span(op, ValueRange(0, 0), indices.shape, size, axis)
    if (
        indices.ranges is None
        and indices.values
        and not all(isinstance(value, int) for value in indices.values)
    ):
        spans = [ValueRange(v, v) for v in dict.fromkeys(indices.values) if isinstance(v, int | Expr)]
    else:
        spans = [span] if (span := whole_range(op, indices)) else []
    for span in spans:
        _require_span(op, span, indices.shape, size, axis, ignored)


def _require_span(
    op: Call, span: ValueRange, picked: Shape, size: Dim, axis: int, ignored: int | None = None
) -> None:
    """Nothing is required where `picked` is empty."""
    template = "index {index} of {op} is out of range for axis {axis}, which has size {size}"
    for index, fits in (
        (span.highest, at_most(span.highest, size - 1)),
        (span.lowest, at_least(span.lowest, -size)),
    ):
        if op.holds(fits) is not True:
            is_empty = any_of(*(equal(dim, 0) for dim in picked))
            excused = any_of(fits, is_empty, ignored is not None and equal(index, ignored))
            op.require(excused, "index-out-of-range", template, index=index, axis=axis, size=size)


@operator("TopK", traits=Trait.DISCRETE | Trait.BREAKS_TIES)
def top_k(op: Call) -> list[Shape]:
    source = op.shape(0)
    axis = op.axis(op.int_attribute("axis", -1), len(source))
    if op.opset >= 10:
        op.equal(
            op.shape(1, rank=1)[0], 1, "invalid-argument", "K of {op} has {left} elements, but needs one"
        )
    count = op.int_attribute("k") if op.opset < 10 else op.scalar(1)
    fits = all_of(at_least(count, 0), at_most(count, source[axis]))
    template = "{op} asks for {count} elements of an axis that has {size}"
    op.require(fits, "topk-exceeds-axis", template, count=count, size=source[axis])
    return [(*source[:axis], op.resized(source[axis], count, count), *source[axis + 1 :])] * 2


@operator("NonZero", traits=Trait.DISCRETE | Trait.GIVES_INDICES)
def non_zero(op: Call) -> Facts:
    source = op.input(0)
    if source.shape is None:
        return Facts((op.unknown_size(), op.data_size()))
    rows = len(source.shape) or (op.unknown_size() if op.departs(Departure.NONZERO_OF_SCALAR) else 0)
    # Old exports spell `arange` as NonZero of ones.
    if (filled := fill_value(source)) is not None:
        count = op.derived(product(source.shape), *source.shape) if filled else 0
        ranges = (ValueRange(0, op.derived(count - 1, count)),) if rows == 1 else None
        return Facts((rows, count), ranges=ranges)
    return Facts((rows, _true_count(op, source)))


def _true_count(op: Call, mask: Facts) -> Dim:
    if mask.values is not None and all(isinstance(value, int | float) for value in mask.values):
        return sum(value != 0 for value in mask.values)
    stored = mask.stored
    if (
        stored is not None
        and stored.size <= limits.INDEX_ELEMENTS
        and not stored.problem
        and stored.dtype != "string"
    ):
        return int(np.count_nonzero(stored.array()))
    elements = None if mask.shape is None else product(mask.shape)
    count = op.count(mask, elements, key=("true", identity(mask)))
    return op.derived(count, *mask.shape or ())


@operator("Compress", traits=Trait.PICKS)
def compress(op: Call) -> Shape:
    source, length = op.shape(0), product(op.shape(1))
    axis = op.attribute("axis")
    size = product(source) if axis is None else source[op.axis(axis, len(source))]
    if op.holds(at_most(length, size)):
        count = _true_count(op, op.input(1))
    elif (flags := op.values(1)) is not None and all(isinstance(flag, int) for flag in flags):
        count = total(op.bounds.select(at_least(size, at + 1), 1, 0) for at, flag in enumerate(flags) if flag)
    else:
        count = op.count(op.input(1), op.bounds.minimum(length, size))
    if axis is None:
        return (count,)
    axis %= len(source)
    return (*source[:axis], count, *source[axis + 1 :])


@operator("Unique", traits=Trait.DISCRETE)
def unique(op: Call) -> list[Shape]:
    source, axis = op.shape(0), op.attribute("axis")
    axis = None if axis is None else op.axis(axis, len(source))
    size = product(source) if axis is None else source[axis]
    count = op.count(op.input(0), size, fewest=int(axis is None or op.bounds.is_at_least(product(source), 1)))
    values = (count,) if axis is None else (*source[:axis], count, *source[axis + 1 :])
    return [values, (count,), (size,), (count,)]


@operator("OneHot", traits=Trait.PLACES | Trait.GROWS | Trait.STEERED)
def one_hot(op: Call) -> Shape:
    require_scalar(op, 1, "the depth", "invalid-argument")
    require_shape(op, 2, (2,), "`values`", "invalid-argument")
    indices, given = op.shape(0), op.values(1)
    axis = op.axis(op.int_attribute("axis", -1), len(indices) + 1)
    depth = cast(op.bounds, given[0], "int64") if given else None
    if not isinstance(depth, int | Expr):
        depth = op.data_size()
    op.require(at_least(depth, 1), "invalid-argument", "the depth of {op} is {depth}", depth=depth)
    return *indices[:axis], depth, *indices[axis:]
