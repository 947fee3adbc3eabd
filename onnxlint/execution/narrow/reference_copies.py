"""Copies that a provider's results are held against: one that never rounds, and one that only rounds.

Neither can overflow, so an overflow on the provider shows as a difference, at the node where it happens.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from onnx.onnx_ml_pb2 import GraphProto, NodeProto

from onnxlint.contract.analysis import Analysis
from onnxlint.execution import programs
from onnxlint.execution.narrow.emulation import Widened, insert_after, widened
from onnxlint.execution.narrow.widening import make_constant, make_node
from onnxlint.graph.protos import nested_in, replace_nodes
from onnxlint.inference import Inference
from onnxlint.inference.facts import Step
from onnxlint.inference.traits import Trait

_DROPPED_BITS = {"float16": 13, "bfloat16": 16}
_TF32 = "float16"  # they have as many bits after the point
_SPLITTABLE = 1e30


def as_exact(analysis: Analysis, exposing: Sequence[str]) -> programs.Program:
    """All in float32, the results too."""
    return _with_wide_results(analysis, widened(analysis), exposing)


def as_coarse(analysis: Analysis, exposing: Sequence[str], *, products: bool) -> programs.Program:
    """Narrow tensors have their type's precision and float32's range; with `products`, so have factors in TF32."""
    copy = widened(analysis)
    tensors = {tensor.name: tensor for tensor in copy.rounded}
    steps = float32_products(copy.inference) if products else ()
    factors = {next(filter(None, step.node.outputs)): _factors(step) for step in steps}
    for body in reversed(list(nested_in(copy.proto.graph))):
        assert isinstance(body, GraphProto)
        insert_after(body, tensors, lambda item, raw: _coarsening(raw, item.name, item.facts.dtype))
        _coarsen_factors(body, factors)
    constants = {f"splitter.{dtype}": 2.0**bits + 1 for dtype, bits in _DROPPED_BITS.items()}
    for name, value in (constants | {"splittable": _SPLITTABLE}).items():
        copy.proto.graph.node.insert(0, make_constant(f"onnxlint.{name}", np.array(value, np.float32)))
    return _with_wide_results(analysis, copy, exposing)


def float32_products(inference: Inference) -> list[Step]:
    """The nodes that a GPU may compute in TF32."""
    multiplying = Trait.PRODUCT | Trait.CONVOLVES | Trait.RECURRENT
    return [
        step
        for step in inference.steps
        if (step.is_a(multiplying) or step.node.op_type.endswith("Attention"))
        and any(facts.dtype == "float32" for facts in step.outputs[:1])
    ]


def _with_wide_results(analysis: Analysis, copy: Widened, exposing: Sequence[str]) -> programs.Program:
    main, graph = copy.inference.main, copy.proto.graph
    wide = {
        item.facts.name: item.name
        for item in copy.tensors
        if not item.is_copy and main.facts.get(item.facts.name) is item.facts
    }
    wanted = dict.fromkeys([*(info.name for info in graph.output), *exposing])
    del graph.output[:]
    for name in wanted:
        graph.output.add().name = wide.get(name, name)
    program = programs.serialized(analysis.model, copy.proto, optimize=False)
    return replace(program, aliases={wide[name]: name for name in wanted if name in wide})


def _factors(step: Step) -> list[int]:
    return [index for index, facts in enumerate(step.inputs) if facts and facts.dtype == "float32"]


def _coarsen_factors(body: GraphProto, factors: dict[str, list[int]]) -> None:
    nodes = []
    for node in body.node:
        result = next(filter(None, node.output), "")
        for index in factors.get(result, ()):
            coarse = f"{result}.factor{index}"
            nodes += _coarsening(node.input[index], coarse, _TF32)
            node.input[index] = coarse
        nodes.append(node)
    replace_nodes(body, nodes)


def _coarsening(source: str, result: str, dtype: str | None) -> list[NodeProto]:
    """Veltkamp's splitting: with c = (2 ** n + 1) * x, c - (c - x) is x rounded to n fewer bits."""
    return [
        make_node("Mul", [source, f"onnxlint.splitter.{dtype}"], f"{result}.scaled"),
        make_node("Sub", [f"{result}.scaled", source], f"{result}.shifted"),
        make_node("Sub", [f"{result}.scaled", f"{result}.shifted"], f"{result}.coarse"),
        make_node("Abs", [source], f"{result}.size"),
        make_node("Less", [f"{result}.size", "onnxlint.splittable"], f"{result}.fits"),
        make_node("Where", [f"{result}.fits", f"{result}.coarse", source], result),
    ]
