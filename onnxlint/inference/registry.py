"""Which function infers which operator, and what else is declared about it."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple, TypeAlias

from onnxlint.graph import Model
from onnxlint.inference.call import Call
from onnxlint.inference.dialect import Departure, Loader
from onnxlint.inference.dims import Shape
from onnxlint.inference.facts import Facts
from onnxlint.inference.schemas import Schema, schema_for
from onnxlint.inference.traits import NO_ROLES, Roles, Trait

Outputs: TypeAlias = Facts | Shape | list[Facts | Shape | None] | list[Facts] | list[Shape] | None
"""One output or a list of them. A tuple is a shape; types that the schema implies may be left out."""
ShapeFunction = Callable[[Call], Outputs]


@dataclass(frozen=True)
class Operator:
    """A shape function, for the operators with these names from this opset on."""

    names: tuple[str, ...]
    domain: str
    since: int
    function: ShapeFunction
    traits: Trait | None = None
    roles: Roles | None = None
    others: tuple[Operator, ...] = ()
    """What further decorators on the same function declared."""

    def __call__(self, op: Call) -> Outputs:
        return self.function(op)


def operator(
    *names: str, domain: str = "", since: int = 1, traits: Trait | None = None, roles: Roles | None = None
) -> Callable[[ShapeFunction], Operator]:
    """Mark a function as the shape function of some operators. Stack it for those with other traits.

    One string may hold several names. An operator that is defined again without traits or roles keeps its own.
    """
    split = tuple(name for text in names for name in text.split())

    def declare(function: ShapeFunction) -> Operator:
        if isinstance(function, Operator):
            return Operator(
                split, domain, since, function.function, traits, roles, (function, *function.others)
            )
        return Operator(split, domain, since, function, traits, roles)

    return declare


def operators_in(module: ModuleType) -> list[Operator]:
    """The shape functions that a module defines itself."""
    found = (value for value in vars(module).values() if isinstance(value, Operator))
    return [
        one for item in found if item.function.__module__ == module.__name__ for one in (*item.others, item)
    ]


class Dialect(NamedTuple):
    """All that inference must know of a target. By default it is the specification."""

    departures: frozenset[Departure] = frozenset()
    loader: Callable[[Model], Loader] = Loader
    restrictions: tuple[Operator, ...] = ()
    """Functions that run after an operator's shape function, and state what the target needs besides."""
    providers: tuple[str, ...] = ()
    """Those that may take a node, the preferred one first."""
    schema: Callable[[str, str, int], Schema | None] = schema_for
    """The signature of an operator, by domain, name and opset. A target may define operators of its own."""
    release: tuple[int, ...] = ()
    """The target's version, for the restrictions that came or went with one."""


class Definition(NamedTuple):
    function: ShapeFunction | None
    restrictions: tuple[ShapeFunction, ...]
    traits: Trait
    roles: Roles


class Registry:
    """Of two functions for the same operator and opset, the later one wins."""

    def __init__(self, operators: Iterable[Operator], dialect: Dialect) -> None:
        self.operators = tuple(operators)
        self.dialect = dialect
        self._by_name: dict[tuple[str, str], list[Operator]] = {}
        for item in self.operators:
            for name in item.names:
                self._by_name.setdefault((item.domain, name), []).append(item)

    def departing(self, departure: Departure) -> Registry:
        """The same, for a target that has one more departure."""
        return Registry(
            self.operators, self.dialect._replace(departures=self.dialect.departures | {departure})
        )

    def find(self, domain: str, name: str, opset: int) -> Definition:
        known = self._by_name.get((domain, name), [])
        since = max([opset, min((item.since for item in known), default=0)])
        ranked = sorted((item for item in known if item.since <= since), key=lambda item: item.since)[::-1]
        restrictions = self.dialect.restrictions
        return Definition(
            ranked[0].function if ranked else None,
            tuple(
                r.function
                for r in restrictions
                if r.domain == domain and name in r.names and r.since <= opset
            ),
            next((item.traits for item in ranked if item.traits is not None), Trait.NONE),
            next((item.roles for item in ranked if item.roles is not None), NO_ROLES),
        )


def operators_below(package: ModuleType) -> tuple[Operator, ...]:
    """Those of all the modules in a package."""
    names = (info.name for info in pkgutil.iter_modules(package.__path__, f"{package.__name__}."))
    return tuple(item for name in names for item in operators_in(importlib.import_module(name)))
