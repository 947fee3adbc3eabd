"""The attention and embedding operators of `com.microsoft`."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import all_of, any_of, at_most, equal
from onnxlint.inference.dims import Dim, Shape
from onnxlint.inference.facts import Facts
from onnxlint.inference.ops._broadcasting import broadcast_to
from onnxlint.inference.ops._parameters import positive_attribute, require_shape, share
from onnxlint.inference.ops.attention import KIND, agree, by_head, cached, require_compatible
from onnxlint.inference.ops.fused import DOMAIN
from onnxlint.inference.ops.indexing import require_in_range
from onnxlint.inference.ops.matrices import matrix_product
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Roles, Scale, Trait


@operator("Attention", domain=DOMAIN, roles=Roles(weights=(1, 2)))
@operator(
    "QAttention",
    domain=DOMAIN,
    traits=Trait.QUANTIZED,
    roles=Roles(scales=(Scale(3, 0, False), Scale(4, 1, False))),
)
@operator("DecoderMaskedSelfAttention", domain=DOMAIN)
def attention(op: Call) -> list[Shape]:
    """Self-attention that includes the projection to queries, keys and values."""
    is_quantized = op.node.op_type == "QAttention"
    mask_index, past_index = (5, 8) if is_quantized else (3, 4)
    op.dtypes[0] = op.dtypes[1] = op.input(2 if is_quantized else 0).dtype
    heads = positive_attribute(op, "num_heads")
    batch, length, merged = matrix_product(op, op.shape(0, rank=3), op.shape(1, rank=2))
    require_shape(op, 2, (merged,), "the bias")
    key_hidden, value_hidden = hidden_sizes(op, merged)
    width = share(op, key_hidden, heads, "heads", KIND)
    present = (2, batch, heads, length, width)
    if op.has(past_index):
        require_shape(op, past_index, (2, batch, heads, None, width), "the past state", KIND)
        past = op.shape(past_index, rank=5)[3]
        shares_buffer = op.attribute("past_present_share_buffer")
        present = (2, batch, heads, past if shares_buffer else op.resized(past, past + length, length), width)
    mask = op.input(mask_index).shape
    if not op.attribute("past_present_share_buffer"):
        if mask and len(mask) == 2:
            # A mask of one column is ignored.
            fits = any_of(equal(mask[1], 1), all_of(equal(mask[0], batch), equal(mask[1], present[3])))
            template = "the mask of {op} is {found}, but must be {expected}"
            op.require(
                fits, KIND, template, found=mask, expected=(batch, present[3]), left=mask[1], right=present[3]
            )
        else:
            _require_mask(op, mask_index, batch, length, present[3])
        if not is_quantized:
            _require_bias(op, (batch, heads, length, present[3]))
    return [(batch, length, value_hidden), present]


def _require_mask(op: Call, index: int, batch: Dim, queries: Dim, keys: Dim) -> None:
    rank = len(op.input(index).shape or ())
    if rank in (2, 3):
        require_shape(op, index, (batch, keys) if rank == 2 else (batch, queries, keys), "the mask", KIND)


def _require_bias(op: Call, scores: Shape) -> None:
    require_shape(op, 5, (None, None, *scores[2:]), "the attention bias", KIND)
    if bias := op.input(5).shape:
        broadcast_to(op, bias, scores, KIND, "the attention bias")


def hidden_sizes(op: Call, merged: Dim) -> tuple[Dim, Dim]:
    """The widths of the keys and of the values within a merged projection."""
    sizes = op.ints_attribute("qkv_hidden_sizes", ())
    if not sizes:
        third = share(op, merged, 3, "projections", KIND)
        return third, third
    if len(sizes) != 3:
        op.fail(
            "invalid-attribute", "`qkv_hidden_sizes` of {op} is {sizes}, but needs 3 entries", sizes=sizes
        )
    agree(op, merged, sum(sizes), "the width of its weight and the sum of `qkv_hidden_sizes`")
    return sizes[1], sizes[2]


@operator("MultiHeadAttention", domain=DOMAIN)
def multi_head_attention(op: Call) -> list[Shape]:
    query, key, value = _unpacked(op, positive_attribute(op, "num_heads"))
    require_compatible(op, query, key, value)
    batch, heads, length, _ = query
    output = (batch, length, heads * value[3])
    op.dtypes[3] = None
    if op.has(8):
        # The cache is a buffer of fixed size, and this input says how much of it is filled.
        return [output, op.shape(6, rank=4), op.shape(7, rank=4)]
    if len(op.input(1).shape or ()) == 4:
        return [output]
    keys = cached(op, 6, key, "the past key")
    values = cached(op, 7, (*value[:3], key[3]), "the past value") if op.has(7) else value
    scores = (batch, heads, length, keys[2])
    _require_mask(op, 4, batch, length, keys[2])
    _require_bias(op, scores)
    return [output, keys, (*values[:3], value[3]), scores]


def _unpacked(op: Call, heads: int) -> tuple[Shape, Shape, Shape]:
    """Query, key and value as [batch, heads, length, width], however the inputs pack them."""
    if not op.has(1):
        batch, length, *packed = op.shape_of_rank_at_least(0, 3)
        width = packed[-1] if len(packed) > 1 else share(op, packed[0], 3 * heads, "heads", KIND)
        return ((batch, heads, length, width),) * 3
    query, key = by_head(op, 0, heads), op.shape(1)
    if len(key) == 5:
        return query, *((key[0], key[2], key[1], key[4]),) * 2
    if len(key) == 4:
        return query, key, op.shape(2, rank=4)
    return query, by_head(op, 1, heads), by_head(op, 2, heads)


@operator("DecoderMaskedMultiHeadAttention", domain=DOMAIN)
def decoder_masked_attention(op: Call) -> list[Facts | Shape | None]:
    op.dtypes[3] = None
    batch, length, hidden = op.shape(0, rank=3)
    output = (batch, length, hidden if op.has(1) else share(op, hidden, 3, "projections", KIND))
    return [output, op.input(5).shape, op.input(6).shape]


def grouped_heads(op: Call) -> tuple[Dim, Dim, Dim]:
    """The batch, the new tokens and the head size, where query heads share keys and values."""
    heads, groups = positive_attribute(op, "num_heads"), positive_attribute(op, "kv_num_heads")
    share(op, heads, groups, "groups of query heads", KIND)
    batch, _, length, width = by_head(op, 0, heads if op.has(1) else heads + 2 * groups)
    require_shape(op, 1, (batch, None, groups * width), "the key", KIND)
    if key := op.input(1).shape:
        require_shape(op, 2, key, "the value", KIND)
    return batch, length, width


@operator("SparseAttention", domain=DOMAIN)
def sparse_attention(op: Call) -> list[Facts | Shape | None]:
    op.dtypes[1] = op.dtypes[2] = op.input(3).dtype
    batch, length, width = grouped_heads(op)
    return [
        (batch, length, positive_attribute(op, "num_heads") * width),
        op.input(3).shape,
        op.input(4).shape,
    ]


@operator("GroupQueryAttention", domain=DOMAIN)
def group_query_attention(op: Call) -> list[Facts | Shape | None]:
    op.dtypes[1] = op.dtypes[2] = op.input(3 if op.has(3) else 0).dtype
    batch, length, width = grouped_heads(op)
    heads, groups = positive_attribute(op, "num_heads"), positive_attribute(op, "kv_num_heads")
    if table := op.input(7).shape:
        require_shape(op, 8, table, "the sine table", KIND)
    output = (batch, length, heads * width)
    if op.attribute("sliding_window_cache"):
        return [output, op.input(3).shape, op.input(4).shape]
    total, stored_width = op.bounds.maximum(op.scalar(6), 0), width
    if op.attribute("do_rotary") and (table := op.input(7).shape):
        template = "index {index} of {op} is out of range for its {size} rotary positions"
        last = op.derived(total - 1, total)
        op.require(
            at_most(total, table[0]), "index-out-of-range", template, index=last, axis=0, size=table[0]
        )
    present = total
    if op.has(3):
        # A quantized cache may pack two values into a byte.
        expected = (
            batch,
            groups,
            None,
            None if op.attribute("kv_cache_bit_width") else _cached_width(op, width),
        )
        require_shape(op, 3, expected, "the past key", KIND)
        _, _, past, stored_width = cache = op.shape(3, rank=4)
        require_shape(op, 4, cache, "the past value", KIND)
        present = op.resized(past, op.bounds.maximum(past, total), total)
    return [output, *[(batch, groups, present, stored_width)] * 2, (batch, heads, length, total)]


def _cached_width(op: Call, width: Dim) -> Dim:
    """The head size, without its origin if the cache leaves that axis dynamic.

    Exports do so to take quantized caches too. The Reshape that gave the queries their width did not bake it in.
    """
    cache = op.input(3).shape
    return int(width) if isinstance(width, int) and cache and not isinstance(cache[-1], int) else width


@operator("PagedAttention", domain=DOMAIN)
def paged_attention(op: Call) -> list[Facts | Shape | None]:
    op.dtypes[1] = op.dtypes[2] = op.input(3).dtype
    tokens, width = paged_tokens(op)
    hidden = positive_attribute(op, "num_heads") * (op.int_attribute("v_head_size", 0) or width)
    return [(tokens, hidden), op.input(3).shape, op.input(4).shape]


def paged_tokens(op: Call) -> tuple[Dim, Dim]:
    """The tokens of all sequences, and the head size."""
    heads, groups = positive_attribute(op, "num_heads"), positive_attribute(op, "kv_num_heads")
    tokens, hidden = op.shape(0, rank=2)
    return tokens, share(op, hidden, heads if op.has(1) else heads + 2 * groups, "heads", KIND)


@operator("PackedAttention", domain=DOMAIN)
def packed_attention(op: Call) -> Shape:
    tokens, merged = matrix_product(op, op.shape(0, rank=2), op.shape(1, rank=2))
    return tokens, hidden_sizes(op, merged)[1]


@operator("PackedMultiHeadAttention", domain=DOMAIN)
def packed_multi_head_attention(op: Call) -> Shape:
    query = op.shape_of_rank_at_least(0, 2)
    return query[0], query[1] * query[3] if len(query) == 4 else op.shape(2, rank=2)[1]


@operator("RemovePadding", domain=DOMAIN)
def remove_padding(op: Call) -> list[Shape]:
    op.dtypes.update(dict.fromkeys((1, 2, 3), "int32"))
    batch, length, hidden = op.shape(0, rank=3)
    return [(op.data_size(batch * length), hidden), (batch, length), (batch + 1,), (1,)]


@operator("RestorePadding", domain=DOMAIN)
def restore_padding(op: Call) -> Shape:
    return *op.shape(1, rank=2), op.shape(0, rank=2)[1]


@operator("RotaryEmbedding", "MRotaryEmbedding", "LongformerAttention", "NGramRepeatBlock", domain=DOMAIN)
def same_shape(op: Call) -> Shape:
    index = int(op.node.op_type == "NGramRepeatBlock")
    op.dtypes[0] = op.input(index).dtype
    if op.node.op_type == "RotaryEmbedding":
        _require_rotary_tables(op)
    return op.shape(index)


def _require_rotary_tables(op: Call) -> None:
    source, table = op.shape_of_rank_at_least(0, 3), op.shape(2, rank=2)
    require_shape(op, 3, table, "the sine table", KIND)
    if len(op.input(1).shape or ()) >= 2 and not op.attribute("is_packed_batching"):
        require_shape(op, 1, (source[0], source[-2]), "`position_ids`", KIND)
        require_in_range(op, op.input(1), table[0], 0)


@operator("GemmaRotaryEmbedding", domain=DOMAIN)
def gemma_rotary_embedding(op: Call) -> list[Shape]:
    op.dtypes[0] = op.dtypes[1] = op.input(1).dtype
    return [op.shape(1)] * 2


@operator("RelativePositionBias", domain=DOMAIN)
def relative_position_bias(op: Call) -> Shape:
    return 1, op.shape(0, rank=2)[1], op.scalar(1), op.scalar(2)


@operator("GatedRelativePositionBias", domain=DOMAIN)
def gated_relative_position_bias(op: Call) -> Shape:
    batch, length = op.shape(6, rank=2) if op.has(6) else op.shape(0, rank=3)[:2]
    return batch, positive_attribute(op, "num_heads"), length, length


@operator("EmbedLayerNormalization", domain=DOMAIN, roles=Roles(weights=(2, 3, 4, 5, 6)))
@operator("QEmbedLayerNormalization", domain=DOMAIN)
def embed_layer_normalization(op: Call) -> list[Shape]:
    is_quantized = op.node.op_type.startswith("Q")
    op.dtypes[0] = op.dtypes[2] = "float32" if is_quantized else op.input(2).dtype
    batch, length = tokens = op.shape(0, rank=2)
    words, hidden = op.shape(2, rank=2)
    require_shape(op, 1, tokens, "`segment_ids`", "shape-mismatch")
    require_shape(op, 7, tokens, "the mask", "shape-mismatch")
    require_shape(op, 3, (None, hidden), "the position embedding")
    require_shape(op, 4, (None, hidden), "the segment embedding")
    require_shape(op, 5, (hidden,), "the scale")
    require_shape(op, 6, (hidden,), "the bias")
    require_in_range(op, op.input(0), words, 0)
    positions = op.shape(3, rank=2)[0]
    if op.has(8) and not is_quantized:
        further = (None for _ in (op.input(8).shape or ())[2:])
        require_shape(op, 8, (None, length, *further), "`position_ids`", "shape-mismatch")
        require_in_range(op, op.input(8), positions, 0)
    else:
        template = "index {index} of {op} is out of range for its {size} positions"
        last = op.derived(length - 1, length)
        op.require(
            at_most(length, positions), "index-out-of-range", template, index=last, axis=0, size=positions
        )
    return [(batch, length, hidden), (batch,), (batch, length, hidden)]


@operator("BeamSearch", "WhisperBeamSearch", "GreedySearch", "Sampling", domain=DOMAIN)
def generate(op: Call) -> list[Shape]:
    op.dtypes.update({0: "int32", **dict.fromkeys(range(1, 5))})
    batch = op.shape_of_rank_at_least(0, 2)[0]
    if "Beam" not in op.node.op_type:
        return [(batch, op.scalar(1))]
    return [(batch, op.scalar(4), op.scalar(1)), (batch, op.scalar(4))]
