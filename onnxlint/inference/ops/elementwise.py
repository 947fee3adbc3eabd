"""Operators that work on each element by itself."""

import math

import numpy as np

from onnxlint.graph import dtypes
from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import any_of, equal, unequal
from onnxlint.inference.constants import INDEX_TYPES, fill_value, index_ranges
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, Expr, Shape, product
from onnxlint.inference.facts import Facts, Value, ValueRange
from onnxlint.inference.ops import _folding
from onnxlint.inference.ops._broadcasting import broadcast, broadcast_to
from onnxlint.inference.ops._contents import moved, whole_range
from onnxlint.inference.ops._parameters import require_scalar, require_shape
from onnxlint.inference.origins import origin_of
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Trait


@operator(
    """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Celu Cos Cosh Erf Expm1 HardSigmoid HardSwish IsInf
    IsNaN Log Log1p Mish Neg Not Reciprocal RegexFullMatch Selu Shrink Sin Sinh Softsign Sqrt Swish Tan
    ThresholdedRelu""",
    traits=Trait.UNARY,
)
@operator("Elu Exp Gelu LeakyRelu Relu Softplus", traits=Trait.UNARY | Trait.RECTIFIES)
@operator("Ceil Floor Round Sign", traits=Trait.UNARY | Trait.DISCRETE)
@operator("Sigmoid", "Tanh", traits=Trait.UNARY | Trait.BOUNDED)
def unary(op: Call) -> Facts:
    shape = op.shape(0)
    facts = Facts(shape, values=_folded(op, shape))
    if op.node.op_type == "Neg" and facts.values is None and (span := whole_range(op, op.input(0))):
        facts.ranges = (ValueRange(-span.highest, -span.lowest),)
    return facts


@operator(
    """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Max Mean Min Mul Or Pow StringConcat Sub Sum
    Xor""",
    traits=Trait.BROADCASTS,
)
@operator(
    "Equal Greater GreaterOrEqual Less LessOrEqual", traits=Trait.BROADCASTS | Trait.COMPARES | Trait.DISCRETE
)
@operator("Mod", traits=Trait.BROADCASTS | Trait.DISCRETE)
@operator("Where", traits=Trait.BROADCASTS | Trait.PLACES)
def broadcasting(op: Call) -> Facts:
    if op.attribute("broadcast"):
        # Before opset 7, the second input was aligned with the first by attribute.
        return Facts(op.shape(0))
    shape = broadcast(op, *(op.shape(index) for index in range(len(op.inputs))))
    is_index = op.input(0).dtype in INDEX_TYPES
    if is_index and op.node.op_type in ("Div", "Mod"):
        _require_nonzero_divisor(op, shape)
    facts = Facts(shape, values=_folded(op, shape))
    if is_index and facts.values is None and len(op.inputs) == 2 and (span := _combined_range(op)):
        facts.ranges = (span,)
    return facts


@operator("Identity", traits=Trait.COPIES)
def identity(op: Call) -> Facts:
    return op.input(0)


@operator("Cast", traits=Trait.COPIES | Trait.DISCRETE | Trait.TYPED_BY_ATTRIBUTE)
@operator("CastLike", traits=Trait.COPIES)
def cast(op: Call) -> Facts:
    source = op.input(0)
    to = op.input(1).dtype if op.node.op_type == "CastLike" else dtype_attribute(op, "to")
    op.dtypes[0] = to
    facts = Facts(op.shape(0))
    if to is not None and to == source.dtype:
        return source
    if source.values is not None:
        facts.values = _all_known([_folding.cast(op.bounds, value, to) for value in source.values])
    if to in INDEX_TYPES and any(isinstance(v, float) and not math.isfinite(v) for v in source.values or ()):
        # No data decides these, and processors differ in what they make of them.
        facts.values = tuple(op.unknown_integer() for _ in source.values or ())
    if to in INDEX_TYPES and facts.values is None:
        fill = fill_value(source)
        ranges = (ValueRange(int(fill or 0), int(fill or 0)),) if fill in (0, 1) else index_ranges(source)
        narrow = [_folding.cast(op.bounds, end, to) for span in ranges or () for end in span or ()]
        facts.ranges = ranges if narrow == [end for span in ranges or () for end in span or ()] else None
    return facts


@operator("BitCast")
def bit_cast(op: Call) -> Shape:
    source = op.input(0).dtype
    op.dtypes[0] = to = dtype_attribute(op, "to")
    if source and to and dtypes.bits(source) != dtypes.bits(to):
        template = "{op} cannot read {source} as {to}, which has another width"
        op.fail("invalid-attribute", template, at_load=True, source=source, to=to)
    return op.shape(0)


@operator("GeGLU", "SwiGLU")
def gated(op: Call) -> Shape:
    require_shape(op, 1, op.shape(0), "the gated input", "shape-mismatch")
    return op.shape(0)


