"""Convolutions and pools."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import all_of, any_of, at_least, at_most, equal
from onnxlint.inference.dims import ceil_div
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import (
    BOTH,
    CPU,
    rank_of,
    refused_by_loader,
    require_flag,
    unsupported,
)

_MOST_SPATIAL_AXES = 3
_SMALLEST_CHANNEL_BLOCK = 8


@operator("Conv", "ConvInteger", "QLinearConv")
@operator("FusedConv NhwcConv NhwcFusedConv QLinearConv", domain="com.microsoft")
@operator("Conv", domain="com.microsoft.nchwc")
def convolution(op: Call) -> None:
    mode = op.attribute("auto_pad")
    if mode in ("SAME_UPPER", "SAME_LOWER") and max(op.ints_attribute("dilations", ()), default=1) > 1:
        template = "onnxruntime cannot combine `auto_pad` {mode} of {op} with dilations"
        remedy = "replace `auto_pad` with explicit `pads`: at stride 1, dilation * (kernel - 1) in all for each axis"
        op.fail("invalid-attribute", template, mode=mode, remedy=remedy)


@operator("Conv", "ConvInteger", "QLinearConv")
def same_padding_of_nothing(op: Call) -> None:
    """With explicit pads, the window's own requirement says the same."""
    if op.attribute("auto_pad") in ("SAME_UPPER", "SAME_LOWER"):
        for axis, size in enumerate(op.shape(0)[2:], start=2):
            template = "{op} has nothing to convolve on axis {axis}"
            op.require(at_least(size, 1), "empty-input", template, axis=axis, size=size)


@operator("MaxPool", "AveragePool", "LpPool")
@operator("QLinearAveragePool", "NhwcMaxPool", "MaxpoolWithMask", domain="com.microsoft")
@operator("MaxPool", "AveragePool", domain="com.microsoft.nchwc")
def pool(op: Call) -> None:
    kernel, pads = op.ints_attribute("kernel_shape"), op.ints_attribute("pads", ())
    if any(pad >= size for pad, size in zip(pads, 2 * kernel, strict=False)):
        template = "onnxruntime needs the pads {pads} of {op} to be smaller than its kernel {kernel}"
        op.fail("invalid-attribute", template, at_load=True, pads=pads, kernel=kernel)


@operator("MaxPool AveragePool LpPool GlobalMaxPool GlobalAveragePool GlobalLpPool MaxUnpool")
def pool_form(op: Call) -> None:
    require_flag(op, BOTH, "storage_order", is_recent=True)
    if (count := len(op.shape(0)) - 2) > _MOST_SPATIAL_AXES:
        remedy = "merge axes with a Reshape, or pool over at most three at a time"
        unsupported(op, CPU, "over {count} spatial axes", remedy, count=count)


@operator("MaxPool", "AveragePool")
def same_padding(op: Call) -> None:
    """Where the windows end before the input does, SAME asks for a negative pad."""
    if op.attribute("auto_pad") not in ("SAME_UPPER", "SAME_LOWER") or not _takes_fast_path(op):
        return
    batch, channels, *space = op.shape(0)
    escape = None
    if len(space) == 2 and isinstance(channels, int) and channels % _SMALLEST_CHANNEL_BLOCK == 0:
        escape = "on some processors, graph optimizations replace it with a kernel that can"
    axes = zip(space, op.ints_attribute("kernel_shape"), op.ints_attribute("strides", ()), strict=False)
    for size, kernel, stride in (axis for axis in axes if axis[1] < axis[2]):
        unsupported(
            op,
            CPU,
            "with SAME padding, where a window of {kernel} at stride {stride} stops short of the size {size}",
            "drop `auto_pad` if the windows need no padding, or give explicit `pads`",
            unless=any_of(at_most(size, (ceil_div(size, stride) - 1) * stride + kernel), equal(batch, 0)),
            is_recent=True,
            escape=escape,
            kernel=kernel,
            stride=stride,
            size=size,
        )


@operator("MaxPool", "AveragePool", "LpPool")
def dilated_same_padding(op: Call) -> None:
    """The pads ignore the dilation, so the output falls short, and may come out negative."""
    dilations = op.ints_attribute("dilations", ())
    if op.attribute("auto_pad") not in ("SAME_UPPER", "SAME_LOWER") or not dilations:
        return
    strides = op.ints_attribute("strides", ()) or (1,) * len(dilations)
    axes = zip(op.shape(0)[2:], op.ints_attribute("kernel_shape"), strides, dilations, strict=False)
    for size, kernel, stride, dilation in axes:
        shortfall = (kernel - 1) * (dilation - 1) // stride
        unsupported(
            op,
            BOTH,
            "with SAME padding and a dilation of {dilation} on an axis of size {size}",
            "give explicit `pads` in place of `auto_pad`",
            unless=at_most(shortfall, ceil_div(size, stride)),
            is_recent=True,
            dilation=dilation,
            size=size,
        )


def _takes_fast_path(op: Call) -> bool:
    """A pool between a DequantizeLinear and a QuantizeLinear is replaced by one on integers."""
    if op.input(0).dtype not in ("float32", "float16") or op.input(0).made_by("DequantizeLinear"):
        return False
    if op.node.op_type == "AveragePool":
        return op.opset < 19 and not (op.attribute("ceil_mode") and op.attribute("count_include_pad"))
    is_dilated = max(op.ints_attribute("dilations", ()), default=1) > 1
    return len(op.node.outputs) == 1 and not op.attribute("storage_order") and not is_dilated


@operator("ConvTranspose")
def conv_transpose(op: Call) -> None:
    if len(fixed := op.ints_attribute("output_shape", ())) == rank_of(op, 0):
        template = "`output_shape` of {op} is {fixed}, but there are {count} spatial axes"
        refused_by_loader(op, "invalid-attribute", template, fixed=fixed, count=len(fixed) - 2)


@operator("ConvTranspose")
def conv_transpose_sizes(op: Call) -> None:
    """The kernel convolves its output's size back, and wants the input's."""
    extras = op.ints_attribute("output_padding", ())
    for extra, stride in zip(extras, op.ints_attribute("strides", (1,) * len(extras)), strict=False):
        if extra >= stride:
            feature = "with an `output_padding` of {extra} at stride {stride}"
            remedy = (
                "keep `output_padding` below the stride; lower the pads at the end of the axis in its place"
            )
            unsupported(op, BOTH, feature, remedy, is_recent=True, extra=extra, stride=stride)
    space = op.shape(0)[2:]
    padded = [size for size, extra in zip(space, extras, strict=False) if extra]
    name, sizes = ("output_shape", space) if op.attribute("output_shape") else ("output_padding", padded)
    unsupported(
        op,
        BOTH,
        f"with an `{name}` on an empty axis",
        "keep the input from being empty",
        unless=all_of(*(at_least(size, 1) for size in sizes)),
        is_recent=True,
    )
