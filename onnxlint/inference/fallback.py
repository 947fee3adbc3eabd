"""Operators that have a schema but no shape function go through onnx's own inference."""

from __future__ import annotations

from typing import Any

from onnxlint.graph import AttributeReference, ValueKind, dtypes
from onnxlint.graph.value_types import read_type
from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.declared import facts_of_type
from onnxlint.inference.dims import Dim
from onnxlint.inference.facts import Facts
from onnxlint.inference.schemas import Schema


def infer_with_onnx(op: Call, schema: Schema) -> list[Facts]:
    import onnx

    if op.node.subgraphs or any(
        isinstance(value, AttributeReference) for value in op.node.attributes.values()
    ):
        raise Unknown
    sizes: dict[str, Dim] = {}
    types, contents = {}, {}
    for name, facts in zip(op.node.inputs, op.inputs, strict=True):
        if facts is None:
            continue
        if facts.kind != ValueKind.TENSOR or facts.dtype is None or facts.shape is None:
            raise Unknown
        sizes.update((str(dim), dim) for dim in facts.shape)
        shape: list[Any] = [int(dim) if isinstance(dim, int) else str(dim) for dim in facts.shape]
        types[name] = onnx.helper.make_tensor_type_proto(dtypes.CODES[facts.dtype], shape)
        numbers = [int(value) for value in facts.values or () if isinstance(value, int)]
        if facts.dtype == "int64" and len(numbers) == facts.static_size:
            contents[name] = onnx.helper.make_tensor(name, onnx.TensorProto.INT64, shape, numbers)
    try:
        inferred = onnx.shape_inference.infer_node_outputs(schema.definition, op.node.proto, types, contents)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise Unknown(f"onnx cannot infer it: {error}") from error

    def size(dim: int | str | None) -> Dim:
        return dim if isinstance(dim, int) else sizes[dim] if dim in sizes else op.unknown_size()

    declared = [read_type(inferred[name]) if name in inferred else None for name in op.node.outputs]
    return [facts_of_type(item, size, op.data_size) for item in declared]
