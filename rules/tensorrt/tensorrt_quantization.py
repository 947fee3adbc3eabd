from onnxlint.plugin import UnsupportedKind

from ._base import _TensorrtRule, example

_PAIR = """
    g (float[n, 4] x) => (float[n, 4] y) <float scale = {0.1}, %s zero = {%d}> {
        q = QuantizeLinear(x, scale, zero)
        y = DequantizeLinear(q, scale, zero)
    }"""
_WEIGHT = """
    g (float[n, 2] x) => (float[n, 2] y) <float scale = {0.1}, %s[2] codes = {1, 2}> {
        w = DequantizeLinear(codes, scale)
        y = Add(x, w)
    }"""


class TensorrtQuantization(_TensorrtRule):
    """The model is quantized in a scheme that TensorRT does not have.

    TensorRT takes pairs of QuantizeLinear and DequantizeLinear with signed codes and a zero point of 0.
    onnxruntime's quantizer is asymmetric by default, and stores biases as int32; the help names its options.
    The DLA, which takes asymmetric codes behind a parser flag, is not considered.

    A quantizer to uint8 with a zero point of 0 builds, but as int8, so the upper half of its range is clipped.
    That is a warning. QLinearConv, MatMulInteger and the like are left to `tensorrt-unsupported-operator`.
    """

    name = "tensorrt-quantization"
    kind = UnsupportedKind.QUANTIZATION
    failing = (
        example(_PAIR % ("int8", 3), at="q"),
        example(_WEIGHT % "uint8", at="w"),
        example(_PAIR % ("uint8", 0), at="q", severity="warning"),
        example(_WEIGHT % "int32", at="w"),
    )
    passing = (example(_PAIR % ("int8", 0)), example(_WEIGHT % "int8"))
