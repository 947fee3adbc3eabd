"""Inference that stops at each node which keeps the model from loading, lets types be changed, and goes on."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from onnx.onnx_ml_pb2 import AttributeProto, GraphProto

from onnxlint.graph import Graph, GraphRole, Node, ValueKind, dtypes
from onnxlint.graph.storage import Storage
from onnxlint.inference.bounds import Bounds
from onnxlint.inference.call import Call
from onnxlint.inference.engine import Engine
from onnxlint.inference.facts import FAILED, Facts, Scope, Step
from onnxlint.inference.knowledge import Knowledge
from onnxlint.inference.registry import Definition
from onnxlint.inference.requirements import Requirement
from onnxlint.inference.result import Inference
from onnxlint.inference.schemas import Schema

_CAST_OPSETS = {"": 13}

OnFault = Callable[[Sequence[Step], Requirement], bool]
"""Gets the steps of a node's subgraphs and then its own, and what it violates. Says whether it changed a type."""


class _Visit(NamedTuple):
    position: int
    op: Call
    inputs: list[Facts | None]
    """Before any edit."""
    schema: Schema | None
    definition: Definition


class RetypingEngine(Engine):
    """Infers a model as if it had been edited. An edit holds for each later visit to its node.

    The model itself stays as it is. Types follow an edit exactly; values are not rounded to their new type.
    """

    def __init__(self, base: Inference, on_fault: OnFault) -> None:
        super().__init__(base.model, base.registry, base.inputs, {}, base.loader)
        self.originals: dict[Facts, Facts] = {}
        """For each tensor, its facts in `base`, which knows all its readers before this run has met them."""
        self._on_fault = on_fault
        self._base_scopes = {(scope.path, scope.graph): scope for scope in base.scopes}
        self._types: dict[Graph | None, dict[str, str]] = {}
        self._result_types: dict[tuple[Graph, str], str] = {}
        self._input_edits: dict[Node, dict[int, Callable[[Call, Facts], Facts]]] = {}
        self._casts: dict[str, Graph] = {}
        self._visits: list[_Visit] = []
        self._readers: dict[Facts, list[int]] = {}
        self._outdated: list[int] = []

    def set_type(self, scope: Scope, tensor: str, dtype: str) -> None:
        self._types.setdefault(scope.graph.defining_graph(tensor), {})[tensor] = dtype
        if (facts := scope.lookup(tensor)) is not None:
            _retype(facts, dtype)
            self._outdate_readers(facts)

    def cast_inputs(self, node: Node, positions: Collection[int], dtype: str) -> None:
        edits = self._input_edits.setdefault(node, {})
        edits.update(dict.fromkeys(positions, lambda op, facts: self._cast(facts, dtype, op.bounds)))

    def set_input(self, node: Node, position: int, values: Sequence[float], dtype: str) -> None:
        given = Facts((len(values),), dtype, values=tuple(values))
        self._input_edits.setdefault(node, {})[position] = lambda *_: given

    def cast_output(self, graph: Graph, tensor: str, dtype: str) -> None:
        self._result_types[graph, tensor] = dtype

    def open(self, scope: Scope, fed: Mapping[str, Facts]) -> None:
        super().open(scope, fed)
        # A function is fed its caller's tensors.
        self._adopt(scope, {name: f for name, f in scope.facts.items() if f not in self.originals})

    def close(self, scope: Scope) -> list[Facts]:
        results = super().close(scope)
        for index, info in enumerate(scope.graph.outputs):
            if (dtype := self._result_types.get((scope.graph, info.name))) is not None:
                results[index] = self._cast(results[index], dtype, Bounds())
        return results

    def _apply(self, op: Call, schema: Schema | None, definition: Definition) -> list[Facts]:
        # The body of a loop that failed at its start has not been inferred, and the added Casts are in no scope.
        if (op.step.scope.path, op.step.scope.graph) not in self._base_scopes:
            return super()._apply(op, schema, definition)
        inputs = op.step.all_inputs
        visit = _Visit(len(self._visits), op, op.inputs[:], schema, definition)
        self._visits.append(visit)
        produced = self._mended(visit)
        for facts in inputs:
            self._readers.setdefault(facts, []).append(visit.position)
        return produced

    def _mended(self, visit: _Visit) -> list[Facts]:
        """The outputs of a node, once nothing more is done about its faults."""
        step, ledger = visit.op.step, self.ledger
        earlier = step.outputs
        while True:
            self._update(before=visit.position)
            op = Call(step, visit.op.bounds, visit.op.doubts, ledger, self._run_subgraph)
            for position, edit in self._input_edits.get(step.node, {}).items():
                step.inputs[position] = edit(op, visit.inputs[position] or Facts(kind=None))
            mark, visits_left = ledger.mark(), self.visits_left
            step.outputs = super()._apply(op, visit.schema, visit.definition)
            self._adopt(step.scope, dict(zip(step.node.outputs, step.outputs, strict=True)))
            faults = ledger.requirements_since(mark) if FAILED in op.doubts else ()
            fault = next((f for f in faults if f.step is step and f.at_load and f.condition is False), None)
            if fault is None or not self._on_fault([*ledger.steps[mark.steps :], step], fault):
                produced = step.outputs
                step.outputs = earlier or produced
                return produced
            ledger.roll_back(mark)
            self.visits_left = visits_left

    def _update(self, before: int) -> None:
        """Visits again what has already read a tensor whose type has changed since."""
        while self._outdated and self._outdated[0] < before:
            position = heapq.heappop(self._outdated)
            if self._outdated[:1] == [position]:
                continue
            visit = self._visits[position]
            for old, new in zip(visit.op.step.outputs, self._mended(visit), strict=True):
                if old.type_name != new.type_name:
                    old.kind, old.dtype, old.element = new.kind, new.dtype, new.element
                    self._outdate_readers(old)

    def _outdate_readers(self, facts: Facts) -> None:
        for position in self._readers.get(facts, ()):
            heapq.heappush(self._outdated, position)

    def _adopt(self, scope: Scope, tensors: Mapping[str, Facts]) -> None:
        base, types = self._base_scopes.get((scope.path, scope.graph)), self._types.get(scope.graph, {})
        for name, facts in tensors.items():
            if base is not None and name in base.facts:
                self.originals[facts] = base.facts[name]
            if name in types:
                _retype(facts, types[name])

    def _cast(self, facts: Facts, dtype: str, bounds: Bounds) -> Facts:
        if dtype not in self._casts:
            self._casts[dtype] = _cast_graph(dtype)
        scope = Scope(self._casts[dtype], _CAST_OPSETS)
        scope.facts["given"] = facts
        mark = self.ledger.mark()
        self.visit(scope.graph.nodes[0], scope, Knowledge(bounds))
        self.ledger.roll_back(mark)
        result = scope.facts["cast"]
        result.name = f"{facts.name}_{dtype}"
        self.originals[result] = self.originals.get(facts, facts)
        return result


def _retype(facts: Facts, dtype: str) -> None:
    if facts.kind == ValueKind.SEQUENCE:
        facts.element = Facts(None, dtype)
    else:
        facts.dtype = dtype


def _cast_graph(dtype: str) -> Graph:
    proto = GraphProto()
    node = proto.node.add(op_type="Cast", input=["given"], output=["cast"])
    node.attribute.add(name="to", type=AttributeProto.INT, i=dtypes.CODES[dtype])
    return Graph(proto, Storage(None), role=GraphRole.MAIN)
