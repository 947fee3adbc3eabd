"""Gathering, scattering and repeating."""

from itertools import accumulate
from operator import mul

from onnxlint.graph import dtypes
from onnxlint.inference.call import Call
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._contrib import since
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CPU, CUDA, unsupported

_REDUCTIONS = ("add", "mul", "min", "max")
_CPU_LACKS = {
    "ScatterND": {"float16": _REDUCTIONS, "bfloat16": _REDUCTIONS, "bool": ("min", "max")},
    "ScatterElements": {"float16": ("add", "mul"), "bfloat16": _REDUCTIONS, "bool": ("min", "max")},
}
_LARGEST_TILED = 2**32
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


@operator("Tile", since=6)
def tile(op: Call) -> None:
    """Only for known sizes: as a condition, it would put a limit that nobody meets into most contracts."""
    source, repeats = op.input(0).static_shape, op.values(1) or ()
    if since(op, 25) and source and repeats and all(isinstance(times, int) for times in repeats):
        shape = list(map(mul, source, op.ints(1)))
        # It multiplies the sizes up one by one, so an empty result may be too large as well.
        size = max(*shape, *accumulate(shape, mul)) * (dtypes.bits(op.input(0).dtype or "") or 0) // 8
        if size > _LARGEST_TILED:
            feature, remedy = (
                "with a result of {shape}, since its limit is 4 GiB",
                "use Expand, or smaller inputs",
            )
            unsupported(op, BOTH, feature, remedy, is_recent=True, shape=shape)


def _lies_between_nodes(op: Call) -> bool:
    """A Cast stays in float16 itself, so it keeps its neighbour there."""
    is_computed = any(facts and facts.step and not facts.made_by("Constant") for facts in op.inputs)
    readers = op.node.graph.consumers.get(op.node.outputs[0], ())
    meets_cast = (
        op.input(0).made_by("Cast")
        or op.input(2).made_by("Cast")
        or any(r.op_type == "Cast" for r in readers)
    )
    return is_computed and bool(readers) and not meets_cast
