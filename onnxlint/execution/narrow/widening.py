"""Makes some nodes of a model compute in float32, with no narrow tensor between two of them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from onnx.onnx_ml_pb2 import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

from onnxlint.graph import Graph, Node, ValueKind, dtypes
from onnxlint.graph.protos import replace_nodes, subgraphs_of
from onnxlint.graph.tensors import Array
from onnxlint.inference import Inference
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.traits import Trait

NARROW_TYPES = frozenset({"float16", "bfloat16"})
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")


class WideTensor(NamedTuple):
    name: str
    facts: Facts
    """The tensor that it stands for."""
    is_copy: bool
    """It is cast from that tensor, rather than computed in its place."""


def can_widen(step: Step) -> bool:
    """Whether all its types are known, and follow those of its inputs or of a Cast."""
    values = [facts for facts in (*step.inputs, *step.outputs) if facts is not None and facts.name]
    is_source = step.is_a("Constant", "ConstantOfShape", "BitCast")
    if is_source or step.function is not None or not all(map(_held_type, values)):
        return False
    return all(
        step.is_a("If", "Loop")
        and len(graph.outputs) == step.is_a("Loop") + len(step.outputs)
        and len(graph.inputs) == step.is_a("Loop") * len(step.inputs)
        for graph in step.node.subgraphs
    )


def _held_type(facts: Facts | None) -> str | None:
    """Of a tensor, or of those in a sequence."""
    if facts is not None and facts.kind == ValueKind.SEQUENCE:
        facts = facts.element
    return facts.dtype if facts is not None and facts.kind == ValueKind.TENSOR else None


def _sequences_at(step: Step) -> list[Facts]:
    return [facts for facts in (*step.inputs, *step.outputs) if facts and facts.kind == ValueKind.SEQUENCE]


def widen(
    proto: ModelProto,
    inference: Inference,
    types: Collection[str],
    is_chosen: Callable[[Step], bool],
    *,
    wide_sequences: bool = False,
) -> list[WideTensor]:
    """Edits the proto that `inference` describes, or a copy of it. Interface and weights keep their types.

    With `wide_sequences`, the sequences that the model returns may change theirs.
    Returns the float32 tensors that stand for those of these `types`, in the order in which they are computed.
    """
    return _Widening(inference, types, is_chosen, wide_sequences).of(proto)


def make_node(op_type: str, inputs: list[str], output: str, **numbers: int) -> NodeProto:
    attributes = [
        AttributeProto(name=name, type=AttributeProto.INT, i=value) for name, value in numbers.items()
    ]
    return NodeProto(op_type=op_type, input=inputs, output=[output], attribute=attributes)


class _Widening:
    def __init__(
        self,
        inference: Inference,
        types: Collection[str],
        is_chosen: Callable[[Step], bool],
        wide_sequences: bool,
    ) -> None:
        self._model = model = inference.model
        self._types = types
        self._scopes = {scope.graph: scope for scope in reversed(inference.scopes)}
        self._results_of_model = inference.main.results
        fixed = [*inference.main.parameters, *(() if wide_sequences else inference.main.results)]
        self._steps = self._chosen(inference, is_chosen, fixed)
        self._read_narrow = {name for node in model.nodes if node not in self._steps for name in node.inputs}
        opened = {graph for node in self._steps for graph in node.subgraphs}
        self._read_narrow.update(
            info.name for graph in model.graphs if graph not in opened for info in graph.outputs
        )
        self._taken = {name for graph in model.graphs for name in graph.defined} | {
            node.name for node in model.nodes
        }
        self._made: list[WideTensor] = []

    def of(self, proto: ModelProto) -> list[WideTensor]:
        self._rewrite(self._model.graph, proto.graph, {})
        for info, facts in zip(proto.graph.output, self._results_of_model, strict=False):
            if facts.kind == ValueKind.SEQUENCE and facts.step and facts.step.node in self._steps:
                self._declare_wide(info, facts)
        return self._made

    def _chosen(
        self, inference: Inference, is_chosen: Callable[[Step], bool], fixed: list[Facts]
    ) -> dict[Node, Step]:
        """No Cast takes a sequence, so the nodes that handle one are widened all together or not at all."""
        steps = {step.node: step for step in reversed(inference.steps)}.values()
        narrow = [s for s in steps if any(_held_type(f) in self._types for f in (*s.inputs, *s.outputs))]
        chosen = {step for step in narrow if can_widen(step) and is_chosen(step)}
        sequences = {f for step in narrow for f in _sequences_at(step) if _held_type(f) in self._types}
        handling = {step for step in narrow if sequences.intersection(_sequences_at(step))}
        together = sequences.isdisjoint(fixed) and chosen & handling and all(map(can_widen, handling))
        return {step.node: step for step in (chosen | handling if together else chosen - handling)}

    def _rewrite(
        self, graph: Graph, body: GraphProto, outer: dict[str, str], owner: Step | None = None
    ) -> None:
        """`owner` is the If or Loop that the graph belongs to, if that is widened."""
        wide = {name: alias for name, alias in outer.items() if name not in graph.defined}
        nodes: list[NodeProto] = []
        stale = set()
        for info, facts in zip(body.input, owner.inputs if owner else (), strict=False):
            if facts is not None and self._declare_wide(info, facts):
                name = info.name
                info.name = wide[name] = self._fresh(f"{name}_float32")
                nodes += self._narrowed(name, facts, wide)
                stale.add(name)
        for node in graph.sorted_nodes:
            edited, step = body.node[node.index], self._steps.get(node)
            for subgraph, inner in zip(node.subgraphs, subgraphs_of(edited), strict=True):
                self._rewrite(subgraph, inner, wide, step)
            if step is None:
                nodes.append(edited)
                continue
            for index, (name, facts) in enumerate(zip(node.inputs, step.inputs, strict=True)):
                if facts is not None and facts.dtype in self._types:
                    nodes += self._copied(name, facts, wide)
                    edited.input[index] = wide[name]
            back = []
            for index, (name, facts) in enumerate(zip(node.outputs, step.outputs, strict=True)):
                if name and (dtype := _held_type(facts)) is not None and dtype in self._types:
                    _retype(edited, dtypes.CODES[dtype])
                    if facts.kind == ValueKind.TENSOR:
                        edited.output[index] = wide[name] = self._new(name, facts, is_copy=False)
                        back += self._narrowed(name, facts, wide)
                    if name not in wide or name not in self._read_narrow:
                        stale.add(name)
            nodes += [edited, *back]
        nodes += self._results(graph, body, owner, wide) if owner else []
        replace_nodes(body, nodes)
        for index in reversed([i for i, info in enumerate(body.value_info) if info.name in stale]):
            del body.value_info[index]

    def _results(self, graph: Graph, body: GraphProto, owner: Step, wide: dict[str, str]) -> list[NodeProto]:
        nodes, scope = [], self._scopes.get(graph)
        for info, facts in zip(body.output[owner.is_a("Loop") :], owner.outputs, strict=True):
            if self._declare_wide(info, facts):
                name = info.name
                nodes += self._copied(name, (scope and scope.lookup(name)) or facts, wide)
                # A graph may return neither an outer tensor nor one tensor twice.
                info.name = self._fresh(f"{name}_float32")
                nodes.append(self._named(make_node("Identity", [wide[name]], info.name)))
        return nodes

    def _declare_wide(self, info: ValueInfoProto, facts: Facts) -> bool:
        """Retypes a graph's input or output if it is narrow, and says whether it is such a tensor."""
        if _held_type(facts) not in self._types:
            return False
        is_tensor = facts.kind == ValueKind.TENSOR
        declared = info.type if is_tensor else info.type.sequence_type.elem_type
        declared.tensor_type.elem_type = TensorProto.FLOAT
        return is_tensor

    def _copied(self, name: str, facts: Facts, wide: dict[str, str]) -> list[NodeProto]:
        if name in wide:
            return []
        wide[name] = self._new(name, facts, is_copy=True)
        return [self._cast(name, wide[name], TensorProto.FLOAT)]

    def _narrowed(self, name: str, facts: Facts, wide: dict[str, str]) -> list[NodeProto]:
        assert facts.dtype is not None
        return [self._cast(wide[name], name, dtypes.CODES[facts.dtype])] if name in self._read_narrow else []

    def _new(self, name: str, facts: Facts, *, is_copy: bool) -> str:
        self._made.append(WideTensor(self._fresh(f"{name}_float32"), facts, is_copy))
        return self._made[-1].name

    def _cast(self, source: str, result: str, code: int) -> NodeProto:
        return self._named(make_node("Cast", [source], result, to=code))

    def _named(self, node: NodeProto) -> NodeProto:
        node.name = self._fresh(f"{node.op_type}_{len(self._taken)}")
        return node

    def _fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def _retype(node: NodeProto, narrow: int) -> None:
    for attribute in node.attribute:
        if attribute.name in _TYPE_ATTRIBUTES and attribute.i == narrow:
            attribute.i = TensorProto.FLOAT


def only_moves(step: Step) -> bool:
    """Whether each of its values is one of its inputs', so that it can neither round nor overflow."""
    if step.node.subgraphs or _sequences_at(step):
        return can_widen(step)
    is_alike = all(facts.dtype == step.output().dtype for facts in step.value_inputs[:1])
    return (
        is_alike
        and step.is_a(Trait.MOVES, Trait.PICKS, Trait.JOINS)
        and not step.is_a(Trait.RANDOM, Trait.QUANTIZED)
    )


def make_constant(name: str, array: Array) -> NodeProto:
    code = TensorProto.INT64 if array.dtype == np.int64 else TensorProto.FLOAT
    value = TensorProto(data_type=code, dims=array.shape, raw_data=array.tobytes())
    attribute = AttributeProto(name="value", type=AttributeProto.TENSOR, t=value)
    return NodeProto(op_type="Constant", output=[name], attribute=[attribute])
