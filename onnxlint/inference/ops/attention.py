"""Attention, rotary embeddings, and the caches and states of language models."""

from onnxlint.graph import Graph
from onnxlint.inference.call import Call
from onnxlint.inference.conditions import any_of, at_most, equal
from onnxlint.inference.dims import Dim, Shape
from onnxlint.inference.facts import Facts
from onnxlint.inference.ops._broadcasting import broadcast_to
from onnxlint.inference.ops._contents import whole_range
from onnxlint.inference.ops._parameters import positive_attribute, require_shape, share
from onnxlint.inference.ops.branches import subgraph
from onnxlint.inference.ops.elementwise import dtype_attribute
from onnxlint.inference.ops.indexing import require_in_range
from onnxlint.inference.registry import operator

KIND = "attention-shape-mismatch"


@operator("Attention")
def attention(op: Call) -> list[Shape]:
    is_packed = len(op.shape(0)) == 3
    query, key, value = _operands(op, is_packed)
    batch, heads, queries, _ = query
    keys = cached(op, 4, key, "the past key")
    values = cached(op, 5, value, "the past value")
    total = agree(op, keys[2], values[2], "the length of its keys and values")
    if mask := op.input(3).shape:
        broadcast_to(op, (*mask[:-1], 1), (batch, heads, queries, total), KIND, "the mask")
        # From opset 24 a shorter mask is padded.
        fits = any_of(equal(mask[-1], 1), (at_most if op.opset >= 24 else equal)(mask[-1], total))
        op.require(
            fits,
            KIND,
            "the mask of {op} covers {left} keys, but there are {right}",
            left=mask[-1],
            right=total,
        )
    require_shape(op, 6, (batch,), "`nonpad_kv_seqlen`", KIND)
    output = (batch, queries, heads * value[3]) if is_packed else (batch, heads, queries, value[3])
    return [output, keys, values, (batch, heads, queries, total)]


@operator("FlexAttention", domain="ai.onnx.preview")
def flex_attention(op: Call) -> Shape:
    query, key, value = _operands(op, False)
    precision = dtype_attribute(
        op, "softmax_precision", "float64" if op.input(0).dtype == "float64" else "float32"
    )
    for name in ("score_mod", "prob_mod"):
        if isinstance(op.attribute(name), Graph):
            op.run(subgraph(op, name, 1, 1), [Facts((*query[:3], key[2]), precision)])
    return *query[:3], value[3]


def _operands(op: Call, is_packed: bool) -> tuple[Shape, Shape, Shape]:
    """Query, key and value as [batch, heads, length, width]."""
    query, key, value = (
        by_head(op, index, positive_attribute(op, name, 0)) if is_packed else op.shape(index, rank=4)
        for index, name in enumerate(("q_num_heads", "kv_num_heads", "kv_num_heads"))
    )
    require_compatible(op, query, key, value)
    return query, key, value


def by_head(op: Call, index: int, heads: int) -> Shape:
    """An input of [batch, length, heads * width] as [batch, heads, length, width]."""
    batch, length, hidden = op.shape(index, rank=3)
    return batch, heads, length, share(op, hidden, heads, "heads", KIND)


def require_compatible(op: Call, query: Shape, key: Shape, value: Shape) -> None:
    agree(op, query[0], key[0], "the batch of its queries and keys")
    agree(op, query[0], value[0], "the batch of its queries and values")
    agree(op, key[1], value[1], "the heads of its keys and values")
    agree(op, key[2], value[2], "the length of its keys and values")
    agree(op, query[3], key[3], "the head size of its queries and keys")
    share(op, query[1], key[1], "groups of query heads", KIND)


def agree(op: Call, left: Dim, right: Dim, what: str) -> Dim:
    return op.equal(left, right, KIND, "{op} finds {left} and {right} for {what}", what=what)


def cached(op: Call, index: int, new: Shape, what: str) -> Shape:
    """The shape of a cache, if one is given, with the new keys or values appended."""
    if not op.has(index):
        return new
    require_shape(op, index, (*new[:2], None, new[3]), what, KIND)
    past = op.shape(index, rank=4)[2]
    return *new[:2], op.resized(past, past + new[2], new[2]), new[3]


@operator("RotaryEmbedding")
def rotary_embedding(op: Call) -> Shape:
    source = op.shape(0)
    batch, _, length, width = (
        by_head(op, 0, positive_attribute(op, "num_heads", 0)) if len(source) == 3 else op.shape(0, rank=4)
    )
    rotated = op.int_attribute("rotary_embedding_dim", 0) or width
    op.require(
        at_most(rotated, width),
        KIND,
        "{op} rotates {left} of a head's {right} entries",
        left=rotated,
        right=width,
    )
    table = (None, rotated // 2) if op.has(3) else (batch, length, rotated // 2)
    require_shape(op, 1, table, "the cosine table", KIND)
    require_shape(op, 2, op.input(1).shape or table, "the sine table", KIND)
    if op.has(3):
        require_shape(op, 3, (batch, length), "`position_ids`", KIND)
        require_in_range(op, op.input(3), op.shape(1, rank=2)[0], 0)
    return source


@operator("TensorScatter")
def tensor_scatter(op: Call) -> Shape:
    cache = op.shape(0)
    axis = op.axis(op.int_attribute("axis", -2), len(cache))
    require_shape(op, 1, (*cache[:axis], None, *cache[axis + 1 :]), "the update", KIND)
    length = op.shape(1, rank=len(cache))[axis]
    template = "{op} writes {left} positions into a cache of {right}"
    op.require(at_most(length, cache[axis]), KIND, template, left=length, right=cache[axis])
    require_shape(op, 2, cache[:1], "`write_indices`", KIND)
    if op.attribute("mode", "linear") == "linear" and (starts := whole_range(op, op.input(2))):
        end, template = starts.highest + length, "{op} writes up to position {left} in a cache of {right}"
        op.require(at_most(end, cache[axis]), KIND, template, left=end, right=cache[axis])
    return cache


@operator("LinearAttention")
def linear_attention(op: Call) -> list[Shape]:
    op.dtypes[1] = op.dtypes[2] = op.input(3 if op.has(3) else 0).dtype
    query_heads, key_heads = positive_attribute(op, "q_num_heads"), positive_attribute(op, "kv_num_heads")
    value_heads = positive_attribute(op, "v_num_heads") if op.attribute("v_num_heads") else key_heads
    batch, _, length, key_width = by_head(op, 0, query_heads)
    require_shape(op, 1, (batch, length, key_heads * key_width), "the key", KIND)
    require_shape(op, 2, (batch, length, None), "the value", KIND)
    value_width = by_head(op, 2, value_heads)[3]
    state = (value_heads, key_width, value_width)
    require_shape(op, 3, (batch, *state), "the past state", KIND)
    output = (batch, length, max(query_heads, value_heads) * value_width)
    return [output, (batch, *state), (batch, length, *state)]


@operator("CausalConvWithState")
def causal_convolution(op: Call) -> list[Shape]:
    batch, channels, _ = source = op.shape(0, rank=3)
    require_shape(op, 1, (channels, 1, None), "the weight")
    require_shape(op, 2, (channels,), "the bias")
    state = (batch, channels, (op.shape(1, rank=3)[2] - 1) * positive_attribute(op, "dilation", 1))
    require_shape(op, 3, state, "the past state")
    return [source, state]
