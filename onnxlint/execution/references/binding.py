"""Passes a model's inputs to a Python callable: by name where its signature has the name, and else by position."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onnxlint.errors import UsageError
from onnxlint.text import quoted

Arguments = tuple[list[Any], dict[str, Any]]

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_CACHE_ENTRY = re.compile(r"(\w+)\.(\d+)\.(key|value)")
_ANYTHING = inspect.Signature([inspect.Parameter("inputs", inspect.Parameter.VAR_POSITIONAL)])


class Binding:
    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            self._signature = inspect.signature(function)
        except (TypeError, ValueError):
            # A function that is built in tells nothing of its parameters.
            self._signature = _ANYTHING
        self._kinds = {name: parameter.kind for name, parameter in self._signature.parameters.items()}
        self.names = [name for name, kind in self._kinds.items() if kind in (*_NAMED, *_POSITIONAL)]

    def bound(self, inputs: Mapping[str, Any]) -> Arguments:
        inputs = self._with_caches(inputs)
        named = {name: value for name, value in inputs.items() if self._kinds.get(name) in _NAMED}
        others = {name: value for name, value in inputs.items() if name not in named}
        positional, rest = [], list(others.values())
        for name in (name for name, kind in self._kinds.items() if kind in _POSITIONAL):
            if rest:
                positional.append(named.pop(name) if name in named else rest.pop(0))
        takes_a_list = len(self.names) == 1 and not named and len(inputs) > 1
        choices: list[Arguments] = [([*positional, *rest], named), ([], dict(inputs))]
        choices += [([list(inputs.values())], {})] if takes_a_list else []
        problems = []
        for arguments, keywords in choices:
            try:
                self._signature.bind(*arguments, **keywords)
            except TypeError as problem:
                problems.append(problem)
            else:
                return arguments, keywords
        raise UsageError(
            f"the reference cannot be called with {quoted(inputs, limit=8)}: {problems[0]}; "
            "put what it needs into `feed`, or wrap it in a function that takes the model's inputs"
        )

    def reorders(self, names: Sequence[str]) -> bool:
        """Whether passing these by name gives another order than passing them by position."""
        return set(names) == set(self.names[: len(names)]) and list(names) != self.names[: len(names)]

    def _with_caches(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """`past_key_values.0.key` and its like become the one argument that a transformers model takes."""
        layers: dict[str, dict[int, dict[str, Any]]] = {}
        plain = {}
        for name, value in inputs.items():
            if (entry := _CACHE_ENTRY.fullmatch(name)) and entry[1] in self._kinds:
                layers.setdefault(entry[1], {}).setdefault(int(entry[2]), {})[entry[3]] = value
            else:
                plain[name] = value
        caches = {
            name: _cache([tuple(v for _, v in sorted(layer.items())) for _, layer in sorted(each.items())])
            for name, each in layers.items()
        }
        return plain | caches


def _cache(layers: list[tuple[Any, ...]]) -> Any:
    if "transformers" not in sys.modules:
        return tuple(layers)
    cache = sys.modules["transformers"].DynamicCache()
    for index, layer in enumerate(layers):
        cache.update(*layer, index)
    return cache
