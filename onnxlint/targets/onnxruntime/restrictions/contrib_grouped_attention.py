"""The kernels of GroupQueryAttention, and the lengths that they take."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import any_of, at_least, at_most, divisible, equal
from onnxlint.inference.dims import Dim, depends_on_inputs_only
from onnxlint.inference.ops._parameters import positive_attribute, require_count, require_shape
from onnxlint.inference.ops.attention import KIND
from onnxlint.targets.onnxruntime.restrictions._contrib import (
    is_among,
    kernel_of,
    require_input,
    require_one_of,
    require_together,
    returns,
    since,
)
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CUDA, unsupported

_QUERY, _KEY, _VALUE, _PAST_KEY, _PAST_VALUE, _LAST_POSITIONS, _TOTAL, _COSINES, _SINES = range(9)
_POSITIONS, _BIAS, _SINK, _QUERY_LENGTHS = 9, 10, 11, 16
_USE_PLAIN = "use MultiHeadAttention, or the standard Attention"


@kernel_of("GroupQueryAttention")
def modes(op: Call) -> None:
    for pair in (_KEY, _VALUE), (_PAST_KEY, _PAST_VALUE), (_COSINES, _SINES):
        require_together(op, *pair)
    if op.attribute("do_rotary") == 1 and not op.has(_COSINES):
        op.fail(
            "wrong-arity", "{op} needs `cos_cache` and `sin_cache`, since `do_rotary` is set", side="input"
        )
    if bool(op.attribute("qk_output")) != returns(op, 3):
        op.fail("invalid-attribute", "{op} needs `qk_output` and its output `output_qk` together")
    if op.attribute("qk_output"):
        unsupported(op, CUDA, "with `qk_output`", "leave the scores out of a model for the GPU")
    if not (returns(op, 1) and returns(op, 2)):
        unsupported(op, CUDA, "without its present outputs", "name them, even if nothing reads them")
    if op.has(_BIAS) and (op.has(_SINK) or op.attribute("smooth_softmax") == 1):
        unsupported(op, CUDA, "with an attention bias and a head sink or smooth softmax", "drop the bias")
    require_one_of(op, _TOTAL, "`total_sequence_length`", (), (1,))
    require_shape(op, _SINK, (positive_attribute(op, "num_heads"),), "`head_sink`")


@kernel_of("GroupQueryAttention")
def head_size(op: Call) -> None:
    heads, groups = positive_attribute(op, "num_heads"), positive_attribute(op, "kv_num_heads")
    width = op.shape(_QUERY)[2] // (heads if op.has(_KEY) else heads + 2 * groups)
    require_head_size(op, width, _COSINES if op.has(_COSINES) else None)


def require_head_size(op: Call, width: Dim, cosines: int | None) -> None:
    """`cosines` is the input with the rotary table, if the kernel looks at it."""
    step = 8 if cosines is None else 16
    feature = "with a head size of {size}, which is no multiple of {step}"
    unsupported(op, BOTH, feature, _USE_PLAIN, unless=divisible(width, step), size=width, step=step)
    if cosines is not None and len(table := op.shape(cosines)) > 1:
        feature = "with rotary tables of {left} columns; it takes at most half a head, {right}"
        remedy = "keep the first half of each row; tables for `rotate_half` repeat it"
        unsupported(
            op, BOTH, feature, remedy, unless=at_most(table[1], width // 2), left=table[1], right=width // 2
        )
        feature = "with rotary tables of {size} columns, which is no multiple of 8"
        remedy = "rotate with RotaryEmbedding before the node, and unset `do_rotary`"
        unsupported(op, BOTH, feature, remedy, unless=divisible(table[1], 8), size=table[1])


@kernel_of("GroupQueryAttention")
def per_token_inputs(op: Call) -> None:
    batch, length, _ = op.shape(_QUERY)
    if since(op, 26):
        if op.input(_LAST_POSITIONS).shape == ():
            require_shape(op, _LAST_POSITIONS, (batch,), "`seqlens_k`", KIND)
        require_count(op, _LAST_POSITIONS, batch, "`seqlens_k`", KIND)
    if key := op.input(_KEY).shape:
        # Layers that share another's cache append nothing to it.
        fits = is_among(key[1], length, 0 if op.has(_PAST_KEY) else length)
        op.require(fits, KIND, "{op} gets {left} queries, but {right} new keys", left=length, right=key[1])
    if len(positions := op.input(_POSITIONS).shape or ()) == 2:
        require_shape(op, _POSITIONS, (batch, None), "`position_ids`", KIND)
        template = "`position_ids` of {op} covers {left} tokens, but there are {right}"
        op.require(at_least(positions[1], length), KIND, template, left=positions[1], right=length)
    if op.input(_BIAS).shape is not None:
        require_shape(op, _BIAS, (None, None, length, _total(op)), "the attention bias", KIND)
        bias, heads = op.shape(_BIAS), positive_attribute(op, "num_heads")
        forms = [(b, h, *bias[2:]) for b in (batch, 1) for h in (heads, 1)]
        require_one_of(op, _BIAS, "the attention bias", *dict.fromkeys(forms), kind=KIND)


@kernel_of("GroupQueryAttention")
def lengths(op: Call) -> None:
    """The cache either grows by the new tokens, or is a buffer with room for all of them."""
    batch, length, _ = op.shape(_QUERY)
    total = _total(op)
    if total is None or op.has(_QUERY_LENGTHS) or op.attribute("sliding_window_cache"):
        return
    new = op.shape(_KEY)[1] if op.has(_KEY) else length
    past = op.shape(_PAST_KEY)[2] if op.has(_PAST_KEY) else 0
    if since(op, 31):
        template = (
            "the total length of {op} is {left}, but must be past + new, {right}, or fit a cache of {past}"
        )
        fits = any_of(equal(total, past + new), at_most(total, past))
        op.require(fits, KIND, template, left=total, right=op.derived(past + new, past, new), past=past)
        template = "the total length of {op} is {left}, but it gets {right} new tokens"
        op.require(at_least(total, new), KIND, template, left=total, right=new)
    if op.has(_COSINES):
        template = "index {index} of {op} is out of range for its {size} rotary positions"
        size, last = op.shape(_COSINES)[0], op.derived(total - 1, total)
        op.require(at_most(total, size), "index-out-of-range", template, index=last, axis=0, size=size)
    if since(op, 20):
        feature = "on a batch of {batch} with {size} new tokens after a past"
        remedy = "feed one sequence at a time, or one token at a time"
        fits = any_of(at_most(batch, 1), at_most(length, 1), equal(length, total))
        unsupported(op, BOTH, feature, remedy, unless=fits, batch=batch, size=length)


@kernel_of("GroupQueryAttention")
def sliding_cache(op: Call) -> None:
    if op.attribute("sliding_window_cache") == 1:
        require_input(op, _PAST_KEY, "`sliding_window_cache` is set")
        room, window = op.shape(_PAST_KEY, rank=4)[2], positive_attribute(op, "local_window_size", -1)
        template = "the sliding cache of {op} holds {left} tokens, but its window is {right}"
        remedy = "allocate this cache for `local_window_size` tokens; it does not grow"
        op.require(at_least(room, window), KIND, template, left=room, right=window, remedy=remedy)


def _total(op: Call) -> Dim | None:
    """The total length, where sizes decide it. One that the caller feeds as a value is the caller's to get right."""
    total = op.scalar(_TOTAL)
    return total if depends_on_inputs_only(total) else None
