"""Finds the quantizers whose range falls far short of values that really occur."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from onnxlint.plugin import Array, Context, Dim, Facts, Step, Trait, dtypes

from ._attention_masks import SMALLEST_MASK, Mask, gates
from ._parts import Part, parts_of
from ._quantizers import DEQUANTIZE, KEEP_VALUES, Operand, Quantizer, operation, origin, quantizers, signals

# Calibration by percentile or entropy, and training with quantization, cut off the tails on purpose.
_FAR = 1.5
_MANY = 0.1
_NARROWED = 4
# What a Softmax makes of a score that is lower by so much: a twentieth and a 3000th of the weight.
_WEAK_MASK, _SOUND_MASK = 3, 8


class ClippedMask(NamedTuple):
    quantizer: Quantizer
    softmax: Step
    mask: Mask
    depth: float
    """The most that masking can lower a score; infinite where that may be enough."""


class ClippedConstant(NamedTuple):
    quantizer: Quantizer
    source: Facts
    share: float
    """Of its elements, those that lie far outside."""
    extreme: float
    channel: int
    """The index of the scale that the extreme one meets."""


class ClippedSpan(NamedTuple):
    quantizer: Quantizer
    source: Facts
    lowest: Dim | float
    highest: Dim | float
    is_certain: bool
    """False if it takes larger sizes than the least that were asked about."""


class NarrowedRange(NamedTuple):
    quantizer: Quantizer
    source: Facts
    earlier: Quantizer


Clipping = ClippedMask | ClippedConstant | ClippedSpan | NarrowedRange


def clippings(context: Context) -> Iterator[Clipping]:
    """Each tensor once, at the first quantizer that clips it."""
    known = quantizers(context)
    if not known:
        return
    varying = context.shared(signals)
    masks = {mask.name for gate in context.shared(gates) for mask in gate.masks}
    yield from _clipped_masks(context)

    narrowest: dict[Facts, float] = {}
    reported = set[Facts]()
    for quantizer in known.values():
        reach = float(quantizer.highest.max() - quantizer.lowest.min())

        def is_settled(part: Part, reach: float = reach) -> bool:
            source = origin(context, part.operand.facts)
            if source.step is None or operation(source.step) != "Concat":
                return True
            # What fitted a narrower range fits this one, which keeps a chain of joins linear.
            before = narrowest.get(source, math.inf)
            narrowest[source] = min(before, reach)
            return before <= reach

        whole = Part(Operand(quantizer.source), range(quantizer.spacing.size), quantizer.axis)
        for part in parts_of(context, whole, varying, is_settled):
            source = origin(context, part.operand.facts)
            is_open = (
                source not in reported and source.name not in masks and source.step is not quantizer.step
            )
            writer = context.source_of(part.operand.facts, Trait.MOVES, *DEQUANTIZE).step
            earlier = known.get(writer) if writer else None
            found = _clipping(context, quantizer, earlier, part, source) if is_open else None
            if found and not _is_clipped_anyway(context, quantizer):
                reported.add(source)
                yield found


def _clipped_masks(context: Context) -> Iterable[ClippedMask]:
    """For each mask, the quantizer that leaves least of it."""
    worst: dict[str, tuple[tuple[bool, bool, float], ClippedMask]] = {}
    for gate in reversed(context.shared(gates)):
        quantizer = gate.quantizer
        masks = [mask for mask in gate.masks if mask.is_steered and (mask.value or 0) < 0]
        floor = -float(quantizer.lowest.min()) * gate.gain
        if not masks or floor >= _SOUND_MASK:
            continue
        has_scores = quantizer.step.output() in context.shared(signals)
        is_fused = quantizer.source is quantizer.step.output()
        if has_scores:
            width = floor + float(quantizer.highest.max()) * gate.gain
            depth = width if width < _WEAK_MASK else math.inf
        elif is_fused or context.interval(quantizer.source).lowest <= -SMALLEST_MASK:
            depth = floor if floor < _WEAK_MASK else math.inf
        else:
            continue
        rank = (depth == math.inf, has_scores, floor)
        for mask in masks:
            if mask.name not in worst or rank < worst[mask.name][0]:
                worst[mask.name] = rank, ClippedMask(quantizer, gate.softmax, mask, depth)
    return (clipped for _, clipped in worst.values())


def _is_clipped_anyway(context: Context, quantizer: Quantizer) -> bool:
    """Calibration gives the input of a Relu or a Clip the range of its result."""
    return any(
        step.is_a("Clip", "Relu") for _, step in context.downstream(quantizer.step.output(), *KEEP_VALUES)
    )


def _clipping(
    context: Context, quantizer: Quantizer, earlier: Quantizer | None, part: Part, source: Facts
) -> Clipping | None:
    if earlier is not None:
        is_narrowed = _is_calibrated(earlier, source) and _is_narrowed(earlier, quantizer)
        return NarrowedRange(quantizer, source, earlier) if is_narrowed else None
    facts = part.operand.facts
    if facts.dtype not in dtypes.FLOATS:
        return None
    if not context.depends_on_data(facts) and context.constant(facts) is not None:
        return _of_constant(context, quantizer, part, source)
    span = context.occurring(facts)
    if span is None:
        return None
    low, high = _tolerated(quantizer, part)
    ends = [_extent(context, end) for end in (span.lowest, span.highest)]
    if ends[0][0] < low.min() or ends[1][1] > high.max():
        is_certain = ends[0][1] < low.min() or ends[1][0] > high.max()
        return ClippedSpan(quantizer, source, span.lowest, span.highest, bool(is_certain))
    return None


def _extent(context: Context, end: Dim | float) -> tuple[float, float]:
    """The least and the most that it is at the sizes that were asked about."""
    return (end, end) if isinstance(end, int | float) else context.inference.bounds.interval(end)


def _tolerated(quantizer: Quantizer, part: Part) -> tuple[Array, Array]:
    """For each scale, the values beyond which clipping is no trimming of tails."""
    chosen = slice(part.scales.start, part.scales.stop)
    lowest, highest = quantizer.lowest[chosen], quantizer.highest[chosen]
    margin = np.maximum(-lowest, highest) * (_FAR - 1)
    return lowest - margin, highest + margin


def _of_constant(context: Context, quantizer: Quantizer, part: Part, source: Facts) -> ClippedConstant | None:
    facts, (low, high) = part.operand.facts, _tolerated(quantizer, part)
    values = context.interval(facts)
    if low.max() <= values.lowest and values.highest <= high.min():
        return None
    shape, stored = facts.static_shape, facts.stored
    inner = math.prod(shape[part.axis + 1 :]) if shape and part.axis is not None else None
    if stored is not None and not stored.problem:
        chunks = stored.chunks()
    else:
        array = context.array(facts if shape is not None else source)
        chunks = iter([] if array is None else [array.reshape(-1)])
    start = count = index = 0
    extreme = 0.0
    for chunk in chunks:
        channels = np.arange(start, start + chunk.size) // inner % low.size if inner else None
        bottom, top = (low.min(), high.max()) if channels is None else (low[channels], high[channels])
        (outside,) = np.nonzero(np.isfinite(chunk) & ((chunk < bottom) | (chunk > top)))
        if outside.size and abs(chunk[worst := outside[abs(chunk[outside]).argmax()]]) > abs(extreme):
            extreme, index = float(chunk[worst]), 0 if channels is None else int(channels[worst])
        start, count = start + chunk.size, count + outside.size
    if not count or count < _MANY * start:
        return None
    return ClippedConstant(quantizer, source, count / start, extreme, part.scales[index])


def _is_calibrated(quantizer: Quantizer, source: Facts) -> bool:
    """Whether its range was measured on this very tensor: not set by hand, nor taken over from another."""
    step = source.step
    is_measured = step is None or (
        not step.is_a(Trait.POOLS, "GlobalAveragePool")
        and (
            step.is_a(Trait.LAYER, Trait.CONVOLVES, Trait.PRODUCT) or operation(step) in ("Add", "Mul", "Sub")
        )
    )
    return is_measured and quantizer.spacing.size == 1 and not _is_chosen(quantizer)


def _is_chosen(quantizer: Quantizer) -> bool:
    """A range that ends on a whole number stands for a Clip, a Sigmoid or no range at all."""
    width = float(quantizer.highest[0] - quantizer.lowest[0])
    return math.isclose(width, round(width), rel_tol=1e-5) or math.log2(quantizer.spacing[0]).is_integer()


def _is_narrowed(earlier: Quantizer, later: Quantizer) -> bool:
    lowest, highest = float(earlier.lowest[0]), float(earlier.highest[0])
    if later.spacing.size > 1 or _is_chosen(later):
        return False
    if later.lowest[0] < 0:
        return bool(max(-lowest, highest) >= _NARROWED * max(-later.lowest[0], later.highest[0]))
    # It may stand for a Relu. Of a symmetric range, only the negative end may have been seen.
    is_symmetric = abs(lowest + highest) <= 2 * earlier.spacing[0]
    return not is_symmetric and bool(highest >= _NARROWED * later.highest[0])
