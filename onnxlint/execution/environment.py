"""Tells a broken machine or installation from a broken model, and names the remedy."""

from __future__ import annotations

import re

from onnx.onnx_ml_pb2 import ModelProto, TensorProto

from onnxlint.execution.providers._base import Provider
from onnxlint.text import format_bytes

_REQUESTED = re.compile(r"(?:buffer of size|requested bytes of) (\d+)")
_WANTS_ONE_BUFFER = re.compile(
    r"past_key->DataRaw\(\) == present_key->DataRaw\(\)|past/present K/V pairs to alias"
    r"|(?:must be the|must alias the|to share the|present points to) same buffer"
)
# A context of our own takes some hundred megabytes, and a desktop as much again.
_IDLE_BYTES, _IDLE_SHARE = 1 << 30, 0.1


def trial_model() -> bytes:
    """A model that cannot be at fault, to see whether a provider starts."""
    model = ModelProto(ir_version=8)
    model.opset_import.add(version=13)
    model.graph.name = "trial"
    model.graph.node.add(op_type="Relu", input=["x"], output=["y"])
    model.graph.input.add(name="x").type.tensor_type.elem_type = TensorProto.FLOAT
    model.graph.output.add(name="y").type.tensor_type.elem_type = TensorProto.FLOAT
    return model.SerializeToString()


def cannot_import(error: str, provider: Provider) -> str:
    install = provider.installation
    if error.endswith("No module named 'onnxruntime'"):
        return f"onnxruntime is not installed; install it with {install}"
    return f"onnxruntime cannot be imported ({error}); run `pip uninstall onnxruntime onnxruntime-gpu`, then {install}"


def missing_feature(error: str, version: str | None) -> str | None:
    """What the worker found the installed onnxruntime too old for, if that is the error."""
    kind, _, lack = error.partition(": ")
    return f"the installed onnxruntime {version} {lack}; upgrade it" if kind == "RuntimeTooOld" else None


def unbound_cache(error: str) -> str | None:
    """Some attention kernels write into their cache, and refuse a caller who has not bound it so."""
    if _WANTS_ONE_BUFFER.search(error) is None:
        return None
    return (
        "the model's attention updates its cache in place, and onnxlint does not bind outputs to inputs; "
        "check it without --run"
    )


def full_device(error: str, memory: tuple[int, int] | None) -> str | None:
    """Why running out of memory need not be the model's fault, given the device's once the model has left it."""
    remedy = "free it, use fewer `--jobs`, or choose another with `--device-id`"
    if memory is None:
        return f"the GPU ran out of memory, and others may have filled it; {remedy}"
    free, total = memory
    requested = _REQUESTED.search(error)
    if total - free <= max(_IDLE_BYTES, _IDLE_SHARE * total) or (requested and int(requested[1]) > total):
        return None
    return f"other processes hold {format_bytes(total - free)} of the GPU's {format_bytes(total)}; {remedy}"
