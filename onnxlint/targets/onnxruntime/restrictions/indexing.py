"""Gathering and scattering."""

from onnxlint.inference.call import Call
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CPU, CUDA, unsupported

_REDUCTIONS = ("add", "mul", "min", "max")
_CPU_LACKS = {
    "ScatterND": {"float16": _REDUCTIONS, "bfloat16": _REDUCTIONS, "bool": ("min", "max")},
    "ScatterElements": {"float16": ("add", "mul"), "bfloat16": _REDUCTIONS, "bool": ("min", "max")},
}
_WIDENED = "onnxruntime computes it in float32 if it does so for all its neighbours"


@operator("ScatterND", "ScatterElements", since=16)
def scatter(op: Call) -> None:
    reduction, dtype = op.attribute("reduction", "none"), op.input(0).dtype
    if reduction == "none" or dtype is None:
        return
    if reduction not in _REDUCTIONS:
        feature, remedy = "with the reduction `{reduction}`", "use `add`, `mul`, `min` or `max`"
        unsupported(op, CUDA, feature, remedy, at_load=True, is_recent=True, reduction=reduction)
        return
    on_cpu = reduction in _CPU_LACKS[op.node.op_type].get(dtype, ())
    on_cuda = op.node.op_type == "ScatterND" and dtype not in ("float32", "float16")
    if (on_cpu or on_cuda) and op.input(2).static_size != 0:
        unsupported(
            op,
            BOTH if on_cpu and on_cuda else CPU if on_cpu else CUDA,
            "with the reduction `{reduction}` on {dtype}",
            "scatter in float32, and cast back",
            escape=_WIDENED if dtype == "float16" and _lies_between_nodes(op) else None,
            reduction=reduction,
            dtype=dtype,
        )


def _lies_between_nodes(op: Call) -> bool:
    is_computed = any(facts and facts.step and not facts.made_by("Constant") for facts in op.inputs)
    return is_computed and op.node.outputs[0] in op.node.graph.consumers
