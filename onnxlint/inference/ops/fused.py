"""What onnxruntime's optimizer and quantizer emit in `com.microsoft`, attention aside.

Without the target's schema for one, an output has the type of input 0 unless `op.dtypes` says otherwise.
"""

from collections.abc import Callable

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import equal
from onnxlint.inference.dims import Shape, ceil_div, product
from onnxlint.inference.facts import Facts
from onnxlint.inference.ops import convolution, indexing, matrices, quantization, reductions, slicing, vision
from onnxlint.inference.ops._broadcasting import broadcast
from onnxlint.inference.ops._parameters import (
    MISMATCH,
    positive_attribute,
    require_count,
    require_shape,
    share,
)
from onnxlint.inference.ops.elementwise import dtype_attribute
from onnxlint.inference.registry import Outputs, operator
from onnxlint.inference.traits import BINARY_SCALES, UNARY_SCALES, Roles, Scale, Trait

DOMAIN = "com.microsoft"

_LIKE_STANDARD = {
    "DequantizeLinear": quantization.dequantize,
    "FusedGemm": matrices.gemm,
    "GatherND": indexing.gather_nd,
    "QuantizeLinear": quantization.quantize,
    "Trilu": matrices.trilu,
}


@operator(
    "QuantizeLinear",
    domain=DOMAIN,
    traits=Trait.QUANTIZED | Trait.DISCRETE,
    roles=Roles(scales=(Scale(1, None),)),
)
@operator("DequantizeLinear", domain=DOMAIN, traits=Trait.QUANTIZED, roles=Roles(scales=(Scale(1, 0),)))
@operator("FusedGemm", domain=DOMAIN, traits=Trait.PRODUCT | Trait.LAYER, roles=Roles(weights=(1,)))
@operator("GatherND", "Trilu", domain=DOMAIN, traits=Trait.PICKS)
def like_standard(op: Call) -> Outputs:
    return _LIKE_STANDARD[op.node.op_type](op)


@operator("GridSample", domain=DOMAIN)
def grid_sample(op: Call) -> Outputs:
    op.dtypes[0] = op.input(0).dtype
    return vision.grid_sample(op)


@operator(
    "QLinearLeakyRelu",
    "QLinearSigmoid",
    "QLinearSoftmax",
    domain=DOMAIN,
    traits=Trait.QUANTIZED,
    roles=Roles(scales=UNARY_SCALES),
)
@operator("Gelu QuickGelu BiasSoftmax Inverse GatedAdd GatedRMSNorm", domain=DOMAIN)
def same_shape(op: Call) -> Shape:
    return op.shape(0)


@operator("BiasGelu", "FastGelu", domain=DOMAIN, roles=Roles(weights=(1,)))
@operator("BiasAdd", "BiasSplitGelu", domain=DOMAIN)
def with_bias(op: Call) -> Shape:
    if op.node.op_type == "FastGelu" and op.input(0).dtype != "float32":
        # The CPU has no kernel for other types, and runs the function body, whose Add broadcasts.
        return broadcast(op, op.shape(0), op.shape(1)) if op.has(1) else op.shape(0)
    *leading, width = source = op.shape_of_rank_at_least(0, 1)
    require_shape(op, 1, (width,), "the bias")
    require_shape(op, 2, source, "the skip input", "shape-mismatch")
    return (
        (*leading, share(op, width, 2, "halves", "shape-mismatch")) if "Split" in op.node.op_type else source
    )


@operator("BiasDropout", domain=DOMAIN, traits=Trait.RANDOM)
def bias_dropout(op: Call) -> list[Shape]:
    op.dtypes[1] = "bool"
    return [op.shape(0)] * 2


@operator("MurmurHash3", domain=DOMAIN)
def murmur_hash(op: Call) -> Shape:
    op.dtypes[0] = "uint32" if op.attribute("positive", 1) else "int32"
    return op.shape(0)


# Normalisation


