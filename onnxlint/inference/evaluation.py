"""Dimensions and conditions at given sizes: single numbers, or whole numpy arrays of them."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from onnxlint.inference.conditions import Comparison, Condition, Junction
from onnxlint.inference.dims import Atom, Dim, Extreme, Quotient, Test
from onnxlint.inference.formulas import Abbreviation, Formula, Operand

_LARGEST = 1 << 62


class Evaluator:
    """Evaluates at one assignment of symbol names, computing each shared atom once.

    The assignment is read only as far as needed, and must not change meanwhile.
    """

    def __init__(self, sizes: Mapping[str, Any]) -> None:
        self._sizes = sizes
        self._values: dict[str, Any] = {}

    def dim(self, dim: Dim) -> Any:
        if isinstance(dim, int):
            return _clipped(dim)
        result = _clipped(dim.constant)
        for term, coefficient in dim.terms.items():
            value = _clipped(coefficient)
            for atom in term:
                value = _clipped(value * self._atom(atom))
            result = _clipped(result + value)
        return result

    def condition(self, condition: Condition) -> Any:
        if isinstance(condition, bool):
            return condition
        if isinstance(condition, Junction):
            parts = map(self.condition, condition.parts)
            return reduce((lambda a, b: a & b) if condition.word == "and" else (lambda a, b: a | b), parts)
        assert isinstance(condition, Comparison)
        return _compare(self.dim(condition.expression), condition.relation)

    def _atom(self, atom: Atom) -> Any:
        if atom.text not in self._values:
            given = self._sizes.get(atom.text)
            self._values[atom.text] = _clipped(self._compute(atom) if given is None else given)
        return self._values[atom.text]

    def _operand(self, operand: Operand) -> Any:
        if isinstance(operand, Formula):
            return self._atom(operand)
        return operand if isinstance(operand, float) else self.dim(operand)

    def _compute(self, atom: Atom) -> Any:
        if isinstance(atom, Quotient):
            denominator = self.dim(atom.denominator)
            # The operator that divides also requires a nonzero divisor, so any result will do there.
            return self.dim(atom.numerator) // (denominator + (denominator == 0))
        if isinstance(atom, Extreme):
            values = [self.dim(argument) for argument in atom.arguments]
            if all(isinstance(value, int) for value in values):
                return min(values) if atom.function == "min" else max(values)
            return reduce(np.minimum if atom.function == "min" else np.maximum, values)
        if isinstance(atom, Test):
            return _compare(self.dim(atom.expression), atom.relation) * 1
        if isinstance(atom, Abbreviation):
            return self.dim(atom.meaning)
        if isinstance(atom, Formula):
            return atom.at([self._operand(item) for item in atom.operands])
        raise KeyError(f"no size given for `{atom.text}`")


def _compare(value: Any, relation: str) -> Any:
    return value >= 0 if relation == ">=" else value == 0 if relation == "==" else value != 0


def _clipped(number: Any) -> Any:
    # numpy refuses integers beyond 64 bits; no real size comes near.
    if not isinstance(number, int) or (type(number) is int and -_LARGEST <= number <= _LARGEST):
        return number
    return max(-_LARGEST, min(int(number), _LARGEST))
