"""`com.microsoft.nchwc`, which onnxruntime's highest optimisation level emits on a CPU.

Between the two reorders, channels are padded to a block whose size depends on that CPU.
"""

from onnxlint.inference.call import Call
from onnxlint.inference.dims import Shape
from onnxlint.inference.ops._parameters import positive_attribute
from onnxlint.inference.ops._windows import per_axis, slide
from onnxlint.inference.ops.convolution import global_pool, pool
from onnxlint.inference.registry import Outputs, operator

_DOMAIN = "com.microsoft.nchwc"


@operator("ReorderInput", domain=_DOMAIN)
def reorder_input(op: Call) -> Shape:
    source = op.shape_of_rank_at_least(0, 2)
    return source[0], op.unknown_size(), *(source[1:-1] if op.attribute("channels_last") else source[2:])


@operator("ReorderOutput", domain=_DOMAIN)
def reorder_output(op: Call) -> Shape:
    batch, _, *space = op.shape_of_rank_at_least(0, 2)
    channels = positive_attribute(op, "channels")
    return (batch, *space, channels) if op.attribute("channels_last") else (batch, channels, *space)


@operator("Conv", domain=_DOMAIN)
def conv(op: Call) -> Shape:
    source, weight = op.shape(0, rank=4), op.shape(1, rank=4)
    return source[0], weight[0], *slide(op, source[2:], weight[2:], "convolution")


@operator("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", domain=_DOMAIN)
def pools(op: Call) -> Outputs:
    return (global_pool if op.node.op_type.startswith("Global") else pool)(op)


@operator("Upsample", domain=_DOMAIN)
def upsample(op: Call) -> Shape:
    pairs = zip(op.shape(0, rank=4), per_axis(op, "scales", 4, 1), strict=True)
    return tuple(op.resized(size, size * scale) for size, scale in pairs)
