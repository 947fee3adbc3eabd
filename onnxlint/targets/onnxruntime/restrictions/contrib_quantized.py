"""The kernels that read weights packed in blocks."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import at_least
from onnxlint.inference.dims import Dim, ceil_div, product
from onnxlint.inference.ops._parameters import MISMATCH, positive_attribute, require_shape
from onnxlint.inference.ops.fused import omits_projection
from onnxlint.inference.ops.quantization import KIND
from onnxlint.targets.onnxruntime.restrictions._contrib import (
    kernel_of,
    require_attribute_among,
    require_one_of,
    since,
)
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CPU, CUDA, unsupported

_FIRST_RELEASE_WITH_BITS = {2: 23, 4: 0, 8: 22}
_LARGEST_TWO_BIT_BLOCK = 256


@kernel_of("MatMulNBits")
def matmul_nbits(op: Call) -> None:
    require_attribute_among(op, "bits", *_FIRST_RELEASE_WITH_BITS)
    bits, size = op.int_attribute("bits", 4), positive_attribute(op, "block_size")
    if not since(op, first := _FIRST_RELEASE_WITH_BITS[bits]):
        remedy = f"quantize to 4 bits, or deploy onnxruntime 1.{first} or later"
        unsupported(op, CPU, "with {bits} bits", remedy, at_load=True, bits=bits)
    if since(op, 23):
        _require_block_size(op, size)
    if bits == 2 and size > _LARGEST_TWO_BIT_BLOCK and since(op, 32):
        unsupported(op, BOTH, "with 2 bits in blocks of {size}", "use blocks of at most 256", size=size)
    has_float_zeros = op.has(3) and op.input(3).dtype not in ("uint8", None)
    if bits == 8 and has_float_zeros:
        unsupported(op, CPU, "with 8 bits and zero points that are floats", "quantize with uint8 zero points")
    if omits_projection(op):
        return
    if op.has(4):
        remedy = "quantize without activation reordering (`desc_act`), or to 4 bits"
        if bits == 8 or (bits == 2 and has_float_zeros):
            unsupported(op, CPU, "with `g_idx` and {bits} bits", remedy, bits=bits)
        if bits == 2:
            unsupported(op, CUDA, "with `g_idx` and {bits} bits", remedy, bits=bits)
    if since(op, 23):
        _require_block_layout(op, bits, size, has_float_zeros)


def _require_block_layout(op: Call, bits: int, size: int, has_float_zeros: bool) -> None:
    rows, columns = positive_attribute(op, "K"), positive_attribute(op, "N")
    blocks = ceil_div(rows, size)
    # Older CPU kernels repack a constant weight without a look at its shape.
    if not op.attribute("weight_prepacked") and (since(op, 32) or not op.loader_knows_value(1)):
        require_shape(op, 1, (columns, blocks, size * bits // 8), "the packed weight")
    require_one_of(op, 2, "the scale", (columns, blocks), (columns * blocks,), kind=KIND)
    if op.input(3).dtype is not None:
        zeros = blocks if has_float_zeros else ceil_div(blocks * bits, 8)
        require_one_of(op, 3, "the zero point", (columns, zeros), (columns * zeros,), kind=KIND)
    require_one_of(op, 4, "`g_idx`", *dict.fromkeys([(rows,), (blocks * size,)]))
    if groups := op.input(4).shape:
        feature, remedy = (
            "with a `g_idx` that stops short of whole blocks",
            f"pad it to {blocks * size} entries",
        )
        unsupported(op, CUDA, feature, remedy, unless=at_least(groups[0], blocks * size))
    require_shape(op, 5, (columns,), "the bias")


def _require_block_size(op: Call, size: int) -> None:
    if size < 16 or size & (size - 1):
        template = "`{name}` of {op} is {value}, but must be a power of two from 16 up"
        op.fail("invalid-attribute", template, name="block_size", value=size)


@kernel_of("MatMulBnb4")
def matmul_bnb4(op: Call) -> None:
    require_attribute_among(op, "quant_type", 0, 1)
    size = positive_attribute(op, "block_size")
    if size not in (16, 32, 64, 128, 256):
        unsupported(op, CPU, "with blocks of {size}", "use blocks of 16, 32, 64, 128 or 256", size=size)
    if since(op, 26):
        count = positive_attribute(op, "K") * positive_attribute(op, "N")
        _require_enough(op, 1, ceil_div(count, 2), "the packed weight")
        _require_enough(op, 2, ceil_div(count, size), "`absmax`")


def _require_enough(op: Call, index: int, count: Dim, what: str) -> None:
    found, template = product(op.shape(index)), "{what} of {op} has {left} elements, but needs {right}"
    op.require(at_least(found, count), MISMATCH, template, what=what, index=index, left=found, right=count)


@kernel_of("GatherBlockQuantized")
def gather_block_quantized(op: Call) -> None:
    dtype, size = op.input(0).dtype, op.int_attribute("block_size", 128)
    if dtype not in ("uint8", "int4", "uint4"):
        return
    _require_block_size(op, size)
    data, per_byte = op.shape_of_rank_at_least(0, 2), 1
    axis = op.axis(op.int_attribute("quantize_axis", 1), len(data))
    if dtype != "uint8":
        require_attribute_among(op, "bits", 4)
    else:
        require_attribute_among(op, "bits", 2, 4, 8)
        per_byte = 8 // op.int_attribute("bits", 4)
        if op.axis(op.int_attribute("gather_axis", 0), len(data)) != 0 or axis != len(data) - 1:
            remedy = "store the table as int4 or uint4, which take any axes"
            unsupported(op, BOTH, "on uint8 unless it gathers rows and quantizes the last axis", remedy)
    blocks = ceil_div(data[axis] * per_byte, size)
    require_shape(op, 2, (*data[:axis], blocks, *data[axis + 1 :]), "the scale", KIND)
    require_shape(
        op, 3, (*data[:axis], ceil_div(blocks, per_byte), *data[axis + 1 :]), "the zero point", KIND
    )
