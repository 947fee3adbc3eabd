"""Chooses the few nodes that must stay in float32, and tries that choice out."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import StrEnum, auto
from itertools import islice
from typing import NamedTuple

import numpy as np

from onnxlint.execution.comparison.differences import is_float, tensors_in
from onnxlint.execution.comparison.tracing import count_non_finite
from onnxlint.execution.narrow.emulation import LARGEST, SMALLEST_NORMAL
from onnxlint.execution.narrow.widening import can_widen, only_moves
from onnxlint.execution.precision.probe import ALWAYS, NEVER, UNLESS_OVERFLOWING, Probe, Reading
from onnxlint.execution.runner import Values
from onnxlint.inference import Inference
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.traits import Trait

Progress = Callable[[str], object]

HEADROOM = 4
"""Other inputs give other magnitudes, so a tensor that comes within this factor of overflowing is kept too."""
_MOST_EXPERIMENTS = 24


class Trouble(StrEnum):
    OVERFLOWS = auto()
    NEARLY_OVERFLOWS = "nearly overflows"
    VANISHES = auto()


class Measured(NamedTuple):
    facts: Facts
    magnitude: float
    trouble: Trouble | None
    is_kept: bool
    """A tensor in trouble is not kept if narrowing it changed no output, as with a mask."""


class Advice(NamedTuple):
    tensors: list[Measured]
    steps: list[Step]
    """To keep in float32, in order."""
    all_narrow: dict[str, float]
    with_kept: dict[str, float]
    """For each output of floats, the lowest cosine with its float32 value; NaN if not finite or reshaped."""
    undefined: list[str]
    """The outputs that hold NaN in float32 too."""


def advise(probe: Probe, feeds: Sequence[Values], progress: Progress) -> Advice:
    progress("measuring every tensor")
    exact = [probe.run(inputs, NEVER) for inputs in feeds]
    highest = np.max([reading.highest for reading in exact], axis=0)
    magnitudes = np.max([reading.magnitudes for reading in exact], axis=0)
    troubles = [_trouble(float(magnitude)) for magnitude in magnitudes]
    # What is large only below zero may be a mask, and what vanishes may not matter.
    sure = [i for i, trouble in enumerate(troubles) if trouble and highest[i] * HEADROOM >= LARGEST]
    # Sparing only the elements that overflow keeps rounding out of the comparison.
    suspects = {
        index: NEVER if trouble == Trouble.VANISHES else UNLESS_OVERFLOWING
        for index, trouble in enumerate(troubles)
        if trouble and highest[index] * HEADROOM < LARGEST
    }
    kept = {*sure, *_harmful(probe, feeds, sure, suspects, progress)}
    progress("comparing with float32")
    all_narrow = _cosines([probe.run(inputs, ALWAYS) for inputs in feeds], exact)
    with_kept = (
        _cosines([probe.run(inputs, ALWAYS, dict.fromkeys(kept, NEVER)) for inputs in feeds], exact)
        if kept
        else all_narrow
    )
    tensors = [
        Measured(tensor.facts, float(magnitudes[index]), troubles[index], index in kept)
        for index, tensor in enumerate(probe.tensors)
    ]
    steps = _steps_around(probe, [item.facts for item in tensors if item.is_kept])
    undefined = {
        name
        for reading in exact
        for name, value in reading.outputs.items()
        if "NaN" in count_non_finite(value)
    }
    return Advice(tensors, steps, all_narrow, with_kept, sorted(undefined))


def _trouble(magnitude: float) -> Trouble | None:
    if magnitude * HEADROOM >= LARGEST:
        return Trouble.OVERFLOWS if magnitude > LARGEST else Trouble.NEARLY_OVERFLOWS
    return Trouble.VANISHES if 0 < magnitude < SMALLEST_NORMAL else None


def _harmful(
    probe: Probe, feeds: Sequence[Values], sure: list[int], suspects: dict[int, float], progress: Progress
) -> list[int]:
    """Narrows as many suspects at once as leaves the outputs alone, and halves the groups that do not."""
    if not suspects or (probe.inference.steps_of(Trait.RANDOM) and _is_random(probe, feeds[0])):
        return list(suspects)

    def sparing(indices: Collection[int]) -> Iterator[Reading]:
        limits = dict.fromkeys(sure, NEVER) | {index: suspects[index] for index in indices}
        return (probe.run(inputs, ALWAYS, limits) for inputs in feeds)

    spared, groups = {*suspects}, [list(suspects)]
    references = list(sparing(spared))
    for group in islice(groups, _MOST_EXPERIMENTS):
        progress(f"trying whether {len(group):,} of {len(suspects):,} doubtful tensors matter")
        if not any(map(_is_spoilt, sparing(spared - {*group}), references)):
            spared -= {*group}
        elif len(group) > 1:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
    return sorted(spared)


def _is_random(probe: Probe, inputs: Values) -> bool:
    return bool(probe.run(inputs, NEVER).differences(probe.run(inputs, NEVER)))


def _is_spoilt(reading: Reading, reference: Reading) -> bool:
    """Rounding alone can flip a label, so labels count only where there is nothing else to go by."""
    differences = reading.differences(reference).values()
    has_floats = any(is_float(tensor) for value in reference.outputs.values() for tensor in tensors_in(value))
    return any(not (has_floats and item.is_discrete) for item in differences)


def _steps_around(probe: Probe, tensors: list[Facts]) -> list[Step]:
    """A tensor stays in float32 only if both what computes it and what reads it do."""
    steps = {facts.step for facts in tensors}
    seen, crossings = set(tensors), _crossings(probe.inference)
    for facts in tensors:
        onward = list(crossings.get(facts, ()))
        for step in filter(can_widen, probe.inference.consumers(facts)):
            steps.add(step)
            if only_moves(step) and facts in step.value_inputs and not step.node.subgraphs:
                onward += [(step, item) for item in step.outputs]
        for step, item in onward:
            steps.add(step)
            if item not in seen:
                seen.add(item)
                tensors.append(item)
    return [step for step in probe.inference.steps if step in steps]


def _crossings(inference: Inference) -> dict[Facts, list[tuple[Step, Facts]]]:
    """For a value that enters or leaves a subgraph, the If or Loop, and what the value is on the other side."""
    owners = {
        graph: step
        for step in filter(can_widen, inference.steps_of("If", "Loop"))
        for graph in step.node.subgraphs
    }
    found: dict[Facts, list[tuple[Step, Facts]]] = {}
    for scope in inference.scopes:
        if owner := owners.get(scope.graph):
            results, carried = scope.results[owner.is_a("Loop") :], scope.parameters[2:]
            for sources, targets in (
                (results, owner.outputs),
                (results, carried),
                (owner.inputs[2:], carried),
            ):
                for source, target in zip(sources, targets, strict=False):
                    found.setdefault(source or target, []).append((owner, target))
    return found


def _cosines(readings: Sequence[Reading], references: Sequence[Reading]) -> dict[str, float]:
    cosines: dict[str, list[float]] = {}
    for reading, reference in zip(readings, references, strict=True):
        for name, value in reference.outputs.items():
            if isinstance(value, np.ndarray) and is_float(value) and np.isfinite(value).any():
                cosines.setdefault(name, []).append(_cosine(reading.outputs[name], value))
    return {name: float(np.min(values)) for name, values in cosines.items()}


def _cosine(actual: np.ndarray, reference: np.ndarray) -> float:
    if actual.shape != reference.shape:
        return math.nan
    # What masks or is NaN in float32 too says nothing.
    counts = np.isfinite(reference) & (reference > -LARGEST)
    left, right = actual[counts].astype(np.float64), reference[counts].astype(np.float64)
    if not np.isfinite(left).all():
        return math.nan
    norms = np.linalg.norm(left) * np.linalg.norm(right)
    return float(left @ right / norms) if norms else float(np.array_equal(left, right))
