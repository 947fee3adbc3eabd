"""The nodes that onnxruntime puts in the place of an operator that ONNX defines as a function."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from onnx.onnx_ml_pb2 import FunctionProto, ModelProto, NodeProto, TypeProto

from onnxlint.graph import dtypes, load
from onnxlint.inference import Registry, infer
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.ops import builtin_operators
from onnxlint.inference.schemas import Schema, schema_for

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


def body_of(step: Step, schema: Schema, version: int) -> Sequence[Step] | None:
    """The steps of a node's function body; None where too little is known to build it."""
    known = all(facts is None or (facts.kind == "tensor" and facts.dtype) for facts in step.inputs)
    kinds = {name: step.node.attribute_types[name] for name in step.attributes}
    if not known or not all(kind in _FIELDS for kind in kinds.values()):
        return None
    call = NodeProto(op_type=step.node.op_type)
    for name, value in step.attributes.items():
        field = {_FIELDS[kinds[name]]: value.encode() if isinstance(value, str) else value}
        call.attribute.add(name=name, type=kinds[name], **field)
    call.input.extend(f"input{index}" if facts else "" for index, facts in enumerate(step.inputs))
    call.output.extend(f"output{index}" if name else "" for index, name in enumerate(step.node.outputs))
    types = tuple(_type(facts).SerializeToString() for facts in step.inputs)
    return _expanded(schema, version, step.opset, call.SerializeToString(), types)


def _type(facts: Facts | None) -> TypeProto:
    proto = TypeProto()
    if facts is not None and facts.dtype is not None:
        proto.tensor_type.elem_type = dtypes.CODES[facts.dtype]
        if facts.shape is not None:
            proto.tensor_type.shape.SetInParent()
            for _ in facts.shape:
                proto.tensor_type.shape.dim.add()
    return proto


@cache
def _expanded(
    schema: Schema, version: int, opset: int, call: bytes, types: tuple[bytes, ...]
) -> Sequence[Step] | None:
    definition: Any = schema.definition
    if version in definition.function_opset_versions:
        body = definition.get_function_with_opset_version(version)
    else:
        body = definition.get_context_dependent_function_with_opset_version(version, call, types)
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
    model.opset_import.add(domain="", version=opset)
    node = model.graph.node.add()
    node.ParseFromString(call)
    node.domain = _DOMAIN
    for name, serialized in zip(node.input, types, strict=True):
        if name:
            model.graph.input.add(name=name, type=TypeProto.FromString(serialized))
    return tuple(step for step in infer(load(model), _registry()).steps if step.function is None)


@cache
def _registry() -> Registry:
    return Registry(builtin_operators())