@operator("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=DOMAIN, traits=Trait.LAYER)
def skip_layer_normalization(op: Call) -> Outputs:
    op.dtypes[1] = op.dtypes[2] = "float32"
    source, skip = op.shape_of_rank_at_least(0, 2), op.input(1).shape
    if skip is not None:
        # The skip input may lack the batch axis, or have one that divides the input's.
        require_shape(op, 1, (*(None for _ in skip[:-2]), *source[-2:]), "the skip input", "shape-mismatch")
    for index in range(2, len(op.inputs)):
        require_shape(op, index, source[-1:], "the scale" if index == 2 else "the bias")
    return [source, *[(*source[:-1], 1)] * 2, source]


@operator("GroupNorm", "SkipGroupNorm", domain=DOMAIN)
def group_norm(op: Call) -> list[Shape]:
    source = op.shape(0, rank=4)
    channels = source[3 if op.attribute("channels_last", 1) else 1]
    share(op, channels, positive_attribute(op, "groups"), "groups of channels", MISMATCH)
    require_shape(op, 1, (channels,), "the scale")
    require_shape(op, 2, (channels,), "the bias")
    return [source, source]


# Matrix products


@operator("FusedMatMul", domain=DOMAIN, traits=Trait.PRODUCT | Trait.LAYER, roles=Roles(weights=(1,)))
@operator(
    "TransposeMatMul", "FusedMatMulActivation", domain=DOMAIN, traits=Trait.PRODUCT, roles=Roles(weights=(1,))
)
def fused_matmul(op: Call) -> Shape:
    def operand(index: int, letter: str) -> Shape:
        shape = op.shape(index)
        if op.attribute(f"transBatch{letter}") and len(shape) > 2:
            shape = (*shape[1:-1], shape[0], shape[-1])
        return (*shape[:-2], *shape[-2:][::-1]) if op.attribute(f"trans{letter}") else shape

    return matrices.matrix_product(op, operand(0, "A"), operand(1, "B"))


@operator("GemmFastGelu", domain=DOMAIN)
def gemm_fast_gelu(op: Call) -> Shape:
    return _plus_bias(op, matrices.matrix_product(op, op.shape(0), op.shape(1)), 2)


@operator("GemmFloat8", domain=DOMAIN)
def gemm_float8(op: Call) -> Shape:
    op.dtypes[0] = dtype_attribute(op, "dtype", "float32")
    return matrices.general_product(op, 0, 1, 2)


@operator(
    "QGemm",
    domain=DOMAIN,
    traits=Trait.PRODUCT | Trait.QUANTIZED,
    roles=Roles(weights=(3,), scales=(*BINARY_SCALES[:2], Scale(7, None))),
)
def quantized_gemm(op: Call) -> Shape:
    op.dtypes[0] = op.input(8).dtype if op.has(8) else "float32"
    shape = matrices.general_product(op, 0, 3, 6)
    quantization.require_per_tensor(op, 1, 2, 7, 8)
    require_count(op, 4, shape[1], "the weight's scale", quantization.KIND, or_one=True)
    return shape


@operator(
    "DynamicQuantizeMatMul",
    domain=DOMAIN,
    traits=Trait.PRODUCT | Trait.QUANTIZED,
    roles=Roles(weights=(1,), scales=(Scale(2, 1),)),
)
def dynamic_quantize_matmul(op: Call) -> Shape:
    return _plus_bias(op, quantization.quantized_product(op, 1, 3), 4)


@operator(
    "MatMulIntegerToFloat",
    domain=DOMAIN,
    traits=Trait.PRODUCT | Trait.QUANTIZED,
    roles=Roles(weights=(1,), scales=(Scale(2, 0, False), Scale(3, 1, False))),
)
def matmul_integer_to_float(op: Call) -> Shape:
    op.dtypes[0] = op.input(2).dtype
    return _plus_bias(op, quantization.quantized_product(op, 1, 5), 6)


@operator("MatMulInteger16", domain=DOMAIN)
def matmul_integer16(op: Call) -> Shape:
    op.dtypes[0] = "uint32" if op.input(0).dtype == op.input(1).dtype == "uint16" else "int32"
    return matrices.matrix_product(op, op.shape(0), op.shape(1))


@operator(
    "MatMulNBits",
    domain=DOMAIN,
    traits=Trait.PRODUCT | Trait.QUANTIZED,
    roles=Roles(weights=(1,), scales=(Scale(2, 1, False),)),
)
@operator("MatMulBnb4", domain=DOMAIN)
def matmul_packed(op: Call) -> Shape:
    rows, columns = (op.derived(positive_attribute(op, name)) for name in "KN")
    if op.node.op_type == "MatMulBnb4":
        weight = (rows, columns) if op.attribute("transB", 1) else (columns, rows)
        return matrices.matrix_product(op, op.shape(0), weight)
    blocks = ceil_div(rows, positive_attribute(op, "block_size"))
    if not omits_projection(op):
        require_count(op, 2, columns * blocks, "the scale", quantization.KIND)
    return _plus_bias(op, matrices.matrix_product(op, op.shape(0), (rows, columns)), 5)


def omits_projection(op: Call) -> bool:
    """Whether the weight of MatMulNBits may be empty, as an adapter's default is. Its scales are then not read."""
    return any(op.holds(equal(size, 0)) is not False for size in op.input(1).shape or ())


@operator("MoE", "QMoE", domain=DOMAIN)
def mixture_of_experts(op: Call) -> Shape:
    source = op.shape_of_rank_at_least(0, 2)
    template = "the router of {op} scores {left} tokens, but the input has {right}"
    remedy = "reshape the router's logits to [-1, experts], with a row for each token"
    if (router := op.input(1).shape) is not None:
        if len(router) != 2:
            mismatch = "the router of {op} has rank {found}, but must have rank {expected}"
            op.fail("rank-mismatch", mismatch, index=1, found=len(router), expected=2, remedy=remedy)
        tokens = op.derived(product(source[:-1]), *source[:-1])
        op.equal(router[0], tokens, "shape-mismatch", template, remedy=remedy)
    return source


@operator("CDist", domain=DOMAIN)
def pairwise_distances(op: Call) -> Shape:
    return matrices.matrix_product(op, op.shape(0, rank=2), op.shape(1, rank=2)[::-1])


def _plus_bias(op: Call, shape: Shape, index: int) -> Shape:
    if shape:
        require_count(op, index, shape[-1], "the bias")
    return shape


# Convolutions and pools


@operator("FusedConv", domain=DOMAIN, traits=Trait.CONVOLVES | Trait.LAYER, roles=Roles(weights=(1,)))
@operator("NhwcConv", "NhwcFusedConv", domain=DOMAIN)
def fused_conv(op: Call) -> Shape:
    if op.node.op_type == "NhwcConv":
        # Its weight is channels-last too.
        filters, *kernel, width = op.shape_of_rank_at_least(1, 3)
        return _in_layout(
            op, lambda source: convolution.convolved_with(op, source, (filters, width, *kernel), 2)
        )
    shape = _in_layout(op, lambda source: convolution.convolved(op, source, 1, 2))
    require_shape(op, 3, shape, "the added input", "shape-mismatch")
    return shape


@operator("QLinearConv", domain=DOMAIN, traits=Trait.QUANTIZED, roles=Roles(scales=BINARY_SCALES))
def qlinear_conv(op: Call) -> Shape:
    op.dtypes[0] = op.input(7).dtype
    return _in_layout(op, lambda source: quantization.quantized_convolution(op, source))


@operator("QLinearAveragePool", domain=DOMAIN, traits=Trait.QUANTIZED, roles=Roles(scales=UNARY_SCALES))
@operator("NhwcMaxPool", "MaxpoolWithMask", domain=DOMAIN)
def pool(op: Call) -> Shape:
    return _in_layout(op, lambda source: convolution.pooled(op, source))


@operator("QLinearGlobalAveragePool", domain=DOMAIN, traits=Trait.QUANTIZED, roles=Roles(scales=UNARY_SCALES))
def global_pool(op: Call) -> Shape:
    op.shape_of_rank_at_least(0, 3)
    return _in_layout(op, lambda source: (*source[:2], *(1 for _ in source[2:])))


def _in_layout(op: Call, channels_first: Callable[[Shape], Shape]) -> Shape:
    source = op.shape_of_rank_at_least(0, 2)
    if not op.attribute("channels_last", op.node.op_type.startswith("Nhwc")):
        return channels_first(source)
    batch, channels, *space = channels_first((source[0], source[-1], *source[1:-1]))
    return batch, *space, channels


# The rest of the quantizer's operators


@operator(
    "QLinearAdd", "QLinearMul", domain=DOMAIN, traits=Trait.QUANTIZED, roles=Roles(scales=BINARY_SCALES)
)
def qlinear_binary(op: Call) -> Shape:
    quantization.require_per_tensor(op, 1, 2, 4, 5, 6, 7)
    return broadcast(op, op.shape(0), op.shape(3))


@operator(
    "QLinearWhere",
    domain=DOMAIN,
    traits=Trait.QUANTIZED,
    roles=Roles(scales=(Scale(2, 1), Scale(5, 4), Scale(7, None))),
)
def qlinear_where(op: Call) -> Shape:
    op.dtypes[0] = op.input(1).dtype
    return broadcast(op, op.shape(0), op.shape(1), op.shape(4))


@operator("QLinearConcat", domain=DOMAIN, traits=Trait.QUANTIZED)
def qlinear_concat(op: Call) -> Shape:
    # Its scales depend on how many inputs it has.
    op.step.roles = Roles(scales=(Scale(0, None), *(Scale(i + 1, i) for i in range(2, len(op.inputs), 3))))
    op.dtypes[0] = op.input(1).dtype
    shapes = [op.shape(index) for index in range(2, len(op.inputs), 3)]
    if not shapes:
        raise Unknown
    return slicing.concatenated(op, shapes, op.int_attribute("axis"))[0]


@operator(
    "GatherBlockQuantized", domain=DOMAIN, traits=Trait.QUANTIZED, roles=Roles(scales=(Scale(2, 0, False),))
)
def gather_block_quantized(op: Call) -> Shape:
    op.dtypes[0] = op.input(2).dtype
    data = list(op.shape_of_rank_at_least(0, 1))
    if op.input(0).dtype == "uint8":
        data[-1] = op.resized(data[-1], data[-1] * (8 // positive_attribute(op, "bits", 4)))
    axis = op.axis(op.int_attribute("gather_axis", 0), len(data))
    return *data[:axis], *op.shape(1), *data[axis + 1 :]


@operator("ExpandDims", domain=DOMAIN)
def expand_dims(op: Call) -> Shape:
    source = op.shape(0)
    axis = op.axis(op.number(op.scalar(1)), len(source) + 1)
    return *source[:axis], 1, *source[axis:]


# Retired from the specification, but onnxruntime still runs them.
@operator("Affine", "ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh")
def retired(op: Call) -> Shape:
    return op.shape(0)


@operator("MemcpyFromHost", "MemcpyToHost")
def copy(op: Call) -> Facts:
    return op.input(0)


@operator("QLinearReduceMean", domain=DOMAIN, traits=Trait.QUANTIZED, roles=Roles(scales=UNARY_SCALES))
def qlinear_reduce_mean(op: Call) -> Shape:
    source = op.shape(0)
    axes = {op.axis(axis, len(source)) for axis in op.ints_attribute("axes")} or set(range(len(source)))
    return reductions.reduced_shape(source, axes, op.int_attribute("keepdims", 1))
