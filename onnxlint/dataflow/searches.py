"""Indices that the data picks, as TopK and NonZero give them, and the axes that they were picked from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from onnxlint.dataflow.axes import axis_sources
from onnxlint.dataflow.solver import Solver
from onnxlint.inference.dims import Shape
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.traits import Trait


class Found(NamedTuple):
    search: Step
    searched: Facts
    sizes: Shape
    """For each coordinate, the size of the axis on which it may lie anywhere."""
    axis: int | None = None
    """The axis that the coordinates lie along. Without one, every element is of the same coordinate."""


def found_directly(facts: Facts) -> Found | None:
    """For the very result of a search."""
    step = facts.step
    if step is None or facts.shape is None or not facts.is_trusted:
        return None
    searched = step.input(1 if step.is_a("NonMaxSuppression") else 0)
    if not searched.shape:
        return None
    if step.is_a("ArgMax", "ArgMin") or (step.is_a("TopK") and facts is step.output(1)):
        return Found(step, searched, (searched.shape[step.attributes.get("axis", -step.is_a("TopK"))],))
    if step.is_a("NonZero", "NonMaxSuppression"):
        return Found(step, searched, searched.shape, 0 if step.is_a("NonZero") else 1)
    return None


class Searches:
    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._known: dict[Facts, Found | None] = {}

    def of(self, facts: Facts) -> Found | None:
        """Also for what is moved, cast or picked out of such a result."""
        return self._solver.backwards(facts, self._known, _operands, _derived)


def _operands(facts: Facts) -> Sequence[Facts]:
    step = facts.step
    is_passed_on = (
        step is not None and step.is_a(Trait.MOVES, Trait.PICKS) and facts.dtype in ("int32", "int64")
    )
    return [step.input(0)] if step and is_passed_on and facts.shape is not None else ()


def _derived(facts: Facts, operands: Sequence[Found | None]) -> Found | None:
    if not operands:
        return found_directly(facts)
    found, step = operands[0], facts.step
    if found is None or step is None or found.axis is None:
        return found
    sizes, axis = (
        (found.sizes, None) if len(found.sizes) == 1 else _coordinates(step, facts, found.sizes, found.axis)
    )
    if len(sizes) == 1:
        return found._replace(sizes=sizes, axis=None)
    return found._replace(sizes=sizes, axis=axis) if sizes and axis is not None else None


def _coordinates(step: Step, result: Facts, sizes: Shape, axis: int) -> tuple[Shape, int | None]:
    """Those that are left after a step, and the axis that they then lie along."""
    rank = len(step.input(0).shape or ())
    is_along = step.attributes.get("axis", 0) in (axis, axis - rank)
    if step.is_a("Gather") and not is_along:
        is_before = step.attributes.get("axis", 0) % rank < axis
        return sizes, axis + (len(result.shape or ()) - rank if is_before else 0)
    if step.is_a("Gather") and len(step.input(1).shape or ()) <= 1:
        return tuple(sizes[pick] for pick in _numbers(step.input(1)) or ()), axis
    if step.is_a("Split") and is_along:
        lengths = [
            (facts.shape or (0,) * rank)[axis] for facts in step.outputs[: step.outputs.index(result) + 1]
        ]
        start, end = sum(lengths[:-1]), sum(lengths)
        return sizes[start:end] if isinstance(start, int) and isinstance(end, int) else (), axis
    if step.is_a("Slice"):
        return _sliced(step, sizes, axis, rank), axis
    if step.is_a("Split"):
        return sizes, axis
    sources = axis_sources(step) or []
    return sizes, sources.index((axis,)) if (axis,) in sources else None


def _sliced(step: Step, sizes: Shape, axis: int, rank: int) -> Shape:
    """Bounds on other axes need not be known."""
    count = step.input(1).static_size or 0
    axes = _numbers(step.input(3)) if step.input(3).name else tuple(range(count))
    if not axes:
        return ()
    if (at := next((at for at, cut in enumerate(axes) if cut in (axis, axis - rank)), None)) is None:
        return sizes
    starts, ends = _numbers(step.input(1)), _numbers(step.input(2))
    strides = _numbers(step.input(4)) if step.input(4).name else (1,) * count
    return sizes[starts[at] : ends[at] : strides[at]] if starts and ends and strides else ()


def _numbers(facts: Facts) -> tuple[int, ...] | None:
    numbers = tuple(value for value in facts.values or () if isinstance(value, int))
    return numbers if facts.values is not None and len(numbers) == len(facts.values) else None
