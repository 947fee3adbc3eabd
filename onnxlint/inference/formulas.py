"""Sizes that no polynomial expresses, such as `int(sqrt(L))`, but that can be computed at any input size."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from onnxlint.inference.dims import Atom, Dim, Expr, Extreme, Quotient, Symbol, Test, of_atom

Interval = tuple[float, float]
EVERYTHING: Interval = (-math.inf, math.inf)

FLOAT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Min": np.minimum,
    "Max": np.maximum,
    "Neg": np.negative,
    "Abs": np.abs,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    # numpy's float32 power is a last bit off on some processors, which changes `int(n ** 0.5)`.
    "Pow": lambda base, power: np.power(base, power, dtype=np.float64).astype(base.dtype),
    "Relu": lambda x: np.maximum(x, x.dtype.type(0)),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **FLOAT_FUNCTIONS,
    "Cast": lambda x: x,
    "Int": np.trunc,
    "Sign": np.sign,
}
_SIGNS = {"Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "Pow": "**"}
_LARGEST = float(2**62)


class Formula(Atom):
    """One step of float arithmetic, rounded as `dtype` rounds it. Only those that give an integer enter a size."""

    __slots__ = ("dtype", "function", "operands")

    def __init__(self, function: str, operands: Sequence[Operand], dtype: str) -> None:
        self.function, self.operands, self.dtype = function, tuple(operands), dtype
        self.symbols = frozenset[Symbol]().union(*(getattr(item, "symbols", ()) for item in operands))
        self.text = self._rendered()

    def at(self, operands: Sequence[Any]) -> Any:
        """Its value, given those of its operands: numbers or arrays."""
        result = self._computed(operands)
        if self.function != "Int":
            return result
        # Runtimes differ in what they cast a NaN or an infinity to.
        whole = np.where(np.abs(result) < _LARGEST, result, 0).astype(np.int64)
        return whole if whole.ndim else int(whole)

    def interval(self, spans: Sequence[Interval]) -> Interval:
        """Rounding keeps order, so a function that only rises or falls has its extremes at the corners."""
        first, last = spans[0], spans[-1]
        if self.function == "Abs":
            return max(first[0], -first[1], 0), max(-first[0], first[1])
        if self.function in ("Div", "Reciprocal") and last[0] <= 0 <= last[1]:
            return (0, math.inf) if min(first[0], last[0]) >= 0 else EVERYTHING
        if self.function in ("Sqrt", "Pow") and first[0] < 0:
            return EVERYTHING
        corners = [float(self._computed(corner)) for corner in itertools.product(*spans)]
        known = [corner for corner in corners if not math.isnan(corner)] or EVERYTHING
        lowest, highest = min(known), max(known)
        if self.function != "Int":
            return lowest, highest
        if min(highest, -lowest) < -_LARGEST:
            return EVERYTHING
        return int(lowest) if lowest > -_LARGEST else -math.inf, int(
            highest
        ) if highest < _LARGEST else math.inf

    def _computed(self, operands: Sequence[Any]) -> Any:
        with np.errstate(all="ignore"):
            return _FUNCTIONS[self.function](*(np.asarray(item).astype(self.dtype) for item in operands))

    def _rendered(self) -> str:
        shown = [
            str(np.dtype(self.dtype).type(item) if isinstance(item, float) else item)
            for item in self.operands
        ]
        if self.function in _SIGNS:
            bare = [_is_bare(item) for item in self.operands]
            left, right = (text if ok else f"({text})" for text, ok in zip(shown, bare, strict=True))
            return f"{left} {_SIGNS[self.function]} {right}"
        if self.function == "Cast":
            return f"{'float' if self.dtype == 'float32' else 'double'}({shown[0]})"
        return f"{self.function.lower()}({', '.join(shown)})"


class Abbreviation(Atom):
    """Stands for an expression that has grown too long. Equal expressions get one name, in every run."""

    __slots__ = ("depth", "meaning")

    def __init__(self, meaning: Expr) -> None:
        self.meaning, self.symbols = meaning, meaning.symbols
        self.depth: int = 1 + max(
            (atom.depth for atom in atoms_in(meaning) if isinstance(atom, Abbreviation)), default=0
        )
        text = meaning.text.encode()
        self.text = f"size_{zlib.crc32(text):08x}{zlib.adler32(text):08x}"


Operand: TypeAlias = Dim | float | Formula


def truncated(value: Formula) -> Expr:
    """What a Cast to an integer type makes of it."""
    return of_atom(Formula("Int", (value,), value.dtype))


def atoms_in(dim: Dim) -> Iterator[Atom]:
    """The atoms of a size, also those in quotients, extremes and tests."""
    for atom in () if isinstance(dim, int) else (atom for term in dim.terms for atom in term):
        yield atom
        if isinstance(atom, Quotient):
            yield from (*atoms_in(atom.numerator), *atoms_in(atom.denominator))
        elif isinstance(atom, Extreme):
            yield from (inner for argument in atom.arguments for inner in atoms_in(argument))
        elif isinstance(atom, Test):
            yield from atoms_in(atom.expression)


def is_integer_arithmetic(dim: Dim) -> bool:
    """Whether its text is an expression in `+ - * // min max`."""
    return not any(isinstance(atom, Formula | Abbreviation) for atom in atoms_in(dim))


def _is_bare(operand: Operand) -> bool:
    return not isinstance(operand, Formula) or operand.function not in _SIGNS
