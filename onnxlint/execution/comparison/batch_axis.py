"""Whether the first sample's result changes when only the other samples of its batch do."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from onnxlint.contract import Analysis
from onnxlint.execution.comparison.differences import Tolerance, difference, disagreeing, is_float
from onnxlint.execution.comparison.noise import RANDOM, Noise
from onnxlint.execution.comparison.tracing import first_divergence
from onnxlint.execution.failures import witness_of
from onnxlint.execution.inputs.generation import inputs_for
from onnxlint.execution.observations import BatchDependence
from onnxlint.execution.session import Run, Session
from onnxlint.graph.tensors import Array
from onnxlint.inference.dims import SymbolKind, symbols_of
from onnxlint.inference.inputs import Axis

# A first axis that is named for something else, such as the nodes of a graph, is no batch.
_MAY_BE_BATCH = re.compile(r"|n|b|bs|bsz|nb|unk__\d+|s\d+|.*dynamic_axes.*", re.IGNORECASE)
# The same kernels see the same sizes, so next to nothing may change.
_TOLERANCE = Tolerance(1e-4)
_NARROW_TOLERANCE = Tolerance(1e-2)


class Batch:
    """The model's dynamic batch axis, and where it is in each tensor."""

    def __init__(self, analysis: Analysis) -> None:
        self._inference = analysis.unrestricted.inference
        self._axes = [axis for axis in self._inference.inputs.axes.values() if self._is_batch(axis)]
        self._places = {place.input: place.axis for axis in self._axes for place in axis.places}
        self._symbols = {axis.symbol for axis in self._axes}
        self._names = {axis.name for axis in self._axes}

    @property
    def exists(self) -> bool:
        return bool(self._axes)

    def size_in(self, run: Run) -> int:
        name, axis = next(iter(self._places.items()))
        return run.trial.shapes[name][axis]

    def dependence(self, session: Session, run: Run) -> tuple[BatchDependence | None, Mapping[str, str]]:
        """The first output that depends on other samples, and why others could not be checked."""
        size = self.size_in(run)
        other = session.run(run.trial, run.provider, self._with_other_samples(run, size))
        noise = Noise(session, run, _TOLERANCE)
        left_out = {}
        for name, value in run.outputs.items():
            axis, changed = self._axis_of(name, value, size), other.outputs[name]
            if axis is None:
                continue
            if found := self._change(name, changed, value, size):
                if noise.is_random(name):
                    left_out[name] = RANDOM
                    continue
                insides = session.inside([name], other), session.inside([name], run)
                divergence = first_divergence(*insides, partial(self._change, size=size))
                first_input, first_axis = next(iter(self._places.items()))
                dependence = BatchDependence(
                    provider=run.provider,
                    node=divergence.node if divergence else None,
                    inputs=witness_of(run.trial),
                    output=name,
                    difference=found,
                    input=first_input,
                    axis=first_axis,
                )
                return dependence, left_out
            if changed.shape != value.shape:
                left_out[name] = RANDOM if noise.is_random(name) else "takes its shape from the input values"
        return None, left_out

    def _is_batch(self, axis: Axis) -> bool:
        name = axis.declared_name or ""
        if "batch" in name.lower():
            return True
        ranks = [len(self._inference.inputs.shapes[place.input] or ()) for place in axis.places]
        return axis.is_batch and max(ranks) > 1 and bool(_MAY_BE_BATCH.fullmatch(name))

    def _with_other_samples(self, run: Run, size: int) -> dict[str, Any]:
        inputs = dict(run.inputs)
        fresh = inputs_for(run.trial, seed=1)
        for name, axis in self._places.items():
            value = inputs[name]
            if isinstance(value, np.ndarray) and value.shape[axis] == size:
                # Real values stay real: the others become copies of the first.
                others = value.take([0] * size, axis) if name in run.trial.supplied else _louder(fresh[name])
                parts = value.take([0], axis), others.take(range(1, size), axis)
                inputs[name] = np.concatenate(parts, axis)
        return inputs

    def _axis_of(self, name: str, value: Any, size: int) -> int | None:
        facts = self._inference.main.facts.get(name)
        if not isinstance(value, np.ndarray) or facts is None:
            return None
        declared = self._inference.model.graph.declared.get(name)
        shapes = [
            [str(dim) for dim in shape] for shape in (facts.shape, declared and declared.shape) if shape
        ]
        for shape in shapes:
            axes = [axis for axis, dim in enumerate(shape) if dim in self._names]
            if len(shape) == value.ndim and axes:
                # A matrix of all pairs of samples is meant to depend on them all.
                return axes[0] if len(axes) == 1 and value.shape[axes[0]] == size else None
        return None

    def _change(self, name: str, changed: Any, value: Any, size: int) -> str | None:
        """How a tensor shows that the other samples have reached the first one's share of it."""
        if not isinstance(value, np.ndarray) or changed.shape != value.shape or not value.size:
            return None
        tolerance = _NARROW_TOLERANCE if is_float(value) and value.itemsize < 4 else _TOLERANCE
        if (axis := self._axis_of(name, value, size)) is not None:
            found = difference(changed.take([0], axis), value.take([0], axis), tolerance)
            return found.text if found else None
        shape = self._inference.tensors[name].shape
        symbols = {symbol for dim in shape or () for symbol in symbols_of(dim)}
        is_shared = shape is not None and all(
            s.kind == SymbolKind.INPUT and s not in self._symbols for s in symbols
        )
        # Where the batch is folded into another axis, at least one sample's share must stay as it was.
        share = value.size if is_shared else value.size // size
        unchanged = value.size - np.count_nonzero(disagreeing(changed, value, tolerance))
        return "changes" if unchanged < share else None


def _louder(array: Array) -> Array:
    """So that a maximum over the batch is sure to move. Masks and indices stay as they are."""
    if not is_float(array) or np.array_equal(np.floor(array), array):
        return array
    return (array * 4).astype(array.dtype)
