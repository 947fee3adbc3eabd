"""A loaded model: its graphs, functions and training information."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from onnx.onnx_ml_pb2 import (
    FunctionProto,
    ModelProto,
    OperatorSetIdProto,
    StringStringEntryProto,
    TrainingInfoProto,
)

from onnxlint.graph.native import has_schema
from onnxlint.graph.nodes import Graph, GraphRole, Node, read_attributes
from onnxlint.graph.storage import Storage
from onnxlint.graph.strings import decoded, domain_name
from onnxlint.graph.tensors import Tensor


class Function:
    """A model-local function."""

    def __init__(self, proto: FunctionProto, storage: Storage) -> None:
        self.name = decoded(proto.name)
        self.domain = domain_name(proto.domain)
        self.overload = decoded(proto.overload)
        self.opsets = _opsets(proto.opset_import)
        self.defaults: Mapping[str, Any] = read_attributes(proto.attribute_proto, storage, None)[0]
        self.attribute_names = (*map(decoded, proto.attribute), *self.defaults)
        self.body = Graph(proto, storage, role=GraphRole.FUNCTION)


class Training:
    """One entry of `training_info`. A binding pairs an initializer with the output that replaces it."""

    def __init__(self, proto: TrainingInfoProto, storage: Storage, main: Graph) -> None:
        self.initialization = Graph(proto.initialization, storage, role=GraphRole.INITIALIZATION)
        self.algorithm = Graph(proto.algorithm, storage, role=GraphRole.ALGORITHM, outer=main)
        self.initialization_bindings = _pairs(proto.initialization_binding)
        self.update_bindings = _pairs(proto.update_binding)


class Model:
    def __init__(self, proto: ModelProto, storage: Storage, reload: Callable[[], ModelProto]) -> None:
        self.skeleton = proto
        """The model's proto, in which large weights may be stubs. Never change or save it."""
        self.path = storage.source if isinstance(storage.source, Path) else None
        self.ir_version = proto.ir_version
        self.producer = f"{decoded(proto.producer_name)} {decoded(proto.producer_version)}".strip()
        self.metadata = dict(_pairs(proto.metadata_props))
        self.opsets = _opsets(proto.opset_import)
        self.graph = Graph(proto.graph, storage, role=GraphRole.MAIN)
        self.functions = tuple(Function(function, storage) for function in proto.functions)
        self.training = tuple(Training(info, storage, self.graph) for info in proto.training_info)
        self.training_graphs = [g for entry in self.training for g in (entry.initialization, entry.algorithm)]
        roots = [self.graph, *(function.body for function in self.functions), *self.training_graphs]
        self.graphs = tuple(graph for root in roots for graph in root.walk())
        """Every graph in the file: main, functions, training, and all that are nested in them."""
        for position, graph in enumerate(self.graphs):
            graph.position = position
        self.nodes = tuple(node for graph in self.graphs for node in graph.nodes)
        self._by_signature = {(f.domain, f.name, f.overload): f for f in self.functions}
        self._by_body = {function.body: function for function in self.functions}
        self._reload = reload

    def full_proto(self) -> ModelProto:
        """A copy that may be edited, with its inline weights. External data is not read."""
        return self._reload()

    def function_called_by(self, node: Node) -> Function | None:
        return self._by_signature.get((node.domain, node.op_type, node.overload)) if self.functions else None

    def function_run_by(self, node: Node) -> Function | None:
        """Like `function_called_by`, but a standard operator of the same name wins."""
        function = self.function_called_by(node)
        is_standard = function and has_schema(node.domain, node.op_type, self.opsets.get(node.domain, 1))
        return None if is_standard else function

    def opsets_in(self, graph: Graph) -> Mapping[str, int]:
        """The opset versions that hold for the nodes of a graph."""
        while graph.outer is not None:
            graph = graph.outer
        function = self._by_body.get(graph)
        return {**self.opsets, **function.opsets} if function else self.opsets

    def reached_from(self, *roots: Graph, only_live: bool = False) -> list[Graph]:
        """These graphs, and those that they hold or call; with `only_live`, through live nodes alone."""
        reached, pending = dict.fromkeys(roots), list(roots)
        while pending:
            graph = pending.pop()
            live = self.live_in(graph) if only_live else None
            for node in graph.nodes:
                function = self.function_run_by(node) if self.functions else None
                for inner in (function.body, *node.subgraphs) if function else node.subgraphs:
                    if inner not in reached and (live is None or not live.isdisjoint(node.outputs)):
                        reached[inner] = None
                        pending.append(inner)
        return list(reached)

    @cached_property
    def unused_functions(self) -> tuple[Function, ...]:
        """Those that neither the main graph nor training calls. A second definition shares the first's fate."""
        called = set(self.reached_from(self.graph, *self.training_graphs)) if self.functions else ()
        return tuple(
            f for f in self.functions if self._by_signature[f.domain, f.name, f.overload].body not in called
        )

    @cached_property
    def annotates_inner_tensors(self) -> bool:
        """Whether the file declares the shape of any computed tensor that is read again."""
        return any(
            info.shape is not None and (graph.owner is not None or name in graph.consumers)
            for graph in self.graphs
            for name, info in graph.declared.items()
        )

    def live_in(self, graph: Graph) -> frozenset[str]:
        """The tensors of a graph that its outputs depend on, or that training needs."""
        return self._live_with_training if self.training and graph is self.graph else graph.live

    @cached_property
    def training_names(self) -> frozenset[str]:
        """The tensors that training refers to from outside their graph: by binding, capture or attribute."""
        names = [name for graph in self.training_graphs for name in graph.captures]
        for entry in self.training:
            names += [name for pair in entry.initialization_bindings + entry.update_bindings for name in pair]
        for node in self.nodes:
            if node.op_type == "Gradient":
                values = (value if type(value) is tuple else (value,) for value in node.attributes.values())
                names += [item for value in values for item in value if isinstance(item, str)]
        return frozenset(names)

    @cached_property
    def _live_with_training(self) -> frozenset[str]:
        return self.graph.live | self.graph.upstream(self.training_names)

    def tensors(self) -> Iterator[tuple[str, Tensor, Node | None]]:
        """Each stored tensor, the name that the graph knows it by, and the node that holds it, if any."""
        return iter(self._tensors)

    @cached_property
    def _tensors(self) -> list[tuple[str, Tensor, Node | None]]:
        return list(self._walk_tensors())

    def _walk_tensors(self) -> Iterator[tuple[str, Tensor, Node | None]]:
        for graph in self.graphs:
            for tensor in graph.tensors:
                yield tensor.name, tensor, None
        for node in self.nodes:
            for value in node.attributes.values():
                for item in (
                    value if type(value) is tuple and value and isinstance(value[0], Tensor) else (value,)
                ):
                    if isinstance(item, Tensor):
                        yield node.outputs[0] if node.outputs else item.name, item, node


def _opsets(imports: Iterable[OperatorSetIdProto]) -> Mapping[str, int]:
    return {domain_name(entry.domain): entry.version for entry in imports}


def _pairs(entries: Iterable[StringStringEntryProto]) -> tuple[tuple[str, str], ...]:
    return tuple((decoded(entry.key), decoded(entry.value)) for entry in entries)
