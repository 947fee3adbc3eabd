"""The values that really occur in a tensor when callers send ordinary ones.

Those are a mask of ones, positions that count up, tokens that are not padding, pixels from 0 to 255, and data in which
any class may win.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Any, NamedTuple

from onnxlint.dataflow.searches import found_directly
from onnxlint.dataflow.solver import Solver
from onnxlint.graph import dtypes
from onnxlint.inference.constants import fill_value, index_ranges
from onnxlint.inference.dims import Dim, Expr, depends_on_inputs_only
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.inputs import Inputs
from onnxlint.inference.ops._folding import COMPARISONS
from onnxlint.inference.origins import is_batch, is_dynamic
from onnxlint.inference.traits import Trait

Number = Dim | float

_MASK = re.compile(r"mask", re.IGNORECASE)
_PADDING = re.compile(r"pad", re.IGNORECASE)
_POSITION = re.compile(r"(?<!com)(?<!de)(?<!dis)(?<!pre)position|(^|[\W_])pos([\W_]|$)", re.IGNORECASE)
_NOT_COUNTING = re.compile(r"rel|bucket|tag|start|end|2d", re.IGNORECASE)
_CACHE = re.compile(r"past|cache", re.IGNORECASE)
_OTHER_SEQUENCE = re.compile(r"encoder|cross|memory|src|source|image|pixel", re.IGNORECASE)
_CAPACITY = re.compile(r"max|capacity|buffer", re.IGNORECASE)
_ENDLESS = 10**9
_LOGIC = ("And", "Not", "Or")


class Role(StrEnum):
    """What an input is, by its name."""

    MASK = auto()  # ones mark what to keep
    PADDING_MASK = auto()  # true marks what to leave out
    POSITIONS = auto()


class Span(NamedTuple):
    """Both ends occur."""

    lowest: Number
    highest: Number
    counts_up: bool = False
    """Each row along the last axis runs from the one to the other in steps of 1."""
    inputs: frozenset[str] = frozenset()
    """The inputs that must hold ordinary values for this."""

    @property
    def is_uniform(self) -> bool:
        return self.lowest == self.highest


def role_of(name: str, dtype: str | None) -> Role | None:
    if _MASK.search(name):
        return Role.PADDING_MASK if dtype == "bool" and _PADDING.search(name) else Role.MASK
    counts_up = _POSITION.search(name) and not _NOT_COUNTING.search(name)
    return Role.POSITIONS if counts_up and dtype in dtypes.INTEGERS else None


def first_position(inputs: Inputs, length: Dim) -> Dim:
    """New tokens come after those in a decoder's cache, which its mask covers too."""
    shapes = {name: shape for name, shape in inputs.shapes.items() if shape}
    own = {name: shape for name, shape in shapes.items() if not _OTHER_SEQUENCE.search(name)}
    cache = next((name for name, shape in own.items() if _CACHE.search(name) and len(shape) > 2), None)
    if cache is None:
        return 0
    masks = [
        name for name, shape in own.items() if role_of(name, inputs.infos[name].dtype) and len(shape) == 2
    ]
    # Beside inputs that are named as the decoder's, a plain `attention_mask` is the encoder's.
    if any(name.startswith("decoder_") for name in own):
        masks = [name for name in masks if name.startswith("decoder_")]
    covering = [own[name][-1] - length for name in masks if own[name][-1] != length]
    # The cache may be a buffer of full length, so the mask knows better.
    first = covering[0] if covering else own[cache][-2]
    declared = (inputs.infos[cache].shape or own[cache])[-2]
    is_buffer = (isinstance(first, int) and not is_dynamic(first)) or _CAPACITY.search(str(declared))
    if not covering and (is_buffer or is_batch(first)):
        return 0
    return 0 if isinstance(first, int) and first < 0 else first


