"""Which scales the CPU's integer kernels misread, once a node is fused with its quantizers on x86-64."""

from typing import NamedTuple

from onnxlint.plugin import Context, Facts, Step, Trait

_NEVER = (2, 0)
# For each operator, the release from which the fusion spares it where an activation has scales along an axis.
_SPARED_FROM = {
    **dict.fromkeys(("AveragePool", "Conv", "GlobalAveragePool", "LeakyRelu", "Sigmoid"), _NEVER),
    **dict.fromkeys(("Softmax", "Where"), _NEVER),
    **dict.fromkeys(("Add", "Concat", "MatMul", "Mul"), (1, 32)),
    "Gemm": (1, 28),
}
_SPARES_SOFTMAX_INPUT = (1, 32)
_CHECKS_BIAS_SCALE = (1, 27)
FUSED = tuple(_SPARED_FROM)


class Scales(NamedTuple):
    """Those of a QuantizeLinear or DequantizeLinear with 8-bit codes."""

    step: Step
    codes: Facts
    number: int
    axis: int | None


class Misread(NamedTuple):
    scales: Scales
    taken_axis: int | None
    """That along which the kernel takes scales; None where it takes only one."""
    is_silent: bool
    """Whether it runs, with wrong numbers."""


def misread_at(context: Context, step: Step) -> Misread | None:
    is_product, release = step.is_a("Conv", "Gemm", "MatMul"), context.deployment.runtime.release
    operands = step.value_inputs[:2] if is_product else step.value_inputs[step.is_a("Where") :]
    inputs = [scales for facts in operands if (scales := _scales(facts.step, "DequantizeLinear"))]
    readers = context.consumers(step.output())
    is_private = len(readers) == 1 and not context.is_output(step.output())
    result = _scales(readers[0], "QuantizeLinear") if is_private else None
    if len(inputs) < max(len(operands), 1 + is_product) or (
        result is None and not step.is_a("Gemm", "MatMul")
    ):
        return None
    if result is None and _leads_to_quantizer(context, step):
        return None
    activations = [*(inputs[:1] if is_product else inputs), *filter(None, [result])]
    takes_codes = all(_is_unsigned_on_loading(context, scales) for scales in activations) or (
        result is None and step.is_a("Gemm")
    )
    if not takes_codes or not _bias_fits(step, inputs, release):
        return None
    # A MatMul with a float result is a fusion of its own, which spares nothing.
    is_spared = release >= _SPARED_FROM[step.operator] and (result is not None or not step.is_a("MatMul"))
    if culprit := next((scales for scales in activations if scales.axis is not None), None):
        is_softmax = step.is_a("Softmax")
        if is_spared or (is_softmax and culprit is not result and release >= _SPARES_SOFTMAX_INPUT):
            return None
        return Misread(culprit, None, is_silent=is_softmax and culprit is result)
    return _misread_weight(step, inputs[1], is_spared) if is_product else None


def _misread_weight(step: Step, weight: Scales, is_spared: bool) -> Misread | None:
    shape = weight.codes.shape or ()
    axis: int | None = 0 if step.is_a("Conv") or step.attributes.get("transB") else 1
    if len(shape) != 2 and not step.is_a("Conv"):
        axis = None
    if weight.axis in (None, axis):
        return None
    is_silent = axis is not None and shape[axis] == weight.number
    # Gemm's fusion counts the scales, but does not look at their axis.
    return None if is_spared and not (is_silent and step.is_a("Gemm")) else Misread(weight, axis, is_silent)


def _leads_to_quantizer(context: Context, step: Step) -> bool:
    """One that is near may be moved up to the node, which then gets another fusion or none."""
    reached = list(context.consumers(step.output()))
    for reader in reached:
        if reader.is_a("QuantizeLinear"):
            return True
        if reader.is_a(Trait.MOVES, "Clip", "MaxPool", "Relu", "Slice"):
            reached += [item for item in context.consumers(reader.output()) if item not in reached]
    return False


def _scales(step: Step | None, operator: str) -> Scales | None:
    if step is None or not step.is_a(operator) or step.attributes.get("block_size"):
        return None
    codes = step.output() if operator == "QuantizeLinear" else step.input(0)
    number, axis = step.input(1).static_size, step.attributes.get("axis", 1)
    if codes.dtype not in ("int8", "uint8") or step.input(1).dtype != "float32" or number is None:
        return None
    if number == 1:
        return Scales(step, codes, 1, None)
    return (
        Scales(step, codes, number, axis % len(codes.shape))
        if codes.shape and isinstance(axis, int)
        else None
    )


def _is_unsigned_on_loading(context: Context, scales: Scales) -> bool:
    """Only uint8 activations are fused, but a pair of int8 quantizers with one scale and one use becomes that."""
    codes = scales.codes
    partners = context.consumers(codes)
    if codes.dtype == "uint8" or scales.axis is not None or not codes.made_by("QuantizeLinear"):
        return codes.dtype == "uint8"
    if len(partners) != 1 or not partners[0].is_a("DequantizeLinear"):
        return False
    real = partners[0].output()
    return sum(reader.inputs.count(real) for reader in dict.fromkeys(context.consumers(real))) <= 1


def _bias_fits(step: Step, inputs: list[Scales], release: tuple[int, int]) -> bool:
    if not step.is_a("Conv", "Gemm") or not (bias := step.input(2)).name:
        return True
    if bias.step is None or not bias.made_by("DequantizeLinear") or bias.step.input(0).dtype != "int32":
        return False
    is_product_of_both = inputs[0].number == 1 and bias.step.input(1).static_size == inputs[1].number
    return is_product_of_both or release < _CHECKS_BIAS_SCALE or step.is_a("Gemm")
