"""Bounds on what a tensor may hold. They can prove that it collapses or is safe, and never that it overflows."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from onnxlint.dataflow.constants import Constants
from onnxlint.dataflow.solver import Solver
from onnxlint.graph import dtypes
from onnxlint.inference.dims import Dim, Expr
from onnxlint.inference.facts import FAILED, Facts, Step
from onnxlint.inference.formulas import FLOAT_FUNCTIONS
from onnxlint.inference.traits import Scale, Trait


class Interval(NamedTuple):
    """No element lies outside it by more than a kernel's rounding. Its ends need not occur.

    It says nothing of NaN, of what is made of NaN, or of a reduction over no elements.
    """

    lowest: float
    highest: float

    @property
    def magnitude(self) -> float:
        return max(-self.lowest, self.highest)

    @property
    def width(self) -> float:
        return self.highest - self.lowest


UNBOUNDED = Interval(-math.inf, math.inf)
_HUGE_SIZE = float(2**62)
_UNIT = Interval(0, 1)
_ZERO = Interval(0, 0)
_FIXED = {
    **dict.fromkeys(("HardSigmoid", "Hardmax", "Softmax"), _UNIT),
    **dict.fromkeys(("Cos", "Erf", "LpNormalization", "Sign", "Sin", "Softsign"), Interval(-1, 1)),
    **dict.fromkeys(("ReduceL1", "ReduceL2", "ReduceSumSquare"), Interval(0, math.inf)),
    "Atan": Interval(-math.pi / 2, math.pi / 2),
    "LogSoftmax": Interval(-math.inf, 0),
}
# Each only rises or only falls in each operand, so its extremes lie at the corners.
_MONOTONIC: dict[str, Callable[..., Any]] = {
    **{
        name: FLOAT_FUNCTIONS[name]
        for name in "Add Sub Mul Div Min Max Neg Floor Ceil Round Sqrt Reciprocal Relu".split()
    },
    "Exp": np.exp,
    "Log": np.log,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Tanh": np.tanh,
}
_AVERAGES = ("GlobalAveragePool", "GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMean", "ReduceMin", "TopK")
# Each lies between 0 and a positive input, and for a negative one between this and 0.
_DIPS = {"Gelu": -0.171, "HardSwish": -0.375, "Mish": -0.309}
_NORMS = ("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
# The quantized operators without weights, less their prefix `QLinear`.
_ON_CODES = frozenset(
    """QuantizeLinear DequantizeLinear Add Mul Sigmoid Softmax LeakyRelu Concat Where AveragePool
    GlobalAveragePool ReduceMean""".split()
)


class Intervals:
    """Works back from the tensor that is asked about, as far as a layer of weights, through which bounds explode."""

    def __init__(self, solver: Solver, constants: Constants) -> None:
        self._solver = solver
        self._constants = constants
        self.refill()

    def refill(self) -> None:
        """Each check reads the constants anew, so that each is told of those that could not be read."""
        self._known: dict[Facts, Interval] = {}

    def of(self, facts: Facts) -> Interval:
        return self._solver.backwards(facts, self._known, _operands, self._derived)

    def codes(self, scale: Facts, zero_point: Facts, codes: Facts | str | None) -> Interval:
        """What a tensor of quantized integers, or any of a type, can stand for."""
        held = self.of(codes) if isinstance(codes, Facts) else of_type(codes)
        centred = _at_corners(np.subtract, held, self._optional(zero_point, 0))
        return _at_corners(np.multiply, centred, self.of(scale))

    def _optional(self, facts: Facts, default: float) -> Interval:
        return self.of(facts) if facts.name else Interval(default, default)

    def _derived(self, facts: Facts, operands: Sequence[Interval]) -> Interval:
        step = facts.step
        if _is_given(facts):
            found = self._of_constant(facts)
        elif step is None or step.function or FAILED in facts.doubts:
            found = UNBOUNDED
        else:
            found = self._of_step(step, facts, operands)
        return _stored_as(found, facts.dtype)

    def _of_constant(self, facts: Facts) -> Interval:
        sizes = [value for value in facts.values or () if isinstance(value, Dim)]
        is_symbolic = len(sizes) == len(facts.values or ()) and any(isinstance(size, Expr) for size in sizes)
        if is_symbolic and facts.is_trusted:
            spans = map(self._solver.inference.bounds.interval, sizes)
            # No size is so large that it wraps round.
            return Interval(
                *np.clip(_hull([Interval(*span) for span in spans]), -_HUGE_SIZE, _HUGE_SIZE).tolist()
            )
        held = self._constants.contents(facts)
        if held is None:
            return UNBOUNDED
        # A sparse tensor lists only what is not zero.
        has_gaps = facts.stored is not None and held.size < facts.stored.size
        others = {-math.inf: held.negative_infinities, math.inf: held.positive_infinities, 0.0: has_gaps}
        return _spanning([held.lowest, held.highest, *(value for value, occurs in others.items() if occurs)])

    def _of_step(self, step: Step, result: Facts, operands: Sequence[Interval]) -> Interval:
        name = step.operator
        if step.is_a("ArgMax", "ArgMin") or (step.is_a("TopK") and result is step.output(1)):
            return self._of_index(step)
        if result is not step.output():
            return _hull(operands) if step.is_a("Split") else UNBOUNDED
        if name in _FIXED:
            return _FIXED[name]
        if step.is_a(Trait.QUANTIZED):
            return self._of_quantized(step)
        if step.is_a(*_NORMS):
            return self._of_norm(step)
        if not operands:
            return UNBOUNDED
        first = operands[0]
        if name == "Abs" or is_square(step):
            size = Interval(max(first.lowest, -first.highest, 0), first.magnitude)
            return size if name == "Abs" else _at_corners(np.square, size)
        if name == "Clip":
            low = self._optional(step.input(1), step.attributes.get("min", -math.inf))
            high = self._optional(step.input(2), step.attributes.get("max", math.inf))
            return _at_corners(lambda x, a, b: np.minimum(np.maximum(x, a), b), first, low, high)
        if name in _MONOTONIC:
            return _of_arithmetic(step, operands)
        if name == "Sum":
            return functools.reduce(functools.partial(_at_corners, np.add), operands)
        if name in _DIPS:
            return Interval(_DIPS[name] if first.lowest < 0 else 0, max(first.highest, 0))
        if name == "LeakyRelu":
            return _leaky(step, first)
        if name == "Pad":
            return _hull([first, self._optional(step.input(2), step.attributes.get("value", 0))])
        if name == "AveragePool" or step.node.op_type == "Trilu":
            return _hull([first, _ZERO])
        if step.is_a("Cast", "CastLike") and result.dtype not in dtypes.FLOATS:
            return _cast_to_integer(first, result.dtype)
        return _hull(operands)

    def _of_index(self, step: Step) -> Interval:
        source, axis = step.input(0), step.attributes.get("axis", -step.is_a("TopK"))
        if not source.shape or not source.is_trusted or not -len(source.shape) <= axis < len(source.shape):
            return UNBOUNDED
        return Interval(0, max(self._solver.inference.bounds.interval(source.shape[axis])[1] - 1, 0))

    def _of_quantized(self, step: Step) -> Interval:
        """Such an operator reads its codes as real numbers, computes, and writes codes again."""
        name = step.node.op_type.removeprefix("QLinear")
        if name not in _ON_CODES:
            return UNBOUNDED
        read = [self._read(step, scale) for scale in step.scales if scale.data is not None]
        if name == "DequantizeLinear":
            return _hull(read)
        written = next((scale for scale in step.scales if scale.data is None), None)
        if written is None or step.output().dtype not in dtypes.INTEGERS:
            return UNBOUNDED
        if name == "QuantizeLinear":
            real = self.of(step.input(0))
        elif name in _MONOTONIC:
            is_complete = len(read) == (1 if name == "Sigmoid" else 2)
            real = _at_corners(_MONOTONIC[name], *read) if is_complete else UNBOUNDED
        elif name == "LeakyRelu":
            real = _leaky(step, _hull(read))
        else:
            real = _FIXED.get(name) or _hull([*read, _ZERO] if name == "AveragePool" else read)
        return self._written(step, written, real)

    def _read(self, step: Step, scale: Scale) -> Interval:
        return self.codes(
            step.input(scale.position), step.input(scale.position + 1), step.input(scale.data or 0)
        )

    def _written(self, step: Step, scale: Scale, real: Interval) -> Interval:
        divisor, whole = self.of(step.input(scale.position)), of_type(step.output().dtype)
        if divisor.lowest <= 0 <= divisor.highest:
            return whole
        lowest, highest = _at_corners(np.divide, real, divisor)
        # Kernels divide in the scale's type, and may round a near tie either way.
        slack = 1e-5 if step.input(scale.position).dtype == "float32" else 1e-2
        steps = Interval(lowest - slack * (1 + abs(lowest)), highest + slack * (1 + abs(highest)))
        zero_point = self._optional(step.input(scale.position + 1), 0)
        if math.isnan(steps.lowest) or math.isnan(steps.highest):
            return whole
        return _at_corners(lambda x, zero: np.clip(np.rint(x) + zero, *whole), steps, zero_point)

    def _of_norm(self, step: Step) -> Interval:
        """One of n elements can take all of the norm, and is then the root of n."""
        source, axis = step.input(0), step.attributes.get("axis", -1)
        if source.shape is not None and source.is_trusted:
            sizes = source.shape[axis:]
        else:
            # A scale of one element may be broadcast.
            sizes = (count,) if axis == -1 and (count := step.input(1).static_size or 0) > 1 else ()
        counts = [size for size in sizes if isinstance(size, int)]
        if not counts or len(counts) < len(sizes) or step.attributes.get("epsilon", 0) < 0:
            return UNBOUNDED
        root = math.sqrt(math.prod(counts))
        scaled = _at_corners(np.multiply, Interval(-root, root), self.of(step.input(1)))
        return _at_corners(np.add, scaled, self._optional(step.input(2), 0))


def of_type(dtype: str | None) -> Interval:
    """All that an integer type or bool holds."""
    if dtype == "bool":
        return _UNIT
    if dtype is None or dtype not in dtypes.INTEGERS:
        return UNBOUNDED
    count = 1 << (dtypes.bits(dtype) or 64)
    return Interval(0, count - 1) if dtype.startswith("u") else Interval(-count // 2, count // 2 - 1)


def is_square(step: Step) -> bool:
    if step.is_a("Pow"):
        exponent = step.input(1)
        while exponent.step is not None and exponent.values is None and exponent.made_by("Cast", "CastLike"):
            exponent = exponent.step.input(0)
        stored = exponent.stored
        is_two = stored is not None and stored.size == 1 and not stored.problem and stored.array().item() == 2
        return is_two or exponent.values == (2,)
    return step.is_a("Mul") and step.input(0) is step.input(1)


def _is_given(facts: Facts) -> bool:
    return (
        facts.stored is not None or facts.values is not None or facts.made_by("Constant", "ConstantOfShape")
    )


def _operands(facts: Facts) -> Sequence[Facts]:
    """The tensors whose bounds give this one's. All that `_of_step` asks about is here, so that it never recurses."""
    step = facts.step
    if step is None or step.function or _is_given(facts) or step.is_a(Trait.RANDOM):
        return ()
    if step.is_a(Trait.QUANTIZED):
        return step.all_inputs if step.node.op_type.removeprefix("QLinear") in _ON_CODES else ()
    if step.is_a("Where", *_NORMS):
        return step.all_inputs[1:]
    if step.operator in _MONOTONIC or step.is_a("Clip", "Concat", "Mean", "Pad", "Sum"):
        return step.all_inputs
    keeps_bounds = step.is_a(Trait.MOVES, Trait.PICKS, "Abs", "AveragePool", "LeakyRelu", *_AVERAGES, *_DIPS)
    interpolates = (
        step.is_a("Resize", "Upsample")
        and step.attributes.get("mode") != "cubic"
        and step.attributes.get("coordinate_transformation_mode") != "tf_crop_and_resize"
    )
    return step.all_inputs[:1] if keeps_bounds or interpolates or is_square(step) else ()


