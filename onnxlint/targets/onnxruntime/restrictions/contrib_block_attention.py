"""The kernels of SparseAttention and PagedAttention, which write into a cache that the caller binds."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import at_most, divisible
from onnxlint.inference.dims import Dim, ceil_div, depends_on_inputs_only
from onnxlint.inference.ops._parameters import positive_attribute, require_count, require_shape, share
from onnxlint.inference.ops.attention import KIND
from onnxlint.inference.ops.fused_attention import grouped_heads, paged_tokens
from onnxlint.targets.onnxruntime.restrictions._contrib import (
    is_among,
    kernel_of,
    refuse_input,
    require_input,
    require_one_of,
    require_sequences,
    require_together,
    require_word_among,
    since,
)
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CUDA, unsupported
from onnxlint.targets.onnxruntime.restrictions.contrib_grouped_attention import require_head_size

_KEY, _VALUE, _KEYS, _VALUES = range(1, 5)
_ROWS, _COLUMNS, _TOTAL, _KEY_LENGTHS, _SPARSE_COSINES = range(5, 10)
_OFFSETS, _PAST_LENGTHS, _PAGES, _PAGED_COSINES = range(5, 9)
_SLOTS, _SINK, _QUERY_NORM, _KEY_NORM, _KEY_SCALE, _VALUE_SCALE, _METADATA = range(10, 17)
_PAGE_SIZES = tuple(2**power for power in range(4, 21))
_LATENT = "`kv_cache_layout` is LATENT"


def _require_tables(op: Call, width: Dim, cosines: int, *, are_read: bool) -> None:
    if op.attribute("do_rotary") == 1:
        require_input(op, cosines, "`do_rotary` is set")
    if are_read:
        require_together(op, cosines, cosines + 1)
        if table := op.input(cosines).shape:
            counts_rows = op.node.op_type == "SparseAttention" or since(op, 31)
            require_shape(
                op, cosines + 1, (table[0] if counts_rows else None, *table[1:]), "the sine table", KIND
            )
    require_head_size(op, width, cosines if are_read else None)


@kernel_of("SparseAttention")
def sparse_inputs(op: Call) -> None:
    require_together(op, _KEY, _VALUE)
    batch, length, width = grouped_heads(op)
    require_shape(op, _KEY, (batch, length, None), "the key", KIND)
    require_shape(
        op, _KEYS, (batch, positive_attribute(op, "kv_num_heads"), None, width), "the past key", KIND
    )
    require_shape(op, _VALUES, op.shape(_KEYS, rank=4), "the past value", KIND)
    require_one_of(op, _TOTAL, "`total_sequence_length`", (), (1,))
    if since(op, 26):
        require_shape(op, _KEY_LENGTHS, (batch,), "`key_total_sequence_lengths`", KIND)
    size, remedy = (
        op.int_attribute("sparse_block_size"),
        "use GroupQueryAttention, with the pattern as its bias",
    )
    feature = "with a head size of {size} and blocks of {block}; it takes 128 and 64"
    unsupported(op, CUDA, feature, remedy, unless=size == 64 and is_among(width, 128), size=width, block=size)
    _require_tables(op, width, _SPARSE_COSINES, are_read=op.attribute("do_rotary") == 1)


@kernel_of("SparseAttention")
def sparse_pattern(op: Call) -> None:
    """Each layout is a square matrix of blocks, in compressed rows."""
    layouts, offsets = op.shape(_ROWS, rank=2)
    share(op, positive_attribute(op, "num_heads"), layouts, "layouts", KIND)
    require_shape(op, _COLUMNS, (layouts, None), "`block_col_indices`", KIND)
    blocks, listed = offsets - 1, op.shape(_COLUMNS, rank=2)[1]
    template = "`block_col_indices` of {op} lists {left} blocks, but a layout has {right}"
    remedy = "build `block_row_indices` and `block_col_indices` from the same block mask"
    square = blocks * blocks
    op.require(at_most(listed, square), KIND, template, left=listed, right=square, remedy=remedy)
    total = op.scalar(_TOTAL)
    if not depends_on_inputs_only(total):
        return
    covered = blocks * op.int_attribute("sparse_block_size")
    template = "the total length of {op} is {left}, but its block layout covers {right}"
    remedy = "build the block layout for the longest sequence"
    op.require(at_most(total, covered), KIND, template, left=total, right=covered, remedy=remedy)
    room, template = (
        op.shape(_KEYS, rank=4)[2],
        "the total length of {op} is {left}, but its cache holds {right}",
    )
    remedy = "this cache does not grow: allocate it at full length, and bind each present output to its past"
    op.require(at_most(total, room), KIND, template, left=total, right=room, remedy=remedy)
    if op.attribute("do_rotary") == 1:
        template = "index {index} of {op} is out of range for its {size} rotary positions"
        size, last = op.shape_of_rank_at_least(_SPARSE_COSINES, 1)[0], op.derived(total - 1, total)
        op.require(at_most(total, size), "index-out-of-range", template, index=last, axis=0, size=size)


@kernel_of("PagedAttention")
def paged_layout(op: Call) -> None:
    require_word_among(op, "kv_cache_layout", "SEPARATE", "LATENT")
    heads, groups = positive_attribute(op, "num_heads"), positive_attribute(op, "kv_num_heads")
    share(op, heads, groups, "groups of query heads", KIND)
    is_latent = op.attribute("kv_cache_layout") == "LATENT"
    if is_latent:
        require_input(op, _KEY, _LATENT)
        for index in (_VALUE, _VALUES, _SINK, _QUERY_NORM, _KEY_NORM, _VALUE_SCALE):
            refuse_input(op, index, _LATENT)
        if groups != 1:
            op.fail(
                "invalid-attribute",
                "`kv_num_heads` of {op} is {value}, but must be 1, since " + _LATENT,
                value=groups,
            )
    else:
        require_together(op, _KEY, _VALUE)
        require_input(op, _VALUES, "`kv_cache_layout` is not LATENT")
    tokens, width = paged_tokens(op)
    require_shape(op, _KEY, (tokens, groups * width), "the key", KIND)
    require_shape(op, _VALUE, (tokens, groups * width), "the value", KIND)
    if narrow := op.int_attribute("v_head_size", 0):
        may_differ = is_latent and op.attribute("scale") is not None
        fits = narrow > 0 and (at_most(narrow, width) if may_differ else is_among(width, narrow))
        template = "`v_head_size` of {op} is {left} for heads of {right}; only a LATENT cache with `scale` takes less"
        op.require(fits, "invalid-attribute", template, left=narrow, right=width)
    _require_tables(op, width, _PAGED_COSINES, are_read=op.has(_PAGED_COSINES) or op.has(_PAGED_COSINES + 1))


@kernel_of("PagedAttention")
def pages(op: Call) -> None:
    groups, (_, width) = positive_attribute(op, "kv_num_heads"), paged_tokens(op)
    cache = op.shape(_KEYS, rank=4)
    if dtype := op.input(_KEYS).dtype:
        stored = ceil_div(width, 2) if dtype == "uint8" else width
        remedy = "lay the cache out as [pages, tokens of a page, key heads, head size]"
        require_one_of(op, _KEYS, "the key cache", (*cache[:2], groups, stored), kind=KIND, remedy=remedy)
    require_shape(op, _VALUES, cache, "the value cache", KIND)
    size, feature = cache[1], "with pages of {size} tokens"
    if not since(op, 29):
        remedy = "use a multiple of 256, or deploy onnxruntime 1.29 or later"
        unsupported(op, BOTH, feature, remedy, unless=divisible(size, 256), size=size)
    elif op.holds(at_most(size, _PAGE_SIZES[-1])):
        # An axis without bounds is left alone: exports keep it dynamic, and the server picks one size.
        fits = is_among(size, *_PAGE_SIZES)
        unsupported(op, BOTH, feature, "use a power of two from 16 up", unless=fits, size=size)


@kernel_of("PagedAttention")
def paged_sequences(op: Call) -> None:
    batch = require_sequences(op, _OFFSETS)
    require_shape(op, _PAGES, (batch, None), "`block_table`", KIND)
    if not since(op, 29):
        return
    require_shape(op, _PAST_LENGTHS, (batch,), "`past_seqlens`", KIND)
    require_one_of(op, _METADATA, "`attention_metadata`", (2,), (3,), kind=KIND)
    require_shape(op, _SINK, (positive_attribute(op, "num_heads"),), "`head_sink`")
    require_together(op, _QUERY_NORM, _KEY_NORM)
    tokens, width = paged_tokens(op)
    require_shape(op, _SLOTS, (tokens,), "`slot_mapping`", KIND)
    require_shape(op, _QUERY_NORM, (width,), "`q_norm_weight`")
    require_shape(op, _KEY_NORM, (width,), "`k_norm_weight`")


@kernel_of("PagedAttention")
def quantized_pages(op: Call) -> None:
    for side, cache, scale in ("k", _KEYS, _KEY_SCALE), ("v", _VALUES, _VALUE_SCALE):
        name, dtype = f"{side}_quant_type", op.input(cache).dtype
        if not op.has(cache) or dtype is None:
            continue
        mode = op.attribute(name, "NONE").upper()
        if (mode == "NONE") != (dtype in ("float16", "bfloat16")):
            template = "`{name}` of {op} is `{value}`, but its cache is {dtype}"
            op.fail("invalid-attribute", template, name=name, value=mode, dtype=dtype)
        if mode == "NONE":
            refuse_input(op, scale, "its cache is not quantized")
            continue
        require_input(op, scale, "its cache is quantized")
        if mode in ("PER_TENSOR", "PER_CHANNEL"):
            count = (
                1 if mode == "PER_TENSOR" else positive_attribute(op, "kv_num_heads") * paged_tokens(op)[1]
            )
            require_count(op, scale, count, f"`{side}_scale`", "quantization-axis-mismatch")
