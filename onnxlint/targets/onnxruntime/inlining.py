"""The nodes that onnxruntime puts in the place of an operator that ONNX defines as a function."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from onnx.onnx_ml_pb2 import FunctionProto, ModelProto, NodeProto, TypeProto

from onnxlint.graph import dtypes, load
from onnxlint.graph.native import InferenceError
from onnxlint.inference import Registry, infer
from onnxlint.inference.facts import Step
from onnxlint.inference.ops import builtin_operators
from onnxlint.inference.schemas import Schema, schema_for
from onnxlint.targets.onnxruntime.dialect import dialect_on

_DOMAIN = "inlined"
_FIELDS = {"INT": "i", "INTS": "ints", "FLOAT": "f", "FLOATS": "floats", "STRING": "s"}


@cache
def body_opset(schema: Schema, opset: int) -> int | None:
    """The opset of the body that a model at this opset gets; None if it gets none."""
    definition: Any = schema.definition
    if built := [
        version for version in definition.context_dependent_function_opset_versions if version <= opset
    ]:
        return int(max(built))
    version: int | None = max(
        (version for version in definition.function_opset_versions if version <= opset), default=None
    )
    if version is None:
        return None
    # A fixed body lapses once any operator in it has a newer version.
    nodes = FunctionProto.FromString(definition.get_function_with_opset_version(version)).node
    schemas = (schema_for(node.domain, node.op_type, opset) for node in nodes)
    return version if all(inner is not None and inner.since <= version for inner in schemas) else None


class _Call(NamedTuple):
    """All that a function body may depend on."""

    op_type: str
    opset: int
    attributes: tuple[tuple[str, str, Any], ...]
    """Name, type and value."""
    inputs: tuple[tuple[str, int | None] | None, ...]
    """Type and rank; None for one that is omitted."""
    outputs: tuple[bool, ...]


def body_of(step: Step, schema: Schema, version: int) -> Sequence[Step] | None:
    """The steps of a node's function body; None where too little is known to build it."""
    node = step.node
    attributes = tuple((name, node.attribute_types[name], value) for name, value in step.attributes.items())
    inputs = tuple(
        (facts.type_name, None if facts.shape is None else len(facts.shape)) if facts else None
        for facts in step.inputs
    )
    if any(item and item[0] not in dtypes.CODES for item in inputs):
        return None
    if any(kind not in _FIELDS for _, kind, _ in attributes):
        return None
    call = _Call(node.op_type, step.opset, attributes, inputs, tuple(map(bool, node.outputs)))
    return _expanded(schema, version, call)


def _node(call: _Call) -> NodeProto:
    node = NodeProto(op_type=call.op_type)
    node.input.extend(f"input{index}" if item else "" for index, item in enumerate(call.inputs))
    node.output.extend(f"output{index}" if wanted else "" for index, wanted in enumerate(call.outputs))
    for name, kind, value in call.attributes:
        field: dict[str, Any] = {_FIELDS[kind]: value.encode() if isinstance(value, str) else value}
        node.attribute.add(name=name, type=kind, **field)
    return node


def _type(dtype: str, rank: int | None) -> TypeProto:
    proto = TypeProto()
    proto.tensor_type.elem_type = dtypes.CODES[dtype]
    if rank is not None:
        proto.tensor_type.shape.SetInParent()
        for _ in range(rank):
            proto.tensor_type.shape.dim.add()
    return proto


@cache
def _expanded(schema: Schema, version: int, call: _Call) -> Sequence[Step] | None:
    node = _node(call)
    types = [_type(*item) if item else TypeProto() for item in call.inputs]
    definition: Any = schema.definition
    if version in definition.function_opset_versions:
        body = definition.get_function_with_opset_version(version)
    else:
        serialized = node.SerializeToString(), [item.SerializeToString() for item in types]
        try:
            body = definition.get_context_dependent_function_with_opset_version(version, *serialized)
        except InferenceError:
            return None
    function = FunctionProto.FromString(body)
    if not function.node:
        return None
    function.domain = _DOMAIN
    # Once inlined, its nodes are read at the model's opset.
    del function.opset_import[:]
    for attribute in definition.attributes.values():
        if default := attribute._default_value:
            function.attribute_proto.add().ParseFromString(default)
    model = ModelProto(ir_version=10, functions=[function])
    model.opset_import.add(domain="", version=call.opset)
    node.domain = _DOMAIN
    model.graph.node.append(node)
    for name, typed in zip(node.input, types, strict=True):
        if name:
            model.graph.input.add(name=name, type=typed)
    return tuple(step for step in infer(load(model), _registry()).steps if step.function is None)


@cache
def _registry() -> Registry:
    return Registry(builtin_operators(), dialect_on("cuda", "cpu"))
