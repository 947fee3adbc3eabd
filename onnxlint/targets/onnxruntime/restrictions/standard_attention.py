"""The kernels of standard attention take less than the function bodies, which run where there is no kernel."""

from onnxlint.graph import dtypes
from onnxlint.inference.call import Call
from onnxlint.inference.conditions import equal
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.releases import Kernel, runtime_for
from onnxlint.targets.onnxruntime.restrictions._contrib import returns
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CPU, CUDA, unsupported

_EXPAND = "expand the mask to [batch, 1, queries, keys] before the node"


@operator("Attention", since=23)
def attention(op: Call) -> None:
    kernels = _providers_with_kernel(op)
    if not kernels:
        return
    if isinstance(scale := op.attribute("scale"), float) and scale <= 0:
        feature, remedy = "with a `scale` of {scale}", "leave the attribute out to get 1 / sqrt(head size)"
        unsupported(op, kernels, feature, remedy, at_load=True, is_recent=True, scale=scale)
    if op.has(4) != op.has(5):
        unsupported(op, kernels, "with only one of `past_key` and `past_value`", "pass both, or neither")
    if "cuda" in kernels:
        _attention_on_cuda(op)
    if op.has(4) and not (returns(op, 1) and returns(op, 2)):
        remedy = "name `present_key` and `present_value`, even if nothing reads them"
        escape = (
            "CUDA takes it where it picks a fused kernel"
            if "cuda" in kernels and "cuda" in op.providers
            else None
        )
        unsupported(op, kernels, "with a past but no present outputs", remedy, escape=escape)
    if op.has(4) and op.has(6):
        unsupported(
            op, kernels, "with both a past and `nonpad_kv_seqlen`", "pass the whole cache as key and value"
        )
    query, key = op.shape(0), op.shape(1)
    if len(query) == 4:
        for name, heads in (("q_num_heads", query[1]), ("kv_num_heads", key[1])):
            if (stated := op.int_attribute(name, 0)) > 0:
                feature, fits = "with `{name}` of {stated} on {size} heads", equal(stated, heads)
                remedy = "leave the attribute out; inputs of rank 4 do not need it"
                unsupported(op, kernels, feature, remedy, unless=fits, name=name, stated=stated, size=heads)
    mask = op.shape(3)
    if len(mask) < 2:
        unsupported(op, kernels, "with a mask of rank {rank}", _EXPAND, rank=len(mask))
        return
    keys = key[-2] + (op.shape(4)[2] if op.has(4) else 0)
    for what, covered, size in (("queries", mask[-2], query[-2]), ("keys", mask[-1], keys)):
        feature = "with a mask that covers {left} of {right} {what}"
        unsupported(
            op, kernels, feature, _EXPAND, unless=equal(covered, size), left=covered, right=size, what=what
        )


def _attention_on_cuda(op: Call) -> None:
    if returns(op, 3) and (mode := op.attribute("qk_matmul_output_mode")) in (1, 2, 3):
        feature = "with the output `qk_matmul_output` in mode {mode}"
        remedy = "leave that output out, or take the raw scores with mode 0 and finish them with other nodes"
        unsupported(op, CUDA, feature, remedy, is_recent=True, mode=mode)
    precision, cap = op.attribute("softmax_precision", 0), op.attribute("softcap", 0.0)
    if precision and dtypes.NAMES.get(precision) not in ("float32", "float16", "bfloat16"):
        feature, remedy = "with `softmax_precision` = {value}", "leave it out, or set it to 1 for float32"
        unsupported(op, CUDA, feature, remedy, at_load=True, is_recent=True, value=precision)
    if cap < 0:
        feature, remedy = "with a `softcap` of {value}", "set it to 0 for no cap"
        unsupported(op, CUDA, feature, remedy, at_load=True, is_recent=True, value=cap)


@operator("RotaryEmbedding")
def rotary_embedding(op: Call) -> None:
    if (heads := op.int_attribute("num_heads", 0)) < 0 and "cpu" in _providers_with_kernel(op):
        feature, remedy = (
            "with `num_heads` of {heads}",
            "leave the attribute out; inputs of rank 4 do not need it",
        )
        unsupported(op, CPU, feature, remedy, at_load=True, is_recent=True, heads=heads)


def _providers_with_kernel(op: Call) -> tuple[str, ...]:
    runtime = runtime_for("{}.{}".format(*op.ledger.release))
    registration = runtime.registration("", op.node.op_type, op.opset) if runtime.is_known else None
    if registration is None:
        return ()
    return tuple(
        provider
        for provider, kernels in zip(BOTH, (registration.cpu, registration.cuda), strict=True)
        if any(_takes_inputs(op, kernel) for kernel in kernels)
    )


def _takes_inputs(op: Call, kernel: Kernel) -> bool:
    return all(
        op.input(index).dtype in constraint.types
        for constraint in kernel
        for is_output, index in constraint.slots
        if not is_output and op.has(index)
    )
