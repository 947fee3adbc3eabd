"""NVIDIA's GPUs."""

import ctypes
import re
import sys
from collections.abc import Mapping
from typing import Any, ClassVar

from onnxlint.execution.providers._base import Provider

_INSTALL = '`pip install "onnxruntime-gpu[cuda,cudnn]"`'
_CUDA_12 = 'the last release for CUDA 12, `pip install "onnxruntime-gpu[cuda,cudnn]==1.26.*"`'
_INSTALL_DRIVER = (
    "install the NVIDIA driver (`nvidia-smi` must work), or start the container with `--gpus all`"
)
_MISSING_LIBRARY = re.compile(r"([\w.+-]+): cannot open shared object file|\"([\w.+-]+)\" which is missing")
_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

# An error from a launch carries a name, and any other a number.
_MACHINE_FAULTS = {
    r"CUDA failure 34\b|cudaErrorStubLibrary": f"only a stub of the NVIDIA driver is loaded; {_INSTALL_DRIVER}",
    r"CUDA failure (35|222|804)\b|cudaError(InsufficientDriver|UnsupportedPtxVersion)|INCOMPATIBLE_CUDA_DRIVER": (
        "the NVIDIA driver is missing or too old for this onnxruntime's CUDA; "
        f"install a current one, or {_CUDA_12}"
    ),
    r"CUDA failure 46\b|cudaErrorDevicesUnavailable": (
        "the GPU is busy or unavailable; free it, or choose another with `--device-id`"
    ),
    r"CUDA failure 100\b|cudaErrorNoDevice": "there is no CUDA device; check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
    r"CUDA failure 101\b|Invalid device ID": "there is no such CUDA device; check `--device-id` against `nvidia-smi`",
    r"CUDA failure 209\b|cudaErrorNoKernelImageForDevice|ARCH_MISMATCH": (
        f"this onnxruntime or its cuDNN has no code for this GPU; for one older than Turing, install {_CUDA_12}, "
        "and otherwise the newest"
    ),
    r"CUDA failure 214\b|cudaErrorECCUncorrectable": (
        "the GPU's memory is faulty (an ECC error); choose another with `--device-id`, and check `nvidia-smi -q -d ECC`"
    ),
    r"CUDA failure 803\b|cudaErrorSystemDriverMismatch": (
        "the NVIDIA driver and its libraries differ in version; reinstall the driver and reboot"
    ),
    r"CUBLAS failure 3\b|CUDNN_STATUS_\w*DEVICE_ALLOCATION_FAILED|STATUS_ALLOC_FAILED": (
        "the GPU has no memory left for cuBLAS or cuDNN; see in `nvidia-smi` what fills it, "
        "use fewer `--jobs`, or choose another with `--device-id`"
    ),
    r"Cannot load symbol cudnn|CUDNN_STATUS_\w*VERSION_MISMATCH": (
        "two installations of cuDNN are mixed; take the system's out of LD_LIBRARY_PATH, "
        f"and keep that of {_INSTALL}"
    ),
    r"cuDNN is unavailable|CUDNN_STATUS_(NOT_INITIALIZED|\w*SUBLIBRARY_\w+)": (
        f"cuDNN is missing or does not start; install it with {_INSTALL}"
    ),
    r"cuFFT is unavailable": f"cuFFT is missing; install it with {_INSTALL}",
}


class Cuda(Provider):
    title = "CUDA"
    runtime_name = "CUDAExecutionProvider"
    installation = _INSTALL
    machine_faults = _MACHINE_FAULTS
    coarsens_products = True
    strict_settings = "`use_tf32=0` and `use_deterministic_compute`"
    synchronous: ClassVar[Mapping[str, str]] = {"CUDA_LAUNCH_BLOCKING": "1"}

    def prepare(self) -> str | None:
        import onnxruntime

        if self.runtime_name not in onnxruntime.get_available_providers():
            return f"{_why_without_cuda()}; run `pip uninstall onnxruntime onnxruntime-gpu`, then {_INSTALL}"
        # The CUDA libraries that pip installs are found only this way.
        if hasattr(onnxruntime, "preload_dlls"):
            onnxruntime.preload_dlls()
        return None

    def choose(self, options: Any, device_id: int, strict: bool) -> list[Any]:
        options.use_deterministic_compute = strict
        settings = {"device_id": device_id, **({"use_tf32": 0} if strict else {})}
        return [(self.runtime_name, settings), "CPUExecutionProvider"]

    def did_not_start(self, output: str) -> str:
        problems = []
        found = _MISSING_LIBRARY.search(output)
        if found and (library := found[1] or found[2]) != _DRIVER:
            remedy = f"{_INSTALL}; on a machine that has only CUDA 12, use {_CUDA_12}"
            problems.append(f"the CUDA library `{library}` is missing: install it with {remedy}")
        if _library(_DRIVER) is None:
            problems.append(f"there is no NVIDIA driver: {_INSTALL_DRIVER}")
        last_words = "".join(output.splitlines()[-1:])
        return "; ".join(problems) or f"CUDA did not start ({last_words}); check `nvidia-smi`, and {_INSTALL}"

    def memory(self, device_id: int) -> tuple[int, int] | None:
        names = (f"cudart64_{n}.dll" if sys.platform == "win32" else f"libcudart.so.{n}" for n in (13, 12))
        runtime = next(filter(None, map(_library, names)), None)
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        if runtime is None or runtime.cudaSetDevice(device_id):
            return None
        has_failed = runtime.cudaMemGetInfo(ctypes.byref(free), ctypes.byref(total))
        return None if has_failed or not total.value else (free.value, total.value)


def _why_without_cuda() -> str:
    from importlib import metadata

    if all(any(metadata.distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        return "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other"
    return "the installed onnxruntime is built without CUDA"


def _library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


PROVIDER = Cuda()
