"""The kernels of the fused normalisations, embeddings and activations."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import any_of, at_least, at_most, divisible, equal
from onnxlint.inference.dims import depends_on_inputs_only
from onnxlint.inference.ops._parameters import positive_attribute, require_shape, share
from onnxlint.inference.ops.attention import KIND
from onnxlint.inference.ops.indexing import require_in_range
from onnxlint.targets.onnxruntime.restrictions._contrib import (
    has_shape,
    is_among,
    kernel_of,
    require_attribute_among,
    require_one_of,
    require_rank,
    require_together,
    since,
)
from onnxlint.targets.onnxruntime.restrictions._kernels import CPU, CUDA, unsupported

_SPLIT_WIDTHS = (2560, 5120, 6144, 10240, 12288)


@kernel_of("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def skip_layer_normalization(op: Call) -> None:
    if not op.node.graph.live.isdisjoint(filter(None, op.node.outputs[1:3])):
        remedy = "compute the statistics in nodes of their own"
        unsupported(op, CUDA, "when `mean` or `inv_std_var` is used, as it never writes them", remedy)
    require_rank(op, 0, "the input", 2, 3)
    require_rank(op, 1, "the skip input", *((2,) if len(op.input(0).shape or ()) == 2 else (2, 3)))


@kernel_of("EmbedLayerNormalization")
def embed_layer_normalization(op: Call) -> None:
    if op.has(1):
        require_together(op, 1, 4)
        require_in_range(op, op.input(1), op.shape(4)[0], 0)
    if len(positions := op.shape(8)) == 2:
        batch, template = (
            op.shape(0)[0],
            "`position_ids` of {op} is for a batch of {left}, but the input has {right}",
        )
        op.require(
            is_among(positions[0], 1, batch), "shape-mismatch", template, left=positions[0], right=batch
        )


@kernel_of("FastGelu")
def fast_gelu(op: Call) -> None:
    fits = has_shape(op.shape(1), op.shape(0)[-1:])
    unsupported(op, CUDA, "with a bias that broadcasts", "add the bias before the node", unless=fits)


@kernel_of("BiasAdd", "BiasSplitGelu")
def bias_of_tokens(op: Call) -> None:
    require_rank(op, 0, "the input", 3)
    if op.node.op_type == "BiasSplitGelu":
        width, feature = op.shape(0)[2], "at a width of {size}, as it has only those of Stable Diffusion"
        unsupported(op, CUDA, feature, "leave it unfused", unless=is_among(width, *_SPLIT_WIDTHS), size=width)


@kernel_of("GroupNorm", "SkipGroupNorm")
def group_norm(op: Call) -> None:
    require_attribute_among(op, "activation", 0, 1)
    if not op.attribute("channels_last", 1):
        unsupported(op, CUDA, "with the channels first", "transpose to channels-last around the node")
    if op.input(1).dtype == "float16":
        unsupported(op, CUDA, "with a float16 scale and bias", "keep `gamma` and `beta` in float32")


@kernel_of("RotaryEmbedding")
def rotary_embedding(op: Call) -> None:
    heads, rotated = op.int_attribute("num_heads", 0), op.int_attribute("rotary_embedding_dim", 0)
    if rotated > 0 and heads == 0:
        op.fail(
            "invalid-attribute", "{op} needs `num_heads`, since `rotary_embedding_dim` is set", at_load=True
        )
    if min(heads, rotated) < 0:
        if since(op, 26):
            remedy = "leave it out, or set it to 0"
            unsupported(
                op, CPU, "with a negative `num_heads` or `rotary_embedding_dim`", remedy, at_load=True
            )
        return
    require_rank(op, 0, "the input", 3, 4)
    source, (rows, columns) = op.shape(0), op.shape(2)
    length = source[-2]
    if not op.attribute("is_packed_batching"):
        template = "index {index} of {op} is out of range for its {size} rotary positions"
        last = op.derived(length - 1, length)
        op.require(at_most(length, rows), "index-out-of-range", template, index=last, axis=0, size=rows)
        require_one_of(op, 1, "`position_ids`", (source[0], length), (1,), (), kind=KIND)
        if op.input(1).shape in ((), (1,)) and op.values(1) and depends_on_inputs_only(first := op.scalar(1)):
            # One number is the position of the first token.
            last = op.derived(first + length - 1, first, length)
            op.require(at_most(last, rows - 1), "index-out-of-range", template, index=last, axis=0, size=rows)
    if not since(op, 26):
        return
    width = source[-1]
    if len(source) == 3:
        if heads:
            width = share(op, width, heads, "heads", KIND)
        else:
            # The tables then give the head size.
            template = "{op} cannot divide {left} into heads of {right}, which is twice its tables' columns"
            op.require(divisible(width, 2 * columns), KIND, template, left=width, right=2 * columns)
            width = 2 * columns
    template = "{op} rotates {left} of a head's {right} entries"
    op.require(at_least(width, rotated), KIND, template, left=rotated, right=width)
    template = "the rotary tables of {op} have {left} columns, but it rotates {right} pairs"
    fits = any_of(equal(columns, width // 2), rotated > 0 and equal(columns, rotated // 2))
    op.require(fits, KIND, template, left=columns, right=(rotated or width) // 2)


@kernel_of("Inverse")
def inverse(op: Call) -> None:
    *_, rows, columns = op.shape_of_rank_at_least(0, 2)
    op.equal(rows, columns, "shape-mismatch", "{op} needs square matrices, but gets {left} by {right}")


@kernel_of("MRotaryEmbedding")
def multimodal_rotary_embedding(op: Call) -> None:
    require_attribute_among(op, "mrope_layout", 0, 1)
    require_rank(op, 0, "the input", 3, 4)
    source, (rows, columns) = op.shape(0), op.shape(2, rank=2)
    require_shape(op, 3, (rows, columns), "the sine table", KIND)
    remedy = (
        "give a position in time, height and width for each token; text repeats one position in all three"
    )
    require_one_of(op, 1, "`position_ids`", (3, source[0], source[-2]), kind=KIND, remedy=remedy)
    require_in_range(op, op.input(1), rows, 0)
    width = source[-1]
    if len(source) == 3:
        width = share(op, width, positive_attribute(op, "num_heads", 0), "heads", KIND)
    rotated = op.int_attribute("rotary_embedding_dim", 0) or width
    template = "{op} rotates {left} of a head's {right} entries"
    op.require(at_least(width, rotated), KIND, template, left=rotated, right=width)
    template = "the rotary tables of {op} have {left} columns, but it rotates {right} pairs"
    pairs = op.equal(columns, share(op, rotated, 2, "halves to rotate", KIND), KIND, template)
    sections = op.ints_attribute("mrope_section")
    template = "`mrope_section` of {op} is {sections}, but must share its {pairs} pairs among 3 axes"
    fits = len(sections) == 3 and min(sections) >= 0 and equal(sum(sections), pairs)
    op.require(fits, "invalid-attribute", template, sections=sections, pairs=pairs)
