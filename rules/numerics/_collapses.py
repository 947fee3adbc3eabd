"""Finds the quantizers that leave a tensor, or a part of it, too few levels."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from onnxlint.plugin import Context, Facts, Interval, Step, dtypes

from ._attention_masks import Gate, Mask, gates
from ._parts import Part, parts_of
from ._quantizers import Operand, Quantizer, fixed_values, operands, operation, origin, quantizers, signals

# Scores one such step apart get weights that differ sevenfold.
_COARSE_FOR_SOFTMAX = 2
_USUAL_MASK = 10_000
# A tensor that hardly varies keeps its value, in steps this much smaller than it.
_ACCURATE = 1 / 16
# Weights below this have died, and lose nothing.
_NEGLIGIBLE = 1e-4


class Collapse(NamedTuple):
    step: Step
    part: Part
    values: Interval
    """Bounds on the part as it arrives."""
    levels: int
    """The most that it keeps."""
    spacing: float
    quantizer: Quantizer | None = None
    """None where the scale is computed at run time."""
    channel: int = 0
    """The index of the scale that does it."""


class MaskedScale(NamedTuple):
    quantizer: Quantizer
    mask: Mask
    softmax: Step
    spacing: float
    """As the Softmax sees it."""


def collapses(context: Context, most_levels: int) -> list[Collapse | MaskedScale]:
    """Each cause once: what has lost its signal to one quantizer has none to lose to the next."""
    static, dynamic = quantizers(context), list(context.running("DynamicQuantizeLinear"))
    if not static and not dynamic:
        return []
    varying = context.shared(signals)
    masked = {item.quantizer.step: item for item in _masked_scales(context, varying)}
    search = _Search(context, varying, most_levels)
    found: list[Collapse] = []
    for step, quantizer in static.items():
        if step not in masked and (dtypes.bits(quantizer.dtype) or 0) > 2:
            found += search.in_static(quantizer) if step.output() in varying else search.in_weight(quantizer)
    for step in dynamic:
        found += search.in_dynamic(step)
    # A Softmax minds the size of the steps and not their number: scores that close together weigh alike anyway.
    fine = {gate.quantizer.step for gate in context.shared(gates) if _spacing_at_softmax(gate) < 1}
    found = [item for item in found if item.step not in fine or not _is_blended(item.part)]
    whole = (item.step for item in found if item.part.join is None or _is_blended(item.part))
    lost_at = {*masked, *whole}
    left = signals(context, lost_at) if lost_at else varying

    def is_first(step: Step, part: Facts | None = None) -> bool:
        arriving = [part] if part and part is not step.output() else [item.facts for item in operands(step)]
        return any(facts in left for facts in arriving) or not any(facts in varying for facts in arriving)

    return [
        *(item for step, item in masked.items() if is_first(step)),
        *(item for item in found if is_first(item.step, item.part.operand.facts)),
    ]


def _is_blended(part: Part) -> bool:
    """Whether it has no place of its own beside the others."""
    return part.join is not None and operation(part.join) not in ("Concat", "Mul")


def _spacing_at_softmax(gate: Gate) -> float:
    return float(gate.quantizer.spacing.min()) * gate.gain


def _masked_scales(context: Context, varying: Collection[Facts]) -> Iterator[MaskedScale]:
    for gate in context.shared(gates):
        (quantizer, softmax, _, masks), spacing = gate, _spacing_at_softmax(gate)
        if spacing >= _COARSE_FOR_SOFTMAX and quantizer.step.output() in varying:
            reach = -float(quantizer.lowest.min())
            # Calibration that saw no padding leaves the range far short of the mask.
            setting = [
                mask for mask in masks if reach >= min(abs(mask.value or _USUAL_MASK), _USUAL_MASK) / 16
            ]
            if setting:
                yield MaskedScale(
                    quantizer, max(setting, key=lambda mask: abs(mask.value or 0)), softmax, spacing
                )


class _Search:
    def __init__(self, context: Context, varying: Collection[Facts], most_levels: int) -> None:
        self._context = context
        self._varying = varying
        self._most_levels = most_levels
        self._reported: set[Facts] = set()
        self._survived: dict[Facts, float] = {}
        """The coarsest steps in which each tensor was examined, which keeps a chain of joins linear."""

    def in_static(self, quantizer: Quantizer) -> list[Collapse]:
        found: list[Collapse] = []

        def is_settled(part: Part) -> bool:
            source = origin(self._context, part.operand.facts)
            is_signal = part.operand.facts in self._varying
            if source in self._reported or not (is_signal or self._is_flag(part)):
                return True
            if collapse := self._flattened(quantizer, part, self._most_levels if is_signal else 1):
                self._reported.add(source)
                found.append(collapse)
                return True
            if quantizer.spacing.size > 1:
                return False
            spacing, before = float(quantizer.spacing[0]) / abs(part.gain), self._survived.get(source, 0)
            self._survived[source] = max(spacing, before)
            return spacing <= before

        parts_of(self._context, _whole(quantizer), self._varying, is_settled)
        return found

    def in_weight(self, quantizer: Quantizer) -> list[Collapse]:
        source = quantizer.source
        constant = None if self._context.depends_on_data(source) else self._context.constant(source)
        if constant is None or not constant.values.is_varied:
            return []
        values, spacing = self._context.interval(source), float(quantizer.spacing.min())
        index = int(quantizer.spacing.argmin())
        is_lost = _NEGLIGIBLE < values.magnitude < spacing / 2
        return [Collapse(quantizer.step, _whole(quantizer), values, 1, spacing, quantizer, index)] * is_lost

    def in_dynamic(self, step: Step) -> list[Collapse]:
        """Its range reaches from 0 to every value that is sure to occur, which bounds its steps from below."""
        context = self._context

        def is_leaf(part: Part) -> bool:
            return not origin(context, part.operand.facts).made_by("Concat", "Where")

        parts = parts_of(context, Part(Operand(step.input(0)), range(1)), self._varying, is_leaf)
        reached = [
            0.0,
            *(value for part in parts for value in _reached(context, part) if math.isfinite(value)),
        ]
        spacing, found = (max(reached) - min(reached)) / 255, []
        for part in parts if spacing else ():
            values, source = part.operand.interval(context), origin(context, part.operand.facts)
            is_open = part.operand.facts in self._varying and source not in self._reported
            if is_open and 0 < values.width <= spacing * (self._most_levels - 1):
                self._reported.add(source)
                found.append(Collapse(step, part, values, math.ceil(values.width / spacing) + 1, spacing))
        return found

    def _is_flag(self, part: Part) -> bool:
        """Whether it is a column of 0 and 1 beside others. Two levels are enough for that, but one is not."""
        facts = part.operand.facts
        is_column = part.join is not None and operation(part.join) == "Concat"
        return (
            is_column
            and origin(self._context, facts).dtype == "bool"
            and self._context.depends_on_data(facts)
        )

    def _flattened(self, quantizer: Quantizer, part: Part, most_levels: int) -> Collapse | None:
        values = Interval(*sorted(end * part.gain for end in part.operand.interval(self._context)))
        is_result = part.operand.facts is quantizer.step.output()
        if not (values.width > 0 or is_result):
            return None
        chosen = slice(part.scales.start, part.scales.stop)
        spacing, lowest, highest = (
            a[chosen] for a in (quantizer.spacing, quantizer.lowest, quantizer.highest)
        )
        if part.is_shifted:
            levels = np.ceil(values.width / spacing) + 1
        else:
            first, last = (np.rint(np.clip(end, lowest, highest) / spacing) for end in values)
            levels = last - first + 1
        if part.axis is not None or part.join is None:
            # One channel is enough, but for those with the scale 1 that calibration gives to a dead one.
            is_dead = (spacing == 1) & (quantizer.spacing != 1).any()
            worst = int(np.where(is_dead, np.inf, levels).argmin()) if not is_dead.all() else None
        else:
            worst = int(levels.argmax())
        if worst is None or levels[worst] > most_levels:
            return None
        is_inside = (
            lowest[worst] - spacing[worst] <= values.lowest
            and values.highest <= highest[worst] + spacing[worst]
        )
        if is_inside and spacing[worst] < values.magnitude * _ACCURATE:
            return None
        index = part.scales[worst]
        return Collapse(
            quantizer.step, part, values, int(levels[worst]), float(spacing[worst]), quantizer, index
        )


def _whole(quantizer: Quantizer) -> Part:
    is_fused = quantizer.source is quantizer.step.output()
    operand = Operand(quantizer.source, *((quantizer.scale, quantizer.zero_point) if is_fused else ()))
    return Part(operand, range(quantizer.spacing.size), quantizer.axis)


def _reached(context: Context, part: Part) -> list[float]:
    """Values that the part holds, or goes beyond."""
    if fixed := fixed_values(context, part.operand):
        return list(fixed)
    bounds = part.operand.interval(context)
    reached = [max(bounds.lowest, 0), min(bounds.highest, 0)]
    is_chosen = part.join is not None and part.join.is_a("Where")
    span = None if is_chosen else context.occurring(part.operand.facts)
    return reached + [end for end in (span or ())[:2] if isinstance(end, int | float)]
