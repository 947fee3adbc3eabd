"""Operators that give the same elements another shape."""

import numpy as np

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import all_of, any_of, at_least, divisible, equal, unequal
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import (
    Dim,
    Shape,
    SymbolKind,
    cancel,
    common_factor,
    depends_on_inputs_only,
    exact_quotient,
    has_symbols,
    product,
)
from onnxlint.inference.facts import Facts
from onnxlint.inference.ops._broadcasting import broadcast
from onnxlint.inference.ops._contents import moved, rearranged
from onnxlint.inference.ops._parameters import distinct_axes, is_one, require_shape
from onnxlint.inference.ops.generators import shape_input
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Trait

_CANNOT_RESHAPE = "{source} cannot be reshaped to {target}"


@operator("Reshape", traits=Trait.RESHAPES)
def reshape(op: Call) -> Facts:
    if op.opset < 5:
        target: Shape = op.ints_attribute("shape")
    else:
        op.shape(1, rank=1)
        target = op.sizes(1)
    source = op.input(0).shape
    sizes = [_target_size(op, target, axis, source) for axis in range(len(target))]
    wildcards = [axis for axis, size in enumerate(sizes) if size == -1]
    if len(wildcards) > 1:
        op.fail("invalid-reshape-target", "the target shape {target} has more than one -1", target=target)
    lost = [axis for axis, size in enumerate(sizes) if size is None]
    shape = [1 if size is None or size == -1 else size for size in sizes]
    if source is None or len(lost) + len(wildcards) > 1:
        for axis in (*lost, *wildcards):
            is_data = source is not None and not has_symbols(target[axis], SymbolKind.UNKNOWN)
            shape[axis] = op.data_size() if is_data else op.unknown_size()
        return Facts(tuple(shape))
    if lost or wildcards:
        # Whatever a lone unknown entry holds, it can only come out as the size that is left over.
        shape[(lost or wildcards)[0]] = _remaining_size(op, source, target, product(shape), bool(wildcards))
    else:
        _require_same_count(op, source, target, product(shape))
    return rearranged(op, _with_origins(op, source, shape, target), op.values(0))


def _target_size(op: Call, target: Shape, axis: int, source: Shape | None) -> Dim | None:
    """The size that one entry stands for: -1 for the wildcard, None if even its meaning is unknown."""
    size = target[axis]
    if op.bounds.is_at_least(size, 1):
        return size
    op.require(
        at_least(size, -1),
        "invalid-reshape-target",
        "the target shape {target} holds {size}",
        target=target,
        size=size,
    )
    if not op.bounds.is_at_least(size, 0):
        if not depends_on_inputs_only(size):
            return None
        if not op.assume(at_least(size, 0), "the Reshape reads a computed size of -1 as its wildcard"):
            return -1
    copied = source[axis] if source is not None and axis < len(source) else None
    if is_one(op, "allowzero", 0) or size == copied or not depends_on_inputs_only(size):
        return size
    if op.assume(at_least(size, 1), "the Reshape reads a computed size of 0 as `copy this axis`"):
        return size
    if source is not None and copied is None:
        template = "the 0 in the target shape {target} copies axis {axis}, which {source} lacks"
        op.fail("invalid-reshape-target", template, target=target, axis=axis, source=source)
    return op.unknown_size() if copied is None else copied


def _remaining_size(op: Call, source: Shape, target: Shape, rest: Dim, is_wildcard: bool) -> Dim:
    count = product(source)
    if not op.bounds.is_at_least(rest, 1):
        if is_wildcard and (rest == 0 or (depends_on_inputs_only(rest) and op.holds(equal(rest, 0)))):
            is_lenient = is_one(op, "allowzero", 0) and op.departs(Departure.RESHAPE_SOLVES_AROUND_ZEROS)
            if is_lenient and op.holds(equal(count, 0)) is not False:
                return _around_zeros(op, source, target)
            template = "the target shape {target} has a size of 0, so its -1 could be anything"
            op.fail("invalid-reshape-target", template, target=target)
        if not is_wildcard or op.holds(equal(rest, 0)):
            is_data = not any(has_symbols(dim, SymbolKind.UNKNOWN) for dim in (count, *target))
            return op.data_size() if is_data else op.unknown_size()
        if not op.assume(at_least(rest, 1), "the Reshape has nothing to work its -1 out from"):
            return op.unknown_size()
    if (exact := exact_quotient(count, rest)) is not None:
        return exact
    top, bottom = cancel(count, rest)
    template = _CANNOT_RESHAPE + ": {count} elements do not divide by {rest}"
    op.require(
        divisible(top, bottom),
        "reshape-size-mismatch",
        template,
        source=source,
        target=target,
        count=count,
        rest=rest,
    )
    return top // bottom


def _around_zeros(op: Call, source: Shape, target: Shape) -> Dim:
    count, rest = (product(op.bounds.maximum(dim, 1) for dim in shape) for shape in (source, target))
    fits = all_of(equal(product(source), 0), divisible(count, rest))
    op.require(fits, "reshape-size-mismatch", _CANNOT_RESHAPE, source=source, target=target)
    return count // rest


def _require_same_count(op: Call, source: Shape, target: Shape, new_count: Dim) -> None:
    count = product(source)
    if count != new_count:
        left, right = cancel(count, new_count)
        fits = any_of(equal(left, right), equal(common_factor(count, new_count), 0))
        template = _CANNOT_RESHAPE + ": it has {count} elements, not {new_count}"
        operands = {"source": source, "target": target, "count": count, "new_count": new_count}
        op.require(
            fits, "reshape-size-mismatch", template, advisory=False, left=left, right=right, **operands
        )


