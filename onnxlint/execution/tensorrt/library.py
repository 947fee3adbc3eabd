"""Calls TensorRT's public API. It runs in the child process, so it imports nothing of onnxlint."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

FULL, RTX = "tensorrt", "tensorrt_rtx"

Ends = Sequence[Sequence[int]]
"""A minimum, an optimum and a maximum."""


class ParseError(NamedTuple):
    text: str
    node_name: str
    node_index: int
    """In the main graph, or -1."""


class Outcome(NamedTuple):
    is_built: bool
    errors: list[str]
    warnings: list[str]


class _Session:
    """TensorRT's objects refer to each other without owning each other, so all of them are kept."""

    trt: Any
    logger: Any
    builder: Any
    network: Any
    parser: Any
    errors: list[str]
    warnings: list[str]


_session = _Session()


def installed() -> str | None:
    """The package to use. The full edition comes first."""
    return next((name for name in (FULL, RTX) if importlib.util.find_spec(name) is not None), None)


def load(package: str, device_id: int) -> str:
    """Imports it, and gives its version."""
    if device_id:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        chosen = visible.split(",")[device_id : device_id + 1] if visible is not None else [str(device_id)]
        os.environ["CUDA_VISIBLE_DEVICES"] = "".join(chosen)
    _session.trt = importlib.import_module(package)
    return str(_session.trt.__version__)


def start() -> None:
    """The full edition fails here without a GPU."""
    trt, errors, warnings = _session.trt, list[str](), list[str]()

    class Logger(trt.ILogger):  # type: ignore[name-defined, misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                errors.append(message)
                # Should the process die, this is what the parent finds.
                print(message, flush=True)
            elif int(severity) == int(trt.ILogger.Severity.WARNING):
                warnings.append(message)

    _session.logger, _session.errors, _session.warnings = Logger(), errors, warnings
    _session.builder = trt.Builder(_session.logger)
    trt.init_libnvinfer_plugins(_session.logger, "")


def register(library: str) -> None:
    """Older plugins register themselves when they are loaded; newer libraries list theirs."""
    if hasattr(ctypes.CDLL(library, ctypes.RTLD_GLOBAL), "getCreators"):
        _session.trt.get_plugin_registry().load_library(library)


def parse(model: str | bytes, folder: str | None) -> list[ParseError]:
    trt = _session.trt
    # Strong typing keeps to the model's types, and is all that the newest releases have.
    _session.network = _session.builder.create_network(
        1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    )
    _session.parser = parser = trt.OnnxParser(_session.network, _session.logger)
    if isinstance(model, str):
        is_parsed = parser.parse_from_file(model)
    else:
        # It looks for external data beside this path, and does not open it.
        is_parsed = parser.parse(model, os.path.join(folder or "", "model.onnx"))
    if is_parsed:
        return []
    errors = map(parser.get_error, range(parser.num_errors))
    found = [ParseError(error.desc(), error.node_name(), error.node()) for error in errors]
    return found or [ParseError("; ".join(_session.errors) or "it gave no reason", "", -1)]


def shape_inputs() -> list[str]:
    """The inputs whose values the profile must bound."""
    return [tensor.name for tensor in _inputs() if tensor.is_shape_tensor]


def build(shapes: Mapping[str, Ends], values: Mapping[str, Sequence[int]], architecture: str) -> Outcome:
    trt, builder = _session.trt, _session.builder
    _session.errors.clear()
    _session.warnings.clear()
    config = builder.create_builder_config()
    if hasattr(config, "set_compute_capability"):
        # Told which GPU to build for, the RTX edition needs none.
        config.num_compute_capabilities = 1
        config.set_compute_capability(getattr(trt.ComputeCapability, architecture), 0)
    profile = builder.create_optimization_profile()
    for tensor in _inputs():
        if tensor.is_shape_tensor:
            profile.set_shape_input(tensor.name, *[list(values[tensor.name])] * 3)
        elif tensor.name in shapes:
            profile.set_shape(tensor.name, *map(tuple, shapes[tensor.name]))
    if shapes or values:
        config.add_optimization_profile(profile)
    engine = builder.build_serialized_network(_session.network, config)
    return Outcome(engine is not None, [*_session.errors], [*_session.warnings])


def _inputs() -> list[Any]:
    return [_session.network.get_input(index) for index in range(_session.network.num_inputs)]
