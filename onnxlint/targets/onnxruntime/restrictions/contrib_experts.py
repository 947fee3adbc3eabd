"""The kernels of MoE and QMoE. Their layouts were unified in release 1.23, and are checked from there on."""

from typing import Any, NamedTuple

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import any_of, at_most, equal
from onnxlint.inference.dims import Shape, ceil_div
from onnxlint.inference.ops._parameters import MISMATCH, positive_attribute
from onnxlint.inference.ops.quantization import KIND
from onnxlint.targets.onnxruntime.restrictions._contrib import (
    has_shape,
    is_among,
    kernel_of,
    refuse_input,
    require_attribute_among,
    require_input,
    require_one_of,
    require_rank,
    require_word_among,
    since,
)
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CPU, CUDA, unsupported


class _Inputs(NamedTuple):
    """Where the tensors of one projection are among the node's inputs."""

    name: str
    weight: int
    bias: int
    scale: int | None = None
    zero_point: int | None = None


_PROJECTIONS = {
    "MoE": (_Inputs("fc1", 2, 3), _Inputs("fc2", 4, 5), _Inputs("fc3", 6, 7)),
    "QMoE": (_Inputs("fc1", 2, 4, 3, 11), _Inputs("fc2", 5, 7, 6, 12), _Inputs("fc3", 8, 10, 9, 13)),
}
_FIRST_SCALE, _ZERO_POINTS, _ROUTER_WEIGHTS = 3, (11, 12, 13), 14
# Each with its first release.
_ACTIVATIONS = {"relu": 0, "gelu": 0, "silu": 0, "identity": 0, "swiglu": 23, "relu2": 32, "geglu": 32}
_BITS = {2: 26, 3: 32, 4: 0, 8: 0}
_GATED = ("swiglu", "geglu")
_FUSE = 'interleave the gate and up rows in fc1, with `activation_type` "swiglu" and `swiglu_fusion` 1'


@kernel_of("MoE", "QMoE")
def activation(op: Call) -> None:
    require_word_among(
        op, "activation_type", *(name for name, first in _ACTIVATIONS.items() if since(op, first))
    )
    name, fusion = op.attribute("activation_type"), op.int_attribute("swiglu_fusion", 0)
    if name in ("relu2", "geglu"):
        remedy = "run it on CUDA, or export the experts as standard operators"
        unsupported(op, CPU, "with the activation `{name}`", remedy, at_load=True, name=name)
    elif name == "swiglu" and fusion != 1 and since(op, 23 if op.node.op_type == "MoE" else 25):
        unsupported(op, CPU, "with `swiglu_fusion` = {value}", _FUSE, at_load=True, value=fusion)
    if _has_third(op) and since(op, 23):
        cuda_lacks_it = op.node.op_type == "QMoE" and _is_integer(op) and since(op, 27)
        unsupported(op, BOTH if cuda_lacks_it else CPU, "with separate fc3 weights", _FUSE)
    if op.attribute("swiglu_limit_after_activation"):
        unsupported(op, CPU, "with `swiglu_limit_after_activation`", "run it on CUDA", at_load=True)
    if not since(op, 27):
        return
    if fusion not in ((1, 2) if name == "geglu" else (0, 1, 2) if name == "swiglu" else (0,)):
        feature = "with the activation `{name}` and `swiglu_fusion` = {value}"
        remedy = "set it to 1 (interleaved) or 2 (concatenated) for a gated activation, and to 0 for others"
        unsupported(op, CUDA, feature, remedy, at_load=True, name=name or "relu", value=fusion)


@kernel_of("MoE", "QMoE")
def routing(op: Call) -> None:
    require_rank(op, 0, "the input", 2, 3)
    count, (tokens, experts) = op.int_attribute("k", 1), op.shape(1, rank=2)
    if op.attribute("use_sparse_mixer") == 1:
        if count != 2:
            template = "`k` of {op} is {value}, but must be 2, since `use_sparse_mixer` is set"
            op.fail("invalid-attribute", template, at_load=True, value=count)
        if op.node.op_type == "MoE":
            feature = "with `use_sparse_mixer` and {size} experts"
            fits, remedy = is_among(experts, 8, 16), "unset it; it takes 8 or 16 experts"
            unsupported(op, CUDA, feature, remedy, unless=fits, is_recent=True, size=experts)
    if since(op, 29):
        template = "{op} picks {left} of its {right} experts"
        remedy = "set `k` to the number of experts for each token (`num_experts_per_tok`)"
        fits = count >= 1 and at_most(count, experts)
        op.require(fits, "invalid-argument", template, left=count, right=experts, remedy=remedy)
    require_one_of(op, _ROUTER_WEIGHTS, "`router_weights`", (tokens, experts), kind="shape-mismatch")


