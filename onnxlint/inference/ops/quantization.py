"""Quantization, the integer operators that go with it, and bit packing."""

from onnxlint.graph import dtypes
from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import any_of, equal
from onnxlint.inference.dims import Dim, Shape, ceil_div, product
from onnxlint.inference.facts import Facts
from onnxlint.inference.ops._parameters import (
    positive_attribute,
    require_count,
    require_scalar,
    require_shape,
)
from onnxlint.inference.ops.convolution import convolved
from onnxlint.inference.ops.elementwise import dtype_attribute
from onnxlint.inference.ops.generators import nonnegative
from onnxlint.inference.ops.matrices import matrix_product
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import BINARY_SCALES, Roles, Scale, Trait

KIND = "quantization-axis-mismatch"


@operator("QuantizeLinear", traits=Trait.QUANTIZED | Trait.DISCRETE, roles=Roles(scales=(Scale(1, None),)))
def quantize(op: Call) -> Shape:
    op.dtypes[0] = found = op.input(2).dtype if op.has(2) else _output_dtype(op, "uint8")
    if found and (wanted := _output_dtype(op, found)) not in (None, found):
        template = "`output_dtype` of {op} is {wanted}, but its zero point is {found}"
        op.fail("invalid-attribute", template, at_load=True, wanted=wanted, found=found)
    return _scaled(op)


@operator("DequantizeLinear", traits=Trait.QUANTIZED, roles=Roles(scales=(Scale(1, 0),)))
def dequantize(op: Call) -> Shape:
    op.dtypes[0] = _output_dtype(op, op.input(1).dtype)
    return _scaled(op)


def _output_dtype(op: Call, default: str | None) -> str | None:
    return dtype_attribute(op, "output_dtype") if op.attribute("output_dtype") else default


def _scaled(op: Call) -> Shape:
    """The input's shape, once the scale and zero point are seen to fit it."""
    source, scale = op.shape(0), op.input(1).shape
    if scale is None:
        return source
    block = op.int_attribute("block_size", 0)
    if not block and len(scale) <= 1 and op.holds(equal(product(scale), 1)) is not False:
        if op.holds(equal(product(scale), 1)):
            require_scalar(op, 2, "the zero point", KIND)
        return source
    axis = op.axis(op.int_attribute("axis", 1), len(source))
    if block:
        blocks = op.derived(ceil_div(source[axis], positive_attribute(op, "block_size")), source[axis])
        expected = (*source[:axis], blocks, *source[axis + 1 :])
        require_shape(op, 1, expected, "the blocked scale", KIND)
    else:
        expected = (source[axis],)
        require_shape(op, 1, (None,), "the per-axis scale", KIND)
        template = "{op} has {left} scales for axis {axis}, which has size {right}"
        op.equal(scale[0], source[axis], KIND, template, axis=axis, index=1)
    require_shape(op, 2, expected, "the zero point", KIND)
    return source


@operator("DynamicQuantizeLinear", traits=Trait.DISCRETE)
def dynamic_quantize(op: Call) -> list[Facts | Shape | None]:
    return [op.input(0).shape, (), ()]


@operator("ConvInteger", traits=Trait.CONVOLVES, roles=Roles(weights=(1,)))
def conv_integer(op: Call) -> Shape:
    shape = convolved(op, op.input(0).shape, 1, None)
    require_scalar(op, 2, "the input's zero point", KIND)
    require_count(op, 3, shape[1], "the weight's zero point", KIND, or_one=True)
    return shape


@operator(
    "QLinearConv", traits=Trait.CONVOLVES | Trait.QUANTIZED, roles=Roles(weights=(3,), scales=BINARY_SCALES)
)
def qlinear_conv(op: Call) -> Shape:
    return quantized_convolution(op, op.input(0).shape)


def quantized_convolution(op: Call, source: Shape | None) -> Shape:
    shape = convolved(op, source, 3, 8)
    require_per_tensor(op, 1, 2, 6, 7)
    require_count(op, 4, shape[1], "the weight's scale", KIND, or_one=True)
    require_count(op, 5, shape[1], "the weight's zero point", KIND, or_one=True)
    return shape


@operator("MatMulInteger", traits=Trait.PRODUCT, roles=Roles(weights=(1,)))
def matmul_integer(op: Call) -> Shape:
    return quantized_product(op, 1, 3)


@operator(
    "QLinearMatMul", traits=Trait.PRODUCT | Trait.QUANTIZED, roles=Roles(weights=(3,), scales=BINARY_SCALES)
)
def qlinear_matmul(op: Call) -> Shape:
    return quantized_product(op, 3, 4, 5)


def quantized_product(op: Call, weight_index: int, *per_column: int) -> Shape:
    """The product of input 0 and a weight that has its scale and zero point at `per_column`."""
    weight = op.shape(weight_index)
    shape = matrix_product(op, op.shape(0), weight)
    for index in per_column:
        found = op.input(index).shape
        if found is not None and len(found) == 1:
            fits = any_of(equal(found[0], 1), equal(found[0], weight[-1]))
            template = "{op} has {left} scales or zero points for a weight with {right} columns"
            op.require(fits, KIND, template, left=found[0], right=weight[-1], index=index)
    return shape


def require_per_tensor(op: Call, *indices: int) -> None:
    for index in indices:
        require_scalar(op, index, "a per-tensor scale or zero point", KIND)


@operator("DequantizePacked")
def dequantize_packed(op: Call) -> Shape:
    op.dtypes[0] = _output_dtype(op, "float32")
    op.shape(0, rank=1)
    return nonnegative(op, op.ints_attribute("shape"))


@operator("Pack")
def pack(op: Call) -> Shape:
    op.dtypes[0] = storage = dtype_attribute(op, "output_type", "uint8")
    source = op.shape(0)
    axis = op.axis(op.int_attribute("axis", -1), len(source))
    return *source[:axis], op.resized(source[axis], _words(op, source[axis], storage)), *source[axis + 1 :]


@operator("Unpack")
def unpack(op: Call) -> Shape:
    source, (count,) = op.shape(0), nonnegative(op, (op.scalar(1),))
    axis = op.axis(op.int_attribute("axis", -1), len(source))
    template = "{op} gets {left} words, but {count} codes fill {right}"
    op.equal(source[axis], _words(op, count, op.input(0).dtype), "shape-mismatch", template, count=count)
    return *source[:axis], op.resized(source[axis], count, count), *source[axis + 1 :]


def _words(op: Call, codes: Dim, storage: str | None) -> Dim:
    word = dtypes.bits(storage) if storage else None
    if word is None:
        raise Unknown
    if "bits" in op.step.attributes:
        return ceil_div(codes * positive_attribute(op, "bits"), word)
    radix, group = positive_attribute(op, "radix"), positive_attribute(op, "group_size")
    if group > 63:
        op.fail("invalid-attribute", "a group of {group} codes of {op} does not fit 64 bits", group=group)
    return ceil_div(ceil_div(codes, group) * (radix**group - 1).bit_length(), word)
