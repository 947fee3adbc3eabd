"""Proves that a size is not negative, by replacing its outermost atom with something that can only lower it.

A proof passes through many sums that differ in one term. They are kept as plain terms, each with its interval,
since giving every one a normal form and a text would cost far more than the proof.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from onnxlint.inference.dims import MOST_TERMS, Atom, Dim, Extreme, Monomial, Quotient, Symbol, SymbolKind
from onnxlint.inference.formulas import EVERYTHING, Interval

_STEPS = 80


class _Term(NamedTuple):
    outermost: tuple[int, int, str, Atom]
    lower: float
    upper: float
    coefficient: int
    atoms: Monomial


class _Sum(NamedTuple):
    terms: dict[tuple[str, ...], _Term]
    """By the texts of their atoms."""
    constant: int


_ZERO = _Sum({}, 0)


class Prover:
    """It holds for as long as the intervals of the atoms do."""

    def __init__(self, interval_of: Callable[[Atom], Interval]) -> None:
        self._interval_of = interval_of
        self._terms: dict[tuple[tuple[str, ...], int], _Term] = {}
        self._sums: dict[str, _Sum] = {}
        self._steps_left = 0

    def is_nonnegative(self, dim: Dim) -> bool:
        self._steps_left = _STEPS
        return self._prove(self._sum(dim))

    def _prove(self, total: _Sum) -> bool:
        self._steps_left -= 1
        terms, constant = total
        if not terms:
            return constant >= 0
        outermost, lowers, uppers, _, _ = zip(*terms.values(), strict=True)
        lower = sum(lowers, constant)
        if lower >= 0 or sum(uppers, constant) < 0 or self._steps_left <= 0:
            return bool(lower >= 0)
        _, _, text, atom = max(outermost)
        rest = _Sum(dict(terms), constant)
        holding = [rest.terms.pop(key) for key in terms if text in key]
        factor = self._plus(_ZERO, [(_without(term.atoms, text), term.coefficient) for term in holding])
        if self._prove(factor):
            return self._prove_opened(atom, factor, rest, rising=True)
        return self._prove(self._scaled(factor, -1)) and self._prove_opened(atom, factor, rest, rising=False)

    def _prove_opened(self, atom: Atom, factor: _Sum, rest: _Sum, *, rising: bool) -> bool:
        """Prove `factor * atom + rest >= 0`, which rises or falls with the atom."""
        if isinstance(atom, Extreme):
            cases = (self._prove(self._with(rest, factor, argument)) for argument in atom.arguments)
            if all(cases) if rising == (atom.function == "min") else any(cases):
                return True
        elif isinstance(atom, Quotient) and isinstance(atom.denominator, int):
            slack = atom.denominator - 1
            numerator = atom.numerator - slack if rising else atom.numerator
            # An integer above -1 is at least 0, which wins the slack back.
            scaled = self._plus(self._scaled(rest, atom.denominator), [((), slack)])
            if self._prove(self._with(scaled, factor, numerator)):
                return True
        elif isinstance(atom, Symbol) and not rising:
            ceiling = atom.upper
            if ceiling is not None and self._prove(self._with(rest, factor, ceiling)):
                return True
        edge = self._interval_of(atom)[0 if rising else 1]
        return edge not in EVERYTHING and self._prove(self._with(rest, factor, int(edge)))

    def _with(self, rest: _Sum, factor: _Sum, dim: Dim) -> _Sum:
        """`rest + factor * dim`."""
        if not factor.terms and isinstance(dim, int):
            return _Sum(rest.terms, rest.constant + factor.constant * dim)
        parts = _parts(self._sum(dim))
        if not factor.terms:
            return self._plus(rest, [(atoms, factor.constant * number) for atoms, number in parts])
        products = [(tuple(sorted(left + right)), a * b) for left, a in _parts(factor) for right, b in parts]
        if len(products) > MOST_TERMS and len(dict(products)) > MOST_TERMS:
            raise OverflowError("a symbolic size has too many terms")
        return self._plus(rest, products)

    def _scaled(self, total: _Sum, scale: int) -> _Sum:
        if not total.terms:
            return _Sum(total.terms, total.constant * scale)
        return self._plus(_ZERO, [(atoms, number * scale) for atoms, number in _parts(total)])

    def _sum(self, dim: Dim) -> _Sum:
        if isinstance(dim, int):
            return _Sum({}, dim)
        if dim.text not in self._sums:
            self._sums[dim.text] = self._plus(_Sum({}, dim.constant), dim.terms.items())
        return self._sums[dim.text]

    def _plus(self, total: _Sum, parts: Iterable[tuple[Monomial, int]]) -> _Sum:
        terms, constant = dict(total.terms), total.constant
        for atoms, coefficient in parts:
            if not atoms:
                constant += coefficient
                continue
            key = (atoms[0].text,) if len(atoms) == 1 else tuple(atom.text for atom in atoms)
            if key in terms:
                coefficient += terms.pop(key).coefficient
            if coefficient:
                terms[key] = self._terms.get((key, coefficient)) or self._term(key, atoms, coefficient)
        return _Sum(terms, constant)

    def _term(self, key: tuple[str, ...], atoms: Monomial, coefficient: int) -> _Term:
        span: Interval = (coefficient, coefficient)
        for atom in atoms:
            span = multiply(span, self._interval_of(atom))
        term = self._terms[key, coefficient] = _Term(
            max(map(_opening_order, atoms)), *span, coefficient, atoms
        )
        return term


def multiply(left: Interval, right: Interval) -> Interval:
    if left == (1, 1):
        return right if right[0] <= right[1] else (right[1], right[0])
    products = [a * b if a and b else 0 for a in left for b in right]
    return min(products), max(products)


def _parts(total: _Sum) -> list[tuple[Monomial, int]]:
    parts = [(term.atoms, term.coefficient) for term in total.terms.values()]
    return [*parts, ((), total.constant)] if total.constant else parts


def _opening_order(atom: Atom) -> tuple[int, int, str, Atom]:
    """Outer atoms first, so that inner ones can cancel; input symbols last."""
    depth = 2 if not isinstance(atom, Symbol) else int(atom.kind != SymbolKind.INPUT)
    return depth, len(atom.text), atom.text, atom


def _without(atoms: Monomial, text: str) -> Monomial:
    if len(atoms) == 1:
        return ()
    index = next(index for index, atom in enumerate(atoms) if atom.text == text)
    return atoms[:index] + atoms[index + 1 :]
