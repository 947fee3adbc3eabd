"""Finds the Python loops over a dynamic axis that tracing has unrolled to the example's length."""

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from onnxlint.plugin import (
    Clause,
    ClauseKind,
    Context,
    Dim,
    Facts,
    Step,
    Trait,
    Witness,
    at_least,
    depends_on_inputs_only,
    grouped,
    is_batch,
    is_extent_name,
    origin_of,
    symbols_of,
)

LOOP_HELP = "work on the whole axis, or script the loop (`torch.jit.script`), and export again"

# Two picks are a class and a distillation token; up to four may be colours or the corners of a box.
_FEWEST_ROUNDS = 3
_MOST_COMPONENTS = 4
_TO_THE_END = 2**31 - 1
_CHANNELS = re.compile(r"chan|^(c|ch)$", re.IGNORECASE)


class Pick(NamedTuple):
    """A step that reads fixed positions of one axis."""

    step: Step
    source: Facts
    axis: int
    start: int
    end: int

    @property
    def size(self) -> Dim:
        return (self.source.shape or ())[self.axis]


class UnrolledLoop(NamedTuple):
    rounds: Sequence[Pick]
    """In the order of their positions."""
    name: str
    """That of the input's axis."""

    @property
    def last(self) -> Pick:
        return self.rounds[-1]

    @property
    def evidence(self) -> str:
        pace = "one by one" if self.last.end - self.last.start == 1 else f"in {len(self.rounds)} pieces"
        return (
            f"positions {self.rounds[0].start} to {self.last.end - 1} are read {pace}, "
            "as by a Python loop that tracing unrolled"
        )


def unrolled_loops(context: Context) -> list[UnrolledLoop]:
    picks = [
        pick for step in context.running("Gather", "Slice", "SequenceAt") for pick in _picks(context, step)
    ]
    loops = []
    for on_axis in grouped(picks, lambda pick: (pick.source, pick.axis)):
        bounded = [pick for pick in on_axis if pick.end < _TO_THE_END]
        for alike in grouped(bounded, lambda pick: pick.step.operator):
            rounds = _progression(alike)
            if not rounds or any(pick.start == rounds[-1].end for pick in on_axis if pick.end >= _TO_THE_END):
                continue
            if _is_loop(context, rounds, name := _axis_name(context, rounds[0].size)):
                loops.append(UnrolledLoop(rounds, name))
    return loops


def loop_behind(context: Context, clause: Clause) -> UnrolledLoop | None:
    """The loop whose last round needs the length that a clause asks for."""
    if clause.kind != ClauseKind.MINIMUM:
        return None
    step = clause.requirement.step
    # A Slice beyond the end is merely empty, and what reads it fails.
    reads = {step.output(), *(context.source_of(facts) for facts in step.value_inputs)}
    loops = [loop for loop in context.shared(unrolled_loops) if loop.name in clause.axes]
    return next((loop for loop in loops if any(pick.step.output() in reads for pick in loop.rounds)), None)


def longer_input(context: Context, loop: UnrolledLoop) -> Witness | None:
    """Sizes at which the model runs, and the loop stops short of the end."""
    before, last = loop.rounds[-2:]
    longer = at_least(last.size, last.end + max(last.start - before.start - (last.end - last.start), 0) + 1)
    point = None if context.inference.failure else context.contract.find(longer)
    return None if point is None else context.contract.witness_at(point)


def _picks(context: Context, step: Step) -> Iterator[Pick]:
    source = step.input(0)
    if step.is_a("SequenceAt"):
        if source.step is None or not source.made_by("SplitToSequence"):
            return
        source = source.step.input(0)
    shape = source.shape
    if not shape or not source.is_trusted or not any(_is_dynamic(context, size) for size in shape):
        return
    for axis, start, end in _positions(step):
        is_fixed = isinstance(axis, int) and isinstance(start, int) and isinstance(end, int)
        is_part = is_fixed and 0 <= start < end and (start or end < _TO_THE_END)
        if is_part and -len(shape) <= axis < len(shape) and _is_dynamic(context, shape[axis]):
            yield Pick(step, context.trace(source, _whole_of, _whole_of), axis % len(shape), start, end)


