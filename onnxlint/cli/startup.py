"""Start-up is most of a typical run, so the command line loads only the parts of onnx that it needs."""

import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType

_PARTS = ("onnx.onnx_ml_pb2", "onnx.onnx_cpp2py_export")


def prepare() -> None:
    """Load onnx's messages and schemas without the package around them, whose import takes a second.

    Only the command line does this: in someone else's process the import system is not ours to arrange.
    """
    # Nothing here multiplies matrices, and starting a thread pool costs time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    package = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    if package is None or package.submodule_search_locations is None:
        return
    for name in _PARTS:
        spec = importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
        if name not in sys.modules and spec is not None and spec.loader is not None:
            try:
                module = sys.modules[name] = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(module)
            except ImportError:
                # It needs its package after all. The ordinary import follows, and reports a real fault.
                sys.modules.pop(name, None)
    sys.meta_path.insert(0, _Reunion(package))


class _Reunion(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """If onnx is imported after all, gives it the parts that it would otherwise have bound itself."""

    def __init__(self, package: importlib.machinery.ModuleSpec) -> None:
        self._package, self._loader = package, package.loader

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "onnx":
            return None
        self._package.loader = self
        return self._package

    def exec_module(self, module: ModuleType) -> None:
        assert self._loader is not None
        module.__loader__ = self._package.loader = self._loader
        for name in _PARTS:
            if name in sys.modules:
                setattr(module, name.removeprefix("onnx."), sys.modules[name])
        self._loader.exec_module(module)
