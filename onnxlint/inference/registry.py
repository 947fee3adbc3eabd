"""Which function infers which operator."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

from onnxlint.inference.dims import Shape
from onnxlint.inference.facts import Facts

if TYPE_CHECKING:
    from onnxlint.inference.call import Call

Outputs: TypeAlias = "Facts | Shape | list[Facts | Shape | None] | list[Facts] | list[Shape] | None"
"""One output or a list of them. A tuple is a shape; types that the schema implies may be left out."""


@dataclass(frozen=True)
class Operator:
    """A shape function, for the operators with these names from this opset on."""

    names: tuple[str, ...]
    domain: str
    since: int
    function: Callable[[Call], Outputs]

    def __call__(self, op: Call) -> Outputs:
        return self.function(op)


def operator(
    *names: str, domain: str = "", since: int = 1
) -> Callable[[Callable[[Call], Outputs]], Operator]:
    """Mark a function as the shape function of one or more operators."""
    return lambda function: Operator(names, domain, since, function)


def operators_in(module: ModuleType) -> list[Operator]:
    """The shape functions that a module defines itself."""
    found = (value for value in vars(module).values() if isinstance(value, Operator))
    return [item for item in found if item.function.__module__ == module.__name__]


class Registry:
    """Of two functions for the same operator and opset, the later one wins."""

    def __init__(self, operators: Iterable[Operator]) -> None:
        self.operators = tuple(operators)
        self._versions: dict[tuple[str, str], dict[int, Operator]] = {}
        for item in self.operators:
            for name in item.names:
                self._versions.setdefault((item.domain, name), {})[item.since] = item

    def find(self, domain: str, name: str, opset: int) -> Operator | None:
        versions = self._versions.get((domain, name))
        if not versions:
            return None
        return versions[max((since for since in versions if since <= opset), default=min(versions))]
