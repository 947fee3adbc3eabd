"""Inputs that are valid but unusual, and that break real models: silence, padding, and repeated indices."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from onnxlint.dataflow.ordinary import Role, role_of
from onnxlint.dataflow.uses import UseKind, uses_of
from onnxlint.execution.inputs.arrays import type_name
from onnxlint.execution.inputs.trials import Trial
from onnxlint.execution.runner import Values
from onnxlint.graph import dtypes
from onnxlint.graph.tensors import Array
from onnxlint.text import quoted

SILENT = "all zeros"
# Fewer numbers are a parameter, such as a scale, for which 0 is no valid value.
_FEWEST_IN_A_SIGNAL = 9


class Awkward(NamedTuple):
    state: str
    """Completes "`name` is ..."."""
    changed: dict[str, Array]

    def __str__(self) -> str:
        return f"{quoted(self.changed)} {'is' if len(self.changed) == 1 else 'are'} {self.state}"

    def singly(self) -> Iterator[Awkward]:
        return (Awkward(self.state, {name: array}) for name, array in self.changed.items())


def awkward_inputs(trial: Trial, inputs: Values) -> Iterator[Awkward]:
    """Variations of the inputs that were made up. What the user supplied stays as it is."""
    arrays = {
        name: value
        for name, value in inputs.items()
        if isinstance(value, np.ndarray) and value.size and value.ndim and name not in trial.supplied
    }
    roles = {name: role_of(name, type_name(array)) for name, array in arrays.items()}

    def varied(
        state: str, suits: Callable[[str, Array], bool], vary: Callable[[Array], Array]
    ) -> list[Awkward]:
        changed = {name: vary(array) for name, array in arrays.items() if suits(name, array)}
        changed = {name: array for name, array in changed.items() if not np.array_equal(array, arrays[name])}
        return [Awkward(state, changed)] if changed else []

    def is_signal(name: str, array: Array) -> bool:
        is_long = array.ndim > 1 or array.size >= _FEWEST_IN_A_SIGNAL
        return roles[name] is None and type_name(array) in dtypes.FLOATS and is_long

    def is_mask(name: str, array: Array) -> bool:
        return roles[name] in (Role.MASK, Role.PADDING_MASK) and array.ndim == 2 and array.shape[1] > 1

    def is_index(name: str, array: Array) -> bool:
        uses = (
            uses_of(trial.inference, name)
            if roles[name] is None and type_name(array) in dtypes.INTEGERS
            else []
        )
        return any(use.kind in (UseKind.INDEX, UseKind.SLOT) for use in uses)

    yield from varied(SILENT, is_signal, np.zeros_like)
    yield from varied(
        "padded on the right", is_mask, lambda mask: _padded(mask, slice(-(mask.shape[1] // 2), None))
    )
    yield from varied("padded on the left", is_mask, lambda mask: _padded(mask, slice(mask.shape[1] // 2)))
    yield from varied("one index, repeated", is_index, lambda indices: np.full_like(indices, indices.flat[0]))


def _padded(mask: Array, part: slice) -> Array:
    """Only the first sample, as in a batch of sequences of several lengths."""
    padded = mask.copy()
    padded[0, part] = not mask[0, 0]
    return padded