@operator("Clip", traits=Trait.UNARY)
def clip(op: Call) -> Facts:
    require_scalar(op, 1, "`min`")
    require_scalar(op, 2, "`max`")
    shape, source = op.shape(0), op.input(0)
    facts = Facts(shape)
    if op.opset < 11 or source.dtype not in INDEX_TYPES:
        return facts

    def clipped(value: Dim) -> Dim:
        value = op.bounds.maximum(value, op.scalar(1)) if op.has(1) else value
        return op.bounds.minimum(value, op.scalar(2)) if op.has(2) else value

    if source.values is not None:
        facts.values = tuple(map(clipped, op.sizes(0)))
    elif span := whole_range(op, source):
        facts.ranges = (ValueRange(clipped(span.lowest), clipped(span.highest)),)
    return facts


@operator("PRelu")
def prelu(op: Call) -> Shape:
    shape = op.shape(0)
    if op.opset < 7:
        return shape
    if not op.departs(Departure.PRELU_BROADCASTS_BOTH_WAYS):
        broadcast_to(op, op.shape(1), shape, "parameter-shape-mismatch", "the slope")
    result = broadcast(op, shape, op.shape(1), kind="parameter-shape-mismatch")
    if result != shape:
        op.part_from_loader("expand the input to the shape of the slope first")
    return result


@operator("Dropout", traits=Trait.COPIES | Trait.RANDOM | Trait.STEERED)
def dropout(op: Call) -> list[Shape]:
    for index in (1, 2):
        if (shape := op.input(index).shape) is not None:
            broadcast_to(op, (product(shape),), (1,), "parameter-shape-mismatch", "the scalar input")
    return [op.shape(0), op.shape(0)]


def dtype_attribute(op: Call, name: str, default: str | None = None) -> str | None:
    """The element type that an attribute names."""
    code = op.attribute(name)
    if code is None:
        return default
    if not isinstance(code, int):
        raise Unknown
    if code <= 0:
        op.fail("invalid-attribute", "attribute `{name}` of {op} names no type", at_load=True, name=name)
    return dtypes.NAMES.get(code)


def _require_nonzero_divisor(op: Call, shape: Shape) -> None:
    for divisor in op.values(1) or ():
        if isinstance(divisor, int | Expr) and not op.bounds.is_at_least(divisor, 1):
            fits = any_of(unequal(divisor, 0), *(equal(dim, 0) for dim in shape))
            op.require(fits, "integer-division-by-zero", "{op} divides by 0", divisor=divisor)


def _folded(op: Call, shape: Shape) -> tuple[Value, ...] | None:
    name = op.node.op_type
    if op.input(0).values is None or name not in _folding.FOLDED:
        return None
    columns = []
    for index in range(len(op.inputs)):
        source = op.input(index)
        values = source.values
        if source.shape != shape and not (source.static_size == 1 and all(dim == 1 for dim in shape)):
            values = moved(source, shape, lambda array: np.broadcast_to(array, tuple(map(op.number, shape))))
        if values is None:
            return None
        columns.append(values)
    results: list[Value | None] = []
    for operands in zip(*columns, strict=True):
        if op.attribute("fmod"):
            result: Value | None = _folding.remainder(op.bounds, *operands)
        else:
            result = _folding.fold(op.bounds, name, operands, op.input(0).dtype)
        if isinstance(result, int | Expr) and origin_of(result) is None:
            result = op.derived(result, *operands)
        results.append(result)
    return _all_known(results)


def _all_known(values: list[Value | None]) -> tuple[Value, ...] | None:
    known = tuple(value for value in values if value is not None)
    return known if len(known) == len(values) else None


def _combined_range(op: Call) -> ValueRange | None:
    """The range of the result, where each value of one input meets each value of the other."""
    name = op.node.op_type
    if name not in ("Add", "Sub", "Mul", "Div", "Min", "Max"):
        return None
    a, b = whole_range(op, op.input(0)), whole_range(op, op.input(1))
    if a is None or b is None:
        return None
    crossed = all(1 in pair for pair in zip(op.shape(0)[::-1], op.shape(1)[::-1], strict=False))
    if not (crossed or a.lowest == a.highest or b.lowest == b.highest):
        return None
    if name in ("Mul", "Div") and not (
        op.bounds.is_at_least(a.lowest, 0) and op.bounds.is_at_least(b.lowest, 0)
    ):
        return None
    if name in ("Sub", "Div"):
        b = ValueRange(b.highest, b.lowest)
    lowest, highest = (_folding.fold(op.bounds, name, pair, "int64") for pair in zip(a, b, strict=True))
    if isinstance(lowest, int | Expr) and isinstance(highest, int | Expr):
        return ValueRange(lowest, op.derived(highest, a.highest, b.highest))
    return None
