"""Nodes and graphs, indexed and read-only. Nothing here assumes that the graph is valid."""

from __future__ import annotations

import heapq
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum, auto
from functools import cached_property
from typing import Any, NamedTuple

from onnx.onnx_ml_pb2 import AttributeProto, FunctionProto, GraphProto, NodeProto

from onnxlint.graph.storage import Storage
from onnxlint.graph.strings import decoded, domain_name
from onnxlint.graph.tensors import SparseTensor, Tensor
from onnxlint.graph.value_types import ValueInfo, read_type, read_value_info

_ATTRIBUTE_TYPES = {code: name for name, code in AttributeProto.AttributeType.items()}
_TYPE_BY_FIELD = {
    "f": "FLOAT",
    "i": "INT",
    "s": "STRING",
    "t": "TENSOR",
    "g": "GRAPH",
    "floats": "FLOATS",
    "ints": "INTS",
    "strings": "STRINGS",
}
_CODE_BY_FIELD = {field: AttributeProto.AttributeType.Value(kind) for field, kind in _TYPE_BY_FIELD.items()}
_NONE: dict[str, Any] = {}


class GraphRole(StrEnum):
    MAIN = auto()
    FUNCTION = auto()
    ALGORITHM = auto()
    INITIALIZATION = auto()


class AttributeReference(NamedTuple):
    """An attribute inside a function whose value the caller supplies."""

    name: str


class _Names(dict[str | bytes, str]):
    """Protobuf makes a new string for each mention of a name. With this, they are one."""

    def __init__(self) -> None:
        self._tables: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}

    def shared(self, table: dict[str, str]) -> dict[str, str]:
        return self._tables.setdefault(tuple(table.items()), table)

    def __missing__(self, raw: str | bytes) -> str:
        name = self[raw] = decoded(raw)
        return name


class Node:
    """One operator call. An omitted optional input or output is the empty string."""

    __slots__ = (
        "attribute_types",
        "attributes",
        "domain",
        "graph",
        "index",
        "inputs",
        "name",
        "op_type",
        "outputs",
        "subgraphs",
    )

    def __init__(self, proto: NodeProto, graph: Graph, index: int, storage: Storage, names: _Names) -> None:
        self.graph = graph
        self.index = index
        self.name = decoded(proto.name)
        self.op_type = names[proto.op_type]
        spelled = names[proto.domain]
        self.domain = spelled and domain_name(spelled)
        self.inputs = tuple(map(names.__getitem__, proto.input[:]))
        self.outputs = tuple(map(names.__getitem__, proto.output[:]))
        self.subgraphs: tuple[Graph, ...] = ()
        protos = proto.attribute[:]
        attributes, types = read_attributes(protos, storage, self) if protos else (_NONE, _NONE)
        self.attributes: Mapping[str, Any] = attributes
        """Numbers, strings, `Tensor`, `Graph`, `ValueType`, tuples of those, or `AttributeReference`."""
        self.attribute_types: Mapping[str, str] = names.shared(types) if types else _NONE
        """The names that ONNX gives them: INT, FLOATS, TENSOR, ..."""
        is_plain = not protos or (len(protos) == len(attributes) and all(map(_is_plain, protos)))
        if not is_plain or spelled != self.domain:
            graph.unusual_nodes.append(self)

    def __repr__(self) -> str:
        return f"Node({self.label!r}, {self.op_type})"

    @property
    def proto(self) -> NodeProto:
        """Large tensor attributes in it are stubs; read them through `attributes`. An edit of the graph outdates it."""
        # Held for each node, the wrapper would be a tenth of a large graph's memory.
        proto: NodeProto = self.graph.proto.node[self.index]
        return proto

    @property
    def label(self) -> str:
        """Its name; for an unnamed node, its index and first output."""
        if self.name:
            return self.name
        return f"#{self.index} -> {self.outputs[0]}" if self.outputs else f"#{self.index}"

    @property
    def operator(self) -> str:
        """`Conv`, or `com.microsoft.Attention` outside the default domain."""
        return f"{self.domain}.{self.op_type}" if self.domain else self.op_type

    @property
    def overload(self) -> str:
        return decoded(self.proto.overload)

    @property
    def reads(self) -> Sequence[str]:
        """Its inputs, and the outer tensors that its subgraphs use."""
        if not self.subgraphs:
            return self.inputs
        return [*self.inputs, *(name for graph in self.subgraphs for name in graph.captures)]


