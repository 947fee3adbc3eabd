"""One graph, opened in graphsurgeon for rewiring.

graphsurgeon's own import and export drop metadata, overloads, training information, optional inputs and
most attribute and value types, and merge repeated names. So it gets the connections alone. Each of its
nodes stands for a node of the proto, which is changed only where an edit says so.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import onnx_graphsurgeon as gs
from onnx import helper, numpy_helper
from onnx.onnx_ml_pb2 import GraphProto, NodeProto, TensorProto, ValueInfoProto

from onnxlint.graph import Graph, GraphRole, Tensor
from onnxlint.graph.nodes import read_attributes
from onnxlint.graph.protos import Body, subgraphs_of
from onnxlint.graph.storage import Storage
from onnxlint.graph.strings import decoded
from onnxlint.surgery.draft import remove_where


class Operation(gs.Node):  # type: ignore[misc]
    """Its inputs include what its subgraphs read, and leave out what is omitted."""

    # graphsurgeon compares nodes by value, which is slow and takes twins for each other.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, proto: NodeProto, position: float, inputs: list[Any], outputs: list[Any]) -> None:
        super().__init__(decoded(proto.op_type), inputs=inputs, outputs=outputs)
        self.proto = proto
        self.position = position


class Wiring:
    """`held` names the tensors that something other than this graph's nodes and outputs refers to."""

    def __init__(
        self, body: Body, storage: Storage, opset: int, held: Collection[str], taken: set[str]
    ) -> None:
        self.body = body
        self.graph = Graph(body, storage, role=GraphRole.MAIN)
        """The graph as it was opened."""
        self.opset = opset
        self.held = frozenset((*held, *(info.name for info in self.graph.outputs)))
        self.keeps_dead = True
        """Whether what was dead before stays. What an edit leaves unused always goes."""
        self._storage = storage
        self._taken = taken
        self._unannotated: set[str] = set()
        self._tensors: dict[str, Any] = {}
        # graphsurgeon searches a tensor's readers for each one that it removes, so the dead ones go first.
        nodes = sorted(self.graph.nodes, key=lambda node: not self.graph.live.isdisjoint(node.outputs))
        self._nodes = [self._wire(node.proto, node.index, node.reads) for node in nodes]
        self._unread = {name for name in self.graph.defined if not self.readers(name)}
        # graphsurgeon keeps a node only for the sake of an output.
        self._stand_ins = [
            gs.Variable(self.fresh_name(f"#{node.position}")) for node in self._nodes if not node.outputs
        ]
        for node, tensor in zip([n for n in self._nodes if not n.outputs], self._stand_ins, strict=True):
            node.outputs = [tensor]

    def producer(self, name: str) -> Operation | None:
        """The node that writes a tensor, if exactly one does."""
        producers = self._tensor(name).inputs
        return producers[0] if len(producers) == 1 else None

    def readers(self, name: str) -> Sequence[Operation]:
        return tuple(self._tensor(name).outputs)

    def is_unused(self, name: str) -> bool:
        """Whether a tensor has no reason to stay."""
        return not (self.readers(name) or name in self.held or (self.keeps_dead and name in self._unread))

    def constant(self, name: str) -> Any:
        """The `Tensor` or the numbers that this graph stores under a name; None for what is computed."""
        node = self.producer(name)
        if node is not None and node.op == "Constant":
            return next(iter(self.attributes(node).values()), None)
        # An earlier edit may have changed its type.
        stored = self.initializers.get(name)
        return self.graph.initializers.get(name) if stored is None else Tensor(stored, self._storage)

    @cached_property
    def initializers(self) -> Mapping[str, TensorProto]:
        """The dense ones. Of two with one name the last counts, as in `graph`."""
        stored = self.body.initializer if isinstance(self.body, GraphProto) else ()
        return {decoded(item.name): item for item in stored}

    @cached_property
    def annotations(self) -> Mapping[str, list[ValueInfoProto]]:
        """Old files list every weight as an input too, so the inputs are among them."""
        listed = self.body.input if isinstance(self.body, GraphProto) else ()
        return _by_name((*self.body.value_info, *listed))

    @cached_property
    def outputs(self) -> Mapping[str, list[ValueInfoProto]]:
        return _by_name(self.body.output if isinstance(self.body, GraphProto) else ())

    def drop_annotations(self, name: str) -> None:
        """Its `value_info` goes when the graph is closed."""
        self._unannotated.add(name)

    def attributes(self, node: Operation) -> Mapping[str, Any]:
        return read_attributes(node.proto.attribute, self._storage, None)[0]

    def set_input(self, node: Operation, position: int, name: str) -> None:
        old, node.proto.input[position] = decoded(node.proto.input[position]), name
        inputs = list(node.inputs)
        # Its subgraphs may still read the old tensor.
        if old and not any(subgraphs_of(node.proto)) and old not in map(decoded, node.proto.input):
            inputs = [item for item in inputs if item.name != old]
        node.inputs = [*inputs, self._tensor(name)]

    def rename_output(self, node: Operation, old: str, new: str) -> None:
        node.proto.output[list(map(decoded, node.proto.output)).index(old)] = new
        node.outputs = self._tensors_named(node.proto.output)

    def redirect(self, old: str, new: str) -> None:
        """Let the readers of one tensor read another, in their subgraphs too."""
        for reader in dict.fromkeys(self.readers(old)):
            _rename_reads(reader.proto, old, new)
            reader.inputs = [self._tensor(new) if item.name == old else item for item in reader.inputs]

    def reconnect(self, node: Operation) -> None:
        """Take note of new inputs or outputs in the proto of a node without subgraphs."""
        node.inputs = self._tensors_named(node.proto.input)
        node.outputs = self._tensors_named(node.proto.output)

    def add(
        self, operator: str, inputs: Sequence[str], output: str, position: float, **attributes: Any
    ) -> str:
        """Add a node, which stands between the nodes whose positions are around its own."""
        proto = self.body.node.add()
        proto.CopyFrom(helper.make_node(operator, inputs, [output], **attributes))
        self._nodes.append(self._wire(proto, position, inputs))
        return output

    def add_constant(self, stem: str, values: Any, position: float) -> str:
        return self.add(
            "Constant", [], self.fresh_name(stem), position, value=numpy_helper.from_array(values)
        )

    def fresh_name(self, stem: str) -> str:
        name, count = stem, 1
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name

    def close(self) -> bool:
        """Put the nodes in order and clear away what is unused. Says whether anything was cleared away."""
        kept = self.held.union(self._unread if self.keeps_dead else ())
        graph = gs.Graph(list(self._nodes), outputs=self._tensors_named(sorted(kept)))
        if self.keeps_dead:
            graph.outputs += self._stand_ins
        alive = set(graph.cleanup().nodes)
        order = {id(node.proto): (node not in alive, node.position) for node in self._nodes}
        self.body.node.sort(key=lambda proto: order[id(proto)])
        del self.body.node[len(alive) :]
        inner = self.graph.defined.difference(info.name for info in self.graph.inputs)
        gone = {name for name in inner if self.is_unused(name) and not self._tensor(name).inputs}
        return self._forget(gone) | (len(alive) < len(self._nodes))

    def remove_initializers(self, names: Collection[str]) -> bool:
        if not isinstance(self.body, GraphProto):
            return False
        dense = remove_where(self.body.initializer, lambda item: decoded(item.name) in names)
        return dense | remove_where(
            self.body.sparse_initializer, lambda item: decoded(item.values.name) in names
        )

    def _forget(self, names: Collection[str]) -> bool:
        unannotated = self._unannotated.union(names)
        remove_where(self.body.value_info, lambda info: decoded(info.name) in unannotated)
        return self.remove_initializers(names)

    def _wire(self, proto: NodeProto, position: float, reads: Sequence[str]) -> Operation:
        return Operation(proto, position, self._tensors_named(reads), self._tensors_named(proto.output))

    def _tensors_named(self, names: Sequence[str]) -> list[Any]:
        return [self._tensor(decoded(name)) for name in names if name]

    def _tensor(self, name: str) -> Any:
        if name not in self._tensors:
            self._tensors[name] = gs.Variable(name)
        return self._tensors[name]


def _by_name(infos: Iterable[ValueInfoProto]) -> dict[str, list[ValueInfoProto]]:
    index: dict[str, list[ValueInfoProto]] = {}
    for info in infos:
        index.setdefault(decoded(info.name), []).append(info)
    return index


def _rename_reads(node: NodeProto, old: str, new: str) -> None:
    for index, name in enumerate(node.input):
        if decoded(name) == old:
            node.input[index] = new
    for graph in subgraphs_of(node):
        own = [info.name for info in graph.input] + [tensor.name for tensor in graph.initializer]
        own += [name for inner in graph.node for name in inner.output]
        if old not in map(decoded, own):
            for inner in graph.node:
                _rename_reads(inner, old, new)
            for info in graph.output:
                if decoded(info.name) == old:
                    info.name = new
