"""Elementwise operators on single values, numbers and symbolic sizes alike. None means unknown."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

import numpy as np

from onnxlint.graph import dtypes
from onnxlint.inference import conditions
from onnxlint.inference.bounds import Bounds
from onnxlint.inference.conditions import Condition
from onnxlint.inference.dims import Dim, Expr, SymbolKind, ceil_div, product
from onnxlint.inference.facts import Scaled, Value
from onnxlint.inference.formulas import FLOAT_FUNCTIONS, Formula, truncated

COMPARISONS: dict[str, tuple[Callable[[float, float], bool], Callable[[Dim, Dim], Condition]]] = {
    "Equal": (operator.eq, conditions.equal),
    "Less": (operator.lt, lambda a, b: conditions.at_most(a, b - 1)),
    "LessOrEqual": (operator.le, conditions.at_most),
    "Greater": (operator.gt, lambda a, b: conditions.at_least(a, b + 1)),
    "GreaterOrEqual": (operator.ge, conditions.at_least),
}
_EXACT_FLOATS = ("float32", "float64")
_VERIFIED_SIZES = 1 << 14

FOLDED = frozenset({*COMPARISONS, *FLOAT_FUNCTIONS, "Mod", "Not", "And", "Or", "Xor", "Where", "Sign"})


def fold(bounds: Bounds, name: str, values: tuple[Value, ...], dtype: str | None) -> Value | None:
    """One element of the result, where `dtype` is the type of the operands."""
    if name == "Where":
        return _where(bounds, *values)
    if dtype == "float16" and all(isinstance(value, float) for value in values):
        folded = _fold_floats(bounds, name, values, "float32")
        return _in_float16(folded) if isinstance(folded, float) else folded
    if dtype in dtypes.FLOATS:
        return _fold_floats(bounds, name, values, dtype) if dtype in _EXACT_FLOATS else None
    sizes = [value for value in values if isinstance(value, int | Expr)]
    if name == "Pow" and isinstance(values[1], float) and values[1].is_integer():
        sizes.append(int(values[1]))
    if len(sizes) < len(values):
        return None
    result = _fold_integers(bounds, name, sizes)
    return result if result is None or name in COMPARISONS else _within(result, dtype)


def cast(bounds: Bounds, value: Value, to: str | None) -> Value | None:
    if to == "bool":
        if isinstance(value, float):
            return int(value != 0)
        if isinstance(value, Formula):
            value = truncated(Formula("Sign", (value,), value.dtype))
        return _truth(bounds, conditions.nonzero(value.size if isinstance(value, Scaled) else value))
    if to in _EXACT_FLOATS:
        if isinstance(value, int | float):
            return _rounded(value, to)
        if isinstance(value, Formula):
            return value if value.dtype == to else Formula("Cast", (value,), to)
        return value if isinstance(value, Scaled) else Scaled(value, Fraction(1))
    if to == "float16" and isinstance(value, int | float):
        return _in_float16(float(value))
    if to not in dtypes.INTEGERS:
        return None
    if isinstance(value, float):
        return _within(int(value), to) if math.isfinite(value) else None
    if isinstance(value, Formula):
        return _within(truncated(value), to)
    if isinstance(value, Scaled):
        whole = _truncated_quotient(bounds, value.size * value.factor.numerator, value.factor.denominator)
        return None if whole is None else _within(whole, to)
    kept = _within(value, to)
    return _wrapped(bounds, value, to) if kept is None else kept


def scaled_size(size: Dim, scale: Value) -> Dim | None:
    """`floor(size * scale)` as the runtime computes it, in float32."""
    if isinstance(size, int) and isinstance(scale, float):
        with np.errstate(over="ignore"):
            scaled = float(np.float32(min(size, 2**63)) * np.float32(scale))
        return math.floor(scaled) if math.isfinite(scaled) else None
    if isinstance(scale, float) and (factor := _fraction_that_floors_alike(scale)) is not None:
        return size * factor.numerator // factor.denominator
    scaled_by_formula = _formula("Mul", (_as_float(size, Fraction(1)), scale), "float32")
    return None if scaled_by_formula is None else truncated(scaled_by_formula)


@lru_cache(maxsize=256)
def _fraction_that_floors_alike(scale: float) -> Fraction | None:
    if not 0 < scale < 2**20:
        return None
    factor = Fraction(scale).limit_denominator(4096)
    sizes = np.arange(_VERIFIED_SIZES)
    in_float32 = np.floor(sizes.astype(np.float32) * np.float32(scale))
    exact = factor.denominator == 1 and factor == scale
    return factor if exact or (in_float32 == sizes * factor.numerator // factor.denominator).all() else None


def _fold_integers(bounds: Bounds, name: str, sizes: list[Dim]) -> Dim | None:
    a, b = sizes[0], sizes[-1]
    if name in COMPARISONS:
        return _truth(bounds, COMPARISONS[name][1](a, b))
    match name:
        case "Add":
            return a + b
        case "Sub":
            return a - b
        case "Mul" | "And":
            return a * b
        case "Div":
            return _truncated_quotient(bounds, a, b)
        case "Mod":
            return None if b == 0 else a % b
        case "Min":
            return bounds.minimum(*sizes)
        case "Max" | "Or":
            return bounds.maximum(*sizes)
        case "Neg":
            return -a
        case "Abs":
            return bounds.maximum(a, -a)
        case "Relu":
            return bounds.maximum(a, 0)
        case "Sign":
            return bounds.maximum(bounds.minimum(a, 1), -1)
        case "Not":
            return 1 - a
        case "Xor":
            return _truth(bounds, conditions.unequal(a, b))
        case "Pow" if isinstance(b, int) and 0 <= b <= (64 if isinstance(a, int) else 4):
            return product([a] * b)
    return None


def _fold_floats(bounds: Bounds, name: str, values: tuple[Value, ...], dtype: str) -> Value | None:
    numbers = [value for value in values if isinstance(value, int | float)]
    if len(numbers) == len(values):
        if name in COMPARISONS:
            return int(COMPARISONS[name][0](*numbers))
        function = FLOAT_FUNCTIONS.get(name)
        if function is None or (name in ("Min", "Max") and len(numbers) != 2):
            return None
        with np.errstate(all="ignore"):
            return float(function(*np.array(numbers, dtype)))
    if (exact := _fold_scaled(bounds, name, values)) is not None:
        return exact
    if name in COMPARISONS:
        # The rounded difference of two floats has the sign of the true one.
        difference = _formula("Sub", values, dtype)
        sign = None if difference is None else truncated(Formula("Sign", (difference,), dtype))
        return None if sign is None else _fold_integers(bounds, name, [sign, 0])
    is_known = name in FLOAT_FUNCTIONS and (name not in ("Min", "Max") or len(values) == 2)
    return _formula(name, values, dtype) if is_known else None


def _formula(name: str, values: tuple[Value, ...], dtype: str) -> Formula | None:
    def operand(value: Value) -> Dim | float | Formula:
        if not isinstance(value, Scaled):
            return value
        # It was exact up to its last division, which rounds as this one does.
        whole = Formula("Cast", (value.size * value.factor.numerator,), dtype)
        return (
            whole
            if value.factor.denominator == 1
            else Formula("Div", (whole, float(value.factor.denominator)), dtype)
        )

    operands = [operand(value) for value in values]
    formula = Formula(name, operands, dtype)
    return formula if all(symbol.kind == SymbolKind.INPUT for symbol in formula.symbols) else None


def _fold_scaled(bounds: Bounds, name: str, values: tuple[Value, ...]) -> Value | None:
    """Only steps that float32 takes without a rounding that could change a floor or ceiling."""
    first = values[0]
    if name in ("Floor", "Ceil") and isinstance(first, Scaled):
        top, bottom = first.size * first.factor.numerator, first.factor.denominator
        return _as_float(top // bottom if name == "Floor" else ceil_div(top, bottom), Fraction(1))
    exact = [scaled for scaled in map(_exact, values) if scaled is not None]
    if len(exact) < len(values):
        return None
    a, b = exact[0], exact[-1]
    if name == "Mul":
        return _as_float(a.size * b.size, a.factor * b.factor)
    if name == "Div":
        return _as_float(a.size, a.factor / b.factor / b.size) if isinstance(b.size, int) and b.size else None
    if name in (*COMPARISONS, "Add", "Sub", "Min", "Max", "Neg", "Abs", "Relu"):
        common = math.lcm(*(item.factor.denominator for item in exact))
        result = _fold_integers(bounds, name, [item.size * int(item.factor * common) for item in exact])
        return result if result is None or name in COMPARISONS else _as_float(result, Fraction(1, common))
    return None


def _exact(value: Value) -> Scaled | None:
    """The value, if a float holds it exactly with bits to spare."""
    if isinstance(value, float):
        if not abs(value) < 2**24:
            return None
        ratio = Fraction(value)
        value = Scaled(ratio.numerator, Fraction(1, ratio.denominator))
    return value if isinstance(value, Scaled) and 256 % value.factor.denominator == 0 else None


def _as_float(size: Dim, factor: Fraction) -> Value:
    return float(size * factor) if isinstance(size, int) else Scaled(size, factor)


def _rounded(number: float, dtype: str | None) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number)) if dtype == "float32" else float(number)


def _in_float16(number: float) -> float | None:
    """Only a number that needs no rounding: the CPU computes a stretch of float16 nodes in float32."""
    with np.errstate(over="ignore"):
        return number if float(np.float16(number)) == number else None


def _where(bounds: Bounds, condition: Value, if_true: Value, if_false: Value) -> Value | None:
    if not isinstance(condition, int | Expr):
        return None
    holds = conditions.nonzero(condition)
    if (answer := bounds.holds(holds)) is not None:
        return if_true if answer else if_false
    if isinstance(if_true, int | Expr) and isinstance(if_false, int | Expr):
        return bounds.select(holds, if_true, if_false)
    return None


def _truth(bounds: Bounds, condition: Condition) -> Dim:
    return conditions.indicator(bounds.simplify(condition))


def _truncated_quotient(bounds: Bounds, top: Dim, bottom: Dim) -> Dim | None:
    """Integer division rounds towards zero."""
    if bottom == 0:
        return None
    if not bounds.is_at_least(bottom, 0):
        return _truncated_quotient(bounds, -top, -bottom) if bounds.is_at_least(-bottom, 1) else None
    if bottom == 1 or bounds.is_at_least(top, 0):
        return top // bottom
    return bounds.maximum(top, 0) // bottom - bounds.maximum(-top, 0) // bottom


def _within(value: Dim, dtype: str | None) -> Dim | None:
    """The value, unless the type might wrap it round."""
    if dtype == "bool":
        return value
    if isinstance(value, Expr):
        return value if dtype in ("int32", "int64") else None
    if dtype is None:
        return None
    bits = dtypes.bits(dtype) or 0
    lowest = 0 if dtype.startswith("u") else -(1 << (bits - 1))
    return value if lowest <= value < lowest + (1 << bits) else None


def _wrapped(bounds: Bounds, value: Dim, dtype: str) -> Dim | None:
    """A cast to a narrower integer keeps the low bits."""
    bits = dtypes.bits(dtype) or 0
    lowest, count = 0 if dtype.startswith("u") else -(1 << (bits - 1)), 1 << bits
    if bounds.is_at_least(value, lowest) and bounds.is_at_least(lowest + count - 1 - value, 0):
        return value
    return (value - lowest) % count + lowest if 8 <= bits <= 32 else None


def remainder(bounds: Bounds, top: Value, bottom: Value) -> Dim | None:
    """What Mod gives for integers with `fmod`: it has the sign of `top`."""
    if not isinstance(top, int | Expr) or not isinstance(bottom, int | Expr):
        return None
    quotient = _truncated_quotient(bounds, top, bottom)
    return None if quotient is None else top - quotient * bottom
