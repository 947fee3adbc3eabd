from onnxlint.plugin import Example

from ._base import ShapeRule


class QuantizationAxisMismatch(ShapeRule):
    """Per-axis scales or zero points do not match the axis that they quantize.

    `axis` defaults to 1, while per-channel weights are usually quantized along axis 0. Set `axis`, and
    quantize again after any edit that transposes or prunes a weight.

    A single scale applies to the whole tensor and always fits.
    """

    name = "quantization-axis-mismatch"
    remedy = "set `axis` to the one that the scales belong to (it defaults to 1), or quantize again"
    failing = (
        Example(
            "g (int8[4, 8] x) => (float[4, 8] y) { y = DequantizeLinear(x, scale) }",
            weights={"scale": (4,)},
            at="y",
        ),
    )
    passing = (
        Example(
            "g (int8[4, 8] x) => (float[4, 8] y) { y = DequantizeLinear<axis = 0>(x, scale) }",
            weights={"scale": (4,)},
        ),
    )