def _stored_as(found: Interval, dtype: str | None) -> Interval:
    """Rounding keeps order, so the ends are rounded as the elements are. That matters to a Floor further on."""
    if dtype in ("float16", "float32"):
        single = _at_corners(np.float32, found)
        # Some providers compute float16 in float32.
        return single if dtype == "float32" else _hull([single, _at_corners(np.float16, found)])
    if dtype == "bfloat16":
        return _spanning([end * factor for end in found for factor in (1 - 2**-8, 1 + 2**-8)])
    if dtype == "float64":
        return found
    whole = of_type(dtype)
    # An integer that leaves its type wraps round.
    is_within = whole != UNBOUNDED and whole.lowest <= found.lowest and found.highest <= whole.highest
    return found if is_within or dtype is None else whole


def _cast_to_integer(source: Interval, dtype: str | None) -> Interval:
    if dtype not in dtypes.INTEGERS:
        return UNBOUNDED
    if (dtypes.bits(dtype) or 0) < 8:
        # These are rounded, not truncated.
        return _hull([_at_corners(np.floor, source), _at_corners(np.ceil, source)])
    return _at_corners(np.trunc, source)


def _leaky(step: Step, source: Interval) -> Interval:
    alpha = step.attributes.get("alpha", 0.01)
    kink = [0.0] if source.lowest < 0 < source.highest else []
    return _spanning([*kink, *(end if end >= 0 else alpha and alpha * end for end in source)])


