"""Turns whatever the caller has into a `Model`."""

import copy
import mmap
import os
import stat
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from onnx.onnx_ml_pb2 import ModelProto

from onnxlint import limits
from onnxlint.errors import UnreadableModelError, UsageError
from onnxlint.graph import impostors, text_formats, wire
from onnxlint.graph.model import Model
from onnxlint.graph.storage import Storage

ModelSource = Any
"""A path, bytes, a `ModelProto` or a graphsurgeon `Graph` (which ships no types)."""

_HEAD_BYTES = 4096
_SMALLEST_STEPPED_FILE = 1 << 16


def load(source: ModelSource) -> Model:
    """Read a model without changing it and without reading its large weights."""
    if isinstance(source, Model):
        return source
    if isinstance(source, str | os.PathLike):
        model = _from_path(Path(source))
    elif isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
        model = _from_buffer(data, data, "")
    elif isinstance(source, ModelProto):
        model = _from_proto(source, Storage(None))
    elif type(source).__module__.startswith("onnx_graphsurgeon"):
        model = _from_proto(_export_graphsurgeon(source), Storage(None))
    elif is_onnx_program(source):
        model = _from_proto(source.model_proto, Storage(None))
    else:
        kinds = "a path, bytes, an onnx.ModelProto, a torch.onnx.ONNXProgram or a graphsurgeon Graph"
        raise UsageError(f"a model must be {kinds}, not {type(source).__name__}")
    if len(model.nodes) > limits.NODES:
        raise UnreadableModelError(f"the model has more than {limits.NODES:,} nodes, which is the limit")
    return model


def is_onnx_program(source: object) -> bool:
    return any(kind.__name__ == "ONNXProgram" for kind in type(source).__mro__)


def _from_path(path: Path) -> Model:
    if not os.path.lexists(path):
        raise UsageError(f"no such file: {path}")
    if path.is_dir():
        raise UsageError(f"{path} is a folder, not a model")
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableModelError("the path is not a regular file", "save the model to a file first")
        with path.open("rb") as file:
            if status.st_size < _SMALLEST_STEPPED_FILE:
                return _from_buffer(file.read(), path.absolute(), path.suffix)
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                return _from_buffer(mapped, path.absolute(), path.suffix)
    except OSError as error:
        raise UnreadableModelError(f"the file cannot be read: {error.strerror}") from error


def _from_buffer(data: wire.Buffer, source: Path | bytes, suffix: str) -> Model:
    head, storage = data[:_HEAD_BYTES], Storage(source)
    if head and (form := text_formats.text_format_of(head, suffix)):
        return _from_proto(text_formats.parse_text(data[:], form), storage)
    try:
        small = len(data) < _SMALLEST_STEPPED_FILE
        skeleton = ModelProto.FromString(data[:] if small else wire.without_weights(data))
    except (DecodeError, wire.WireError, UnicodeDecodeError) as error:
        if "depth" in str(error).lower() or "deeply" in str(error):
            limit = f"more than {limits.SUBGRAPH_DEPTH} deep, which is the limit of protobuf"
            raise UnreadableModelError(f"the model's subgraphs are nested {limit}") from error
        raise impostors.diagnose(head, len(data)) from error
    if not skeleton.HasField("graph"):
        raise impostors.diagnose(head, len(data))

    def reload() -> ModelProto:
        return ModelProto.FromString(source if isinstance(source, bytes) else source.read_bytes())

    return Model(skeleton, storage, reload)


def _from_proto(proto: ModelProto, storage: Storage) -> Model:
    if not proto.HasField("graph"):
        raise UnreadableModelError("the model has no graph")
    try:
        return Model(proto, storage, lambda: copy.deepcopy(proto))
    except RecursionError as error:
        raise UnreadableModelError("the model's subgraphs are nested too deeply to read") from error


def _export_graphsurgeon(graph: Any) -> ModelProto:
    import onnx_graphsurgeon

    # Exporting sorts and renames in place, so it gets a copy.
    proto: ModelProto = onnx_graphsurgeon.export_onnx(graph.copy(), do_type_check=False)
    return proto


def load_named(path: str) -> Model:
    """Like `load`, with the path in the message if it is no model."""
    try:
        return load(path)
    except UnreadableModelError as error:
        raise UnreadableModelError(f"{path}: {error}", error.remedy) from error
