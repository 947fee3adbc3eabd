"""One copy of a model that measures every narrow tensor, and is told for each run which of them to round.

Only two numbers leave the runtime for each tensor, so memory stays that of a plain run.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from onnx.onnx_ml_pb2 import AttributeProto, GraphProto, NodeProto, TensorProto, ValueInfoProto

from onnxlint.execution import programs
from onnxlint.execution.comparison.differences import Difference, Tolerance, difference
from onnxlint.execution.narrow.emulation import LARGEST, floored, insert_after, rounding, widened
from onnxlint.execution.narrow.widening import WideTensor, make_constant, make_node
from onnxlint.execution.runner import Values
from onnxlint.execution.session import Session
from onnxlint.graph import Node
from onnxlint.graph.protos import nested_in, subgraphs_of
from onnxlint.graph.tensors import Array
from onnxlint.inference import Inference
from onnxlint.inference.facts import Step
from onnxlint.inference.traits import Trait

ALWAYS = np.inf
"""A tensor's elements are rounded where their magnitude is below its limit. These are the limits."""
UNLESS_OVERFLOWING = 65520.0
NEVER = 0.0

_LIMITS = "onnxlint.limits"
_HALF = Tolerance(1e-2)
Slot = tuple[int, int]
"""A place in a vector of measurements: the tensor, and 0 for its highest value or 1 for minus its lowest."""


class Reading(NamedTuple):
    outputs: Values
    """In float32 where the model gives a narrow type."""
    highest: Array
    lowest: Array
    """Of each tensor's finite values and 0, before they were rounded."""

    @property
    def magnitudes(self) -> Array:
        return np.asarray(np.maximum(self.highest, -self.lowest))

    def differences(self, reference: Reading) -> dict[str, Difference]:
        """Beyond float16's rounding."""
        found = {
            name: difference(floored(value), floored(reference.outputs[name]), _HALF)
            for name, value in self.outputs.items()
        }
        return {name: item for name, item in found.items() if item is not None}


class Probe:
    def __init__(self, session: Session, *, as_if_converted: bool = False) -> None:
        self._session = session
        copy = widened(session.analysis, as_if_converted=as_if_converted, wide_sequences=True)
        self.inference = copy.inference
        self.tensors = copy.rounded
        self.unwatched: list[str] = []
        """The operators whose subgraphs give no measurements."""
        self._by_name = {tensor.name: tensor for tensor in self.tensors}
        self._indices = {tensor.name: index for index, tensor in enumerate(self.tensors)}
        self._count = 0
        self._constants = _shared_constants()
        graph = copy.proto.graph
        self._draws = _seed(graph, copy.inference)
        computed = {tensor.facts: tensor.name for tensor in copy.tensors if not tensor.is_copy}
        results = zip(copy.inference.model.graph.outputs, copy.inference.main.results, strict=True)
        self._outputs = {info.name: computed.get(facts, info.name) for info, facts in results}
        self._vector, self._slots = self._instrument(graph)
        for position, node in enumerate(self._constants):
            graph.node.insert(position, node)
        graph.input.append(_float_info(_LIMITS))
        added = {*self._outputs.values(), self._vector} - self._outputs.keys()
        graph.output.extend(map(_float_info, sorted(added)))
        self._program = programs.serialized(session.model, copy.proto, optimize=False)

    def run(self, inputs: Values, default: float, limits: Mapping[int, float] | None = None) -> Reading:
        """`limits` gives the tensors that are rounded otherwise than by `default`."""
        vector = np.full(len(self.tensors), default, np.float32)
        for index, limit in (limits or {}).items():
            vector[index] = limit
        if self._draws:
            self._session.runner.unload()
        values = self._session.runner.run(self._program, "cpu", {**inputs, _LIMITS: vector})
        extremes = np.zeros((len(self.tensors), 2), np.float32)
        np.maximum.at(extremes, tuple(np.array(self._slots, int).reshape(-1, 2).T), values[self._vector][1:])
        outputs = {name: values[wide] for name, wide in self._outputs.items() if wide in values}
        return Reading(outputs, extremes[:, 0], -extremes[:, 1])

    def node_of(self, step: Step) -> Node:
        """In the user's model."""
        model = self._session.model
        return (
            step.node
            if self.inference.model is model
            else programs.labelled_node(model, step.node.name) or step.node
        )

    def _instrument(self, body: GraphProto) -> tuple[str, list[Slot]]:
        """The name of a vector with the measurements of a graph and its subgraphs after one 0, and what they are."""
        parts, slots = ["onnxlint.zeros"], list[Slot]()
        for node in body.node:
            if any(name in self._by_name for graph in subgraphs_of(node) for name in _computed_in(graph)):
                for name, inner in self._through(node):
                    parts.append(name)
                    slots += inner

        def measured(tensor: WideTensor, raw: str) -> list[NodeProto]:
            index = self._indices[tensor.name]
            parts.extend((f"{raw}.highest", f"{raw}.depth"))
            slots.extend(((index, 0), (index, 1)))
            return [*_measuring(raw), *_limited_rounding(tensor, raw, index)]

        insert_after(body, self._by_name, measured)
        vector = self._fresh()
        body.node.append(make_node("Concat", parts, vector, axis=0))
        return vector, slots

    def _through(self, node: NodeProto) -> list[tuple[str, list[Slot]]]:
        """Makes an If or a Loop return the measurements of its subgraphs."""
        if node.domain or node.op_type not in ("If", "Loop"):
            self.unwatched.append(node.op_type)
            for graph in subgraphs_of(node):
                self._instrument(graph)
            return []
        graphs = list(subgraphs_of(node))
        results = []
        for graph, (vector, slots) in [(graph, self._instrument(graph)) for graph in graphs]:
            results.append((self._fresh(), [(0, 0), *slots]))
            nothing = make_constant(self._fresh(), np.zeros(len(slots) + 1, np.float32))
            if node.op_type == "Loop":
                _carry_maximum(node, graph, vector, results[-1][0], nothing)
                self._constants.append(nothing)
                continue
            node.output.append(results[-1][0])
            for branch in graphs:
                branch.node.extend([] if branch is graph else [nothing])
                branch.output.append(_float_info(vector if branch is graph else nothing.output[0]))
        return results

    def _fresh(self) -> str:
        self._count += 1
        return f"onnxlint.measurements.{self._count}"