class Graph:
    """The main graph, a subgraph, a function body, or a graph of `training_info`."""

    def __init__(
        self,
        proto: GraphProto | FunctionProto,
        storage: Storage,
        *,
        role: str,
        owner: Node | None = None,
        outer: Graph | None = None,
    ) -> None:
        self.name = decoded(proto.name)
        self.role = role
        """A `GraphRole`, or for a subgraph the name of its attribute."""
        self.owner = owner
        """The node that holds this subgraph."""
        self.outer = outer
        """The graph whose tensors are visible here."""
        self.position = 0
        """Its index in `Model.graphs`."""
        self.tensors: tuple[Tensor, ...] = ()
        """Every initializer in file order, also those that repeat a name."""
        if isinstance(proto, GraphProto):
            self.inputs = tuple(map(read_value_info, proto.input))
            self.outputs = tuple(map(read_value_info, proto.output))
            self.tensors = (
                *(Tensor(tensor, storage) for tensor in proto.initializer),
                *(SparseTensor(tensor, storage) for tensor in proto.sparse_initializer),
            )
        else:
            self.inputs = tuple(ValueInfo(decoded(name), None) for name in proto.input)
            self.outputs = tuple(ValueInfo(decoded(name), None) for name in proto.output)
        self.initializers: Mapping[str, Tensor] = {tensor.name: tensor for tensor in self.tensors}
        self.unusual_nodes: list[Node] = []
        """Those whose proto may hold more than `Node` shows, or a fault that loading smooths over."""
        names = _Names()
        self.nodes = tuple([Node(node, self, index, storage, names) for index, node in enumerate(proto.node)])
        self.proto: Any = proto
        """As the file has it, with faults that loading smooths over. Large weights are stubs."""

    def __repr__(self) -> str:
        return f"Graph({self.name!r}, {self.role}, {len(self.nodes)} nodes)"

    @cached_property
    def value_info(self) -> Mapping[str, ValueInfo]:
        """The types that the file records for inner tensors."""
        return {info.name: info for info in map(read_value_info, self.proto.value_info)}

    @cached_property
    def declared(self) -> Mapping[str, ValueInfo]:
        """The types that the file records for inner tensors and for outputs."""
        return {**self.value_info, **{info.name: info for info in self.outputs if info.type}}

    @cached_property
    def required_inputs(self) -> tuple[ValueInfo, ...]:
        """The inputs that a caller must feed: those that no initializer backs."""
        return tuple(info for info in self.inputs if info.name not in self.initializers)

    @cached_property
    def producers(self) -> Mapping[str, Node]:
        """For each tensor, the first node of this graph that writes it."""
        return {name: node for node in reversed(self.nodes) for name in node.outputs if name}

    @cached_property
    def consumers(self) -> Mapping[str, Sequence[Node]]:
        """For each tensor, the nodes of this graph that read it, in a subgraph or directly."""
        index: dict[str, list[Node]] = {}
        for node in self.nodes:
            for name in node.reads if node.subgraphs else node.inputs:
                if (readers := index.get(name)) is None:
                    index[name] = [node]
                elif readers[-1] is not node:
                    readers.append(node)
        index.pop("", None)
        return index

    @cached_property
    def defined(self) -> frozenset[str]:
        """The names that this graph itself defines."""
        return frozenset((*self.producers, *self.initializers, *(info.name for info in self.inputs)))

    @cached_property
    def interface(self) -> frozenset[str]:
        """The names of its inputs and outputs."""
        return frozenset(info.name for info in self.inputs + self.outputs)

    def stored_value(self, name: str) -> Any:
        """The `Tensor` or the numbers that an initializer or a Constant holds; None for what is computed."""
        node = self.producers.get(name)
        if node is not None and node.op_type == "Constant":
            return next(iter(node.attributes.values()), None)
        return self.initializers.get(name)

    @cached_property
    def captures(self) -> tuple[str, ...]:
        """The names that this graph uses without defining them."""
        producers, given = self.producers, {*self.initializers, *(info.name for info in self.inputs)}
        read = [name for node in self.nodes for name in node.reads if name not in producers]
        returned = [info.name for info in self.outputs if info.name not in producers]
        return tuple(name for name in dict.fromkeys((*filter(None, read), *returned)) if name not in given)

    def owners(self) -> Iterator[Node]:
        """The nodes that this graph is nested in, innermost first."""
        graph = self
        while graph.owner is not None:
            yield graph.owner
            graph = graph.owner.graph

    @property
    def root(self) -> Graph:
        """The main graph, function body or training graph that is this one, or holds it."""
        return self if self.owner is None else self.owner.graph.root

    def defining_graph(self, name: str) -> Graph | None:
        """This graph or the nearest enclosing one that defines the name."""
        graph: Graph | None = self
        while graph is not None and name not in graph.defined:
            graph = graph.outer
        return graph

    @cached_property
    def sorted_nodes(self) -> tuple[Node, ...]:
        """Producers before consumers, else in file order. Nodes in or after a cycle are left out."""
        producers = self.producers
        if self._is_in_order():
            return self.nodes
        waiting = [len({name for name in node.reads if name in producers}) for node in self.nodes]
        ready = [index for index, count in enumerate(waiting) if not count]
        order = []
        while ready:
            node = self.nodes[heapq.heappop(ready)]
            order.append(node)
            for name in dict.fromkeys(node.outputs):
                for reader in self.consumers.get(name, ()) if producers.get(name) is node else ():
                    waiting[reader.index] -= 1
                    if not waiting[reader.index]:
                        heapq.heappush(ready, reader.index)
        return tuple(order)

    def _is_in_order(self) -> bool:
        producer_of = self.producers.get
        for node in self.nodes:
            for name in node.reads if node.subgraphs else node.inputs:
                if (producer := producer_of(name)) and producer.index >= node.index:
                    return False
        return True

    @cached_property
    def live(self) -> frozenset[str]:
        """The tensors that some output of this graph depends on."""
        return self.upstream(info.name for info in self.outputs)

    def upstream(self, names: Iterable[str]) -> frozenset[str]:
        """These tensors and all that they are computed from."""
        pending = list(names)
        seen, producer_of = set(pending), self.producers.get
        while pending:
            if node := producer_of(pending.pop()):
                for name in _live_reads(node) if node.subgraphs else node.inputs:
                    if name and name not in seen:
                        seen.add(name)
                        pending.append(name)
        return frozenset(seen)

    def walk(self) -> Iterator[Graph]:
        """This graph and every graph nested in it."""
        yield self
        for node in self.nodes:
            for subgraph in node.subgraphs:
                yield from subgraph.walk()


