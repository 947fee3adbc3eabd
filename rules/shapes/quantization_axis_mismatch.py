from onnxlint.plugin import Context, Example, Requirement, Trait

from .._trails import input_index
from ._base import ShapeRule


class QuantizationAxisMismatch(ShapeRule):
    """Per-axis scales or zero points do not match the axis that they quantize.

    `axis` defaults to 1, while per-channel weights are usually quantized along axis 0. Set `axis`, and
    quantize again after any edit that transposes or prunes a weight. A quantized matrix product has no
    `axis`: its scales go with the weight's columns.

    A single scale applies to the whole tensor and always fits.
    """

    name = "quantization-axis-mismatch"
    remedy = "quantize again, after any edit that prunes, transposes or reshapes the tensor"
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

    def help(self, context: Context, requirement: Requirement) -> str:
        step, operands = requirement.step, requirement.operands
        if step.attributes.get("block_size"):
            return "each block needs its scale and zero point: check `block_size` and the axis, or quantize again"
        if step.is_a(Trait.PRODUCT):
            return "quantize again, with one scale for each column of the weight (its last axis) or one for the tensor"
        if step.is_a(Trait.CONVOLVES):
            return "quantize again, with one scale for each filter (axis 0 of the weight) and one for each activation"
        if step.node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            return self.remedy
        if input_index(requirement) == 2:
            return "give the zero point the shape of the scale"
        if len(step.input(1).shape or ()) > 1:
            return "scales with several axes are blocked: set the `axis` and `block_size` that they were made for"
        shape = step.input(0).shape or ()
        if fitting := [str(axis) for axis, size in enumerate(shape) if size == operands.get("left")]:
            return f"the scales fit axis {' or '.join(fitting)}; set `axis` to it (it defaults to 1)"
        return self.remedy
