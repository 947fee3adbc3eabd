"""What the scale of a Resize stood for, before it was rounded to a float."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

from onnxlint.inference.dims import Dim, Expr
from onnxlint.inference.facts import Scaled, Value
from onnxlint.inference.formulas import Formula
from onnxlint.inference.ops._folding import scaled_size

# One rounding for the narrow types. A float32 scale is often a product with a reciprocal, which takes two.
_RELATIVE_ERRORS = {"float16": 2.0**-11, "bfloat16": 2.0**-8}
_FLOAT32_ERROR = 2.0**-23
_DENOMINATORS = [1 << bits for bits in range(14)]


class Scaling(NamedTuple):
    computed: Dim
    """The size that the runtime gives."""
    meant: Dim
    """The size that exact arithmetic gives."""


def meant_ratio(scale: float, dtype: str | None) -> Fraction:
    """The simplest fraction that a type rounds to this finite scale: 1/3 for float16's 0.33325."""
    exact = Fraction(scale)
    near = (exact.limit_denominator(limit) for limit in _DENOMINATORS)
    return next((ratio for ratio in near if _is_rounding_of(scale, ratio, dtype)), exact)


def scaling(size: Dim, scale: Value, dtype: str | None) -> Scaling | None:
    """What a scale that was stored as `dtype` makes of an axis; None if it is unclear what it stands for."""
    if isinstance(scale, Scaled):
        whole = Formula("Cast", (scale.size * scale.factor.numerator,), "float32")
        scale = Formula("Div", (whole, float(scale.factor.denominator)), "float32")
    meant = _meant_size(size, scale, dtype)
    computed = None if meant is None else scaled_size(size, scale)
    return None if meant is None or computed is None else Scaling(computed, meant)


def _meant_size(size: Dim, scale: Value, dtype: str | None) -> Dim | None:
    if isinstance(scale, Formula):
        operands = [_whole(operand) for operand in scale.operands]
        return operands[0] if scale.function == "Div" and operands[1] == size else None
    if not isinstance(scale, float) or not 0 < scale < math.inf:
        return None
    ratio = meant_ratio(scale, dtype)
    if isinstance(size, int) and 0 < size < 2**20 and ratio != scale and dtype not in _RELATIVE_ERRORS:
        # Between large sizes, `target / size` need not be the simplest such fraction.
        target = round(size * scale)
        if _is_rounding_of(scale, Fraction(target, size), dtype):
            return target
    return size * ratio.numerator // ratio.denominator


def _is_rounding_of(scale: float, ratio: Fraction, dtype: str | None) -> bool:
    return abs(ratio - Fraction(scale)) <= abs(scale) * _RELATIVE_ERRORS.get(dtype or "", _FLOAT32_ERROR)


def _whole(operand: Dim | float | Formula) -> Dim | None:
    while isinstance(operand, Formula) and operand.function == "Cast":
        operand = operand.operands[0]
    if isinstance(operand, float):
        return int(operand) if operand.is_integer() else None
    return operand if isinstance(operand, int | Expr) else None
