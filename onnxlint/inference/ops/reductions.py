"""Operators that reduce, scan or normalise along axes."""

from itertools import accumulate

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import any_of, at_least, equal
from onnxlint.inference.constants import INDEX_TYPES
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, Shape, product, total
from onnxlint.inference.facts import Facts, Value, ValueRange
from onnxlint.inference.ops._contents import whole_range
from onnxlint.inference.ops._folding import fold
from onnxlint.inference.ops._parameters import is_one, require_count, require_shape
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Trait


@operator(
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare""",
    traits=Trait.REDUCES,
)
def reduce(op: Call) -> Facts:
    keep = is_one(op, "keepdims", 1)
    if op.input(1).static_size != 0 or op.attribute("noop_with_empty_axes"):
        require_shape(op, 1, (None,), "`axes`", "rank-mismatch")
    try:
        axes = op.optional_ints("axes", 1)
    except Unknown:
        source, count = op.shape(0), op.input(1).static_size
        if not keep and count is None:
            raise
        return Facts(tuple(op.data_size() for _ in range(len(source) - (0 if keep else count or 0))))
    if not axes and op.attribute("noop_with_empty_axes"):
        return Facts(op.shape(0))
    source = op.shape(0) if axes or keep else op.input(0).shape or ()
    if not source and axes and not op.loader_knows_rank(0):
        # The kernel reduces a scalar whatever the axes.
        axes = ()
    reduced = {op.axis(axis, len(source)) for axis in axes} if axes else set(range(len(source)))
    facts = Facts(reduced_shape(source, reduced, keep))
    if facts.static_size == 1:
        value = _reduced_value(op) if op.input(0).dtype in INDEX_TYPES else _float_extreme(op)
        facts.values = None if value is None else (value,)
    return facts


def _float_extreme(op: Call) -> Value | None:
    """The longer side of an image is often taken in floats."""
    name, values = op.node.op_type.removeprefix("Reduce"), op.values(0)
    if name not in ("Min", "Max") or not values:
        return None
    extreme: Value | None = values[0]
    for value in values[1:]:
        extreme = None if extreme is None else fold(op.bounds, name, (extreme, value), op.input(0).dtype)
    return extreme


def _reduced_value(op: Call) -> Dim | None:
    name = op.node.op_type.removeprefix("Reduce")
    if not op.values(0):
        span = whole_range(op, op.input(0))
        if span is None or not op.bounds.is_at_least(product(op.shape(0)), 1):
            return None
        return {"Min": span.lowest, "Max": span.highest}.get(name)
    values = op.sizes(0)
    if name in ("Min", "Max"):
        return op.bounds.minimum(*values) if name == "Min" else op.bounds.maximum(*values)
    if name in ("Sum", "Prod"):
        return op.derived(total(values) if name == "Sum" else product(values), *values)
    return None


@operator("ArgMax", "ArgMin", traits=Trait.DISCRETE | Trait.GIVES_INDICES)
def arg_extreme(op: Call) -> Shape:
    source = op.shape(0)
    if not source and op.departs(Departure.ARG_EXTREME_OF_SCALAR):
        raise Unknown
    axis = op.axis(op.int_attribute("axis", 0), len(source))
    if not op.bounds.is_at_least(source[axis], 1):
        fits = any_of(
            at_least(source[axis], 1), *(equal(size, 0) for size in reduced_shape(source, {axis}, 0))
        )
        op.require(fits, "empty-input", "{op} has no element to pick on axis {axis}", axis=axis)
    return reduced_shape(source, {axis}, is_one(op, "keepdims", 1))


@operator("Softmax", traits=Trait.SOFTMAX | Trait.BOUNDED)
@operator("LogSoftmax", traits=Trait.SOFTMAX)
@operator("Hardmax", traits=Trait.SOFTMAX | Trait.DISCRETE)
def softmax(op: Call) -> Shape:
    source = op.shape(0)
    op.axis(op.int_attribute("axis", -1 if op.opset >= 13 else 1), len(source))
    return source


@operator("CumSum", "CumProd")
def cumulative(op: Call) -> Facts:
    require_count(op, 1, 1, "`axis`", "invalid-argument")
    source = op.shape_of_rank_at_least(0, 1)
    if isinstance(axis := op.scalar(1), int):
        op.axis(axis, len(source))
    is_plain_sum = (
        op.node.op_type == "CumSum" and not op.attribute("exclusive") and not op.attribute("reverse")
    )
    if is_plain_sum and len(source) == 1 and op.values(0) and op.input(0).dtype in INDEX_TYPES:
        return Facts(source, values=tuple(accumulate(op.sizes(0))))
    span = whole_range(op, op.input(0)) if is_plain_sum else None
    if (
        span
        and isinstance(axis, int)
        and span.lowest == span.highest
        and op.bounds.is_at_least(span.lowest, 0)
    ):
        # Positions are often counted by summing a mask of ones.
        last = op.derived(span.lowest * source[axis], source[axis])
        return Facts(source, ranges=(ValueRange(span.lowest, last),))
    return Facts(source)


def reduced_shape(source: Shape, axes: set[int], keep: int) -> Shape:
    return tuple(1 if axis in axes else dim for axis, dim in enumerate(source) if keep or axis not in axes)
