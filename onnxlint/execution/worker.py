"""The child process, and the only code that executes a model. It is run by path and never imported.

Each request is a pickled (method of `Worker`, arguments); each reply is (succeeded, result or error text).
"""

import contextlib
import ctypes
import math
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnxlint.execution.providers._base import Provider

_PR_SET_PDEATHSIG = 1
_TYPES_BEYOND_NUMPY = ("bfloat16", "float8", "float6", "float4", "int4", "int2")


class RuntimeTooOld(Exception):
    """`environment.missing_feature` knows it by its name."""


class Worker:
    def __init__(self) -> None:
        self._session: Any = None

    def extend_path(self, folders: list[str]) -> None:
        sys.path += [folder for folder in folders if folder not in sys.path]

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """For a function of a module that imports little, since unpickling it imports that here."""
        return function(*arguments)

    def version(self) -> str:
        import onnxruntime

        return str(onnxruntime.__version__)

    def register(self, library: str) -> None:
        import onnxruntime

        onnxruntime.SessionOptions().register_custom_ops_library(library)

    def load(
        self,
        model: str | bytes,
        folder: str | None,
        files: dict[str, bytes],
        optimize: bool,
        provider: "Provider",
        device_id: int,
        strict: bool,
        libraries: tuple[str, ...],
    ) -> bool:
        """Whether the session has the provider that was asked for."""
        import onnxruntime

        self._session = None
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            # The default order may put off all readers of a tensor, and so hold every tensor at once.
            options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
        if folder is not None:
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        if files:
            if not hasattr(options, "add_external_initializers_from_files_in_memory"):
                raise RuntimeTooOld("cannot take so large a model from memory")
            blocks = list(files.values())
            options.add_external_initializers_from_files_in_memory(list(files), blocks, [*map(len, blocks)])
        for library in libraries:
            options.register_custom_ops_library(library)
        chosen = provider.choose(options, device_id, strict)
        # Older releases ignore the folder's entry, and look for external data in the working directory.
        with contextlib.nullcontext() if folder is None else contextlib.chdir(folder):
            self._session = onnxruntime.InferenceSession(model, options, chosen, enable_fallback=0)
        self._session.disable_fallback()
        return provider.runtime_name in self._session.get_providers()

    def placement(self) -> list[tuple[str, bool]] | None:
        """The name of each node, and whether it is on the CPU; None where the runtime is too old to tell."""
        if not hasattr(self._session, "get_provider_graph_assignment_info"):
            return None
        return [
            (node.name, group.ep_name == "CPUExecutionProvider")
            for group in self._session.get_provider_graph_assignment_info()
            for node in group.get_nodes()
        ]

    def run(self, inputs: dict[str, Any]) -> dict[str, Any]:
        outputs = self._session.get_outputs()
        unusual = [item.name for item in outputs if any(name in item.type for name in _TYPES_BEYOND_NUMPY)]
        usual = [item.name for item in outputs if item.name not in unusual]
        results: dict[str, Any] = {}
        if usual or not unusual:
            feed = {name: _wrapped(v) if _is_beyond_numpy(v) else v for name, v in inputs.items()}
            results.update(zip(usual, self._session.run(usual, feed), strict=True))
        if unusual:
            values = self._session.run_with_ort_values(unusual, {n: _wrapped(v) for n, v in inputs.items()})
            results.update(zip(unusual, map(_unwrapped, values), strict=True))
        return {name: value for name, value in results.items() if _is_plain(value)}


def _is_beyond_numpy(value: Any) -> bool:
    return hasattr(value, "dtype") and value.dtype.type.__module__.startswith("ml_dtypes")


def _is_plain(value: Any) -> bool:
    return hasattr(value, "__array__") or isinstance(value, list | dict | None)


def _wrapped(array: Any) -> Any:
    from onnxruntime import OrtValue

    if not _is_beyond_numpy(array):
        return OrtValue.ortvalue_from_numpy(array)
    if not hasattr(OrtValue, "ortvalue_from_numpy_with_onnx_type"):
        raise RuntimeTooOld(f"cannot be given {array.dtype.name} inputs from Python")
    from onnxlint.graph import dtypes

    code = dtypes.CODES[array.dtype.name]
    return OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(f"u{array.itemsize}"), code)


def _unwrapped(value: Any) -> Any:
    from onnxlint.graph import dtypes, narrow_types

    if not value.is_tensor():
        return value
    dtype, count = dtypes.NAMES[value.element_type()], math.prod(value.shape())
    size = (count * (dtypes.bits(dtype) or 0) + 7) // 8
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return narrow_types.from_raw_data(data, dtype, count).reshape(value.shape())


def _leave_nothing_behind(parent: int) -> None:
    """Die with the parent, dump no core, and be the first to go when memory runs out."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")
    elif sys.platform != "win32":
        threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _import_own_package() -> None:
    """The parent's copy of onnxlint, wherever it found that."""
    spec = spec_from_file_location("onnxlint", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["onnxlint"] = package = module_from_spec(spec)
    spec.loader.exec_module(package)


def _serve(greeting: str, parent: str) -> None:
    _leave_nothing_behind(int(parent))
    # The runtime prints to stdout, so the replies move to a descriptor of their own.
    sys.stdout.flush()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    replies.write(f"\n{greeting}\n".encode())
    _import_own_package()
    worker = Worker()
    while True:
        replies.flush()
        try:
            method, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        try:
            reply = True, getattr(worker, method)(*arguments)
        except Exception as error:
            reply = False, f"{type(error).__name__}: {error}"
        pickle.dump(reply, replies, protocol=5)
        del arguments, reply


if __name__ == "__main__":
    _serve(*sys.argv[1:])
