"""The edits that change element types within one graph. Each says whether it could be made."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from onnx.onnx_ml_pb2 import NodeProto, TensorProto, TypeProto

from onnxlint.graph import Tensor, dtypes
from onnxlint.graph.strings import decoded
from onnxlint.surgery.draft import remove_where
from onnxlint.surgery.wiring import Operation, Wiring

_TYPE_ATTRIBUTES = {"Cast": "to", "SequenceEmpty": "dtype"}
_JUST_BESIDE = 0.25
_FIRST_WITH_NUMBERED_CAST = 6


def set_type(wiring: Wiring, tensor: str, dtype: str) -> bool:
    node, code = wiring.producer(tensor), dtypes.CODES[dtype]
    if node is not None and node.op in _TYPE_ATTRIBUTES:
        changed = _set_attribute(node.proto, _TYPE_ATTRIBUTES[node.op], _type_value(wiring, dtype))
    elif node is not None and node.op == "ConstantOfShape":
        fill = _converted(wiring.attributes(node).get("value", (0,)), dtype)
        changed = fill is not None and _set_attribute(node.proto, "value", fill)
    elif (value := _converted(wiring.constant(tensor), dtype)) is None:
        changed = False
    elif node is not None:
        remove_where(node.proto.attribute, lambda attribute: attribute.name != "value")
        changed = _set_attribute(node.proto, "value", value)
    else:
        changed = _replace_initializer(wiring, tensor, value)
    if changed:
        for info in wiring.annotations.get(tensor, ()):
            _declare(info.type, code)
    return changed


def cast_inputs(wiring: Wiring, output: str, positions: Collection[int], dtype: str) -> bool:
    node = wiring.producer(output)
    if node is None or not all(0 <= at < len(node.proto.input) and node.proto.input[at] for at in positions):
        return False
    casts: dict[str, str] = {}
    for position in positions:
        name = decoded(node.proto.input[position])
        if name not in casts:
            casts[name] = _add_cast(wiring, name, wiring.fresh_name(f"{name}_{dtype}"), dtype, node)
        wiring.set_input(node, position, casts[name])
    return bool(casts)


def set_input(wiring: Wiring, output: str, position: int, values: Sequence[float], dtype: str) -> bool:
    node = wiring.producer(output)
    if node is None or not 0 <= position < len(node.proto.input):
        return False
    array = np.array(values, helper.tensor_dtype_to_np_dtype(dtypes.CODES[dtype]))
    stem = f"{decoded(node.proto.input[position])}_{dtype}"
    wiring.set_input(node, position, wiring.add_constant(stem, array, node.position - _JUST_BESIDE))
    return True


def cast_output(wiring: Wiring, tensor: str, dtype: str) -> bool:
    node, infos = wiring.producer(tensor), wiring.outputs.get(tensor, [])
    if node is not None and infos:
        # Callers know an output by its name, so the Cast takes that over.
        inner = wiring.fresh_name(f"{tensor}_uncast")
        wiring.redirect(tensor, inner)
        wiring.rename_output(node, tensor, inner)
        wiring.add("Cast", [inner], tensor, node.position + _JUST_BESIDE, to=_type_value(wiring, dtype))
        wiring.drop_annotations(tensor)
        for info in infos:
            _declare(info.type, dtypes.CODES[dtype])
    return node is not None and bool(infos)


def _add_cast(wiring: Wiring, source: str, name: str, dtype: str, reader: Operation) -> str:
    return wiring.add("Cast", [source], name, reader.position - _JUST_BESIDE, to=_type_value(wiring, dtype))


def _type_value(wiring: Wiring, dtype: str) -> int | str:
    code = dtypes.CODES[dtype]
    return code if wiring.opset >= _FIRST_WITH_NUMBERED_CAST else TensorProto.DataType.Name(code)


def _converted(value: Any, dtype: str) -> TensorProto | None:
    if isinstance(value, Tensor):
        value = None if value.problem else value.array()
    if value is None or np.asarray(value).dtype.kind in "OSU":
        return None
    return numpy_helper.from_array(
        np.asarray(value).astype(helper.tensor_dtype_to_np_dtype(dtypes.CODES[dtype]))
    )


def _set_attribute(node: NodeProto, name: str, value: Any) -> bool:
    attribute = helper.make_attribute(name, value)
    if attribute in node.attribute:
        return False
    remove_where(node.attribute, lambda old: old.name == name)
    node.attribute.append(attribute)
    return True


def _replace_initializer(wiring: Wiring, name: str, value: TensorProto) -> bool:
    old = wiring.initializers.get(name)
    if old is None or old.data_type == value.data_type:
        return False
    value.name = old.name
    if old.doc_string:
        value.doc_string = old.doc_string
    value.metadata_props.extend(old.metadata_props)
    old.CopyFrom(value)
    return True


def _declare(declared: TypeProto, code: int) -> None:
    if declared.HasField("sequence_type"):
        _declare(declared.sequence_type.elem_type, code)
    elif declared.HasField("tensor_type"):
        declared.tensor_type.elem_type = code
