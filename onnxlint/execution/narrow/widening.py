"""Makes some nodes of a model compute in float32, with no narrow tensor between two of them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from onnx.onnx_ml_pb2 import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto

from onnxlint.graph import Graph, ValueKind, dtypes
from onnxlint.graph.protos import subgraphs_of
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
    tensors = [facts for facts in (*step.inputs, *step.outputs) if facts is not None and facts.name]
    is_plain = all(facts.kind == ValueKind.TENSOR and facts.dtype for facts in tensors)
    is_source = step.is_a("Constant", "ConstantOfShape", "BitCast")
    return is_plain and not is_source and not step.node.subgraphs and step.function is None


def widen(
    proto: ModelProto, inference: Inference, types: Collection[str], is_chosen: Callable[[Step], bool]
) -> list[WideTensor]:
    """Edits the proto that `inference` describes, or a copy of it. Interface and weights keep their types.

    Returns the float32 tensors that stand for those of these `types`, in the order in which they are computed.
    """
    return _Widening(inference, types, is_chosen).of(proto)


def make_node(op_type: str, inputs: list[str], output: str, **numbers: int) -> NodeProto:
    attributes = [
        AttributeProto(name=name, type=AttributeProto.INT, i=value) for name, value in numbers.items()
    ]
    return NodeProto(op_type=op_type, input=inputs, output=[output], attribute=attributes)


def replace_nodes(body: GraphProto, nodes: list[NodeProto]) -> None:
    count = len(body.node)
    body.node.extend(nodes)
    del body.node[:count]


class _Widening:
    def __init__(
        self, inference: Inference, types: Collection[str], is_chosen: Callable[[Step], bool]
    ) -> None:
        self._model = model = inference.model
        self._types = types
        steps = {step.node: step for step in reversed(inference.steps)}
        self._steps = {
            node: step
            for node, step in steps.items()
            if any(f and f.dtype in types for f in (*step.inputs, *step.outputs))
            and can_widen(step)
            and is_chosen(step)
        }
        self._read_narrow = {name for node in model.nodes if node not in self._steps for name in node.inputs}
        self._read_narrow.update(info.name for graph in model.graphs for info in graph.outputs)
        self._taken = {name for graph in model.graphs for name in graph.defined} | {
            node.name for node in model.nodes
        }
        self._made: list[WideTensor] = []

    def of(self, proto: ModelProto) -> list[WideTensor]:
        self._rewrite(self._model.graph, proto.graph, {})
        return self._made

    def _rewrite(self, graph: Graph, body: GraphProto, outer: dict[str, str]) -> None:
        wide = {name: alias for name, alias in outer.items() if name not in graph.defined}
        nodes: list[NodeProto] = []
        gone = set()
        for node in graph.sorted_nodes:
            edited = body.node[node.index]
            for subgraph, inner in zip(node.subgraphs, subgraphs_of(edited), strict=True):
                self._rewrite(subgraph, inner, wide)
            step, back = self._steps.get(node), []
            for index, (name, facts) in enumerate(zip(node.inputs, step.inputs, strict=True) if step else ()):
                if facts is not None and facts.dtype in self._types:
                    if name not in wide:
                        wide[name] = self._new(name, facts, is_copy=True)
                        nodes.append(self._cast(name, wide[name], TensorProto.FLOAT))
                    edited.input[index] = wide[name]
            for index, (name, facts) in enumerate(
                zip(node.outputs, step.outputs, strict=True) if step else ()
            ):
                if name and facts.dtype is not None and facts.dtype in self._types:
                    edited.output[index] = wide[name] = self._new(name, facts, is_copy=False)
                    _retype(edited, dtypes.CODES[facts.dtype])
                    if name in self._read_narrow:
                        back.append(self._cast(wide[name], name, dtypes.CODES[facts.dtype]))
                    else:
                        gone.add(name)
            nodes += [edited, *back]
        replace_nodes(body, nodes)
        for index in reversed([i for i, info in enumerate(body.value_info) if info.name in gone]):
            del body.value_info[index]

    def _new(self, name: str, facts: Facts, *, is_copy: bool) -> str:
        self._made.append(WideTensor(self._fresh(f"{name}_float32"), facts, is_copy))
        return self._made[-1].name

    def _cast(self, source: str, result: str, code: int) -> NodeProto:
        node = make_node("Cast", [source], result, to=code)
        node.name = self._fresh(f"Cast_{len(self._taken)}")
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
    is_alike = all(facts.dtype == step.output().dtype for facts in step.value_inputs[:1])
    return (
        is_alike
        and step.is_a(Trait.MOVES, Trait.PICKS, Trait.JOINS)
        and not step.is_a(Trait.RANDOM, Trait.QUANTIZED)
    )