def _seed(graph: GraphProto, inference: Inference) -> bool:
    """Makes the nodes that draw noise draw the same in every session, and says whether there are any."""
    drawing = {
        s.node.op_type
        for s in inference.steps_of(Trait.RANDOM)
        if not s.is_a("Dropout") and not s.node.domain
    }
    nodes = (node for body in nested_in(graph) for node in body.node if node.op_type in drawing)
    for seed, node in enumerate(nodes, 1):
        if all(attribute.name != "seed" for attribute in node.attribute):
            node.attribute.add(name="seed", type=AttributeProto.FLOAT, f=seed)
    return bool(drawing)


def _carry_maximum(loop: NodeProto, body: GraphProto, vector: str, result: str, start: NodeProto) -> None:
    carried = len(loop.input) - 2
    loop.input.append(start.output[0])
    loop.output.insert(carried, result)
    body.input.append(_float_info(f"{result}.before"))
    body.node.append(make_node("Max", [f"{result}.before", vector], f"{result}.after"))
    body.output.insert(1 + carried, _float_info(f"{result}.after"))


def _measuring(raw: str) -> list[NodeProto]:
    return [
        make_node("Abs", [raw], f"{raw}.size"),
        make_node("Less", [f"{raw}.size", "onnxlint.infinity"], f"{raw}.is_finite"),
        make_node("Where", [f"{raw}.is_finite", raw, "onnxlint.zero"], f"{raw}.finite"),
        make_node("Reshape", [f"{raw}.finite", "onnxlint.flat"], f"{raw}.flat"),
        make_node("ReduceMax", [f"{raw}.flat"], f"{raw}.highest"),
        make_node("ReduceMin", [f"{raw}.flat"], f"{raw}.lowest"),
        make_node("Neg", [f"{raw}.lowest"], f"{raw}.depth"),
    ]


def _limited_rounding(tensor: WideTensor, raw: str, index: int) -> list[NodeProto]:
    source, clamping = raw, []
    if tensor.is_copy and (
        tensor.facts.stored is not None or tensor.facts.made_by("Constant", "ConstantOfShape")
    ):
        # Converters store the nearest finite value.
        source = f"{raw}.clamped"
        clamping = [
            make_node("Min", [raw, "onnxlint.largest"], f"{raw}.capped"),
            make_node("Max", [f"{raw}.capped", "onnxlint.smallest"], source),
        ]
    return [
        *clamping,
        *rounding(source, f"{raw}.rounded", tensor.facts),
        make_constant(f"{raw}.index", np.array(index, np.int64)),
        make_node("Gather", [_LIMITS, f"{raw}.index"], f"{raw}.limit"),
        make_node("Less", [f"{raw}.size", f"{raw}.limit"], f"{raw}.is_rounded"),
        make_node("Where", [f"{raw}.is_rounded", f"{raw}.rounded", raw], tensor.name),
    ]


def _shared_constants() -> list[NodeProto]:
    floats = {"zero": 0, "zeros": [0], "infinity": np.inf, "largest": LARGEST, "smallest": -LARGEST}
    arrays = {name: np.array(value, np.float32) for name, value in floats.items()} | {
        "flat": np.array([-1], np.int64)
    }
    return [make_constant(f"onnxlint.{name}", array) for name, array in arrays.items()]


def _float_info(name: str) -> ValueInfoProto:
    info = ValueInfoProto(name=name)
    info.type.tensor_type.elem_type = TensorProto.FLOAT
    return info


def _computed_in(graph: GraphProto) -> Iterable[str]:
    return (name for body in nested_in(graph) for node in body.node for name in node.output)