@kernel_of("QMoE")
def quantization(op: Call) -> None:
    known = [bits for bits, first in _BITS.items() if since(op, first)]
    for prefix in ("", "fc1_", "fc2_", "fc3_"):
        require_attribute_among(op, f"{prefix}expert_weight_bits", *known)
    if not _is_integer(op):
        has_small_scales = op.input(_FIRST_SCALE).dtype in ("float8e8m0", "float8e4m3fn")
        if has_small_scales and op.attribute("weights_prepacked") != 1 and since(op, 32):
            remedy = "export the model for the CPU, with integer weights"
            unsupported(op, CPU, "with 4-bit floats that are laid out for CUDA", remedy)
        return
    widths, size = _widths(op), op.int_attribute("block_size", 0)
    if 3 in widths:
        _require_three_bit_profile(op)
        return
    if len(widths) > 1:
        unsupported(op, CPU, "with projections of different bits", "quantize all of them to the same bits")
    if size > 0 and (size < 16 or size & (size - 1)):
        remedy = "quantize in blocks of a power of two from 16 up"
        unsupported(op, CPU, "with blocks of {size}", remedy, at_load=True, size=size)
    if size > 0 and since(op, 24) and not since(op, 27):
        remedy = "quantize with one scale for each row, or deploy onnxruntime 1.27 or later"
        unsupported(op, CUDA, "with blocks of {size}", remedy, size=size)
    if widths in ({4}, {8}) and size < 32 and any(map(op.has, _ZERO_POINTS)):
        remedy = "quantize symmetrically, or in blocks of 32 or more"
        unsupported(op, CUDA, "with zero points, unless it has blocks of 32 or more", remedy, is_recent=True)


def _require_three_bit_profile(op: Call) -> None:
    needed = {"activation_type": "swiglu", "swiglu_fusion": 1, "weights_prepacked": 0}
    for name, value in needed.items():
        if op.attribute(name) != value:
            template = "`{name}` of {op} must be {value}, since its weights have 3 bits"
            op.fail("invalid-attribute", template, at_load=True, name=name, value=value)
    positive_attribute(op, "block_size", 0)
    require_attribute_among(op, "block_size", 32, 64, 128)


@kernel_of("MoE", "QMoE")
def weights(op: Call) -> None:
    is_gated = op.attribute("activation_type") in _GATED
    # Releases differ on whether such a node's fc1 holds the gate too.
    is_ambiguous = is_gated and (_has_third(op) or not op.attribute("swiglu_fusion")) and not since(op, 32)
    if is_ambiguous or not since(op, 23):
        return
    first, second, third = _PROJECTIONS[op.node.op_type]
    if not op.has(third.weight):
        for index in filter(None, (third.bias, third.scale, third.zero_point)):
            refuse_input(op, index, "it has no `fc3_experts_weights`")
    experts = op.shape(first.weight, rank=3)[0]
    template = "the router of {op} scores {left} experts, but its weights hold {right}"
    remedy = "give the router one logit for each expert"
    op.equal(op.shape(1, rank=2)[1], experts, MISMATCH, template, remedy=remedy)
    hidden, inner, transposed = _sizes(op, second)
    _require_whole_tiles(op, hidden, inner)
    halves = 2 if is_gated and not _has_third(op) else 1
    for inputs, rows, columns in (
        (first, halves * inner, hidden),
        (second, hidden, inner),
        (third, inner, hidden),
    ):
        _require_weight(op, inputs, (experts, rows, columns), transposed)
        remedy = "give each expert a bias for each row of that projection"
        require_one_of(op, inputs.bias, f"the {inputs.name} bias", (experts, rows), remedy=remedy)
        if inputs.scale and op.has(inputs.weight) and _is_integer(op):
            _require_scales(op, inputs, (experts, rows, columns))


def _sizes(op: Call, second: _Inputs) -> tuple[int, int, tuple[bool, ...]]:
    """The hidden and the inner width, and whether the weights may be [experts, in, out], as older ones are."""
    found, hidden, bits = op.shape(second.weight, rank=3), op.shape(0)[-1], _bits(op, second)
    template = "the fc2 weight of {op} is {found}, which does not give the input's width of {size}"
    remedy = _layout_remedy(op)
    fits = any_of(equal(found[1], hidden), equal(found[2] * 8, hidden * bits))
    op.require(fits, MISMATCH, template, index=second.weight, found=found, size=hidden, remedy=remedy)
    hidden, rows, columns = op.number(hidden), op.number(found[1]), op.number(found[2]) * 8 // bits
    if rows != hidden:
        return hidden, rows, (True,)
    return hidden, columns, (False, True) if columns == hidden else (False,)


