"""Predicates on dimensions. One that needs no bounds to decide collapses to `True` or `False`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TypeAlias

from onnxlint.inference.dims import Dim, Expr, Quotient, Symbol, Test, of_atom, polynomial


class Predicate:
    __slots__ = ("symbols", "text")
    text: str
    symbols: frozenset[Symbol]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Predicate) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        raise TypeError(f"`{self.text}` depends on sizes; ask `holds` whether it is true")


class Comparison(Predicate):
    """`expression == 0`, `!= 0` or `>= 0`."""

    __slots__ = ("expression", "relation")

    def __init__(self, expression: Expr, relation: str) -> None:
        self.expression, self.relation, self.symbols = expression, relation, expression.symbols
        self.text = _render(expression, relation)


class Junction(Predicate):
    """`and` or `or`."""

    __slots__ = ("parts", "word")

    def __init__(self, word: str, parts: tuple[Predicate, ...]) -> None:
        self.word, self.parts = word, parts
        self.symbols = frozenset[Symbol]().union(*(part.symbols for part in parts))
        self.text = f" {word} ".join(f"({p.text})" if isinstance(p, Junction) else p.text for p in parts)


Condition: TypeAlias = bool | Predicate


def equal(left: Dim, right: Dim) -> Condition:
    difference = left - right
    if isinstance(difference, int):
        return difference == 0
    common = math.gcd(*difference.terms.values())
    if difference.constant % common:
        return False
    if next(iter(difference.terms.values())) < 0:
        common = -common
    return Comparison(_scaled_down(difference, common), "==")


def unequal(left: Dim, right: Dim) -> Condition:
    return negate(equal(left, right))


def at_least(left: Dim, right: Dim) -> Condition:
    difference = left - right
    if isinstance(difference, int):
        return difference >= 0
    difference = _scaled_down(difference, math.gcd(*difference.terms.values()))
    (term, sign), *others = difference.terms.items()
    atom = term[0]
    if not others and len(term) == 1 and isinstance(atom, Quotient) and isinstance(atom.denominator, int):
        # A bound on a quotient is a bound on its numerator, which reads better and teaches more.
        if sign > 0:
            return at_least(atom.numerator, -difference.constant * atom.denominator)
        return at_most(atom.numerator, (difference.constant + 1) * atom.denominator - 1)
    return Comparison(difference, ">=")


def at_most(left: Dim, right: Dim) -> Condition:
    return at_least(right, left)


def divisible(dividend: Dim, divisor: Dim) -> Condition:
    return equal(dividend, 0) if divisor == 0 else equal(dividend % divisor, 0)


def all_of(*conditions: Condition) -> Condition:
    return _join("and", conditions)


def any_of(*conditions: Condition) -> Condition:
    return _join("or", conditions)


def negate(condition: Condition) -> Condition:
    if isinstance(condition, bool):
        return not condition
    if isinstance(condition, Junction):
        return _join("or" if condition.word == "and" else "and", map(negate, condition.parts))
    assert isinstance(condition, Comparison)
    if condition.relation == ">=":
        return at_most(condition.expression, -1)
    return Comparison(condition.expression, "!=" if condition.relation == "==" else "==")


def conjuncts(condition: Predicate) -> tuple[Predicate, ...]:
    return condition.parts if isinstance(condition, Junction) and condition.word == "and" else (condition,)


def expressions_in(condition: Condition) -> list[Expr]:
    if isinstance(condition, Junction):
        return [expression for part in condition.parts for expression in expressions_in(part)]
    return [condition.expression] if isinstance(condition, Comparison) else []


def indicator(condition: Condition) -> Dim:
    """1 where the condition holds and 0 elsewhere."""
    if isinstance(condition, bool):
        return int(condition)
    if isinstance(condition, Junction):
        if condition.word == "or":
            return 1 - indicator(negate(condition))
        result: Dim = 1
        for part in condition.parts:
            result = result * indicator(part)
        return result
    assert isinstance(condition, Comparison)
    if condition.relation == "!=":
        return 1 - indicator(negate(condition))
    return of_atom(Test(condition.expression, condition.relation))


def nonzero(value: Dim) -> Condition:
    """The condition that a value stands for; it undoes `indicator`."""
    for candidate, negated in ((value, False), (1 - value, True)):
        if isinstance(candidate, Expr) and not candidate.constant and len(candidate.terms) == 1:
            ((term, coefficient),) = candidate.terms.items()
            tests = [atom for atom in term if isinstance(atom, Test)]
            if coefficient == 1 and len(tests) == len(term):
                condition = all_of(*(Comparison(test.expression, test.relation) for test in tests))
                return negate(condition) if negated else condition
    return unequal(value, 0)


def _join(word: str, conditions: Iterable[Condition]) -> Condition:
    neutral = word == "and"
    parts: dict[Predicate, None] = {}
    for condition in conditions:
        if isinstance(condition, bool):
            if condition is not neutral:
                return condition
        elif isinstance(condition, Junction) and condition.word == word:
            parts.update(dict.fromkeys(condition.parts))
        else:
            parts[condition] = None
    if len(parts) > 1:
        return Junction(word, tuple(parts))
    return next(iter(parts)) if parts else neutral


def _scaled_down(expression: Expr, divisor: int) -> Expr:
    if divisor == 1:
        return expression
    return Expr({term: c // divisor for term, c in expression.terms.items()}, expression.constant // divisor)


def _render(expression: Expr, relation: str) -> str:
    left = polynomial({term: c for term, c in expression.terms.items() if c > 0}, 0)
    right = left - expression
    if left == 0:
        return f"{right + expression.constant} <= {expression.constant}"
    if relation != ">=" and isinstance(right, Expr) and len(right.text) < len(str(left)):
        return f"{right} {relation} {left}"
    return f"{left} {relation} {right}"
