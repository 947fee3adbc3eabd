"""Any callable on numpy arrays as the reference, which covers Keras, JAX and scikit-learn."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from onnxlint.execution.inputs.feeds import Feed
from onnxlint.execution.references.base import Reference, Refused
from onnxlint.execution.references.binding import Binding
from onnxlint.execution.references.pairing import as_result, flattened, paired
from onnxlint.execution.runner import Values
from onnxlint.graph import Graph


class CallableReference(Reference):
    may_give_fewer = True
    """A function such as `predict` gives only some of the model's outputs."""

    def __init__(
        self, function: Callable[..., Any], signed: Callable[..., Any], graph: Graph, example: Feed
    ) -> None:
        """`signed` has the signature that `function` is called by."""
        self._function = function
        self._binding = Binding(signed)
        self._extras = example.extras
        names = [info.name for info in graph.required_inputs]
        # Only the feed knows where an input stood that the exporter dropped.
        self._order = (
            [*example.order, *(name for name in names if name not in example.order)]
            if example.extras
            else names
        )
        self._places: dict[str, list[int]] = {}
        self._model_outputs: Values = {}

    def pair_with(self, outputs: Values) -> None:
        self._model_outputs = outputs

    def run(self, inputs: Values) -> Values:
        return self._named(self.call(self._ordered(inputs)))

    def run_in_order(self, inputs: Values) -> Values | None:
        ordered = self._ordered(inputs)
        if not self._binding.reorders(list(ordered)):
            return None
        return self._named(self.call(dict(zip(self._binding.names, ordered.values(), strict=False))))

    def call(self, inputs: Mapping[str, Any]) -> Any:
        arguments, keywords = self._binding.bound(
            {name: self.argument(value) for name, value in inputs.items()}
        )
        try:
            return self._function(*arguments, **keywords)
        except Exception as error:
            raise Refused(f"{type(error).__name__}: {error}") from error

    def argument(self, value: Any) -> Any:
        """A copy, since the callable may change it."""
        return value.copy() if isinstance(value, np.ndarray) else value

    def _ordered(self, inputs: Values) -> dict[str, Any]:
        given = {**self._extras, **inputs}
        return {name: given[name] for name in self._order if name in given}

    def _named(self, returned: Any) -> Values:
        results = [(name, as_result(value)) for name, value in flattened(returned)]
        self._places = self._places or paired(
            results, self._model_outputs, may_give_fewer=self.may_give_fewer
        )
        named: dict[str, Any] = {}
        for name, places in self._places.items():
            own = self._model_outputs[name]
            if len(self._places) == 1 and isinstance(own, list) and not (own and isinstance(own[0], dict)):
                named[name] = [array for _, array in results]
            elif max(places) < len(results):
                named[name] = self._shaped_like([results[place][1] for place in places], own)
        return named

    def _shaped_like(self, arrays: list[Any], own: Any) -> Any:
        if isinstance(own, list) and own and isinstance(own[0], dict) and arrays[0].ndim == 2:
            return [dict(zip(sorted(own[0]), row.tolist(), strict=False)) for row in arrays[0]]
        if isinstance(own, list):
            return arrays
        # Converters give a regressor's predictions a second axis.
        is_column = self.may_give_fewer and np.shape(own)[1:] == (1,) and arrays[0].ndim == 1
        return arrays[0][:, None] if is_column else arrays[0]