def _require_whole_tiles(op: Call, hidden: int, inner: int) -> None:
    feature = "with widths of {hidden} and {inner}"
    if op.node.op_type == "MoE":
        fits, remedy = min(hidden, inner) >= 16, "pad both to at least 16"
    elif _is_integer(op) and _widths(op) in ({4}, {8}):
        fits, remedy = hidden % 64 == inner % 64 == 0, "pad both to multiples of 64 before quantizing"
    else:
        return
    unsupported(op, CUDA, feature, remedy, unless=fits, is_recent=True, hidden=hidden, inner=inner)


def _require_weight(op: Call, inputs: _Inputs, logical: Shape, transposed: tuple[bool, ...]) -> None:
    (experts, rows, columns), bits = logical, _bits(op, inputs)
    sides = ((columns, rows) if is_transposed else (rows, columns) for is_transposed in transposed)
    forms = dict.fromkeys((experts, outer, ceil_div(packed * bits, 8)) for outer, packed in sides)
    require_one_of(op, inputs.weight, f"the {inputs.name} weight", *forms, remedy=_layout_remedy(op))


def _layout_remedy(op: Call) -> str:
    is_fused = op.attribute("activation_type") in _GATED and not _has_third(op)
    first = (
        "[experts, 2 * inner, hidden], with the gate and up rows," if is_fused else "[experts, inner, hidden]"
    )
    packing = ", each last axis packed by `expert_weight_bits`" if op.node.op_type == "QMoE" else ""
    return f"store fc1 as {first} and fc2 as [experts, hidden, inner]{packing}"


def _require_scales(op: Call, inputs: _Inputs, logical: Shape) -> None:
    assert inputs.scale and inputs.zero_point
    require_input(op, inputs.scale, "its weights are integers")
    (experts, rows, columns), size, bits = logical, op.int_attribute("block_size", 0), _bits(op, inputs)
    # The scale of fc1 decides for all three.
    first = op.shape(_FIRST_SCALE)
    blocked = (experts, rows, ceil_div(columns, size)) if size > 0 else None
    forms: list[Shape]
    zeros: Shape
    if blocked and len(first) == 3:
        forms, zeros = [blocked], (experts, rows, ceil_div(blocked[2] * bits, 8))
    else:
        forms, zeros = [(experts, rows), (experts, rows, 1)], (experts, ceil_div(rows * bits, 8))
    _require_quantized_as(op, inputs.scale, f"{inputs.name} scale", *forms)
    _require_quantized_as(op, inputs.zero_point, f"{inputs.name} zero point", zeros)


def _require_quantized_as(op: Call, index: int, what: str, *forms: Shape) -> None:
    remedy = "set `block_size` and `expert_weight_bits` to what the experts were quantized with"
    found, may_use_cuda = op.input(index).shape, "cuda" in op.providers and op.input(0).dtype != "float32"
    if found is not None and may_use_cuda and op.loader_knows_value(index):
        feature = "with an {what} of {found} instead of {expected}"
        escape = (
            "CUDA repacks a constant one without a look at its shape, and may then read the wrong entries"
        )
        operands: dict[str, Any] = {"what": what, "found": found, "expected": forms[0]}
        unsupported(op, BOTH, feature, remedy, unless=has_shape(found, *forms), escape=escape, **operands)
    else:
        require_one_of(op, index, f"the {what}", *forms, kind=KIND, remedy=remedy)


def _has_third(op: Call) -> bool:
    return op.has(_PROJECTIONS[op.node.op_type][2].weight)


def _is_integer(op: Call) -> bool:
    return bool(op.attribute("quant_type", "int") == "int")


def _widths(op: Call) -> set[int]:
    return {_bits(op, inputs) for inputs in _PROJECTIONS["QMoE"]}


def _bits(op: Call, inputs: _Inputs) -> int:
    """Weights that are not packed count as 8 bits, one to an element."""
    if op.node.op_type == "MoE":
        return 8
    return op.int_attribute(f"{inputs.name}_expert_weight_bits", op.int_attribute("expert_weight_bits", 4))
