"""The provider that browsers run. It computes in true float16, also on a software driver."""

import ctypes
import os
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from onnxlint.execution.providers._base import Provider

_INSTALL = '`pip install "onnxruntime>=1.24.4" onnxruntime-ep-webgpu`'
_DRIVER = (
    "install the GPU's Vulkan driver and loader, or software ones with `micromamba create -p DIR -c conda-forge "
    "mesa-lavapipe libvulkan-loader` and set VK_ICD_FILENAMES to the file in DIR/share/vulkan/icd.d"
)


class WebGpu(Provider):
    title = "WebGPU"
    runtime_name = "WebGpuExecutionProvider"
    installation = _INSTALL
    machine_faults: ClassVar[Mapping[str, str]] = {
        r"Failed to get a WebGPU (adapter|device)": f"there is no usable graphics driver; {_DRIVER}",
        r"requires f16 but the device does not support it": f"this graphics driver lacks float16; {_DRIVER}",
        r"(?i)device (is |was )?lost": "the graphics driver gave the device up; update it, or run at smaller sizes",
        r"no WebGPU device \d": "there is no such WebGPU device; check `--device-id`",
    }

    def prepare(self) -> str | None:
        import onnxruntime

        if find_spec("onnxruntime_ep_webgpu") is None:
            return f"its provider is not installed; install it with {_INSTALL}"
        import onnxruntime_ep_webgpu

        # It only counts where there is no GPU.
        os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
        _load_vulkan_beside_its_driver()
        onnxruntime.register_execution_provider_library(
            self.runtime_name, onnxruntime_ep_webgpu.get_library_path()
        )
        return None

    def choose(self, options: Any, device_id: int, strict: bool) -> None:
        import onnxruntime

        devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == self.runtime_name]
        if device_id >= len(devices):
            raise LookupError(
                f"no WebGPU device {device_id}" if devices else "Failed to get a WebGPU adapter"
            )
        # Otherwise each new session compiles all its shaders again.
        options.add_provider_for_devices([devices[device_id]], {"preserveDevice": "1"})

    def did_not_start(self, output: str) -> str:
        return f"WebGPU did not start ({''.join(output.splitlines()[-1:])}); run {_INSTALL}, and {_DRIVER}"


def _load_vulkan_beside_its_driver() -> None:
    """The system does not find the loader of a conda environment by itself."""
    manifest = Path(os.environ.get("VK_ICD_FILENAMES", "").partition(os.pathsep)[0])
    loaders = [prefix / "lib/libvulkan.so.1" for prefix in manifest.parents[3:4]]
    if sys.platform == "linux" and loaders and loaders[0].is_file():
        ctypes.CDLL(str(loaders[0].absolute()))


PROVIDER = WebGpu()
