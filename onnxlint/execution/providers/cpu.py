"""The provider that every installation has, and the reference for the others."""

from typing import Any

from onnxlint.execution.providers._base import Provider


class Cpu(Provider):
    title = "the CPU"
    runtime_name = "CPUExecutionProvider"
    installation = "`pip install onnxruntime`"

    def choose(self, options: Any, device_id: int, strict: bool) -> list[Any]:
        options.use_deterministic_compute = True
        return [self.runtime_name]


PROVIDER = Cpu()
