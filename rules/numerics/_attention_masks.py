"""The quantizers on the way into a Softmax, and the masking constants that pass them."""

from collections.abc import Sequence
from typing import NamedTuple

from onnxlint.plugin import Context, Facts, Step, Trait, dtypes, role_of

from ._quantizers import (
    KEEP_VALUES,
    Quantizer,
    fixed_values,
    operands,
    operation,
    origin,
    quantizers,
    signals,
)

SMALLEST_MASK = 100
_COMBINES = ("Add", "Clip", "Concat", "Div", "Max", "Min", "Mul", "Sub", "Sum", "Where")


class Mask(NamedTuple):
    name: str
    value: float | None
    """None for a mask that the caller feeds."""
    is_steered: bool = False
    """Whether an input says where it applies. Otherwise it may well apply nowhere."""


class Gate(NamedTuple):
    """A quantizer before a Softmax."""

    quantizer: Quantizer
    softmax: Step
    gain: float
    """What its result is multiplied by on the way."""
    masks: Sequence[Mask]
    """Those that pass it."""


def gates(context: Context) -> list[Gate]:
    """Nearest to the Softmax first."""
    known, seen = quantizers(context), set[Facts]()
    masks: dict[Facts, frozenset[Mask]] = {}
    listed: list[Gate] = []
    for softmax in context.running(Trait.SOFTMAX, "com.microsoft.QLinearSoftmax") if known else ():
        pending = [] if softmax.is_a("Hardmax") else [(softmax.input(0), 1.0)]
        for facts, gain in pending:
            if facts in seen or facts.step is None:
                continue
            seen.add(facts)
            if facts.step in known:
                found = context.backwards(facts, masks, _earlier, lambda *both: _masks_of(context, *both))
                listed.append(Gate(known[facts.step], softmax, gain, sorted(found, key=str)))
            factor = _factor(context, facts.step)
            pending += [(earlier, gain * factor) for earlier in _earlier(facts)]
    return listed


def _earlier(facts: Facts) -> list[Facts]:
    step = facts.step
    is_passed = step and (step.is_a(*KEEP_VALUES, Trait.PICKS, Trait.PLACES) or operation(step) in _COMBINES)
    return [operand.facts for operand in operands(step)] if step and is_passed else []


def _factor(context: Context, step: Step) -> float:
    name = operation(step)
    for operand in operands(step)[name == "Div" :] if name in ("Div", "Mul") else ():
        if (values := fixed_values(context, operand)) and not values.width and values.magnitude:
            return values.magnitude if name == "Mul" else 1 / values.magnitude
    return 1


def _masks_of(context: Context, facts: Facts, earlier: Sequence[frozenset[Mask]]) -> frozenset[Mask]:
    step = facts.step
    if step is None:
        is_fed = facts.stored is None and facts.dtype in dtypes.FLOATS and role_of(facts.name, facts.dtype)
        return frozenset([Mask(facts.name, None, True)] if is_fed else [])
    found = set[Mask]().union(*earlier)
    for operand in operands(step) if earlier else ():
        values = fixed_values(context, operand)
        if values is None or values.magnitude < SMALLEST_MASK or step.is_a("Clip", "Div", "Max", "Min"):
            continue
        source = origin(context, operand.facts)
        # Stored codes mean nothing until their scale is applied.
        if source.dtype in dtypes.FLOATS or operand.scale is not None:
            value = values.lowest if values.magnitude == -values.lowest else values.highest
            found.add(Mask(source.name, value))
    steers = context.depends_on_data(step.input(0)) if operation(step) == "Where" else False
    if found and (steers or (context.depends_on_data(facts) and facts not in context.shared(signals))):
        return frozenset(mask._replace(is_steered=True) for mask in found)
    return frozenset(found)
