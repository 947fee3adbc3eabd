"""Turns a requirement's condition into one over input sizes alone, in its plainest form."""

from onnxlint.inference import dims
from onnxlint.inference.bounds import Bounds
from onnxlint.inference.conditions import (
    Comparison,
    Condition,
    Junction,
    all_of,
    any_of,
    at_least,
    equal,
    negate,
)
from onnxlint.inference.dims import Expr, Extreme, Quotient, SymbolKind, linear_in

_MOST_REWRITES = 4


def on_inputs(condition: Condition, depth: int = _MOST_REWRITES) -> Condition:
    """What the input sizes must satisfy for the condition to hold for some data."""
    if isinstance(condition, bool) or all(symbol.kind == SymbolKind.INPUT for symbol in condition.symbols):
        return condition
    if isinstance(condition, Junction):
        return (all_of if condition.word == "and" else any_of)(
            *(on_inputs(p, depth) for p in condition.parts)
        )
    assert isinstance(condition, Comparison)
    if condition.relation == "!=" or not depth:
        return True
    sides = [condition.expression] + ([-condition.expression] if condition.relation == "==" else [])
    return all_of(*(on_inputs(_at_best(side), depth - 1) for side in sides))


def _at_best(expression: Expr) -> Condition:
    """`expression >= 0` with one data-dependent size at its most favourable."""
    symbol = min(symbol for symbol in expression.symbols if symbol.kind != SymbolKind.INPUT)
    if (parts := linear_in(expression, symbol)) is None:
        return True
    coefficient, rest = parts
    best = symbol.upper if coefficient > 0 else symbol.lower
    return True if best is None else at_least(coefficient * best + rest, 0)


def plainest(condition: Condition, bounds: Bounds) -> Condition:
    """An equivalent condition, such as `a >= b` for `min(a, b) == b`."""
    if isinstance(condition, Junction):
        join = all_of if condition.word == "and" else any_of
        return bounds.simplify(join(*(plainest(part, bounds) for part in condition.parts)))
    if not isinstance(condition, Comparison):
        return condition
    if condition.relation == "!=":
        return negate(plainest(negate(condition), bounds))
    for term in condition.expression.terms:
        atom = term[0]
        if isinstance(atom, Extreme) and len(atom.arguments) == 2 and len(term) == 1:
            opened = bounds.simplify(_opened(condition, atom, bounds))
            if len(str(opened)) < len(condition.text):
                return plainest(opened, bounds)
    return condition


def _opened(condition: Comparison, atom: Extreme, bounds: Bounds) -> Condition:
    coefficient, rest = linear_in(condition.expression, atom) or (0, 0)
    first, second = (coefficient * argument + rest for argument in atom.arguments)
    # The expression is now the smaller of these two, or the larger.
    is_smaller = (atom.function == "min") == (coefficient > 0)
    decided = (bounds.minimum if is_smaller else bounds.maximum)(first, second)
    if decided in (first, second):
        return at_least(decided, 0) if condition.relation == ">=" else equal(decided, 0)
    if condition.relation == ">=":
        return (all_of if is_smaller else any_of)(at_least(first, 0), at_least(second, 0))
    if not is_smaller:
        first, second = -first, -second
    if 0 in (first, second):
        return at_least(first + second, 0)
    return any_of(all_of(equal(first, 0), at_least(second, 0)), all_of(equal(second, 0), at_least(first, 0)))


def in_words(condition: Condition) -> str:
    """The condition's text, with remainders written as such."""
    if isinstance(condition, Junction):
        parts = (f"({in_words(p)})" if isinstance(p, Junction) else in_words(p) for p in condition.parts)
        return f" {condition.word} ".join(parts)
    if isinstance(condition, Comparison) and condition.relation != ">=":
        for atom in (atom for term in condition.expression.terms for atom in term):
            if isinstance(atom, Quotient) and isinstance(atom.denominator, int):
                remainder = atom.numerator - atom.denominator * dims.of_atom(atom)
                if remainder in (condition.expression, -condition.expression):
                    return f"{atom.text.rpartition(' // ')[0]} % {atom.denominator} {condition.relation} 0"
    return str(condition)