def _of_arithmetic(step: Step, operands: Sequence[Interval]) -> Interval:
    last, function = operands[-1], _MONOTONIC[step.operator]
    if step.is_a("Div", "Reciprocal") and last.lowest <= 0 <= last.highest:
        return UNBOUNDED
    if step.is_a("Sqrt", "Log"):
        operands = [Interval(max(last.lowest, 0), max(last.highest, 0))]
    if step.is_a("Min", "Max"):
        return functools.reduce(functools.partial(_at_corners, function), operands)
    if len(operands) != (2 if step.is_a(Trait.BROADCASTS) else 1):
        return UNBOUNDED
    found = _at_corners(function, *operands)
    return _at_corners(np.trunc, found) if step.output().dtype in dtypes.INTEGERS else found


def _at_corners(function: Callable[..., Any], *operands: Interval) -> Interval:
    with np.errstate(all="ignore"):
        corners = [float(function(*map(np.float64, corner))) for corner in itertools.product(*operands)]
    return _spanning(corners)


def _spanning(values: Sequence[float]) -> Interval:
    known = [value for value in values if not math.isnan(value)]
    return Interval(min(known), max(known)) if known else UNBOUNDED


def _hull(intervals: Sequence[Interval]) -> Interval:
    return _spanning([end for interval in intervals for end in interval])