class OrdinaryValues:
    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._inference = solver.inference
        self._known: dict[Facts, Span | None] = {}

    def of(self, facts: Facts) -> Span | None:
        return self._solver.backwards(facts, self._known, _operands, self._derived)

    def _derived(self, facts: Facts, operands: Sequence[Span | None]) -> Span | None:
        step = facts.step
        if (given := _given(facts)) is not None:
            return given
        if step is None:
            return self._of_input(facts)
        if facts.shape is None or not facts.is_trusted:
            return None
        if (picked := found_directly(facts)) and picked.axis is None:
            return Span(0, picked.sizes[0] - 1)
        if step.is_a("Equal") and (tokens := self._tokens_in(step)):
            return Span(0, 0, inputs=frozenset({tokens}))
        if step.is_a("Where") and operands and operands[0] and operands[0].is_uniform:
            taken = operands[1 if operands[0].lowest else 2]
            return taken and _broadcast(taken, step.input(1 if operands[0].lowest else 2), facts)._replace(
                inputs=taken.inputs | operands[0].inputs
            )
        spans = [span for span in operands if span is not None]
        if not spans or len(spans) < len(operands) or facts is not step.output():
            return None
        found = _of_step(step, spans)
        return found and found._replace(inputs=frozenset[str]().union(*(span.inputs for span in spans)))

    def _of_input(self, facts: Facts) -> Span | None:
        name, shape = facts.name, facts.shape
        if not shape or self._inference.main.facts.get(name) is not facts or facts.stored is not None:
            return None
        role, inputs = role_of(name, facts.dtype), frozenset({name})
        if role == Role.POSITIONS:
            first = first_position(self._inference.inputs, shape[-1])
            return None if is_batch(shape[-1]) else Span(first, first + shape[-1] - 1, True, inputs)
        if role is not None:
            # A mask of floats with more axes is added to scores, and holds zeros.
            return Span(*(int(role == Role.MASK),) * 2, inputs=inputs) if len(shape) <= 2 else None
        return Span(0, 255, inputs=inputs) if facts.dtype == "uint8" and len(shape) >= 3 else None

    def _tokens_in(self, step: Step) -> str | None:
        """The input whose tokens an Equal compares with one fixed token."""
        for tokens, other in (step.inputs[:2], step.inputs[1::-1]):
            source = self._solver.source_of(tokens) if tokens else None
            if (
                source
                and other
                and source.step is None
                and source.dtype in ("int32", "int64")
                and _given(other)
            ):
                is_fed = source.name in self._inference.inputs.infos and source.values is None
                return source.name if is_fed and role_of(source.name, source.dtype) is None else None
        return None


def _given(facts: Facts) -> Span | None:
    """What inference knows already."""
    if (
        facts.values is not None
        and len(facts.values) == 1
        and isinstance(only := facts.values[0], int | float | Expr)
    ):
        return Span(only, only) if isinstance(only, float) or depends_on_inputs_only(only) else None
    stored = facts.stored
    if stored is not None and stored.size == 1 and stored.dtype in dtypes.FLOATS and not stored.problem:
        return Span(*(float(stored.array().item()),) * 2)
    if (fill := fill_value(facts)) is not None:
        return Span(fill, fill)
    ranges = index_ranges(facts)
    if (
        ranges is None
        or len(ranges) != 1
        or ranges[0] is None
        or not all(map(depends_on_inputs_only, ranges[0]))
    ):
        return None
    return Span(
        *ranges[0],
        counts_up=facts.made_by("Range") and facts.shape == (ranges[0].highest - ranges[0].lowest + 1,),
    )


def _operands(facts: Facts) -> Sequence[Facts]:
    step = facts.step
    if step is None or step.function or step.is_a(Trait.RANDOM) or _given(facts) is not None:
        return ()
    if step.is_a("Add", "Sub", "Mul", "Div", "Pow", "Where", Trait.COMPARES, *_LOGIC):
        return step.value_inputs
    return (
        [step.input(0)]
        if step.is_a(Trait.MOVES, "CumSum", "Gather", "Neg", "Range", "ReduceSum", "Slice")
        else ()
    )


def _of_step(step: Step, spans: Sequence[Span]) -> Span | None:
    first, source, result = spans[0], step.input(0), step.output()
    if step.is_a("Cast", "CastLike"):
        return _cast(first, result.dtype)
    if step.is_a(Trait.MOVES):
        keeps_rows = (
            not step.is_a("Transpose", "Tile") and (source.shape or ())[-1:] == (result.shape or ())[-1:]
        )
        return first._replace(counts_up=first.counts_up and keeps_rows)
    if step.is_a("Gather", "Slice"):
        return first if first.is_uniform else _picked(step, first)
    if step.is_a("Range"):
        return _counted(step, first)
    if step.is_a("CumSum", "ReduceSum"):
        return _summed(step, first)
    if step.is_a(Trait.COMPARES, *_LOGIC):
        return _truth(step, spans)
    if step.is_a("Neg"):
        return Span(-first.highest, -first.lowest)
    if step.is_a("Where") or len(spans) != 2:
        return None
    left, right = (_broadcast(span, step.input(index), result) for index, span in enumerate(spans))
    return _arithmetic(step, left, right)


def _broadcast(span: Span, facts: Facts, result: Facts) -> Span:
    return span._replace(counts_up=span.counts_up and (facts.shape or ())[-1:] == (result.shape or ())[-1:])


