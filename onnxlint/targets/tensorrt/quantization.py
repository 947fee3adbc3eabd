"""The quantization that TensorRT takes: symmetric and signed, with scales that are known while it builds."""

from collections.abc import Iterator

from onnxlint.inference.facts import Step
from onnxlint.inference.traits import Trait
from onnxlint.targets.tensorrt.element_types import QUANTIZED_TYPES
from onnxlint.targets.tensorrt.parsing import Parsing, is_stored
from onnxlint.targets.unsupported import Unsupported

_SYMMETRIC = (
    "quantize again with symmetric int8; for onnxruntime's quantizer that is `QuantType.QInt8` for "
    'activations and weights, and `extra_options={"ActivationSymmetric": True}`'
)
_FLOAT_BIAS = (
    'leave biases in float; for onnxruntime\'s quantizer that is `extra_options={"QuantizeBias": False}`'
)


def unsupported_quantization(parsing: Parsing) -> Iterator[Unsupported]:
    for step in parsing.imported(Trait.QUANTIZED):
        # The operator that computes the parameters is refused already.
        if not step.input(1).made_by("DynamicQuantizeLinear"):
            yield from _judged(parsing, step)


def _judged(parsing: Parsing, step: Step) -> Iterator[Unsupported]:
    quantizes = step.node.op_type == "QuantizeLinear"
    codes = step.output() if quantizes else step.input(0)
    scale, zero_point = step.input(1), step.input(2)
    # Eight-bit floats have no zero point for it to read.
    shift = parsing.questions.constant(zero_point) if "int" in (zero_point.dtype or "") else None
    if shift is not None and shift.values.size and not shift.values.is_all_zero:
        note = f"the zero point of `{codes.name}` is `{zero_point.name}`"
        message = "a zero point is not 0, but TensorRT quantizes only symmetrically"
        yield Unsupported(step, message, "zero point", _SYMMETRIC, note=note)
    elif is_stored(scale) and (factor := parsing.questions.constant(scale)) and factor.values.lowest < 0:
        doubt = None if codes.dtype == "int8" else "editions may differ for blocks of 4-bit weights"
        remedy = "flip the sign of the scale and of its codes"
        yield Unsupported(
            step, "a scale is negative, but TensorRT needs it positive", "negative", remedy, doubt
        )
    elif codes.dtype == "uint8" and quantizes:
        doubt = "it takes int8 instead, and so clips every code above 127"
        yield Unsupported(step, "TensorRT does not quantize to uint8", "to uint8", _SYMMETRIC, doubt)
    elif codes.dtype == "uint8" and (codes.step is None or codes.made_by("Constant")):
        yield Unsupported(step, "TensorRT does not dequantize uint8", "from uint8", _SYMMETRIC)
    elif codes.dtype == "int32":
        yield Unsupported(step, "TensorRT does not dequantize int32", "from int32", _FLOAT_BIAS)
    elif (
        codes.dtype in QUANTIZED_TYPES and step.runs and (parsing.is_fed(scale) or parsing.is_fed(zero_point))
    ):
        message = "a scale or zero point depends on the model's inputs"
        doubt = "TensorRT takes that only in its own schemes of dynamic block quantization"
        yield Unsupported(step, message, "dynamic", "quantize statically, with calibrated scales", doubt)
