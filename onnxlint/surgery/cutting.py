"""Cuts some nodes of a graph out as a model of their own, with inputs where the cut runs."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from onnx.onnx_ml_pb2 import GraphProto, ModelProto, TypeProto, ValueInfoProto

from onnxlint.graph import Graph, Model, Node, ValueKind, dtypes
from onnxlint.graph.storage import Storage
from onnxlint.graph.strings import decoded
from onnxlint.inference import Inference
from onnxlint.inference.dims import Dim, SymbolKind, has_symbols
from onnxlint.inference.facts import Facts
from onnxlint.surgery.draft import Draft

_FOLDED_TYPES = ("bool", "int32", "int64")


class Cutter:
    """Cuts from the main graph, or from a subgraph of it, which then becomes the main graph."""

    def __init__(self, model: Model, graph: Graph, inference: Inference) -> None:
        self.graph = graph
        self._model = model
        self._storage = Storage(model.path)
        scopes = (step.scope for step in reversed(inference.steps) if step.scope.graph is graph)
        self._scope = inference.main if graph is model.graph else next(scopes, None)
        self._axis_names = {name: axis.declared_name or name for name, axis in inference.inputs.axes.items()}
        self._inputs = {info.name for info in graph.inputs}
        self._indexes: dict[Graph, list[dict[str, list[Any]]]] = {}
        self._writers: dict[str, list[Node]] = {}
        for node in graph.nodes:
            for name in filter(None, node.outputs):
                self._writers.setdefault(name, []).append(node)

    def writers(self, name: str) -> Collection[Node]:
        """More than one only in a broken model."""
        return self._writers.get(name, ())

    def sizes_of(self, name: str) -> list[str]:
        """The text of each symbolic size that a tensor has, or holds in its items."""
        facts: Facts | None = self._facts(name)
        texts = []
        while facts is not None:
            texts += [dim.text for dim in facts.shape or () if not isinstance(dim, int)]
            facts = facts.element
        return texts

    def cut(self, nodes: Collection[Node], tensors: Collection[str] = (), *, training: bool = False) -> Draft:
        """A model of these nodes and the constants that they read. It also holds `tensors`, read or not."""
        proto = self._empty_model(training)
        reads = dict.fromkeys((*(n for node in sorted(nodes, key=_index) for n in node.reads if n), *tensors))
        constants = {node for name in reads for node in self.writers(name) if node.op_type == "Constant"}
        chosen = sorted({*nodes, *constants}, key=_index)
        written = {name for node in chosen for name in node.outputs if name}
        for name in reads:
            if name not in written or name in self.graph.initializers or name in self._inputs:
                self._supply(proto, name)
        self._order_inputs(proto.graph)
        proto.graph.node.extend(node.proto for node in chosen)
        proto.graph.output.extend(self._outputs(chosen, tensors))
        if not proto.graph.output:
            # In a cycle, every result has a reader.
            live = [name for node in chosen for name in node.outputs if name in self.graph.live]
            proto.graph.output.extend(self._described(name, self.graph) for name in live[-1:])
        inner = written.difference(decoded(info.name) for info in proto.graph.output)
        annotations = self.graph.proto.value_info
        proto.graph.value_info.extend(i for i in annotations if decoded(i.name) in inner)
        return Draft(proto, self._storage)

    def _empty_model(self, training: bool) -> ModelProto:
        original = self._model.skeleton
        proto = ModelProto(graph=GraphProto(name="reduced"))
        for field, value in original.ListFields():
            if field.name == "graph" or (field.name == "training_info" and not training):
                continue
            if isinstance(value, int | str):
                setattr(proto, field.name, value)
            elif not isinstance(value, bytes):
                getattr(proto, field.name).extend(value)
        return proto

    def _supply(self, proto: ModelProto, name: str) -> None:
        home = self.graph.defining_graph(name)
        body = home.proto if home else None
        if home is None or not isinstance(body, GraphProto):
            # It was undefined before, and may be the very fault.
            return
        graph = proto.graph
        declared, dense, sparse = (index.get(name, ()) for index in self._indexed(home, body))
        graph.initializer.extend(dense)
        graph.sparse_initializer.extend(sparse)
        if home is self._model.graph and (declared or name in home.initializers):
            graph.input.extend(declared)
        elif name not in home.initializers:
            self._supply_computed(proto, name, home)

    def _indexed(self, graph: Graph, body: GraphProto) -> list[dict[str, list[Any]]]:
        """A graph's inputs, initializers and sparse initializers by name."""
        if graph not in self._indexes:
            indexes: list[dict[str, list[Any]]] = [{}, {}, {}]
            for info in body.input:
                indexes[0].setdefault(decoded(info.name), []).append(info)
            for dense in body.initializer:
                indexes[1].setdefault(decoded(dense.name), []).append(dense)
            for sparse in body.sparse_initializer:
                indexes[2].setdefault(decoded(sparse.values.name), []).append(sparse)
            self._indexes[graph] = indexes
        return self._indexes[graph]

    def _supply_computed(self, proto: ModelProto, name: str, home: Graph) -> None:
        facts, producer = self._facts(name), home.producers.get(name)
        values, shape = facts.values or (), facts.static_shape
        if producer is not None and producer.op_type == "Constant":
            proto.graph.node.append(producer.proto)
        elif facts.dtype in _FOLDED_TYPES and shape is not None and values and all(map(_is_number, values)):
            value = numpy_helper.from_array(np.array(values, facts.dtype).reshape(shape))
            proto.graph.node.append(helper.make_node("Constant", [], [name], value=value))
        else:
            proto.graph.input.append(self._described(name, home))

    def _order_inputs(self, graph: GraphProto) -> None:
        order = {info.name: position for position, info in enumerate(self._model.graph.inputs)}
        graph.input.sort(key=lambda info: order.get(decoded(info.name), len(order)))

    def _outputs(self, chosen: list[Node], tensors: Collection[str]) -> Iterator[ValueInfoProto]:
        """The original's outputs, and what the nodes that were left out needed. What was dead stays dead."""
        body, written = self.graph.proto, [name for node in chosen for name in node.outputs if name]
        present = {*written, *tensors}
        declared = {info.name for info in self.graph.outputs}
        for info in body.output if isinstance(body, GraphProto) else ():
            if (name := decoded(info.name)) in present:
                is_typed = info.type.WhichOneof("value") and self.graph is self._model.graph
                yield info if is_typed else self._described(name, self.graph)
        read_by_nodes = {name for node in chosen for name in node.reads}
        for name in dict.fromkeys((*written, *tensors)):
            if name in self.graph.live and name not in declared and name not in read_by_nodes:
                yield self._described(name, self.graph)

    def _described(self, name: str, home: Graph) -> ValueInfoProto:
        facts = self._facts(name)
        if facts.kind is None or "?" in facts.type_name:
            body = home.proto
            infos = [*body.value_info, *((*body.input, *body.output) if isinstance(body, GraphProto) else ())]
            if found := next(
                (i for i in infos if decoded(i.name) == name and i.type.WhichOneof("value")), None
            ):
                return ValueInfoProto(name=name, type=found.type)
            # A node that fails has no known results, yet a model's outputs must have a type.
            facts = Facts(None, self._likely_dtype(name, home))
        return ValueInfoProto(name=name, type=self._type(facts))

    def _likely_dtype(self, name: str, home: Graph) -> str:
        producer = home.producers.get(name)
        dtypes_read = (self._facts(item).dtype for item in (producer.inputs if producer else ()))
        return next(filter(None, dtypes_read), "float32")

    def _type(self, facts: Facts) -> TypeProto:
        code = dtypes.CODES.get(facts.dtype or "", 0)
        if facts.kind in (ValueKind.TENSOR, None) or facts.element is None:
            shape = None if facts.shape is None else [self._dimension(dim) for dim in facts.shape]
            return helper.make_tensor_type_proto(code, shape)
        element = self._type(facts.element)
        if facts.kind == ValueKind.MAP:
            return helper.make_map_type_proto(code, element)
        is_sequence = facts.kind == ValueKind.SEQUENCE
        return (helper.make_sequence_type_proto if is_sequence else helper.make_optional_type_proto)(element)

    def _dimension(self, dim: Dim) -> int | str | None:
        if isinstance(dim, int):
            return int(dim)
        if has_symbols(dim, SymbolKind.UNKNOWN):
            return None
        return self._axis_names.get(dim.text, dim.text)

    def _facts(self, name: str) -> Facts:
        return (self._scope.lookup(name) if self._scope else None) or Facts(kind=None)


def _index(node: Node) -> int:
    return node.index


def _is_number(value: object) -> bool:
    return isinstance(value, int)
