"""Tells a broken machine or installation from a broken model, and names the remedy."""

from __future__ import annotations

import re
from collections.abc import Sequence

from onnx.onnx_ml_pb2 import ModelProto, TensorProto

_INSTALL_GPU = '`pip install "onnxruntime-gpu[cuda,cudnn]"`'
_REINSTALL = f"run `pip uninstall onnxruntime onnxruntime-gpu`, then {_INSTALL_GPU}"
_INSTALL_DRIVER = (
    "install the NVIDIA driver (`nvidia-smi` must work), or start the container with `--gpus all`"
)
_OLD_DRIVER = "the NVIDIA driver is missing or too old for this onnxruntime's CUDA; install a current one"
_CUDA_ERRORS = {
    34: f"only a stub of the NVIDIA driver is loaded; {_INSTALL_DRIVER}",
    35: _OLD_DRIVER,
    46: "the GPU is busy or unavailable; free it, or choose another with `--device-id`",
    100: "there is no CUDA device; check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
    101: "there is no such CUDA device; check `--device-id` against `nvidia-smi`",
    209: "this onnxruntime has no code for this GPU; install a release that supports it",
    222: _OLD_DRIVER,
    803: "the NVIDIA driver and its libraries differ in version; reinstall the driver and reboot",
    804: _OLD_DRIVER,
}
_MISSING_LIBRARY = re.compile(r"([\w.+-]+): cannot open shared object file|\"([\w.+-]+)\" which is missing")
_NO_CUDNN = re.compile(r"cuDNN is unavailable|CUDNN_STATUS_(NOT_INITIALIZED|SUBLIBRARY_\w+|VERSION_MISMATCH)")


def trial_model() -> bytes:
    """A model that cannot be at fault, to see whether CUDA starts."""
    model = ModelProto(ir_version=8)
    model.opset_import.add(version=13)
    model.graph.name = "trial"
    model.graph.node.add(op_type="Relu", input=["x"], output=["y"])
    model.graph.input.add(name="x").type.tensor_type.elem_type = TensorProto.FLOAT
    model.graph.output.add(name="y").type.tensor_type.elem_type = TensorProto.FLOAT
    return model.SerializeToString()


def cannot_import(error: str, provider: str) -> str:
    install = "`pip install onnxruntime`" if provider == "cpu" else _INSTALL_GPU
    if error.endswith("No module named 'onnxruntime'"):
        return f"onnxruntime is not installed; install it with {install}"
    return f"onnxruntime cannot be imported ({error}); run `pip uninstall onnxruntime onnxruntime-gpu`, then {install}"


def missing_feature(error: str, version: str | None) -> str | None:
    """What the worker found the installed onnxruntime too old for, if that is the error."""
    kind, _, lack = error.partition(": ")
    return f"the installed onnxruntime {version} {lack}; upgrade it" if kind == "RuntimeTooOld" else None


def built_without_cuda(wheels: Sequence[str]) -> str:
    if len(wheels) > 1:
        return f"onnxruntime and onnxruntime-gpu are both installed, and overwrite each other; {_REINSTALL}"
    return f"the installed onnxruntime is built without CUDA; {_REINSTALL}"


def cuda_did_not_start(output: str, has_driver: bool) -> str:
    if reason := blame_on_machine(output):
        return reason
    problems = []
    found = _MISSING_LIBRARY.search(output)
    if found and (library := found[1] or found[2]) not in ("libcuda.so.1", "nvcuda.dll"):
        problems.append(f"the CUDA library `{library}` is missing: install it with {_INSTALL_GPU}")
    if not has_driver:
        problems.append(f"there is no NVIDIA driver: {_INSTALL_DRIVER}")
    last_words = "".join(output.splitlines()[-1:])
    return "; ".join(problems) or f"CUDA did not start ({last_words}); check `nvidia-smi`, and {_INSTALL_GPU}"


def blame_on_machine(error: str) -> str | None:
    """What is wrong with the machine, if an error of the CUDA provider is not the model's fault."""
    if _NO_CUDNN.search(error):
        return f"cuDNN is missing or does not start; install it with {_INSTALL_GPU}"
    if "Invalid device ID" in error:
        return _CUDA_ERRORS[101]
    found = re.search(r"CUDA failure (\d+)", error)
    return _CUDA_ERRORS.get(int(found[1])) if found else None
