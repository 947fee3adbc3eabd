"""Linear attention in `com.microsoft`, and the convolutions and gates around it."""

from onnxlint.inference.call import Call
from onnxlint.inference.dims import Dim, Shape
from onnxlint.inference.facts import Facts
from onnxlint.inference.ops._parameters import positive_attribute, share
from onnxlint.inference.ops.attention import KIND, by_head
from onnxlint.inference.ops.fused import DOMAIN
from onnxlint.inference.registry import operator

_SLICING_ATTRIBUTES = ("input_channels", "input_channel_offset", "state_length", "state_update_capacity")


@operator("LinearAttention", domain=DOMAIN)
def linear_attention(op: Call) -> list[Facts | Shape | None]:
    op.dtypes[1] = op.input(3 if op.has(3) else 0).dtype
    heads, groups = positive_attribute(op, "q_num_heads"), positive_attribute(op, "kv_num_heads")
    batch, _, length, width = by_head(op, 2, groups)
    return [(batch, length, max(heads, groups) * width), op.input(3).shape or attention_state(op)]


def attention_state(op: Call) -> Shape:
    batch, _, _, key_width = by_head(op, 0, positive_attribute(op, "q_num_heads"))
    _, groups, _, value_width = by_head(op, 2, positive_attribute(op, "kv_num_heads"))
    return *_window(op), batch, groups, key_width, value_width


def _window(op: Call) -> Shape:
    """The leading axis of a state that is kept for each of the last few tokens."""
    return (positive_attribute(op, "state_window"),) if op.attribute("state_window") else ()


@operator("LinearAttentionGate", domain=DOMAIN)
def linear_attention_gate(op: Call) -> list[Shape]:
    return [op.shape(0)] * 2


@operator("GatedDeltaNet", domain=DOMAIN)
def gated_delta_net(op: Call) -> list[Facts | Shape | None]:
    op.dtypes[1] = op.dtypes[2] = "float32"
    tokens, key_heads, state = delta_net_sizes(op)
    batch, heads, value_width, key_width = state
    updates = None
    if (decay := op.input(4).shape) is not None or not op.has(4):
        decays = heads * key_width if len(decay or ()) > len(tokens) + 1 else heads
        each = decays + key_heads * key_width + heads * value_width
        updates = (batch, op.int_attribute("state_update_capacity", 0) * each)
    return [(*tokens, heads, value_width), state, updates]


def delta_net_sizes(op: Call) -> tuple[Shape, Dim, Shape]:
    """The one or two axes of the tokens, the heads of queries and keys, and the shape of the state."""
    batch, heads, value_width, key_width = op.shape(6, rank=4)
    if op.has(1) or op.has(2):
        *tokens, key_heads, key_width = op.shape_of_rank_at_least(0, 3)
        if op.input(2).shape is not None:
            heads, value_width = op.shape_of_rank_at_least(2, 3)[-2:]
    else:
        # Packed into one input, so only the state tells the sizes of the heads.
        *tokens, packed = op.shape_of_rank_at_least(0, 2)
        left = op.derived(packed - heads * value_width, packed)
        key_heads = share(op, left, 2 * key_width, "entries for each query head and its key", KIND)
    if op.has(3):
        batch = op.shape(3, rank=1)[0] - 1
    elif len(tokens) == 2:
        batch = tokens[0]
    return tuple(tokens), key_heads, (batch, heads, value_width, key_width)


@operator("CausalConvWithState", domain=DOMAIN)
def causal_convolution(op: Call) -> list[Facts | Shape | None]:
    state = op.input(3).shape
    if state is None and is_plain_convolution(op) and op.input(0).shape and op.input(1).shape:
        state = convolution_state(op)
    return [None if op.attribute("input_channels") else op.input(0).shape, state]


def is_plain_convolution(op: Call) -> bool:
    """Whether it runs along one axis, on all channels, with a state laid out as its input is."""
    has_own_layout = op.attribute("state_channels_last", -1) != -1
    return op.attribute("ndim", 1) == 1 and not (
        has_own_layout or any(map(op.attribute, _SLICING_ATTRIBUTES))
    )


def convolution_state(op: Call) -> Shape:
    if op.attribute("channels_last"):
        batch, _, *channels = op.shape_of_rank_at_least(0, 3)
        return *_window(op), batch, _history(op), *channels
    return *_window(op), *op.shape(0, rank=3)[:2], _history(op)


def _history(op: Call) -> Dim:
    return (op.shape(1, rank=3)[2] - 1) * positive_attribute(op, "dilation", 1)


@operator("VarlenCausalConvWithState", domain=DOMAIN)
def packed_causal_convolution(op: Call) -> list[Shape]:
    batch, channels, _ = state = packed_convolution_state(op)
    return [op.shape(0, rank=2), state, (batch, op.int_attribute("state_update_capacity", 0), channels)]


def packed_convolution_state(op: Call) -> Shape:
    return op.shape(2, rank=1)[0] - 1, op.shape(0, rank=2)[1], _history(op)