def _cast(span: Span, dtype: str | None) -> Span | None:
    if dtype == "bool":
        return (
            Span(*(int(span.lowest != 0),) * 2)
            if span.is_uniform and not isinstance(span.lowest, Expr)
            else None
        )
    if dtype in dtypes.FLOATS:
        return span
    if dtype not in ("int32", "int64") or any(
        isinstance(end, float) and not math.isfinite(end) for end in span[:2]
    ):
        return None
    lowest, highest = (int(end) if isinstance(end, float) else end for end in (span.lowest, span.highest))
    return span._replace(lowest=lowest, highest=highest)


def _picked(step: Step, span: Span) -> Span | None:
    """Of rows that count up: their start, their end, their last element, or some whole rows."""
    before, after = step.input(0).shape, step.output().shape
    if not span.counts_up or not before or after is None:
        return None
    lowest, highest = _exact(span.lowest), _exact(span.highest)
    if step.is_a("Gather"):
        is_last = step.attributes.get("axis", 0) in (-1, len(before) - 1) and step.input(1).values == (-1,)
        return Span(highest, highest) if is_last else None
    starts, ends, steps = (
        step.attributes.get(name) or step.input(i).values for i, name in ((1, "starts"), (2, "ends"), (4, ""))
    )
    if before[-1] == after[-1]:
        return span if steps is None or set(steps) == {1} else None
    if starts is None or ends is None or len(starts) != 1 or steps not in (None, (1,)):
        return None
    if ends[0] == before[-1] or (isinstance(ends[0], int) and ends[0] >= _ENDLESS):
        return Span(highest - after[-1] + 1, highest, True)
    return Span(lowest, lowest + after[-1] - 1, True) if starts[0] == 0 else None


def _counted(step: Step, start: Span) -> Span | None:
    """Inference has the ends only of a range of integers."""
    first, (length,) = _exact(start.lowest), step.output().shape or (0,)
    if not start.is_uniform or isinstance(first, float) or step.input(2).values != (1,) or length == 0:
        return None
    return Span(first, first + length - 1, True) if depends_on_inputs_only(length) else None


def _summed(step: Step, span: Span) -> Span | None:
    shape = step.input(0).shape
    axes = step.attributes.get("axes") or step.input(1).values
    if (
        not shape
        or span[:2] != (1, 1)
        or axes not in ((-1,), (len(shape) - 1,))
        or step.attributes.get("reverse")
    ):
        return None
    if step.is_a("ReduceSum"):
        return Span(shape[-1], shape[-1])
    first = 0 if step.attributes.get("exclusive") else 1
    return Span(first, shape[-1] + first - 1, True)


def _truth(step: Step, spans: Sequence[Span]) -> Span | None:
    values = [span.lowest for span in spans if span.is_uniform and not isinstance(span.lowest, Expr)]
    if len(values) < len(spans):
        return None
    if step.operator in COMPARISONS:
        holds = COMPARISONS[step.operator][0](values[0], values[-1])
    else:
        holds = {"And": all(values), "Or": any(values), "Not": not values[0]}[step.operator]
    return Span(int(holds), int(holds))


def _arithmetic(step: Step, left: Span, right: Span) -> Span | None:
    """One side must be uniform, or else the extremes of the two need not meet."""
    if left.is_uniform and step.is_a("Add", "Mul"):
        left, right = right, left
    if step.is_a("Sub") and left.is_uniform and not right.is_uniform:
        left, right, name = Span(-right.highest, -right.lowest), left, "Add"
    else:
        name = step.operator
    other, ends = _exact(right.lowest), [_exact(left.lowest), _exact(left.highest)]
    has_sizes = any(isinstance(item, Expr) for item in (other, *ends))
    if not right.is_uniform or (has_sizes and any(isinstance(item, float) for item in (other, *ends))):
        return None
    if name in ("Add", "Sub"):
        shift = other if name == "Add" else -other
        return Span(ends[0] + shift, ends[1] + shift, left.counts_up)
    if name == "Mul" and isinstance(other, Expr):
        return Span(ends[0] * other, ends[1] * other) if left.is_uniform else None
    if name == "Mul":
        lowest, highest = (end * other for end in (ends if other >= 0 else ends[::-1]))
        return Span(lowest, highest, left.counts_up and other == 1)
    if has_sizes or step.output().dtype not in dtypes.FLOATS or other <= 0:
        return None
    if name == "Div":
        return Span(ends[0] / other, ends[1] / other)
    return (
        Span(ends[0] ** other, ends[1] ** other) if ends[0] >= 0 and ends[1] < 1e30 and other <= 8 else None
    )


def _exact(number: Number) -> Any:
    """A whole float as an integer, which can be added to a size."""
    return int(number) if isinstance(number, float) and number.is_integer() else number
