"""onnx's generated operator cases, at versions that a release loads, and varied in type and opset."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import onnx
from onnx import ModelProto, TensorProto

from onnxlint.targets.onnxruntime.releases import Runtime

_TYPES = (
    "FLOAT",
    "FLOAT16",
    "DOUBLE",
    "BFLOAT16",
    "INT64",
    "INT32",
    "INT16",
    "INT8",
    "UINT8",
    "UINT32",
    "BOOL",
    "STRING",
)
# Besides an operator's own versions: function bodies begin at 18, and most have lapsed by 26.
_OPSETS = (17, 18, 26)


class Case(NamedTuple):
    name: str
    model: ModelProto


def collected_cases() -> list[Any]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(collect_testcases(None))


def operator_cases(runtime: Runtime) -> list[Case]:
    cases = [Case(case.name, _copy(case.model)) for case in collected_cases()]
    for _, model in cases:
        model.ir_version = min(model.ir_version, runtime.max_ir_version)
        for opset in model.opset_import:
            opset.version = min(opset.version, runtime.max_opset_of(opset.domain) or opset.version)
    return cases


def variants(cases: list[Case], runtime: Runtime) -> Iterator[Case]:
    """One case for each operator and list of input types, in each valid float type and opset."""
    versions = defaultdict(lambda: set(_OPSETS))
    for schema in onnx.defs.get_all_schemas_with_history():
        versions[schema.name].add(schema.since_version)
    seen = set()
    for name, model in cases:
        node, *others = model.graph.node
        types = tuple(item.type.tensor_type.elem_type for item in model.graph.input)
        if others or node.domain or (key := (node.op_type, types, len(node.output))) in seen:
            continue
        seen.add(key)
        for opset in sorted(version for version in versions[node.op_type] if version <= runtime.max_opset):
            for dtype in _TYPES if TensorProto.FLOAT in types else _TYPES[:1]:
                if (variant := _varied(model, opset, getattr(TensorProto, dtype))) is not None:
                    yield Case(f"{name} at opset {opset} in {dtype}", variant)


def _varied(model: ModelProto, opset: int, dtype: int) -> ModelProto | None:
    """The model with another type in place of float; None if the specification forbids that."""
    model = _copy(model)
    del model.opset_import[:]
    model.opset_import.add(domain="", version=opset)
    for item in model.graph.input:
        if item.type.tensor_type.elem_type == TensorProto.FLOAT:
            item.type.tensor_type.elem_type = dtype
    for item in model.graph.output:
        item.ClearField("type")
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = model.ir_version, {"": opset}
    try:
        onnx.checker.check_node(model.graph.node[0], context)
        return onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None


def _copy(model: ModelProto) -> ModelProto:
    return ModelProto.FromString(model.SerializeToString())
