"""The execution providers of onnxruntime. Each public module here defines one as `PROVIDER`, and names it.

The child process imports them too, so they import neither numpy nor onnx.
"""

import pkgutil
from importlib import import_module

from onnxlint.execution.providers._base import Provider

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))


def provider_named(name: str) -> Provider:
    provider: Provider = import_module(f"{__name__}.{name}").PROVIDER
    return provider
