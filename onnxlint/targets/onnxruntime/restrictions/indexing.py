"""Gathering and scattering."""

from onnxlint.inference.call import Call
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import CUDA, unsupported


@operator("ScatterND", since=16)
def scatter_nd(op: Call) -> None:
    reduction, dtype = op.attribute("reduction", "none"), op.input(0).dtype
    if reduction != "none" and dtype == "int64":
        feature = "with the reduction `{reduction}` on {dtype}"
        unsupported(op, CUDA, feature, "scatter in float32, and cast back", reduction=reduction, dtype=dtype)
