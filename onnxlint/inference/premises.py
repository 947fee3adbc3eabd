"""Relations between dynamic axes that callers keep to, such as `total == past + seq`. They are parsed, never run."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from onnxlint.errors import UsageError
from onnxlint.inference import conditions
from onnxlint.inference.conditions import Comparison, Condition, conjuncts
from onnxlint.inference.dims import Dim, Symbol, extreme, linear_in, of_atom

_LONGEST = 400
_QUOTED = re.compile(r"`([^`]*)`")
_ARITHMETIC: dict[type, Callable[[Any, Any], Dim]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_RELATIONS: dict[type, Callable[[Dim, Dim], Condition]] = {
    ast.Eq: conditions.equal,
    ast.NotEq: conditions.unequal,
    ast.LtE: conditions.at_most,
    ast.GtE: conditions.at_least,
    ast.Lt: lambda left, right: conditions.at_most(left, right - 1),
    ast.Gt: lambda left, right: conditions.at_least(left, right + 1),
}


class Premise:
    """One relation, as it was written. A name that is no identifier stands in backticks."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._quoted: dict[str, str] = {}
        if not isinstance(text, str) or len(text) > _LONGEST:
            raise UsageError(f"an assumption is a text of at most {_LONGEST} characters, not {text!r:.60}")
        try:
            self._tree = ast.parse(_QUOTED.sub(self._placeholder, text).strip(), mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise self._malformed() from error
        nodes = list(ast.walk(self._tree))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        named = sorted(
            (node.col_offset, node.id) for node in nodes if isinstance(node, ast.Name) and node not in called
        )
        self.names = list(dict.fromkeys(self._quoted.get(name, name) for _, name in named))
        """The axes that it mentions, in order."""
        self.at({name: of_atom(Symbol(f"axis_{index}")) for index, name in enumerate(self.names)})

    def at(self, sizes: Mapping[str, Dim]) -> Condition:
        try:
            return self._condition(self._tree, sizes)
        except (ZeroDivisionError, OverflowError) as error:
            raise UsageError(f"cannot assume {self.text!r}: {error}") from error

    def _placeholder(self, match: re.Match[str]) -> str:
        name = f"__quoted_{len(self._quoted)}"
        self._quoted[name] = match[1]
        return name

    def _condition(self, node: ast.expr, sizes: Mapping[str, Dim]) -> Condition:
        match node:
            case ast.BoolOp(word, parts):
                join = conditions.all_of if isinstance(word, ast.And) else conditions.any_of
                return join(*[self._condition(part, sizes) for part in parts])
            case ast.Compare(first, relations, others) if all(type(item) in _RELATIONS for item in relations):
                sides = [self._size(side, sizes) for side in (first, *others)]
                links = zip(relations, sides, sides[1:], strict=False)
                return conditions.all_of(*(_RELATIONS[type(item)](a, b) for item, a, b in links))
        raise self._malformed()

    def _size(self, node: ast.expr, sizes: Mapping[str, Dim]) -> Dim:
        match node:
            case ast.Name(name):
                return sizes[self._quoted.get(name, name)]
            case ast.Constant(number) if type(number) is int and number < 2**62:
                return number
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                return _ARITHMETIC[type(sign)](self._size(left, sizes), self._size(right, sizes))
            case ast.Call(ast.Name("min" | "max" as function), [_, *_] as arguments, []):
                return extreme(function, [self._size(argument, sizes) for argument in arguments])
        raise self._malformed()

    def _malformed(self) -> UsageError:
        return UsageError(
            f'cannot assume {self.text!r}; compare axes and whole numbers, as in "total == past + seq" or '
            '"past + seq <= 1024", with + - * // % min max'
        )


def spelled_by(name: str) -> Premise | None:
    """What an axis's name claims, if it is a formula such as `past + seq`."""
    if not re.fullmatch(r"[\w ()]*[-+*/][-+*/\w ()]*", name, re.ASCII) or re.search(
        r"\b\d+[a-z_]", name, re.I
    ):
        return None
    try:
        return Premise(f"`{name}` == {name}")
    except UsageError:
        # Names are free text, and most are no formula.
        return None


def definitions_in(condition: Condition, among: Sequence[str]) -> Iterator[tuple[str, Dim]]:
    """Each of these axes that an equation can be solved for, with its size. Sums come before differences."""
    for part in () if isinstance(condition, bool) else conjuncts(condition):
        if isinstance(part, Comparison) and part.relation == "==":
            solved = [(symbol.text, linear_in(part.expression, symbol)) for symbol in sorted(part.symbols)]
            sizes = [(name, -p[0] * p[1]) for name, p in solved if name in among and p and abs(p[0]) == 1]
            yield from sorted(sizes, key=lambda item: (_subtracts(item[1]), among.index(item[0])))


def _subtracts(size: Dim) -> bool:
    return not isinstance(size, int) and any(coefficient < 0 for coefficient in size.terms.values())
