"""The kernels of Attention and MultiHeadAttention in `com.microsoft`, and of their variants."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import at_most, equal
from onnxlint.inference.dims import Dim, Shape
from onnxlint.inference.ops._parameters import positive_attribute, require_shape, share
from onnxlint.inference.ops.attention import KIND, agree
from onnxlint.inference.ops.fused_attention import hidden_sizes
from onnxlint.targets.onnxruntime.restrictions._contrib import (
    is_among,
    kernel_of,
    require_one_of,
    require_rank,
    require_together,
    returns,
    since,
)
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CPU, CUDA, unsupported

_UNPACK = "pass query, key and value as three inputs; in onnxruntime's optimizer, turn packing off"
_RETURN_PRESENT = "give the node its present outputs, even if nothing reads them"


@kernel_of("Attention")
def attention_modes(op: Call) -> None:
    if op.has(4) and op.has(5):
        remedy = "project first, and use MultiHeadAttention, which takes both"
        unsupported(op, BOTH, "with both `past` and an attention bias", remedy)
    if op.has(4) and not returns(op, 1):
        unsupported(op, CPU, "with `past` but no `present` output", _RETURN_PRESENT)
    if op.has(4) and op.attribute("past_present_share_buffer"):
        _require_past_length(op, 6)
    if op.attribute("do_rotary") == 1 and since(op, 17):
        unsupported(op, CPU, "with `do_rotary`", "use RotaryEmbedding and MultiHeadAttention instead")


@kernel_of("Attention", "PackedAttention")
def projection(op: Call) -> None:
    heads, merged = positive_attribute(op, "num_heads"), op.shape(1)[-1]
    require_shape(op, 2, (merged,), "the bias")
    key, value = hidden_sizes(op, merged)
    agree(op, merged - key - value, key, "the width of its queries and keys")
    width, value_width = share(op, key, heads, "heads", KIND), share(op, value, heads, "heads", KIND)
    if op.attribute("do_rotary") == 1:
        rotated = op.attribute("rotary_embedding_dim") or width
        remedy = "use RotaryEmbedding and MultiHeadAttention instead"
        feature = "rotating {size} entries of a head; it takes 32, 64 or 128"
        unsupported(op, CUDA, feature, remedy, unless=is_among(rotated, 32, 64, 128), size=rotated)
        feature = "with `do_rotary` and values of another width than the keys"
        unsupported(op, CUDA, feature, remedy, unless=equal(width, value_width))


@kernel_of("Attention", "QAttention")
def mask_index(op: Call) -> None:
    index = 5 if op.node.op_type == "QAttention" else 3
    require_rank(op, index, "the mask", 1, 2, 3, 4)
    mask, batch = op.shape(index), op.shape(0)[0]
    if len(mask) == 1:
        require_one_of(op, index, "the mask", (batch,), (2 * batch,), (3 * batch + 2,), kind=KIND)
    elif len(mask) == 2:
        template = "the mask of {op} is for a batch of {left}, but the input has {right}"
        op.require(is_among(mask[0], 1, batch), KIND, template, left=mask[0], right=batch)
    elif len(mask) == 4:
        require_shape(op, index, (batch, 1, mask[3], mask[3]), "the mask", KIND)
        if op.attribute("unidirectional") == 1:
            unsupported(op, BOTH, "with `unidirectional` and a mask of rank 4", "unset `unidirectional`")
        unsupported(op, CPU, "with a mask of rank 4", "pass a mask of [batch, queries, keys]")


@kernel_of("QAttention")
def quantized_projection(op: Call) -> None:
    require_one_of(op, 3, "the input's scale", (), (1,))
    require_one_of(op, 6, "the input's zero point", (), (1,))
    if since(op, 27):
        require_one_of(op, 4, "the weight's scale", (), (1,), op.shape(1)[-1:])
        require_one_of(op, 7, "the weight's zero point", (), (1,), op.shape(1)[-1:])


@kernel_of("MultiHeadAttention")
def multi_head_attention(op: Call) -> None:
    require_together(op, 6, 7)
    require_rank(op, 4, "the mask", 1, 2, 3)
    if op.has(6) and not returns(op, 1):
        unsupported(op, CUDA, "with a past but no present outputs", _RETURN_PRESENT)
    if not op.has(1):
        require_rank(op, 0, "the query, given without a key,", 5)
        unsupported(op, CPU, "with query, key and value packed into one input", _UNPACK)
    elif not op.has(2):
        require_rank(op, 1, "the key, given without a value,", 5)
        unsupported(op, CPU, "with key and value packed into one input", _UNPACK)
        if op.has(3):
            unsupported(op, CUDA, "with a bias and packed keys and values", _UNPACK)
    if not (op.has(1) and op.has(2)) and (op.has(6) or returns(op, 1)):
        unsupported(op, CUDA, "with packed inputs and a cache", _UNPACK)
    batch, length, keys, width, value_width = _sizes(op)
    heads = positive_attribute(op, "num_heads")
    if since(op, 19):
        require_shape(op, 3, (heads * (2 * width + value_width),), "the bias")
    require_shape(op, 6, (batch, heads, None, width), "the past key", KIND)
    mask = op.shape(4)
    if len(mask) == 1:
        require_one_of(op, 4, "the mask", (batch,), (3 * batch + 2,), kind=KIND)
    elif not op.has(6):
        require_shape(op, 4, (batch, length, keys) if len(mask) == 3 else (batch, keys), "the mask", KIND)


def _sizes(op: Call) -> tuple[Dim, Dim, Dim, Dim, Dim]:
    """The batch, the queries, the new keys, and the head sizes of keys and of values."""
    heads, query = positive_attribute(op, "num_heads"), op.shape(0)
    if not op.has(1):
        require_shape(op, 0, (None, None, heads, 3, None), "the packed query", KIND)
        return query[0], query[1], query[1], query[4], query[4]
    batch, length, hidden = op.shape(0, rank=3)
    width, key = share(op, hidden, heads, "heads", KIND), op.shape(1)
    if not op.has(2):
        require_shape(op, 1, (batch, None, heads, 2, width), "the packed key", KIND)
        return batch, length, key[1], width, width
    require_rank(op, 1, "the key", 3, 4)
    if len(key) == 4:
        require_shape(op, 1, (batch, heads, None, width), "the key", KIND)
        require_shape(op, 2, key if since(op, 19) else (*key[:3], None), "the value", KIND)
        return batch, length, key[2], width, width
    require_shape(op, 1, (batch, None, hidden), "the key", KIND)
    require_shape(op, 2, (batch, key[1], None), "the value", KIND)
    return batch, length, key[1], width, share(op, op.shape(2)[2], heads, "heads", KIND)


@kernel_of("DecoderMaskedMultiHeadAttention")
def decoder_masked_attention(op: Call) -> None:
    heads = positive_attribute(op, "num_heads")
    require_together(op, 1, 2)
    require_together(op, 5, 6)
    if op.has(5):
        if not op.attribute("past_present_share_buffer"):
            remedy = "set it, or use MultiHeadAttention"
            unsupported(op, BOTH, "with a past but without `past_present_share_buffer`", remedy)
        _require_past_length(op, 7)
    batch, length, hidden = op.shape(0, rank=3)
    feature, remedy = "on {size} tokens at once", "use MultiHeadAttention for the prompt"
    unsupported(op, BOTH, feature, remedy, unless=equal(length, 1), size=length)
    require_shape(op, 3, (batch, None), "the mask", KIND)
    if op.has(1):
        _, _, keys, width, value_width = _sizes(op)
        agree(op, width, value_width, "the head size of its keys and values")
        past = op.scalar(7) if op.has(5) else 0
        if isinstance(past, int):
            require_shape(op, 3, (batch, past + keys), "the mask", KIND)
    else:
        unsupported(op, CPU, "with query, key and value packed into one input", _UNPACK)
        width = share(op, hidden, 3 * heads, "heads", KIND)
    feature = "with a head size of {size}; it takes 32, 64 or 128"
    unsupported(op, CUDA, feature, "use MultiHeadAttention", unless=is_among(width, 32, 64, 128), size=width)
    require_shape(op, 5, (batch, heads, None, width), "the past key", KIND)
    require_shape(op, 6, op.shape(5), "the past value", KIND)


def _require_past_length(op: Call, index: int) -> None:
    if not op.has(index):
        template = "{op} needs `past_sequence_length`, since `past_present_share_buffer` is set"
        op.fail("wrong-arity", template, side="input")
    require_one_of(op, index, "`past_sequence_length`", (), (1,))


@kernel_of("PackedAttention", "PackedMultiHeadAttention")
def packed_tokens(op: Call) -> None:
    offsets = 3 if op.node.op_type == "PackedAttention" else 4
    heads = positive_attribute(op, "num_heads")
    batch, length = op.shape(offsets, rank=2)
    require_shape(op, offsets + 1, (batch + 1,), "`cumulative_sequence_length`", KIND)
    biases: list[Shape] = [(b, h, length, length) for b in (batch, 1) for h in (heads, 1)]
    require_one_of(op, offsets + 2, "the attention bias", *dict.fromkeys(biases), kind=KIND)
    if since(op, 32):
        tokens, template = op.shape(0)[0], "{op} gets {left} tokens, but `token_offset` has room for {right}"
        op.require(at_most(tokens, batch * length), KIND, template, left=tokens, right=batch * length)


@kernel_of("PackedMultiHeadAttention")
def packed_multi_head_attention(op: Call) -> None:
    heads = positive_attribute(op, "num_heads")
    require_together(op, 1, 2)
    if op.has(1):
        tokens, hidden = query = op.shape(0, rank=2)
        share(op, hidden, heads, "heads", KIND)
        require_shape(op, 1, query, "the key", KIND)
        require_shape(op, 2, (tokens, None), "the value", KIND)
        merged = 2 * hidden + op.shape(2)[1]
    else:
        require_shape(op, 0, (None, heads, 3, None), "the packed query", KIND)
        merged = 3 * heads * op.shape(0)[3]
    require_shape(op, 3, (merged,), "the bias")
