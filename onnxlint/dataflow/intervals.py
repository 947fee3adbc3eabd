"""Bounds on what a tensor may hold. They can prove that it collapses or is safe, and never that it overflows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from onnxlint.dataflow.constants import Constants
from onnxlint.dataflow.solver import Solver
from onnxlint.graph import dtypes
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.formulas import FLOAT_FUNCTIONS
from onnxlint.inference.traits import Trait


class Interval(NamedTuple):
    """No element lies outside it, NaN aside. Its ends need not occur."""

    lowest: float
    highest: float

    @property
    def magnitude(self) -> float:
        return max(-self.lowest, self.highest)

    @property
    def width(self) -> float:
        return self.highest - self.lowest


UNBOUNDED = Interval(-math.inf, math.inf)
_UNIT = Interval(0, 1)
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
_NORMS = ("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")


class Intervals:
    """Works back from the tensor that is asked about, as far as a layer of weights, through which bounds explode."""

    def __init__(self, solver: Solver, constants: Constants) -> None:
        self._solver = solver
        self._constants = constants
        self._known: dict[Facts, Interval] = {}

    def of(self, facts: Facts) -> Interval:
        return self._solver.backwards(facts, self._known, _operands, self._derived)

    def codes(self, scale: Facts, zero_point: Facts, dtype: str | None) -> Interval:
        """What quantized integers of a type can stand for."""
        return _at_corners(
            np.multiply, _at_corners(np.subtract, of_type(dtype), self._zero(zero_point)), self.of(scale)
        )

    def _zero(self, zero_point: Facts) -> Interval:
        return self.of(zero_point) if zero_point.name else Interval(0, 0)

    def _derived(self, facts: Facts, operands: Sequence[Interval]) -> Interval:
        step = facts.step
        if (
            facts.stored is not None
            or facts.values is not None
            or facts.made_by("Constant", "ConstantOfShape")
        ):
            found = self._of_constant(facts)
        else:
            found = UNBOUNDED if step is None or step.function else self._of_step(step, facts, operands)
        whole = of_type(facts.dtype)
        # An integer that leaves its type wraps round.
        return found if whole.lowest <= found.lowest and found.highest <= whole.highest else whole

    def _of_constant(self, facts: Facts) -> Interval:
        held = self._constants.contents(facts)
        if held is None or math.isnan(held.lowest):
            return UNBOUNDED
        return Interval(
            -math.inf if held.negative_infinities else held.lowest,
            math.inf if held.positive_infinities else held.highest,
        )

    def _of_step(self, step: Step, result: Facts, operands: Sequence[Interval]) -> Interval:
        name = step.operator
        if step.is_a("ArgMax", "ArgMin"):
            shape, axis = step.input(0).shape, step.attributes.get("axis", 0)
            return Interval(
                0, self._solver.inference.bounds.interval(shape[axis])[1] - 1 if shape else math.inf
            )
        if result is not step.output() or (result.doubts and not result.is_trusted):
            return _hull(operands) if step.is_a("Split") else UNBOUNDED
        if name in _FIXED:
            return _FIXED[name]
        if step.is_a(Trait.QUANTIZED):
            return self._of_codes(step)
        if step.is_a(*_NORMS):
            return self._of_norm(step)
        if not operands:
            return UNBOUNDED
        first = operands[0]
        if name == "Abs" or is_square(step):
            size = Interval(max(first.lowest, -first.highest, 0), first.magnitude)
            return size if name == "Abs" else _at_corners(np.square, size)
        if name == "Clip":
            ends = (self._clip_end(step, 1, "min", -math.inf), self._clip_end(step, 2, "max", math.inf))
            return _at_corners(lambda x, low, high: np.minimum(np.maximum(x, low), high), first, *ends)
        if name in _MONOTONIC:
            return _of_arithmetic(step, operands)
        if step.is_a("AveragePool", "Pad"):
            return _hull(
                [first, self.of(step.input(2)) if step.input(2).name else Interval(0, 0), _pad_value(step)]
            )
        if step.is_a("Cast", "CastLike") and result.dtype not in dtypes.FLOATS:
            return _UNIT if result.dtype == "bool" else _at_corners(np.trunc, first)
        return _hull(operands)

    def _clip_end(self, step: Step, index: int, name: str, default: float) -> Interval:
        value = step.attributes.get(name, default)
        return self.of(step.input(index)) if step.input(index).name else Interval(value, value)

    def _of_codes(self, step: Step) -> Interval:
        if step.node.op_type != "DequantizeLinear":
            return UNBOUNDED
        whole, codes = self.codes(step.input(1), step.input(2), step.input(0).dtype), step.input(0)
        if codes.stored is not None:
            centred = _at_corners(np.subtract, self.of(codes), self._zero(step.input(2)))
            return _at_corners(np.multiply, centred, self.of(step.input(1)))
        return whole

    def _of_norm(self, step: Step) -> Interval:
        """One of n elements can take all of the norm, and is then the root of n."""
        count = step.input(1).static_size
        if not count or step.attributes.get("axis", -1) != -1 or (step.input(0).shape or (0,))[-1] != count:
            return UNBOUNDED
        scaled = _at_corners(
            np.multiply, Interval(-math.sqrt(count), math.sqrt(count)), self.of(step.input(1))
        )
        return _at_corners(np.add, scaled, self._zero(step.input(2)))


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


def _operands(facts: Facts) -> Sequence[Facts]:
    """The tensors whose bounds give this one's."""
    step = facts.step
    if (
        step is None
        or step.function
        or facts.stored is not None
        or facts.values is not None
        or step.is_a(Trait.RANDOM)
    ):
        return ()
    if step.is_a("Where"):
        return [step.input(1), step.input(2)]
    if step.operator in _MONOTONIC or step.is_a("Concat"):
        return step.value_inputs
    keeps_bounds = step.is_a(Trait.MOVES, Trait.PICKS, "Abs", "AveragePool", "Clip", "Pad", *_AVERAGES)
    interpolates = (
        step.is_a("Resize", "Upsample")
        and step.attributes.get("mode") != "cubic"
        and "extrapolation_value" not in step.attributes
    )
    return [step.input(0)] if keeps_bounds or interpolates or is_square(step) else ()


def _of_arithmetic(step: Step, operands: Sequence[Interval]) -> Interval:
    last, function = operands[-1], _MONOTONIC[step.operator]
    if step.is_a("Div", "Reciprocal") and last.lowest <= 0 <= last.highest:
        return UNBOUNDED
    if step.is_a("Sqrt", "Log"):
        operands = [Interval(max(last.lowest, 0), max(last.highest, 0))]
    if step.is_a("Min", "Max") and len(operands) != 2:
        return _hull(operands)
    found = _at_corners(function, *operands)
    return _at_corners(np.trunc, found) if step.output().dtype in dtypes.INTEGERS else found


def _at_corners(function: Callable[..., Any], *operands: Interval) -> Interval:
    with np.errstate(all="ignore"):
        corners = [float(function(*map(np.float64, corner))) for corner in itertools.product(*operands)]
    known = [corner for corner in corners if not math.isnan(corner)]
    return Interval(min(known), max(known)) if known else UNBOUNDED


def _hull(intervals: Sequence[Interval]) -> Interval:
    return (
        Interval(min(i.lowest for i in intervals), max(i.highest for i in intervals))
        if intervals
        else UNBOUNDED
    )


def _pad_value(step: Step) -> Interval:
    value = step.attributes.get("value", 0)
    return Interval(value, value)
