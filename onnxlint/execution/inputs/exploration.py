"""Makes inputs like the user's example, at other sizes and with other values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from onnxlint import limits
from onnxlint.contract import Analysis
from onnxlint.contract.search import Point
from onnxlint.dataflow.ordinary import Role, role_of
from onnxlint.dataflow.uses import UseKind, uses_of
from onnxlint.execution.inputs.arrays import type_name
from onnxlint.execution.inputs.generation import inputs_for, is_length
from onnxlint.execution.inputs.trials import Trial, bytes_at_once
from onnxlint.execution.runner import Values
from onnxlint.graph import dtypes
from onnxlint.graph.tensors import Array

_SMALL_SIZES = (2, 3, 5, 8, 13)
_SMALL_BATCH = 3
_FURTHEST = {"batch": 32, "side": 2048, "other": 4096}
_PARAMETER_ELEMENTS = 8
_FEWEST_ROWS = 4
_MOST_LIMITS = 6


class Case(NamedTuple):
    trial: Trial
    inputs: Values
    """Also those that only the reference takes."""
    point: Point


class Explorer:
    def __init__(self, analysis: Analysis, example: Trial, inputs: Values) -> None:
        self._example = example
        self._inputs = inputs
        settled = {name: bool(inputs[name]) for name in analysis.inference.switches if name in inputs}
        if settled:
            analysis = analysis.under(
                replace(analysis.scenario, values={**analysis.scenario.values, **settled})
            )
        self._analysis = analysis
        self.start = {name: axis.size_in(example.shapes) for name, axis in analysis.contract.axes.items()}
        if ties := list(self._ties()):
            self._analysis = analysis.under(
                replace(analysis.scenario, assume=(*analysis.scenario.assume, *ties))
            )
        self.axes = self._analysis.contract.axes
        self.start = {name: self.start[name] for name in self.axes}

    def at(self, wanted: Mapping[str, int], seed: int = 0) -> Case | None:
        """At the first sizes from these on that work and fit in memory."""
        shapes = (
            None
            if self._analysis.always_fails
            else self._analysis.contract.valid_shapes(self.start | dict(wanted))
        )
        return None if shapes is None else self.with_shapes(shapes, seed)

    def batches(self, most: int) -> dict[str, int]:
        """The example's batch sizes, cut down as far as the ranges allow, which saves time for other things."""
        return {
            name: max(axis.lowest, min(self.start[name], most))
            for name, axis in self.axes.items()
            if axis.is_batch
        }

    def with_shapes(self, shapes: Mapping[str, tuple[int, ...]], seed: int = 0) -> Case | None:
        example = self._example
        shapes = {**example.shapes, **shapes}
        kept = {name: value for name, value in self._inputs.items() if self._stays(name, value, shapes)}
        trial = Trial(
            "chosen",
            shapes,
            example.switches,
            {n: v for n, v in kept.items() if n in self._infos},
            self._analysis,
        )
        if bytes_at_once(trial.inference) > limits.RUN_BYTES:
            return None
        random, generated = np.random.default_rng(seed), inputs_for(trial, seed=seed)
        inputs = dict(kept)
        for name in (name for name in self._inputs if name not in kept):
            shape = shapes.get(name) or self._shape_of_extra(self._inputs[name].shape, shapes)
            inputs[name] = self._like_the_example(name, shape, generated.get(name), random)
        return Case(trial, inputs, {name: axis.size_in(shapes) for name, axis in self.axes.items()})

    def nearby_sizes(self) -> Iterator[tuple[str, int]]:
        """Odd and even, either side of the example, and down to the smallest."""
        yield from ((name, max(axis.lowest, 1)) for name, axis in self.axes.items() if axis.is_batch)
        for offset in (1, -1):
            yield from ((name, size + offset) for name, size in self.start.items())
        yield from (
            (name, size)
            for size in _SMALL_SIZES
            for name, axis in self.axes.items()
            if not axis.is_batch or size <= _SMALL_BATCH
        )
        yield from ((name, size * 3 // 2) for name, size in self.start.items())
        yield from ((name, size // 2) for name, size in self.start.items())
        yield from ((name, axis.lowest) for name, axis in self.axes.items())

    def growing_sizes(self, name: str) -> Iterator[int]:
        """Doubling, to the top of a named range or else into the thousands."""
        axis, inputs = self.axes[name], self._analysis.inference.inputs
        kind = "batch" if axis.is_batch else "side" if inputs.is_image_side(axis) else "other"
        top, size = axis.highest or max(_FURTHEST[kind], 2 * self.start[name]), max(self.start[name], 1)
        # What lies below this is near enough to the small sizes.
        size = size if axis.is_batch or top <= 2 * _SMALL_SIZES[-1] else max(size, _SMALL_SIZES[-1])
        while size < top:
            size = min(2 * size, top)
            yield size

    def refused_shapes(self) -> Iterator[tuple[str, Mapping[str, tuple[int, ...]]]]:
        """Just beyond each limit of the contract. The reference may well take these."""
        contract = self._analysis.contract
        clauses = (
            c
            for c in (*contract.clauses, *contract.position_clauses)
            if len(c.axes) == 1 and c.failing and not c.choices
        )
        for clause in itertools.islice(clauses, _MOST_LIMITS):
            assert clause.failing is not None
            (name,) = clause.axes
            yield name, contract.shapes_at(self.start | {name: clause.failing[name]})

    @cached_property
    def _infos(self) -> Mapping[str, Any]:
        return {info.name: info for info in self._analysis.model.graph.inputs}

    def _ties(self) -> Iterator[str]:
        """A mask as long as cache and tokens together stays so, also where the model would take another."""
        contract, sizes = self._analysis.contract, self.start
        groups = [clause.axes for clause in contract.clauses if 1 < len(clause.axes) <= 3]
        lengths = [name for name, axis in contract.axes.items() if not axis.is_batch]
        for name in lengths:
            if all(role_of(place.input, None) for place in contract.axes[name].places):
                others = [other for other in lengths if other != name]
                groups += [
                    (name, *rest)
                    for count in (2, 1)
                    for rest in itertools.combinations(others[:_MOST_LIMITS], count)
                ]
        defined: set[str] = set()
        for group in groups:
            inputs = [{place.input for place in contract.axes[name].places} for name in group]
            whole, *parts = sorted(group, key=lambda name: (-sizes[name], -list(sizes).index(name)))
            if (
                whole not in defined
                and sizes[whole] == sum(map(sizes.__getitem__, parts))
                and not set.intersection(*inputs)
            ):
                defined.add(whole)
                yield f"{whole} == {' + '.join(parts)}"

    def _stays(self, name: str, value: Any, shapes: Mapping[str, tuple[int, ...]]) -> bool:
        """A flag, a threshold or a speed keeps the example's value."""
        if not isinstance(value, np.ndarray) or name in self._analysis.scenario.values:
            return True
        is_small = value.ndim <= 1 and value.size <= _PARAMETER_ELEMENTS and len(self._inputs) > 1
        is_fixed = self._infos[name].shape == value.shape if name in self._infos else value.ndim == 0
        is_derived = is_length(self._example, name) or role_of(name, type_name(value)) == Role.POSITIONS
        return is_small and is_fixed and not is_derived

    def _shape_of_extra(
        self, shape: tuple[int, ...], shapes: Mapping[str, tuple[int, ...]]
    ) -> tuple[int, ...]:
        """An input that the model lacks follows the one whose sizes it shared most in the example."""
        before = self._example.shapes
        twin = max(before, key=lambda name: sum(a == b for a, b in zip(before[name], shape, strict=False)))
        moved = dict(zip(enumerate(before[twin]), shapes[twin], strict=True))
        return tuple(moved.get(place, place[1]) for place in enumerate(shape))

    def _like_the_example(
        self,
        name: str,
        shape: tuple[int, ...],
        generated: Array | None,
        random: np.random.Generator,
    ) -> Array:
        example: Array = self._inputs[name]
        role = role_of(name, type_name(example))
        if generated is None and role is not None:
            filled = np.arange(shape[-1]) if role == Role.POSITIONS else role == Role.MASK
            return np.broadcast_to(filled, shape).astype(example.dtype)
        is_real = name in self._example.supplied and len(np.unique(example.reshape(-1)[: 1 << 12])) > 1
        is_index = any(use.kind == UseKind.INDEX for use in uses_of(self._example.inference, name))
        is_token = type_name(example) in dtypes.INTEGERS and is_index
        if generated is not None and (
            role is not None or is_length(self._example, name) or not is_real or is_token
        ):
            return generated
        if not example.size or not math.prod(shape):
            return np.zeros(shape, example.dtype)
        is_table = example.ndim == 2 and shape[1] == example.shape[1] and isinstance(self._columns(name), int)
        if is_table and (len(example) >= _FEWEST_ROWS or type_name(example) not in dtypes.FLOATS):
            return example[random.integers(len(example), size=shape), np.arange(shape[1])]
        return example.reshape(-1)[random.integers(example.size, size=shape)]

    def _columns(self, name: str) -> object:
        return (self._infos[name].shape or (None,))[-1] if name in self._infos else None
