"""The tensors that meet in one quantizer."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from onnxlint.plugin import Context, Facts, Step, Trait

from ._quantizers import KEEP_VALUES, Operand, fixed_values, operands, operation, origin

_SUMS = ("Add", "Sub", "Sum")


class Part(NamedTuple):
    operand: Operand
    scales: range
    """The indices of the quantizer's scales that may apply to it."""
    axis: int | None = None
    """Its axis along which each of those does apply, if that is known."""
    join: Step | None = None
    """Where it meets the others; None for the whole."""
    gain: float = 1
    """What it is multiplied by on the way."""
    is_shifted: bool = False
    """Whether something is added to it on the way."""


def parts_of(
    context: Context, whole: Part, signals: Collection[Facts], is_settled: Callable[[Part], bool]
) -> list[Part]:
    """Takes the whole apart, and returns the parts at which `is_settled` says to stop."""
    pending, settled, seen = [whole], [], set[tuple[Facts, range]]()
    for part in pending:
        context.spend()
        source = origin(context, part.operand.facts)
        if (source, part.scales) in seen:
            continue
        seen.add((source, part.scales))
        if is_settled(part):
            settled.append(part)
        elif source.step is not None:
            pending += _split(context, part._replace(axis=_axis_at_origin(part)), source.step, signals)
    return settled


def _split(context: Context, part: Part, step: Step, signals: Collection[Facts]) -> list[Part]:
    """The parts that a step makes this one of."""
    name = operation(step)
    if name not in ("Concat", "Div", "Mul", "Where", *_SUMS):
        return []
    inputs = operands(step)
    if name == "Concat":
        return _concatenated(part._replace(join=step), step, inputs)
    kept = [
        part._replace(operand=item, axis=part.axis if _is_aligned(part, step, item) else None)
        for item in inputs
    ]
    if name == "Where":
        return [item._replace(join=step) for item in kept]
    varying = [item for item in kept if item.operand.facts in signals]
    if name in _SUMS:
        # The lesser branch of a residual sum counts for little, with or without a quantizer.
        offsets = [item for item in varying if _is_offset(context, item.operand.facts)]
        signals_added = [item for item in varying if item not in offsets] or offsets
        apart = [
            item
            for item in signals_added
            if len(signals_added) == 1 or _is_share(context, item.operand.facts)
        ]
        return [item._replace(join=step, is_shifted=True) for item in apart]
    if len(varying) != 1:
        return []
    other = inputs[-1] if varying[0] is kept[0] else inputs[0]
    factor = fixed_values(context, other)
    if factor is None or (name == "Div" and other is inputs[0]):
        return []
    if factor.width:
        # Shares are scaled up to pixels in some columns and kept in others. A learned gain may be small by design.
        is_share = name == "Mul" and _is_share(context, varying[0].operand.facts)
        smallest = varying[0]._replace(gain=part.gain * factor.lowest, join=step, axis=None)
        return [smallest] if is_share and factor.lowest >= 1 else []
    gain = factor.lowest and (factor.lowest if name == "Mul" else 1 / factor.lowest)
    return [varying[0]._replace(gain=part.gain * gain)] if gain else []


def _is_share(context: Context, facts: Facts) -> bool:
    """Whether it is small by its nature, and not because it matters little."""
    step = origin(context, facts).step
    return step is not None and (step.is_a(Trait.BOUNDED) or operation(step) in ("Sigmoid", "Softmax"))


def _is_offset(context: Context, facts: Facts) -> bool:
    """Whether it is a multiple of an index, such as keeps the boxes of different classes apart."""
    step = origin(context, facts).step
    factors = [item.facts for item in operands(step)] if step and operation(step) == "Mul" else []
    return any(origin(context, factor).made_by("ArgMax", "ArgMin") for factor in factors)


def _concatenated(part: Part, step: Step, inputs: list[Operand]) -> list[Part]:
    rank, axis = len(step.output().shape or ()), step.attributes.get("axis", 1)
    if part.axis is None or axis not in (part.axis, part.axis - rank):
        return [part._replace(operand=item) for item in inputs]
    parts, start = [], 0
    for item in inputs:
        shape = item.facts.shape or ()
        size = shape[part.axis] if len(shape) == rank else None
        if not isinstance(size, int):
            return [part._replace(operand=item, axis=None) for item in inputs]
        parts.append(part._replace(operand=item, scales=part.scales[start : start + size]))
        start += size
    return [item for item in parts if item.scales]


def _is_aligned(part: Part, step: Step, operand: Operand) -> bool:
    return part.axis is not None and operand.facts.shape == step.output().shape


def _axis_at_origin(part: Part) -> int | None:
    axis, step = part.axis, part.operand.facts.step
    while axis is not None and step is not None and step.is_a(*KEEP_VALUES):
        before, after = step.input(0).shape, step.output().shape
        if before is None or after is None:
            return None
        if step.is_a("Transpose"):
            axis = (step.attributes.get("perm") or range(len(after))[::-1])[axis]
        elif step.is_a(Trait.RESHAPES) and before[axis - len(after) :] == after[axis:]:
            axis += len(before) - len(after)
        elif before[: axis + 1] != after[: axis + 1] or step.is_a(Trait.REARRANGES):
            return None
        step = step.input(0).step
    return axis