def _live_reads(node: Node) -> list[str]:
    return [
        *node.inputs,
        *(name for graph in node.subgraphs for name in graph.captures if name in graph.live),
    ]


def read_attributes(
    protos: Iterable[AttributeProto], storage: Storage, owner: Node | None
) -> tuple[dict[str, Any], dict[str, str]]:
    """The values and the type names of attributes. Subgraphs are also added to their owner."""
    values, types = {}, {}
    for proto in protos:
        name = sys.intern(decoded(proto.name))
        types[name] = _ATTRIBUTE_TYPES[proto.type] if proto.type else _type_from_contents(proto)
        if proto.ref_attr_name:
            values[name] = AttributeReference(decoded(proto.ref_attr_name))
        else:
            values[name] = _attribute_value(proto, types[name], storage, owner)
    return values, types


def _is_plain(proto: AttributeProto) -> bool:
    """Whether it has a name, a type, a value in the field for that type, and nothing else."""
    fields = proto.ListFields()
    if len(fields) != 3:
        return False
    (first, name), (second, _), (third, kind) = fields
    return (
        third.name == "type"
        and _CODE_BY_FIELD.get(second.name) == kind
        and first.name == "name"
        and bool(name)
    )


def _type_from_contents(proto: AttributeProto) -> str:
    # Files older than IR 3 do not record an attribute's type.
    filled = (field.name for field, _ in proto.ListFields())
    return next((_TYPE_BY_FIELD[name] for name in filled if name in _TYPE_BY_FIELD), "UNDEFINED")


def _attribute_value(proto: AttributeProto, kind: str, storage: Storage, owner: Node | None) -> Any:
    match kind:
        case "INT":
            return proto.i
        case "TENSOR":
            return Tensor(proto.t, storage)
        case "INTS":
            return tuple(proto.ints[:])
        case "FLOAT":
            return proto.f
        case "STRING":
            return decoded(proto.s)
        case "FLOATS":
            return tuple(proto.floats[:])
        case "STRINGS":
            return tuple(map(decoded, proto.strings))
        case "TENSORS":
            return tuple(Tensor(tensor, storage) for tensor in proto.tensors)
        case "SPARSE_TENSOR":
            return SparseTensor(proto.sparse_tensor, storage)
        case "TYPE_PROTO":
            return read_type(proto.tp)
        case "GRAPH":
            return _subgraph(proto.g, decoded(proto.name), storage, owner)
        case "GRAPHS":
            return tuple(_subgraph(graph, decoded(proto.name), storage, owner) for graph in proto.graphs)
    return None


def _subgraph(proto: GraphProto, role: str, storage: Storage, owner: Node | None) -> Graph:
    graph = Graph(proto, storage, role=role, owner=owner, outer=owner.graph if owner else None)
    if owner:
        owner.subgraphs += (graph,)
    return graph
