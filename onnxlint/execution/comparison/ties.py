"""Whether a difference may come of a choice that rounding decides, such as between two equal scores."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from onnxlint.dataflow.flow import DataFlow
from onnxlint.execution.comparison.differences import (
    Tolerance,
    difference,
    disagreeing,
    have_one_shape,
    scale_of,
)
from onnxlint.execution.comparison.splits import FORESTS, Forest
from onnxlint.execution.runner import Values
from onnxlint.execution.session import Run, Session
from onnxlint.graph import dtypes
from onnxlint.graph.tensors import Array
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.traits import Trait

RANKS = ("ArgMax", "ArgMin", "Hardmax", "NonMaxSuppression", "TopK")
_CLASSIFIERS = tuple(f"ai.onnx.ml.{name}Classifier" for name in ("Linear", "SVM", "TreeEnsemble"))
_STEPWISE = ("Ceil", "Floor", "Mod", "NonZero", "Round", "Sign", "ThresholdedRelu")
# Among many elements one is always near a threshold, so that excuses only a few differences.
_MANY = 64
SHARE_THAT_MAY_FLIP = 0.01


class Ties:
    """The close calls of one run, fetched only once an output that rests on a choice disagrees."""

    def __init__(self, session: Session, run: Run, tolerance: Tolerance) -> None:
        self._session = session
        self._run = run
        self._tolerance = tolerance
        self._flow = DataFlow(session.analysis.inference)

    def behind(self, name: str, actual: Any, reference: Any) -> Step | None:
        """The node whose close call can explain how two values of an output differ."""
        upstream = self._session.model.graph.upstream([name])
        are_alike = have_one_shape(actual, reference)
        output = self._session.analysis.inference.main.facts.get(name)
        for step, choice in self._choices:
            if choice.name not in upstream:
                continue
            scores = [np.asarray(self._values[facts.name], np.float64) for facts in _scores(step)]
            margin = self._tolerance.relative / 10 * scale_of(scores[0])
            if are_alike and are_indices_of(self._flow, output, step, choice):
                is_tied = picks_equal_scores(
                    step, scores[0], self._values[choice.name].shape, actual, reference, margin
                )
            elif step.is_a(*RANKS, *_CLASSIFIERS):
                is_tied = _has_tie(step, scores[0], self._values[choice.name], margin)
            else:
                is_few = (
                    are_alike
                    and disagreeing(actual, reference, self._tolerance).mean() <= SHARE_THAT_MAY_FLIP
                )
                is_tied = (is_few or not are_alike or scores[0].size <= _MANY) and _is_near_a_threshold(
                    step, scores, margin
                )
            if is_tied:
                return step
        return self._forest_behind(upstream, actual, reference)

    def _forest_behind(self, upstream: Collection[str], actual: Any, reference: Any) -> Step | None:
        """Each row that differs must pass a split by a hair. A feature that is fed as it is has not been rounded."""
        steps = [
            step
            for step in self._flow.running(*FORESTS)
            if step.scope is self._session.analysis.inference.main
            and step.input(0).name in upstream
            and self._flow.source_of(step.input(0), Trait.MOVES, Trait.PICKS).step is not None
        ]
        if not steps or not _rows_in(actual) or _rows_in(actual) != _rows_in(reference):
            return None
        tables = self._session.fetch(list(dict.fromkeys(step.input(0).name for step in steps)), self._run)
        forests = [
            (Forest(step), np.atleast_2d(tables[step.input(0).name]).astype(np.float64)) for step in steps
        ]
        rows = [
            row
            for row in range(len(actual))
            if difference(actual[row : row + 1], reference[row : row + 1], self._tolerance)
        ]
        is_explained = bool(rows) and all(
            any(len(table) == len(actual) and forest.is_close_call(table[row]) for forest, table in forests)
            for row in rows
        )
        return steps[0] if is_explained else None

    @cached_property
    def _choices(self) -> list[tuple[Step, Facts]]:
        return [
            item for item in choices_in(self._flow) if item[0].scope is self._session.analysis.inference.main
        ]

    @cached_property
    def _values(self) -> Values:
        names = dict.fromkeys(
            facts.name for step, choice in self._choices for facts in (choice, *_scores(step))
        )
        return self._session.fetch(list(names), self._run)


def close_call(step: Step) -> str:
    """Completes "`name` ..."."""
    return f"rests on a close call at `{step.node.label}`, which rounding decides"


def choices_in(flow: DataFlow) -> Iterator[tuple[Step, Facts]]:
    """The nodes that make something discrete of floats that depend on data, each with that result."""
    for step in flow.running(*RANKS, *_CLASSIFIERS, *_STEPWISE, "Cast", "MaxPool", Trait.COMPARES):
        scores, index = _scores(step), int(step.is_a("MaxPool", "TopK"))
        is_exact = (step.is_a("Cast") and step.output().dtype not in {*dtypes.INTEGERS, "bool"}) or not any(
            step.node.outputs[index:]
        )
        if not is_exact and scores[0].dtype in dtypes.FLOATS and any(map(flow.depends_on_data, scores)):
            yield step, step.output(index)


def are_indices_of(flow: DataFlow, output: Facts | None, step: Step, choice: Facts) -> bool:
    is_direct = output is not None and flow.source_of(output, Trait.COPIES, Trait.RESHAPES) is choice
    return is_direct and step.is_a("ArgMax", "ArgMin", "TopK")


def _rows_in(value: Any) -> int:
    return len(value) if isinstance(value, list) or np.ndim(value) else 0


def _scores(step: Step) -> list[Facts]:
    if step.is_a(*_CLASSIFIERS):
        return [step.output(1)]
    return (
        step.value_inputs
        if step.is_a("Mod", Trait.COMPARES)
        else [step.input(1 if step.is_a("NonMaxSuppression") else 0)]
    )


def _axis(step: Step) -> int:
    return int(step.attributes.get("axis", 0 if step.is_a("ArgMax", "ArgMin") else -1))


def picks_equal_scores(
    step: Step, scores: Array, shape: tuple[int, ...], actual: Array, reference: Array, margin: float
) -> bool:
    axis = _axis(step)
    picks = [indices.astype(np.int64).reshape(shape) for indices in (actual, reference)]
    picks = [indices if indices.ndim == scores.ndim else np.expand_dims(indices, axis) for indices in picks]
    if any(((indices < 0) | (indices >= scores.shape[axis])).any() for indices in picks):
        return False
    left, right = (np.take_along_axis(scores, indices, axis) for indices in picks)
    if step.attributes.get("sorted") == 0:
        left, right = np.sort(left, axis), np.sort(right, axis)
    return bool(np.allclose(left, right, 0, margin, equal_nan=True))


def _has_tie(step: Step, scores: Array, chosen: Array, margin: float) -> bool:
    """Among what was chosen, and the best of the rest."""
    if step.is_a("NonMaxSuppression"):
        rows = ((scores[batch, kind], box) for batch, kind, box in chosen)
        return any(np.count_nonzero(np.abs(row - row[box]) <= margin) > 1 for row, box in rows)
    is_lowest = step.is_a("ArgMin") or step.attributes.get("largest") == 0
    ranked_scores = np.sort(np.moveaxis(scores if is_lowest else -scores, _axis(step), -1))
    count = chosen.shape[_axis(step)] if step.is_a("TopK") else 1
    best = ranked_scores[..., : count + 1]
    with np.errstate(invalid="ignore"):
        return bool(((np.diff(best) <= margin) | (best[..., 1:] == best[..., :-1])).any())


def _is_near_a_threshold(step: Step, operands: list[Array], margin: float) -> bool:
    with np.errstate(invalid="ignore", divide="ignore"):
        distance = np.abs(_beyond_threshold(step, operands[0], operands[-1]))
        # Values that are exactly on it, as the zeros after a Relu are, lie there on both sides.
        return bool(((distance > 0) & (distance <= margin)).any())


def _beyond_threshold(step: Step, first: Array, last: Array) -> Array:
    """How far each element lies from the nearest value at which the result jumps."""
    if step.is_a(Trait.COMPARES):
        return np.asarray(first - last)
    if step.is_a("Mod"):
        return np.asarray(first - last * np.rint(first / last))
    if step.is_a("MaxPool"):
        # Which elements share a window is left aside.
        return np.diff(np.sort(first.reshape(*first.shape[:2], -1)))
    if step.is_a("ThresholdedRelu"):
        return first - float(step.attributes.get("alpha", 1.0))
    if step.is_a("NonZero", "Sign") or step.output().dtype == "bool":
        return first
    shifted = first + 0.5 if step.is_a("Round") else first
    return np.asarray(shifted - np.rint(shifted))