def _positions(step: Step) -> Iterator[tuple[Any, Any, Any]]:
    """The axes that a step picks from, each with a start and an end."""
    if step.is_a("Slice"):
        starts, ends, axes = (
            step.attributes.get(name) or step.input(index).values or ()
            for index, name in enumerate(("starts", "ends", "axes"), 1)
        )
        has_axes = "axes" in step.attributes or step.input(3).name
        yield from zip(axes if has_axes else range(len(starts)), starts, ends, strict=False)
        return
    picker = step.input(0).step if step.is_a("SequenceAt") else step
    if picker is None:
        return
    index = step.input(1).values or ()
    width = (1,) if picker is step or not picker.input(1).name else picker.input(1).values or ()
    if len(index) == len(width) == 1 and isinstance(index[0], int) and isinstance(width[0], int):
        yield picker.attributes.get("axis", 0), index[0] * width[0], (index[0] + 1) * width[0]


def _whole_of(step: Step, result: Facts) -> Facts | None:
    """Each `:` of `x[:, t]` may be a Slice of its own, in every round."""
    return step.input(0) if step.is_a(Trait.COPIES, "Slice") and step.input(0).shape == result.shape else None


def _is_dynamic(context: Context, size: Dim) -> bool:
    if not isinstance(size, int):
        return depends_on_inputs_only(size)
    origin = origin_of(size)
    return bool(
        origin and origin.input_axis and origin.input_axis.is_dynamic and context.is_set_by_user(size)
    )


def _axis_name(context: Context, size: Dim) -> str:
    origin = origin_of(size)
    if symbols := symbols_of(size):
        return min(symbol.text for symbol in symbols)
    assert origin is not None
    start = origin.trail()[0]
    declared = context.declared_size(start)
    return declared if isinstance(declared, str) else f"{start.tensor}[{start.axis}]"


def _progression(picks: list[Pick]) -> list[Pick]:
    """The picks, if they advance evenly from the start. The last may be cut short by the example's end."""
    rounds = sorted({pick.end: pick for pick in picks}.values(), key=lambda pick: pick.end)
    strides = [later.end - earlier.end for earlier, later in pairwise(rounds)]
    if not strides or len(set(strides[:-1])) > 1 or strides[-1] > strides[0]:
        return []
    return rounds if rounds[0].start <= strides[0] else []


def _is_loop(context: Context, rounds: list[Pick], name: str) -> bool:
    first, count = rounds[0], len(rounds)
    rank = len(first.source.shape or ())
    is_over_samples = rank > 1 and is_batch(first.size)
    if count < _FEWEST_ROUNDS and not is_over_samples:
        return False
    is_few = count <= _MOST_COMPONENTS
    treatments = [_treatment(context, pick, with_scalars=is_few) for pick in rounds]
    if not (is_extent_name(name) or is_over_samples):
        is_last = first.axis == rank - 1
        is_colour = _CHANNELS.search(name) or (rank, first.axis, count) == (4, 1, 3)
        is_reordered = all(step.is_a(Trait.JOINS) for pick in rounds for step in _readers(context, pick))
        if (is_few and (is_last or is_colour)) or (is_last and is_reordered):
            return False
    # The first round may start the state, and in `x[t] - x[t - 1]` the last is read only once.
    alike = treatments[1:-1] if count > _FEWEST_ROUNDS else treatments[count - 2 :]
    return len(set(alike)) == 1 and bool(alike[0] & treatments[-1] or alike[0] & treatments[0])


def _readers(context: Context, pick: Pick) -> Iterator[Step]:
    return (
        step for _, step in context.downstream(pick.step.output(), Trait.MOVES) if not step.is_a(Trait.MOVES)
    )


def _treatment(context: Context, pick: Pick, *, with_scalars: bool) -> frozenset[Hashable]:
    """What is done first with a piece. The rounds of a loop share their weights, and separate heads do not."""

    def constants(step: Step) -> Iterator[Hashable]:
        for facts in step.value_inputs:
            source = context.source_of(facts)
            if source.stored is not None and (with_scalars or source.stored.size > 1):
                # Exporters may store a shared weight once for each use.
                constant = context.constant(source)
                yield repr(constant.values) if constant else source.name

    return frozenset((step.operator, *constants(step)) for step in _readers(context, pick))
