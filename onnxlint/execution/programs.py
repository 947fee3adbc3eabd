"""The model as the runtime is given it: as it stands, or as a copy that shows what happens inside."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from google.protobuf.message import EncodeError
from onnx.onnx_ml_pb2 import ModelProto, TensorProto

from onnxlint.execution.process import CannotRun
from onnxlint.graph import Model, Node, Tensor, text_formats
from onnxlint.graph.protos import bodies_of, is_external, replace_nodes, tensors_of
from onnxlint.graph.storage import Storage

_LABEL = re.compile(r"onnxlint_node_(\d+)_")
_HEAD_BYTES = 4096
# Protobuf cannot hold 2 GiB, so beyond this the weights travel beside the graph.
_INLINE_BYTES = 1 << 30
_SMALLEST_SET_ASIDE = 1 << 12


@dataclass(frozen=True, eq=False)
class Program:
    source: str | bytes
    """A path, or a serialized model."""
    folder: str | None = None
    """Where a serialized model's external data lies."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """External data that exists only in memory."""
    optimize: bool = True
    """Without it, nodes also run in the order of the file."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """For outputs that stand for a tensor of the model, its name."""
    strict: bool = False
    """The provider is to be as exact and repeatable as it can, which no deployment asks of it."""


def check_external_data(model: Model) -> None:
    """Refuse a model that would make the runtime open a file that the linter may not or cannot."""
    storage = Storage(model.path)
    for proto in filter(is_external, tensors_of(model.skeleton)):
        tensor = Tensor(proto, storage)
        if tensor.problem:
            reason = tensor.problem.reason
            raise CannotRun(
                f"the model was not run, because of the external data of `{tensor.name}`: {reason}"
            )


def as_written(model: Model) -> Program:
    if model.path is not None and str(model.path).isprintable() and model.path.suffix != ".ort":
        with model.path.open("rb") as file:
            if not text_formats.text_format_of(file.read(_HEAD_BYTES), model.path.suffix):
                return Program(str(model.path))
    return serialized(model, model.full_proto(), optimize=True)


def labelled(model: Model, *, optimize: bool = False, exposing: Sequence[str] = ()) -> Program:
    """A copy whose node names `labelled_node` can read, with more tensors of the main graph as outputs."""
    return serialized(model, labelled_proto(model, exposing), optimize=optimize)


def labelled_proto(model: Model, exposing: Sequence[str] = ()) -> ModelProto:
    proto = model.full_proto()
    for position, node in enumerate(node for body in bodies_of(proto) for node in body.node):
        node.name = f"onnxlint_node_{position}_"
    outputs = {info.name for info in model.graph.outputs}
    for name in exposing:
        if name not in outputs:
            proto.graph.output.add().name = name
    return proto


def first_nodes(model: Model, count: int, *, optimize: bool) -> Program:
    """A labelled copy that stops after some nodes of the main graph."""
    proto, nodes = labelled_proto(model), model.graph.sorted_nodes[:count]
    read = {name for node in nodes for name in node.reads}
    replace_nodes(proto.graph, [proto.graph.node[node.index] for node in nodes])
    del proto.graph.output[:]
    for name in (name for node in nodes for name in node.outputs if name and name not in read):
        proto.graph.output.add().name = name
    return serialized(model, proto, optimize=optimize)


def labelled_node(model: Model, text: str) -> Node | None:
    """The node that a message or a node name of a labelled copy speaks of; the innermost, if several."""
    positions = [int(found) for found in _LABEL.findall(text)]
    return model.nodes[positions[-1]] if positions and positions[-1] < len(model.nodes) else None


def unlabelled(model: Model, text: str) -> str:
    """A message about a labelled copy, with the nodes' own names."""
    return _LABEL.sub(
        lambda found: node.label if (node := labelled_node(model, found[0])) else found[0], text
    )


def serialized(model: Model, proto: ModelProto, *, optimize: bool) -> Program:
    folder = _resolve_external_data(model, proto)
    inline = sum(tensor.nbytes for tensor in model.graph.tensors if tensor.location is None)
    files = _set_weights_aside(proto) if inline > _INLINE_BYTES and folder is None else {}
    try:
        return Program(proto.SerializeToString(), folder, files, optimize)
    except (EncodeError, ValueError) as error:
        remedy = "save it with `save_as_external_data=True`, and give its path"
        raise CannotRun(f"the model cannot be serialized for the runtime ({error}); {remedy}") from error


def _resolve_external_data(model: Model, proto: ModelProto) -> str | None:
    """The runtime follows no link out of the folder that it is given, so name the real files."""
    tensors = filter(is_external, tensors_of(proto))
    entries = [entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"]
    if not entries or model.path is None:
        return None
    real = {name: os.path.realpath(model.path.parent / name) for name in {entry.value for entry in entries}}
    folder = os.path.commonpath([os.path.dirname(path) for path in real.values()])
    for entry in entries:
        entry.value = os.path.relpath(real[entry.value], folder)
    return folder


def _set_weights_aside(proto: ModelProto) -> dict[str, bytes]:
    files = {}
    for position, tensor in enumerate(proto.graph.initializer):
        if len(data := tensor.raw_data) >= _SMALLEST_SET_ASIDE:
            name = f"weight_{position}"
            files[name] = data
            tensor.ClearField("raw_data")
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=name)
    return files
