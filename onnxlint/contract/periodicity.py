"""Proves that a condition on one size is periodic from some size on: `h % 32 == 0` repeats every 32.

Sums, quotients by constants, minima and maxima of one size are quasi-linear: each stays within a fixed offset
of a line, and repeats around it. Once the line outweighs the offset, the sign can only repeat. Trying the
sizes up to there, and one period more, therefore decides the condition at every size.
"""

import math
from typing import NamedTuple

from onnxlint.inference.conditions import Comparison, Junction, Predicate
from onnxlint.inference.dims import Atom, Dim, Extreme, Quotient, Symbol, Test


class Periodicity(NamedTuple):
    settled: float
    """From this size on the condition is periodic. Infinite where we cannot tell."""
    period: int


class _Line(NamedTuple):
    """From `settled` on, a dimension stays within `offset` of a line and repeats around it."""

    offset: float
    period: int
    settled: float


_UNKNOWN = _Line(math.inf, 1, math.inf)
_LONGEST_PERIOD = 1 << 24


def periodicity(condition: Predicate) -> Periodicity:
    if isinstance(condition, Junction):
        parts = [periodicity(part) for part in condition.parts]
        return Periodicity(max(part.settled for part in parts), math.lcm(*(part.period for part in parts)))
    assert isinstance(condition, Comparison)
    line = _line(condition.expression)
    return Periodicity(_sign_settles(line), line.period)


def _sign_settles(line: _Line) -> float:
    # A slope that is not 0 is at least 1 / period.
    return max(line.settled, (line.offset + 1) * line.period)


def _line(dim: Dim) -> _Line:
    if isinstance(dim, int):
        return _Line(abs(dim), 1, 0) if abs(dim) < 1 << 62 else _UNKNOWN
    if any(len(term) > 1 or abs(c) >= 1 << 62 for term, c in dim.terms.items()):
        return _UNKNOWN
    lines = [(_atom_line(term[0]), abs(coefficient)) for term, coefficient in dim.terms.items()]
    offset = _line(dim.constant).offset + sum(line.offset * weight for line, weight in lines)
    period = math.lcm(*(line.period for line, _ in lines))
    return (
        _Line(offset, period, max(line.settled for line, _ in lines))
        if period < _LONGEST_PERIOD
        else _UNKNOWN
    )


def _atom_line(atom: Atom) -> _Line:
    if isinstance(atom, Symbol):
        return _Line(0, 1, 0)
    if isinstance(atom, Quotient):
        if not isinstance(atom.denominator, int) or atom.denominator > _LONGEST_PERIOD:
            return _UNKNOWN
        inner = _line(atom.numerator)
        return _Line(inner.offset / atom.denominator + 1, inner.period * atom.denominator, inner.settled)
    if isinstance(atom, Test):
        inner = _line(atom.expression)
        return _Line(1, inner.period, _sign_settles(inner))
    if not isinstance(atom, Extreme):
        return _UNKNOWN
    lines = [_line(argument) for argument in atom.arguments]
    period = math.lcm(*(line.period for line in lines))
    if period > _LONGEST_PERIOD:
        return _UNKNOWN
    gaps = _Line(sum(line.offset for line in lines), period, max(line.settled for line in lines))
    return _Line(max(line.offset for line in lines), period, _sign_settles(gaps))
