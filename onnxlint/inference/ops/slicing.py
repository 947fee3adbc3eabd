"""Operators that cut tensors apart, join them, or pad them."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import (
    Condition,
    all_of,
    any_of,
    at_least,
    at_most,
    divisible,
    equal,
    negate,
    unequal,
)
from onnxlint.inference.constants import INDEX_TYPES
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import (
    Dim,
    Shape,
    SymbolKind,
    ceil_div,
    has_symbols,
    of_atom,
    product,
    symbols_of,
    total,
)
from onnxlint.inference.facts import Facts, ValueRange
from onnxlint.inference.ops._contents import as_array, moved, whole_range
from onnxlint.inference.ops._parameters import distinct_axes, loader_overlooks, require_choice, require_shape
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Trait

# Exporters spell "to the end" as the largest int32 or int64, or as 10^9.
_ENDLESS = 10**9
_BOUND_NAMES = ("starts", "ends", "axes", "steps")


@operator("Slice", traits=Trait.PICKS)
def slice_(op: Call) -> Facts:
    _check_bound_shapes(op)
    source = op.shape(0)
    try:
        starts, ends, axes, steps = _bounds(op)
    except Unknown:
        return Facts(tuple(op.data_size(dim) for dim in source))
    if not len(starts) == len(ends) == len(axes) == len(steps):
        counts = [len(starts), len(ends), len(axes), len(steps)]
        op.fail(
            "invalid-slice-bound",
            "starts, ends, axes and steps of {op} differ in length: {counts}",
            counts=counts,
        )
    cut = [op.axis(axis, len(source)) for axis in axes]
    if len(set(cut)) < len(cut):
        op.fail("invalid-slice-bound", "the axes {axes} of {op} name one axis twice", axes=axes)
    shape = list(source)
    selection: list[range | None] = [range(dim) if isinstance(dim, int) else None for dim in source]
    for axis, start, end, step in zip(cut, starts, ends, steps, strict=True):
        op.require(unequal(step, 0), "invalid-slice-bound", "the step of {op} on axis {axis} is 0", axis=axis)
        first, count = _span(op, source[axis], start, end, step)
        shape[axis] = source[axis] if count == source[axis] else op.resized(source[axis], count, start, end)
        selection[axis] = None
        if isinstance(first, int) and isinstance(count, int) and isinstance(step, int):
            selection[axis] = range(first, first + count * step, step)
    picks = [pick for pick in selection if pick is not None]
    values = op.values(0)
    if values is None or len(picks) < len(source):
        return Facts(tuple(shape), ranges=_leading_range(op, source, shape, starts, steps))
    if len(picks) == 1:
        return Facts(tuple(shape), values=tuple(values[index] for index in picks[0]))
    return Facts(tuple(shape), values=moved(op.input(0), tuple(shape), lambda array: array[np.ix_(*picks)]))


def _check_bound_shapes(op: Call) -> None:
    for index, name in enumerate(_BOUND_NAMES, start=1):
        shape = op.input(index).shape
        if shape is not None and len(shape) != 1:
            template = "`{name}` of {op} has shape {shape}, but must be a vector"
            op.fail("invalid-slice-bound", template, name=name, shape=shape, index=index)
    # `_bounds` compares the lengths that are numbers. An empty `axes` or `steps` counts as omitted.
    lengths = [
        (name, shape[0]) for i, name in enumerate(_BOUND_NAMES, start=1) if (shape := op.input(i).shape)
    ]
    for (first, left), (second, right) in itertools.combinations(lengths, 2):
        if not (isinstance(left, int) and isinstance(right, int)):
            omitted = (
                equal(size, 0) for name, size in ((first, left), (second, right)) if name in ("axes", "steps")
            )
            template = "`{first}` of {op} has {left} entries, and `{second}` has {right}"
            operands: dict[str, Any] = {"first": first, "left": left, "second": second, "right": right}
            op.require(any_of(equal(left, right), *omitted), "invalid-slice-bound", template, **operands)


def _bounds(op: Call) -> tuple[Shape, Shape, tuple[int, ...], Shape]:
    if op.opset < 10:
        starts: Shape = op.ints_attribute("starts")
        ends: Shape = op.ints_attribute("ends")
    else:
        starts, ends = op.sizes(1), op.sizes(2)
    axes = op.optional_ints("axes", 3) or tuple(range(len(starts)))
    return starts, ends, axes, (op.has(4) and op.sizes(4)) or (1,) * len(starts)


def _span(op: Call, size: Dim, start: Dim, end: Dim, step: Dim) -> tuple[Dim | None, Dim]:
    """The first index that a slice takes along one axis, and how many it takes."""
    bounds = op.bounds
    forward = bounds.is_at_least(step, 1)
    first, stop = _position(op, size, start), _position(op, size, end)
    if first is None or stop is None or not (forward or bounds.is_at_least(-step, 1)):
        return None, op.data_size(size, key=("Slice", size, start, end, step))
    if forward:
        first = bounds.maximum(first, 0)
        return first, bounds.maximum(ceil_div(bounds.minimum(stop, size) - first, step), 0)
    if (
        isinstance(end, int)
        and end in (2**31 - 1, 2**63 - 1)
        and op.departs(Departure.ENDLESS_BACKWARD_SLICE)
    ):
        stop = -1
        op.part_from_loader("end a backward Slice at the smallest integer, not the largest")
    first = bounds.minimum(bounds.maximum(first, 0), size - 1)
    return first, bounds.maximum(ceil_div(first - bounds.maximum(stop, -1), -step), 0)


def _position(op: Call, size: Dim, index: Dim) -> Dim | None:
    """An index counted from the start, not yet clamped."""
    if isinstance(index, int) and abs(index) >= _ENDLESS and not isinstance(size, int):
        return size if index > 0 else -1
    if op.bounds.is_at_least(index, 0):
        return index
    if op.bounds.is_at_least(-index, 1):
        return index + size
    if has_symbols(index, SymbolKind.UNKNOWN):
        return None
    return op.bounds.select(at_least(index, 0), index, index + size)


def _leading_range(
    op: Call, source: Shape, shape: list[Dim], starts: Shape, steps: Shape
) -> tuple[ValueRange] | None:
    """The start of a stored `arange`, which is how position ids are often made."""
    stored = op.input(0).stored
    if stored is None or stored.dtype not in INDEX_TYPES or stored.size not in source:
        return None
    span = whole_range(op, op.input(0))
    if (
        span is None
        or starts != (0,)
        or steps != (1,)
        or not (np.diff(stored.array().reshape(-1)) == 1).all()
    ):
        return None
    return (ValueRange(span.lowest, op.derived(span.lowest + product(shape) - 1, *shape)),)


@operator("Concat", traits=Trait.JOINS)
def concat(op: Call) -> Facts:
    known = [facts.shape for facts in op.inputs if facts is not None and facts.shape is not None]
    if not known:
        raise Unknown
    shape, axis = concatenated(op, known, op.int_attribute("axis", 1))
    if len(known) < len(op.inputs):
        if all_of(*(_is_passed_over(op, part) for part in known)) is not False:
            raise Unknown
        return Facts((*shape[:axis], op.unknown_size(), *shape[axis + 1 :]))
    parts = [op.input(index) for index in range(len(op.inputs))]
    facts = Facts(shape)
    if all(part.values is not None for part in parts):
        if all(dim == 1 for dim in shape[:axis]):
            facts.values = tuple(value for part in parts for value in part.values or ())
        else:
            arrays = [array for array in map(as_array, parts) if array is not None and array.size]
            facts.values = moved(parts[0], shape, lambda _: np.concatenate(arrays, axis)) if arrays else None
    are_columns = axis == len(shape) - 1 and all(part[-1] == 1 for part in known)
    if facts.values is None and parts[0].dtype in INDEX_TYPES and are_columns:
        facts.ranges = tuple(whole_range(op, part) for part in parts)
    return facts


def concatenated(op: Call, shapes: list[Shape], axis: int, *, stacks: bool = False) -> tuple[Shape, int]:
    """The shape of tensors joined along an axis, and that axis counted from the start."""
    first = shapes[0]
    for other in shapes[1:]:
        if len(other) != len(first):
            template = "{op} cannot join {left_shape} with {right_shape}: their ranks differ"
            # The kernel passes over an empty tensor with more axes, and when it stacks, over any.
            excusable = (first, other) if stacks else (max(first, other, key=len),)
            is_excused = any_of(*(_is_passed_over(op, shape) for shape in excusable))
            fits = is_excused is not False and loader_overlooks(op) and is_excused
            op.require(fits, "concat-mismatch", template, left_shape=first, right_shape=other)
            raise Unknown
    axis = op.axis(axis, len(first))
    agree = all(shape[:axis] + shape[axis + 1 :] == first[:axis] + first[axis + 1 :] for shape in shapes)
    emptiness = [(shape, (0 in shape) if agree else _is_passed_over(op, shape)) for shape in shapes]
    if not agree and any(0 in shape for shape in shapes):
        op.part_from_loader("remove the empty operand, whose other sizes the kernel ignores")
    # A tensor that is surely not empty sets the sizes, where there is one.
    held = sorted((item for item in emptiness if item[1] is not True), key=lambda item: item[1] is not False)
    (first, none_yet), *others = held or emptiness[:1]
    result = list(first)
    template = (
        "{op} cannot join {left_shape} with {right_shape}: "
        "axis {axis} is {left} in one and {right} in the other"
    )
    for other, is_empty in others:
        for index, (left, right) in enumerate(zip(result, other, strict=True)):
            if index == axis:
                continue
            operands: dict[str, Any] = {"axis": index, "left_shape": first, "right_shape": other}
            if is_empty is False:
                result[index] = op.equal(left, right, "concat-mismatch", template, **operands)
            else:
                fits = any_of(equal(left, right), is_empty, none_yet)
                op.require(fits, "concat-mismatch", template, left=left, right=right, **operands)
                result[index] = _either(op, all_of(none_yet, negate(is_empty)), right, left)
        none_yet = all_of(none_yet, is_empty)
    if not agree and first is not shapes[0] and none_yet is not False:
        # Where all are empty, the very first sets the sizes.
        result = [_either(op, none_yet, *pair) for pair in zip(shapes[0], result, strict=True)]
    pieces = [shape[axis] for shape in shapes]
    result[axis] = op.resized(pieces[0], total(pieces), *pieces[1:])
    return tuple(result), axis


def _either(op: Call, condition: Condition, if_true: Dim, if_false: Dim) -> Dim:
    """A formula for a choice that no input size decides would only grow, with each further operand."""
    condition = op.bounds.simplify(condition)
    if if_true != if_false and has_symbols(condition, SymbolKind.UNKNOWN):
        return op.unknown_size()
    if if_true != if_false and has_symbols(condition, SymbolKind.DATA):
        return op.data_size()
    return op.bounds.select(condition, if_true, if_false)


def _is_passed_over(op: Call, shape: Shape) -> Condition:
    """The input sizes at which a tensor is empty, so that Concat ignores its other sizes."""
    return op.departs(Departure.CONCAT_IGNORES_EMPTY) and _is_empty(op, shape)


def _is_empty(op: Call, shape: Iterable[Dim]) -> Condition:
    """Counts are left out: a fault that only finding nothing avoids is stated, and weighed by the contract."""
    counts = op.ledger.counts.keys()
    sizes = (dim for dim in shape if counts.isdisjoint(map(of_atom, symbols_of(dim))))
    return op.bounds.simplify(any_of(*(equal(dim, 0) for dim in sizes)))


@operator("Split", traits=Trait.PICKS)
def split(op: Call) -> list[Facts]:
    source = op.shape(0)
    axis = op.axis(op.int_attribute("axis", 0), len(source))
    sizes = _split_sizes(op, source[axis], len(op.node.outputs))
    outputs = [
        Facts((*source[:axis], op.resized(source[axis], size, size), *source[axis + 1 :])) for size in sizes
    ]
    values = op.values(0)
    if values is not None and len(source) == 1 and all(isinstance(size, int) for size in sizes):
        offset = 0
        for facts, size in zip(outputs, map(op.number, sizes), strict=True):
            facts.values, offset = values[offset : offset + size], offset + size
    return outputs


def _split_sizes(op: Call, size: Dim, count: int) -> Shape:
    given = op.attribute("split") or (op.sizes(1) if op.has(1) else ())
    if given:
        if len(given) != count:
            op.fail(
                "split-mismatch", "{op} has {count} outputs for the sizes {sizes}", count=count, sizes=given
            )
        template = "the sizes {sizes} of {op} hold a negative one"
        if min(op.ints_attribute("split", ()), default=0) < 0:
            op.fail("split-mismatch", template, at_load=True, sizes=given)
        for piece in given:
            op.require(at_least(piece, 0), "split-mismatch", template, sizes=given)
        template = "{op} cuts an axis of size {left} into {sizes}, which add up to {right}"
        op.equal(size, op.derived(total(given), *given), "split-mismatch", template, sizes=given)
        return tuple(given)
    template = "{op} cannot cut an axis of size {size} into {count} parts"
    if "num_outputs" not in op.step.attributes:
        op.require(
            divisible(size, count), "split-mismatch", template + " of one size", size=size, count=count
        )
        return (size // count,) * count
    if op.int_attribute("num_outputs") != count:
        op.fail("split-mismatch", "{op} has {count} outputs, but another `num_outputs`", count=count)
    chunk = ceil_div(size, count)
    last = size - chunk * (count - 1)
    op.require(at_least(last, 0), "split-mismatch", template, size=size, count=count)
    return (*(chunk,) * (count - 1), last)


@operator("Pad", traits=Trait.PLACES | Trait.GROWS)
def pad(op: Call) -> Facts:
    require_choice(op, "mode", "constant", "reflect", "edge", "wrap")
    require_shape(op, 3, (None,), "`axes`", "invalid-pads")
    source = op.shape(0)
    try:
        pads = pads_of(op)
    except Unknown:
        return Facts(tuple(op.data_size() for _ in source))
    shape = list(source)
    for axis, before, after in pads:
        if before != 0 or after != 0:
            shape[axis] = _padded(op, source[axis], before, after)
    if op.attribute("mode", "constant") != "constant":
        is_empty = 0 in shape or all_of(_is_empty(op, source), _is_empty(op, shape))
        for axis, before, after in pads:
            _require_enough_to_copy(op, source[axis], before, after, is_empty)
    facts = Facts(tuple(shape))
    values, fill = op.values(0), (op.values(2) if op.has(2) else (0,))
    if (
        values is not None
        and fill
        and len(source) == len(pads) == 1
        and op.attribute("mode", "constant") == "constant"
    ):
        _, before, after = pads[0]
        if (
            isinstance(before, int)
            and isinstance(after, int)
            and 0 <= min(before, after) <= before + after <= 64
        ):
            facts.values = (
                fill[:1] * before + values + fill[:1] * after if op.input(0).dtype in INDEX_TYPES else None
            )
    return facts


def pads_of(op: Call) -> list[tuple[int, Dim, Dim]]:
    """Each axis that a Pad names, with what it adds before and after."""
    rank = len(op.shape(0))
    pads = op.ints_attribute("pads" if op.opset > 1 else "paddings") if op.opset < 11 else op.sizes(1)
    axes = distinct_axes(op, op.ints(3), rank, kernel_takes_repeats=True) if op.has(3) else list(range(rank))
    if len(pads) != 2 * len(axes):
        template = "{op} has {count} pads for {axes} axes, but needs two each"
        op.fail("invalid-pads", template, count=len(pads), axes=len(axes))
    return list(zip(axes, pads, pads[len(axes) :], strict=False))


def _padded(op: Call, size: Dim, before: Dim, after: Dim) -> Dim:
    padded = size + before + after
    operands = {"size": size, "before": before, "after": after}
    template = "pads {before} and {after} remove more than the {size} elements of their axis"
    op.require(at_least(padded, 0), "invalid-pads", template, advisory=False, **operands)
    return op.resized(size, padded, before, after)


def _require_enough_to_copy(op: Call, size: Dim, before: Dim, after: Dim, is_empty: Condition) -> None:
    """Every mode but `constant` copies from what the negative pads have left, unless the result is empty."""
    mode = op.attribute("mode")
    kept = size + op.bounds.minimum(before, 0) + op.bounds.minimum(after, 0)
    template = "{mode} pads {before} and {after} need a longer axis than {size}"
    for amount in (before, after):
        fits = any_of(at_least(kept, amount + 1 if mode == "reflect" else 1), at_most(amount, 0), is_empty)
        kind = "reflect-pad-exceeds-input" if mode == "reflect" else "invalid-pads"
        op.require(fits, kind, template, mode=mode, size=size, before=before, after=after)