def _with_origins(op: Call, source: Shape, shape: list[Dim], target: Shape) -> Shape:
    """An axis goes on where it is found again with the same sizes before it."""
    result = []
    # Most keep their leading axes, and these need no products.
    for old, dim, entry in zip(source, shape, target, strict=False):
        if old != dim or (isinstance(dim, int) and dim <= 1):
            break
        result.append(op.resized(old, dim, entry))
    kept = len(result)
    before: dict[tuple[Dim, Dim], Dim] = {}
    prefix: Dim = 1
    for dim in source[kept:]:
        before.setdefault((prefix, dim), dim)
        prefix = prefix * dim
    prefix = 1
    for dim, entry in zip(shape[kept:], target[kept:], strict=True):
        same = before.pop((prefix, dim), None)
        if same is not None:
            result.append(op.resized(same, dim, entry))
        else:
            result.append(dim if dim is entry else op.derived(dim, *target, *source))
        prefix = prefix * dim
    return tuple(result)


@operator("Flatten", traits=Trait.RESHAPES)
def flatten(op: Call) -> Facts:
    if op.input(0).shape is None:
        return Facts(op.unknown_shape(2))
    source, axis = op.shape(0), op.int_attribute("axis", 1)
    axis = axis if axis == len(source) else op.axis(axis, len(source))
    parts = source[:axis], source[axis:]
    shape = tuple(part[0] if len(part) == 1 else op.derived(product(part), *part) for part in parts)
    return rearranged(op, shape, op.values(0))


@operator("Squeeze", traits=Trait.RESHAPES)
def squeeze(op: Call) -> Facts:
    require_shape(op, 1, (None,), "`axes`", "rank-mismatch")
    source, axes = op.shape(0), op.optional_ints("axes", 1)
    if axes:
        dropped = {op.axis(axis, len(source)) for axis in axes}
        for axis in sorted(dropped):
            template = "{op} cannot remove axis {axis} of {source}: its size is {left}, not 1"
            op.equal(source[axis], 1, "squeeze-non-unit-axis", template, axis=axis, source=source)
    elif axes is not None and op.has(1):
        if op.departs(Departure.EMPTY_SQUEEZE_REMOVES_ALL) and not all(
            op.holds(unequal(dim, 1)) for dim in source
        ):
            raise Unknown
        dropped = set()
    else:
        dropped = {
            axis
            for axis, dim in enumerate(source)
            if not op.assume(
                unequal(dim, 1), f"Squeeze without axes also removes axis {axis}", changes_rank=True
            )
        }
    return rearranged(op, tuple(dim for axis, dim in enumerate(source) if axis not in dropped), op.values(0))


@operator("Unsqueeze", traits=Trait.RESHAPES)
def unsqueeze(op: Call) -> Facts:
    source, axes = op.shape(0), op.optional_ints("axes", 1) or ()
    rank = len(source) + len(axes)
    added = distinct_axes(op, axes, rank)
    kept = iter(source)
    return rearranged(op, tuple(1 if axis in added else next(kept) for axis in range(rank)), op.values(0))


@operator("Transpose", traits=Trait.REARRANGES)
def transpose(op: Call) -> Facts:
    perm = op.attribute("perm")
    if perm and op.input(0).shape is None:
        return Facts(op.unknown_shape(len(perm)))
    source = op.shape(0)
    order = op.ints_attribute("perm") if perm else tuple(range(len(source)))[::-1]
    if sorted(order) != list(range(len(source))):
        template = "perm {perm} is not an order of the {rank} axes of {source}"
        op.fail("invalid-permutation", template, perm=order, rank=len(source), source=source)
    shape = tuple(source[axis] for axis in order)
    return rearranged(op, shape, moved(op.input(0), shape, lambda array: array.transpose(order)))


@operator("Expand", traits=Trait.REARRANGES | Trait.GROWS)
def expand(op: Call) -> Facts:
    target = shape_input(op, 1, "invalid-expand-target")
    shape = broadcast(op, op.shape(0), target, kind="expand-mismatch")
    values = moved(op.input(0), shape, lambda array: np.broadcast_to(array, tuple(map(op.number, shape))))
    return rearranged(op, shape, values)


@operator("Tile", traits=Trait.REARRANGES | Trait.GROWS)
def tile(op: Call) -> Facts:
    if op.opset < 6:
        return Facts(op.unknown_shape(len(op.shape(0))))
    source = op.shape(0)
    (count,) = op.shape(1, rank=1)
    op.equal(count, len(source), "invalid-argument", "{op} has {left} repeats for an input of rank {right}")
    repeats = shape_input(op, 1)
    shape = tuple(
        dim if times == 1 else times if dim == 1 else op.resized(dim, dim * times, times)
        for dim, times in zip(source, repeats, strict=True)
    )
    return rearranged(op, shape, moved(op.input(0), shape, lambda array: np.tile(array, op.ints(1))))


@operator("DepthToSpace", "SpaceToDepth", traits=Trait.REARRANGES)
def move_blocks(op: Call) -> Shape:
    batch, channels, *space = op.shape(0, rank=4)
    block = op.int_attribute("blocksize")
    if block < 1:
        op.fail("invalid-attribute", "the block size of {op} is {block}", block=block)

    def divided(dim: Dim, divisor: int) -> Dim:
        template = "{op} needs a size that divides by {divisor}, but gets {size}"
        op.require(divisible(dim, divisor), "indivisible-size", template, size=dim, divisor=divisor)
        return op.resized(dim, dim // divisor)

    if op.node.op_type == "DepthToSpace":
        return batch, divided(channels, block**2), *(op.resized(dim, dim * block) for dim in space)
    return batch, op.resized(channels, channels * block**2), *(divided(dim, block) for dim in space)
