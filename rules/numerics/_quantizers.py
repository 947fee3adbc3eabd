"""One view of QDQ and QOperator models: where real numbers become codes, and which numbers those are."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from onnxlint.plugin import Array, Context, Facts, Interval, Step, Trait, dtypes, role_of

DEQUANTIZE = ("DequantizeLinear", "com.microsoft.DequantizeLinear")
KEEP_VALUES = (Trait.MOVES, "QuantizeLinear", "com.microsoft.QuantizeLinear", *DEQUANTIZE)


class Quantizer(NamedTuple):
    """A QuantizeLinear, or an operator that writes integer codes itself. The arrays have an item for each scale."""

    step: Step
    scale: Facts
    zero_point: Facts
    spacing: Array
    lowest: Array
    highest: Array
    axis: int | None
    """That along which it has one scale for each index."""

    @property
    def dtype(self) -> str:
        return str(self.step.output().dtype)

    @property
    def source(self) -> Facts:
        """The tensor with the numbers that it codes. A fused operator has only its result to show."""
        return self.step.input(0) if operation(self.step) == "QuantizeLinear" else self.step.output()

    def describe(self, index: int = 0) -> str:
        place = f" at index {index}" if self.spacing.size > 1 else ""
        covered = format_range(self.lowest[index], self.highest[index])
        return f"`{self.scale.name}`{place} makes {self.dtype} cover {covered} in steps of {self.spacing[index]:.3g}"


class Operand(NamedTuple):
    """An input as the real numbers that it stands for."""

    facts: Facts
    scale: Facts | None = None
    zero_point: Facts | None = None

    def interval(self, context: Context) -> Interval:
        if self.scale is None or self.zero_point is None:
            return context.interval(self.facts)
        return context.code_interval(self.scale, self.zero_point, self.facts)


def operation(step: Step) -> str:
    """`Add` for both Add and QLinearAdd."""
    return step.node.op_type.removeprefix("QLinear") if step.is_a(Trait.QUANTIZED) else step.operator


def operands(step: Step) -> list[Operand]:
    """The inputs that its result is made of, without scales and a Where's condition."""
    if operation(step) == "QuantizeLinear":
        return [Operand(step.input(0))]
    if step.is_a(Trait.QUANTIZED):
        return [
            Operand(step.input(scale.data), step.input(scale.position), step.input(scale.position + 1))
            for scale in step.scales
            if scale.data is not None
        ]
    if step.is_a(Trait.PICKS):
        return [Operand(step.input(0))]
    return [Operand(facts) for facts in step.value_inputs[step.is_a("Where") :]]


def origin(context: Context, facts: Facts) -> Facts:
    """The tensor before it was merely moved, quantized and dequantized."""
    return context.source_of(facts, *KEEP_VALUES)


def fixed_values(context: Context, operand: Operand) -> Interval | None:
    """The extremes of a constant, before any QuantizeLinear on its way."""
    source = origin(context, operand.facts)
    if context.depends_on_data(source) or context.constant(source) is None:
        return None
    return context.interval(source) if source.dtype in dtypes.FLOATS else operand.interval(context)


def quantizers(context: Context) -> Mapping[Step, Quantizer]:
    """Those with a fixed, usable scale, in the order in which they run."""
    known, others = context.shared(_survey)
    for step in others:
        # Asked again, so that this rule too lists the scales that could not be read.
        _quantizer(context, step)
    return known


def _survey(context: Context) -> tuple[dict[Step, Quantizer], list[Step]]:
    writers = [step for step in context.running(Trait.QUANTIZED) if any(s.data is None for s in step.scales)]
    known = {step: quantizer for step in writers if (quantizer := _quantizer(context, step))}
    return known, [step for step in writers if step not in known]


def _quantizer(context: Context, step: Step) -> Quantizer | None:
    written, dtype = next((s for s in step.scales if s.data is None), None), step.output().dtype
    if written is None or dtype not in dtypes.INTEGERS:
        return None
    scale, zero_point = step.input(written.position), step.input(written.position + 1)
    scales = context.array(scale)
    zeros = context.array(zero_point) if zero_point.name else np.zeros(1)
    if scales is None or zeros is None or not scales.size or zeros.size not in (1, scales.size):
        return None
    scales, zeros = scales.astype(np.float64).reshape(-1), zeros.astype(np.float64).reshape(-1)
    if not (np.isfinite(scales).all() and scales.all()):
        return None
    count = 1 << (dtypes.bits(dtype) or 8)
    first = 0 if dtype.startswith("u") else -count // 2
    ends = (first - zeros) * scales, (first + count - 1 - zeros) * scales
    shape, axis = step.input(0).shape, step.attributes.get("axis", 1)
    is_per_axis = scales.size > 1 and not step.attributes.get("block_size") and isinstance(axis, int)
    fits = is_per_axis and shape and -len(shape) <= axis < len(shape) and shape[axis] == scales.size
    covered = np.minimum(*ends), np.maximum(*ends)
    return Quantizer(
        step, scale, zero_point, abs(scales), *covered, axis % len(shape or ()) if fits else None
    )


def signals(context: Context, lost_at: Collection[Step] = ()) -> Collection[Facts]:
    """The tensors that follow the data by degrees, unlike constants, positions and masks, whose levels are few."""

    def transfer(step: Step, facts: Facts, _: bool) -> bool | None:
        result = step.output()
        if (
            step in lost_at
            or result.dtype == "bool"
            or step.is_a("Ceil", "Floor", "Hardmax", "OneHot", "Round", "Sign")
        ):
            return None
        is_from_integers = step.is_a("Cast", "CastLike") and facts.dtype in dtypes.INTEGERS
        return None if is_from_integers and context.interval(facts).width <= 2 else True

    fed = (context.inference.main.facts.get(info.name) for info in context.model.graph.required_inputs)
    data = (
        facts for facts in fed if facts and facts.dtype != "bool" and not role_of(facts.name, facts.dtype)
    )
    return context.propagate(dict.fromkeys(data, True), transfer).keys()


def format_range(lowest: float, highest: float) -> str:
    return f"{format_number(lowest)} to {format_number(highest)}"


def format_number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value + 0.0:.3g}"
