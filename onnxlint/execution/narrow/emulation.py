"""Copies of a model that compute in float32, and round each narrow tensor as storing it on a GPU does."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx.onnx_ml_pb2 import GraphProto, ModelProto, NodeProto

from onnxlint import limits
from onnxlint.contract import Analysis
from onnxlint.dataflow.flow import DataFlow
from onnxlint.dataflow.weights import summarise
from onnxlint.execution import programs
from onnxlint.execution.comparison.differences import is_float
from onnxlint.execution.narrow.widening import NARROW_TYPES, WideTensor, make_node, only_moves, widen
from onnxlint.execution.process import CannotRun
from onnxlint.graph import dtypes, load
from onnxlint.graph.protos import nested_in, replace_nodes
from onnxlint.inference import Inference, Scenario, infer
from onnxlint.inference.facts import Facts, Step

LARGEST = 65504.0
"""Of float16."""
SMALLEST_NORMAL = 2.0**-14
_OLDEST_OPSET = 9


class Widened(NamedTuple):
    proto: ModelProto
    inference: Inference
    """Of the model before it was widened, but after its functions were inlined and its opset raised."""
    tensors: list[WideTensor]
    rounded: list[WideTensor]
    """Those that storing can change."""


def has_narrow_floats(inference: Inference) -> bool:
    return any(facts.dtype in NARROW_TYPES for step in inference.steps for facts in step.outputs if step.runs)


def widened(
    analysis: Analysis,
    *,
    as_if_converted: bool = False,
    exposing: Sequence[str] = (),
    wide_sequences: bool = False,
) -> Widened:
    """A labelled copy. `as_if_converted` takes the float32 tensors that a converter would narrow for float16 ones."""
    model, inference = analysis.model, analysis.unrestricted.inference
    is_old = model.opsets.get("", _OLDEST_OPSET) < _OLDEST_OPSET
    proto = programs.labelled_proto(model, exposing)
    if model.functions:
        proto = inlined(proto)
    if is_old:
        proto = _upgraded(proto)
    if model.functions or is_old or exposing:
        inference = infer(load(proto), analysis.registry, Scenario())
    if not as_if_converted:
        tensors = widen(proto, inference, NARROW_TYPES, lambda _: True, wide_sequences=wide_sequences)
        return Widened(
            proto, inference, tensors, [t for t in tensors if not t.is_copy and _computes(t.facts)]
        )
    flow = DataFlow(inference)

    def is_converted(step: Step) -> bool:
        # Converters leave these alone, since rounding a scale or a size would change a shape.
        is_size = not flow.depends_on_data(step.output()) and step.output().values is not None
        return not is_size and not step.is_a("NonMaxSuppression", "Range", "Resize", "RoiAlign", "Upsample")

    tensors = widen(proto, inference, {"float32", *NARROW_TYPES}, is_converted, wide_sequences=wide_sequences)
    rounded = [t for t in tensors if (_may_not_fit(t.facts) if t.is_copy else _computes(t.facts))]
    return Widened(proto, inference, tensors, rounded)


def inlined(proto: ModelProto) -> ModelProto:
    from onnx import inliner

    return inliner.inline_local_functions(proto)


def _upgraded(proto: ModelProto) -> ModelProto:
    """Measuring a tensor takes Where, which older opsets lack."""
    from onnx import version_converter
    from onnx.shape_inference import InferenceError

    try:
        return version_converter.convert_version(proto, _OLDEST_OPSET)
    except (RuntimeError, version_converter.ConvertError, InferenceError) as error:
        reason = (
            f"float16 can be emulated from opset {_OLDEST_OPSET} on, and onnx cannot convert the model to it"
        )
        raise CannotRun(reason) from error


def as_stored(analysis: Analysis, exposing: Sequence[str] = ()) -> programs.Program:
    """The model with its own interface, and every narrow tensor rounded."""
    copy = widened(analysis, exposing=exposing)
    tensors = {tensor.name: tensor for tensor in copy.rounded}
    for body in reversed(list(nested_in(copy.proto.graph))):
        assert isinstance(body, GraphProto)
        insert_after(body, tensors, lambda tensor, raw: rounding(raw, tensor.name, tensor.facts))
    return programs.serialized(analysis.model, copy.proto, optimize=False)


def insert_after(
    body: GraphProto, tensors: Mapping[str, WideTensor], make: Callable[[WideTensor, str], list[NodeProto]]
) -> None:
    """Each of these tensors now comes from the nodes that `make` gives for it and the name of its raw values."""
    nodes = []
    for node in body.node:
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in tensors:
                node.output[index] = f"{name}.raw"
                nodes += make(tensors[name], f"{name}.raw")
    replace_nodes(body, nodes)


def rounding(source: str, result: str, facts: Facts) -> list[NodeProto]:
    narrow = dtypes.CODES["bfloat16" if facts.dtype == "bfloat16" else "float16"]
    return [
        make_node("Cast", [source], f"{result}.narrow", to=narrow),
        make_node("Cast", [f"{result}.narrow"], result, to=dtypes.CODES["float32"]),
    ]


def _computes(facts: Facts) -> bool:
    return facts.step is not None and not only_moves(facts.step)


def _may_not_fit(facts: Facts) -> bool:
    """Rounding a large weight that is within range does next to nothing, and would take most of a run."""
    stored = facts.stored
    if facts.dtype != "float32" or stored is None or stored.size <= limits.FOLDED_ELEMENTS:
        return facts.dtype == "float32"
    summary = None if stored.problem else summarise(stored.chunks())
    if summary is None or math.isnan(summary.lowest):
        return False
    magnitude = max(-summary.lowest, summary.highest)
    return magnitude > LARGEST or 0 < magnitude < SMALLEST_NORMAL


def floored(value: Any) -> Any:
    """A value far below zero masks, whether or not it became infinite."""
    if isinstance(value, list):
        return [floored(item) for item in value]
    return (
        np.maximum(value.astype(np.float32), -LARGEST)
        if isinstance(value, np.ndarray) and is_float(value)
        else value
    )
