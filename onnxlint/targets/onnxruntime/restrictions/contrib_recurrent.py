"""The kernels of linear attention, and of the convolutions and gates around it."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import at_least
from onnxlint.inference.dims import Dim, Shape, product
from onnxlint.inference.ops._parameters import (
    MISMATCH,
    positive_attribute,
    require_count,
    require_shape,
    share,
)
from onnxlint.inference.ops.attention import KIND, by_head
from onnxlint.inference.ops.fused_recurrent import (
    attention_state,
    convolution_state,
    delta_net_sizes,
    is_plain_convolution,
    packed_convolution_state,
)
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._contrib import (
    kernel_of,
    refuse_input,
    require_attribute_among,
    require_input,
    require_one_of,
    require_rank,
    require_sequences,
    require_together,
    require_word_among,
    returns,
    since,
)
from onnxlint.targets.onnxruntime.restrictions._kernels import CPU, unsupported

_DECAY, _BETA = 4, 5
_GATES_OF_RULE = {"linear": (), "gated": (_DECAY,), "delta": (_BETA,), "gated_delta": (_DECAY, _BETA)}
_MOST_KEPT_TOKENS = 8


@operator("LinearAttention")
@kernel_of("LinearAttention", "GatedDeltaNet")
def update_rule(op: Call) -> None:
    require_word_among(op, "update_rule", *_GATES_OF_RULE)
    for index in (_DECAY, _BETA):
        if index in _GATES_OF_RULE[op.attribute("update_rule", "gated_delta")]:
            require_input(op, index, "its `update_rule` reads it")
        elif op.step.operator != "com.microsoft.LinearAttention":
            refuse_input(op, index, "its `update_rule` does not read it")


@kernel_of("LinearAttention", "CausalConvWithState")
def state_window(op: Call) -> None:
    require_attribute_among(op, "state_window", *range(_MOST_KEPT_TOKENS + 1))
    if op.attribute("state_window"):
        unsupported(op, CPU, "with `state_window`", "export without a state window for the CPU", at_load=True)


@kernel_of("LinearAttention")
def linear_attention(op: Call) -> None:
    heads, groups = positive_attribute(op, "q_num_heads"), positive_attribute(op, "kv_num_heads")
    share(op, max(heads, groups), min(heads, groups), "groups of heads", KIND)
    batch, _, length, width = by_head(op, 0, heads)
    require_shape(op, 3, attention_state(op), "the past state", KIND)
    if "cuda" in op.providers and not since(op, 29):
        return  # That kernel does not look at the rest.
    require_shape(op, 1, (batch, length, None), "the key", KIND)
    require_shape(op, 2, (batch, length, None), "the value", KIND)
    _require_gates(op, batch, length, groups, width)
    key_heads = share(op, op.shape(1)[2], width, "entries for each key head", KIND)
    share(op, groups, key_heads, "groups of value heads", KIND)


@operator("LinearAttention")
def standard_gates(op: Call) -> None:
    """The function body broadcasts them, so only the loader minds."""
    if op.loader_knows_rank(0):
        batch, _, length, width = by_head(op, 0, positive_attribute(op, "q_num_heads"))
        groups = op.int_attribute("v_num_heads", 0) or positive_attribute(op, "kv_num_heads")
        _require_gates(op, batch, length, groups, width)


def _require_gates(op: Call, batch: Dim, length: Dim, groups: int, width: Dim) -> None:
    decays = dict.fromkeys((batch, length, size) for size in (groups, groups * width))
    require_one_of(op, _DECAY, "the decay", *decays, kind=KIND)
    rates = dict.fromkeys((batch, length, size) for size in (groups, 1))
    require_one_of(op, _BETA, "`beta`", *rates, kind=KIND)


@kernel_of("GatedDeltaNet")
def delta_net_modes(op: Call) -> None:
    require_word_among(op, "beta_activation", "none", "sigmoid")
    newer = ("softplus", "sigmoid", "kda") if since(op, 32) else ()
    require_word_among(op, "gate_activation", "none", "qwen", *newer)
    if op.attribute("gate_activation", "none") != "none":
        require_input(op, 7, "`gate_activation` is set")
        require_input(op, 8, "`gate_activation` is set")
    require_together(op, 1, 2)
    if not op.has(1):
        require_input(op, 6, "query, key and value are packed")
    if not op.has(3) and len(op.shape(0)) == 3:
        require_input(op, 6, "no `cu_seqlens` gives the batch size")


@kernel_of("GatedDeltaNet")
def delta_net(op: Call) -> None:
    require_rank(op, 0, "the query", *((3, 4) if op.has(1) else (2, 3)))
    tokens, key_heads, state = delta_net_sizes(op)
    batch, heads, _, key_width = state
    if op.has(3):
        require_sequences(op, 3)
    elif len(tokens) == 1:
        share(op, tokens[0], batch, "sequences of one length", KIND)
    _require_captures(op, 9, batch)
    share(op, heads, key_heads, "groups of value heads", KIND)
    remedy = (
        "lay the state out as [batch, value heads, value size, key size]; LinearAttention swaps the last two"
    )
    require_one_of(op, 6, "the initial state", state, kind=KIND, remedy=remedy)
    require_shape(op, 7, (heads,), "`a_log`")
    require_one_of(op, 8, "`dt_bias`", (heads,), (heads, key_width), (heads * key_width,))
    require_shape(op, 1, (*tokens, key_heads, key_width), "the key", KIND)
    require_shape(op, 2, (*tokens, None, None), "the value", KIND)
    require_one_of(op, _DECAY, "the decay", (*tokens, heads), (*tokens, heads, key_width), kind=KIND)
    require_shape(op, _BETA, (*tokens, heads), "`beta`", KIND)


def _require_captures(op: Call, index: int, batch: Dim) -> None:
    require_attribute_among(op, "state_update_capacity", *range(_MOST_KEPT_TOKENS + 1))
    if op.attribute("state_update_capacity"):
        require_input(op, index, "`state_update_capacity` is set")
        require_shape(op, index, (batch,), "`capture_count`", KIND)
    else:
        refuse_input(op, index, "`state_update_capacity` is 0")


@kernel_of("CausalConvWithState")
def causal_convolution(op: Call) -> None:
    require_word_among(op, "activation", "none", "silu", "swish")
    require_attribute_among(op, "ndim", 1)
    require_attribute_among(op, "channels_last", 0, 1)
    if is_plain_convolution(op):
        state, source = convolution_state(op), op.shape(0)
        channels = product(source[2:]) if op.attribute("channels_last") else source[1]
        _require_depthwise(op, channels, bias=2)
        _require_history(op, 3, state)


@kernel_of("VarlenCausalConvWithState")
def packed_causal_convolution(op: Call) -> None:
    require_word_among(op, "activation", "none", "silu", "swish")
    require_sequences(op, 2)
    batch, channels, _ = state = packed_convolution_state(op)
    tokens, template = op.shape(0, rank=2)[0], "{op} gets {left} tokens for {right} sequences"
    remedy = "give each sequence at least one token"
    op.require(at_least(tokens, batch), KIND, template, left=tokens, right=batch, remedy=remedy)
    _require_captures(op, 5, batch)
    _require_depthwise(op, channels, bias=3)
    _require_history(op, 4, state)


def _require_depthwise(op: Call, channels: Dim, bias: int) -> None:
    require_shape(op, 1, (channels, 1, None), "the weight")
    require_shape(op, bias, (channels,), "the bias")


def _require_history(op: Call, index: int, state: Shape) -> None:
    remedy = "keep the last (kernel size - 1) * dilation positions of each sequence and channel in the state"
    require_one_of(op, index, "the past state", state, remedy=remedy)


@kernel_of("LinearAttentionGate")
def attention_gate(op: Call) -> None:
    source = op.shape_of_rank_at_least(0, 1)
    require_count(op, 1, source[-1], "`dt_bias`")
    require_count(op, 2, source[-1], "`decay_scale`")
    if returns(op, 1):
        require_input(op, 3, "it returns `beta`")
        require_shape(op, 3, source, "`b`", "shape-mismatch")


@kernel_of("GatedRMSNorm")
def gated_normalization(op: Call) -> None:
    require_word_among(op, "activation", "silu", "swish", "sigmoid")
    source = op.shape_of_rank_at_least(0, 1)
    require_shape(op, 2, source, "the gate", "shape-mismatch")
    share(op, source[-1], product(op.shape(1)), "entries for each use of its scale", MISMATCH)


@kernel_of("GatedAdd")
def gated_add(op: Call) -> None:
    source = op.shape_of_rank_at_least(0, 1)
    require_shape(op, 1, source, "the gated input", "shape-mismatch")
    require_shape(op, 2, (*source[:-1], None if op.has(3) else 1), "the gate", "shape-mismatch")
