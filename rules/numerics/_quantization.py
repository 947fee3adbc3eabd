"""Where the quantized operators keep their scales."""

from typing import NamedTuple

from onnxlint.plugin import Step


class Scale(NamedTuple):
    position: int
    """Its index among the inputs."""
    data: int | None
    """The input whose codes it reads; None for the scale that the output is coded with."""
    has_zero_point: bool = True
    """Its zero point, if given, is the next input."""


_QUANTIZE = (Scale(1, None),)
_DEQUANTIZE = (Scale(1, 0),)
_UNARY = (Scale(1, 0), Scale(3, None))
_BINARY = (Scale(1, 0), Scale(4, 3), Scale(6, None))
_CONTRIBUTED = {
    "QuantizeLinear": _QUANTIZE,
    "DequantizeLinear": _DEQUANTIZE,
    **dict.fromkeys(("QLinearAdd", "QLinearConv", "QLinearMul"), _BINARY),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearLeakyRelu"), _UNARY),
    **dict.fromkeys(("QLinearReduceMean", "QLinearSigmoid", "QLinearSoftmax"), _UNARY),
    "QLinearConcat": (Scale(0, None),),
    "QLinearWhere": (Scale(2, 1), Scale(5, 4), Scale(7, None)),
    "QGemm": (Scale(1, 0), Scale(4, 3), Scale(7, None)),
    "QAttention": (Scale(3, 0, False), Scale(4, 1, False)),
    "DynamicQuantizeMatMul": (Scale(2, 1),),
    "GatherBlockQuantized": (Scale(2, 0, False),),
    "MatMulIntegerToFloat": (Scale(2, 0, False), Scale(3, 1, False)),
    "MatMulNBits": (Scale(2, 1, False),),
}
_SCALES = {
    "QuantizeLinear": _QUANTIZE,
    "DequantizeLinear": _DEQUANTIZE,
    "QLinearConv": _BINARY,
    "QLinearMatMul": _BINARY,
    **{f"com.microsoft.{name}": scales for name, scales in _CONTRIBUTED.items()},
}

QUANTIZED_OPERATORS = tuple(_SCALES)


def scales_of(step: Step) -> list[Scale]:
    """The scales that a step is given."""
    scales = list(_SCALES.get(step.operator, ()))
    if step.operator == "com.microsoft.QLinearConcat":
        scales += [Scale(index + 1, index) for index in range(2, len(step.inputs), 3)]
    return [scale for scale in scales if scale.position < len(step.inputs) and step.inputs[scale.position]]
