"""What one run knows about the values of dimensions, and the comparisons that follow from it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from onnxlint.inference import dims
from onnxlint.inference.conditions import (
    Comparison,
    Condition,
    Junction,
    Predicate,
    all_of,
    any_of,
    conjuncts,
    indicator,
    negate,
)
from onnxlint.inference.dims import Atom, Dim, Expr, Extreme, Quotient, Symbol, Test
from onnxlint.inference.formulas import EVERYTHING, Abbreviation, Formula, Interval, Operand
from onnxlint.inference.prover import Prover, multiply

_RELATIONS_KEPT = 24
_MOST_COMPARED = 8


class Bounds:
    """Comparisons answer True, False or None (unknown), and are never wrong.

    A child starts with all that its parent knows; what it learns, under an `If` say, stays with it.
    """

    def __init__(self, parent: Bounds | None = None) -> None:
        self._parent = parent
        self._limits: dict[Atom, Interval] = {}
        self._relations: list[Expr] = []
        self._true: set[Predicate] = set()
        self._intervals: dict[Atom, Interval] = {}
        self._decided: dict[Predicate, bool | None] = {}
        self._proven: dict[Expr, bool] = {}
        self._extremes: dict[tuple[str, tuple[Dim, ...]], Dim] = {}
        self._prover: Prover | None = None

    def limit(self, atom: Atom, lower: float, upper: float) -> None:
        known = self._limits.get(atom, EVERYTHING)
        self._limits[atom] = max(known[0], lower), min(known[1], upper)
        self._forget_answers()

    def learn(self, condition: Condition, *, equalities: bool = True) -> None:
        """Take a condition as true. Without `equalities`, one such as `batch == 1` narrows no symbol."""
        for part in () if isinstance(condition, bool) else conjuncts(condition):
            self._true.add(part)
            self._decided[part] = True
            if not isinstance(part, Comparison):
                continue
            if part.relation == ">=":
                self._learn_nonnegative(part.expression)
            elif part.relation == "==" and equalities:
                self._learn_nonnegative(part.expression)
                self._learn_nonnegative(-part.expression)
            elif part.relation == "!=":
                for side in (part.expression, -part.expression):
                    if self._nonnegative(side):
                        self._learn_nonnegative(side - 1)

    def holds(self, condition: Condition) -> bool | None:
        if isinstance(condition, bool):
            return condition
        if condition not in self._decided:
            self._decided[condition] = self._decide(condition)
        return self._decided[condition]

    def simplify(self, condition: Condition) -> Condition:
        """The condition without the parts that are decided."""
        answer = self.holds(condition)
        if answer is not None:
            return answer
        if isinstance(condition, Junction):
            return (all_of if condition.word == "and" else any_of)(*map(self.simplify, condition.parts))
        return condition

    def is_at_least(self, dim: Dim, lower: int) -> bool:
        """Whether `dim >= lower` is proven."""
        if isinstance(dim, int):
            return dim >= lower
        return self.interval(dim)[0] >= lower or self._nonnegative(dim - lower)

    def constant(self, dim: Dim) -> int | None:
        """The one value that a dimension can take, if there is only one."""
        if isinstance(dim, int):
            return dim
        lower, upper = self.interval(dim)
        return int(lower) if lower == upper else None

    def minimum(self, *arguments: Dim) -> Dim:
        return self._extreme("min", arguments)

    def maximum(self, *arguments: Dim) -> Dim:
        return self._extreme("max", arguments)

    def select(self, condition: Condition, if_true: Dim, if_false: Dim) -> Dim:
        condition = self.simplify(condition)
        if condition is True or if_true == if_false:
            return if_true
        return if_false if condition is False else if_false + indicator(condition) * (if_true - if_false)

    def interval(self, dim: Dim) -> Interval:
        if isinstance(dim, int):
            return dim, dim
        lower: float = dim.constant
        upper: float = dim.constant
        for term, coefficient in dim.terms.items():
            span: Interval = (coefficient, coefficient)
            for atom in term:
                span = multiply(span, self._atom_interval(atom))
            lower, upper = lower + span[0], upper + span[1]
        return lower, upper

    def _lineage(self) -> Iterator[Bounds]:
        bounds: Bounds | None = self
        while bounds is not None:
            yield bounds
            bounds = bounds._parent

    def _forget_answers(self) -> None:
        # Children keep theirs: knowledge only grows, so an old answer is at worst less sharp.
        for cache in (self._intervals, self._decided, self._proven, self._extremes):
            cache.clear()
        self._prover = None

    def _learn_nonnegative(self, expression: Dim) -> None:
        if isinstance(expression, int):
            return
        (term, coefficient), *others = expression.terms.items()
        if others or len(term) > 1:
            self._relations = [*self._relations[-_RELATIONS_KEPT:], expression]
            self._forget_answers()
            return
        atom, constant = term[0], expression.constant
        if coefficient > 0:
            self.limit(atom, -(constant // coefficient), math.inf)
        else:
            self.limit(atom, -math.inf, constant // -coefficient)
        if isinstance(atom, Extreme) and (atom.function == "min") == (coefficient > 0):
            for argument in atom.arguments:
                self._learn_nonnegative(coefficient * argument + constant)

    def _atom_interval(self, atom: Atom) -> Interval:
        if (cached := self._intervals.get(atom)) is not None:
            return cached
        lower, upper = self._structural_interval(atom)
        for bounds in self._lineage():
            if (known := bounds._limits.get(atom)) is not None:
                lower, upper = max(lower, known[0]), min(upper, known[1])
        self._intervals[atom] = lower, upper
        return lower, upper

    def _structural_interval(self, atom: Atom) -> Interval:
        if isinstance(atom, Symbol):
            upper = math.inf if atom.upper is None else self.interval(atom.upper)[1]
            return -math.inf if atom.lower is None else atom.lower, upper
        if isinstance(atom, Extreme):
            spans = [self.interval(argument) for argument in atom.arguments]
            pick = min if atom.function == "min" else max
            return pick(span[0] for span in spans), pick(span[1] for span in spans)
        if isinstance(atom, Quotient):
            return _divide(self.interval(atom.numerator), self.interval(atom.denominator))
        if isinstance(atom, Abbreviation):
            return self.interval(atom.meaning)
        if isinstance(atom, Formula):
            return atom.interval([self._operand_interval(item) for item in atom.operands])
        assert isinstance(atom, Test)
        lower, upper = self.interval(atom.expression)
        if upper < 0 or (atom.relation == "==" and lower > 0):
            return 0, 0
        return (1, 1) if lower >= 0 and (atom.relation == ">=" or upper == 0) else (0, 1)

    def _operand_interval(self, operand: Operand) -> Interval:
        if isinstance(operand, Formula):
            return self._atom_interval(operand)
        return (operand, operand) if isinstance(operand, float) else self.interval(operand)

    def _decide(self, condition: Predicate) -> bool | None:
        if any(condition in bounds._true for bounds in self._lineage()):
            return True
        if isinstance(condition, Junction):
            decisive = condition.word == "or"
            undecided = False
            for part in condition.parts:
                answer = self.holds(part)
                if answer is decisive:
                    return decisive
                undecided |= answer is None
            return None if undecided else not decisive
        assert isinstance(condition, Comparison)
        expression = condition.expression
        if condition.relation == ">=":
            return (
                True
                if self._nonnegative(expression)
                else False
                if self._nonnegative(-1 - expression)
                else None
            )
        opposite = negate(condition)
        if any(opposite in bounds._true for bounds in self._lineage()):
            return False
        above, below = self._nonnegative(expression), self._nonnegative(-expression)
        if above and below:
            return condition.relation == "=="
        if (above and self._nonnegative(expression - 1)) or (below and self._nonnegative(-1 - expression)):
            return condition.relation == "!="
        return None

    def _nonnegative(self, dim: Dim) -> bool:
        if isinstance(dim, int):
            return dim >= 0
        if dim not in self._proven:
            self._prover = self._prover or Prover(self._atom_interval)
            self._proven[dim] = self._prover.is_nonnegative(dim) or self._follows_from_relation(dim)
        return self._proven[dim]

    def _follows_from_relation(self, dim: Expr) -> bool:
        for bounds in self._lineage():
            for relation in bounds._relations:
                term, coefficient = next(iter(relation.terms.items()))
                scale = dim.terms.get(term, 0) // coefficient
                if scale > 0 and self.interval(dim - scale * relation)[0] >= 0:
                    return True
        return False

    def _extreme(self, function: str, arguments: tuple[Dim, ...]) -> Dim:
        if len(arguments) == 2 and isinstance(a := arguments[0], int) and isinstance(b := arguments[1], int):
            return min(a, b) if function == "min" else max(a, b)
        key = function, arguments
        if all(isinstance(argument, int) for argument in arguments):
            result = dims.extreme(function, arguments)
        elif key in self._extremes:
            result = self._extremes[key]
        else:
            result = self._extremes[key] = dims.extreme(function, self._contenders(function, arguments))
        # An argument that wins keeps its origin.
        return next((argument for argument in arguments if argument == result), result)

    def _contenders(self, function: str, arguments: tuple[Dim, ...]) -> list[Dim]:
        """The arguments of `min` or `max` that no other is proven to beat."""
        kept = dims.extreme_arguments(function, arguments)
        if len(kept) > _MOST_COMPARED:
            return kept
        sign = 1 if function == "min" else -1
        for candidate in kept[::-1]:
            if any(
                other is not candidate and self._nonnegative(sign * (candidate - other)) for other in kept
            ):
                kept.remove(candidate)
        return kept


def _infinite(number: float) -> bool:
    return number in EVERYTHING


def _divide(numerator: Interval, denominator: Interval) -> Interval:
    if denominator[0] < 0:
        return EVERYTHING
    # Where the denominator is 0 the model has already failed, so that value does not count.
    least, most = max(denominator[0], 1), max(denominator[1], 1)

    def floor(top: float, bottom: float) -> float:
        return top if _infinite(top) else (0 if top >= 0 else -1) if _infinite(bottom) else top // bottom

    lower, upper = numerator
    return floor(lower, most if lower >= 0 else least), floor(upper, least if upper >= 0 else most)
