"""Convolutions and pools."""

from onnxlint.inference.call import Call
from onnxlint.inference.registry import operator


@operator("Conv", "ConvInteger", "QLinearConv")
@operator("FusedConv NhwcConv NhwcFusedConv QLinearConv", domain="com.microsoft")
@operator("Conv", domain="com.microsoft.nchwc")
def convolution(op: Call) -> None:
    mode = op.attribute("auto_pad")
    if mode in ("SAME_UPPER", "SAME_LOWER") and max(op.ints_attribute("dilations", ()), default=1) > 1:
        template = "onnxruntime cannot combine `auto_pad` {mode} of {op} with dilations"
        remedy = "replace `auto_pad` with explicit `pads`: at stride 1, dilation * (kernel - 1) in all for each axis"
        op.fail("invalid-attribute", template, mode=mode, remedy=remedy)


@operator("MaxPool", "AveragePool", "LpPool")
@operator("QLinearAveragePool", "NhwcMaxPool", "MaxpoolWithMask", domain="com.microsoft")
@operator("MaxPool", "AveragePool", domain="com.microsoft.nchwc")
def pool(op: Call) -> None:
    kernel, pads = op.ints_attribute("kernel_shape"), op.ints_attribute("pads", ())
    if any(pad >= size for pad, size in zip(pads, 2 * kernel, strict=False)):
        template = "onnxruntime needs the pads {pads} of {op} to be smaller than its kernel {kernel}"
        op.fail("invalid-attribute", template, at_load=True, pads=pads, kernel=kernel)
