"""What onnxruntime reads and works out while it loads a model. It uses onnx's inference, which knows less than ours."""

from collections.abc import Sequence
from functools import cached_property

from onnxlint.graph import Graph, Model, Node
from onnxlint.graph.native import has_schema
from onnxlint.inference.dialect import Loader
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.schemas import schema_for
from onnxlint.targets.onnxruntime.loader_types import (
    Loaded,
    Types,
    inferred_for,
    loses_rank,
    sizes_of,
    type_of,
    types_on_loading,
)

_MOST_FOLLOWED = 128
_READS_DEPTH_OF_ONE_HOT = (1, 22)
# The runtime follows some small values that onnx does not, and may then know the rank of these.
_RANK_FROM_VALUES = ("Expand", "Reshape", "Squeeze", "Unsqueeze")
# Their kernels check their attributes when they are built, which happens in every branch.
_CHECKS_WHEN_BUILT = (
    *("GRU", "LRN", "LSTM", "MaxUnpool", "ReverseSequence", "TfIdfVectorizer"),
    *("QuantizeLinear", "DequantizeLinear"),
)
# The faults that some releases of onnx find, but not the one that the runtime is built with.
_STRICTER_IN_ONNX = {
    "GatherND": ("invalid-attribute", "misread-by-loader"),
    "GroupNormalization": ("invalid-attribute", "parameter-shape-mismatch"),
    "STFT": ("invalid-argument", "rank-mismatch", "shape-mismatch"),
    "SpaceToDepth": ("indivisible-size",),
}
# The same holds for any fault of these, in runtimes before the one that the comparison was made with.
_COMPARED_RELEASE = (1, 32)
_STRICTER_THAN_BEFORE = (
    *("Conv", "ConvInteger", "ConvTranspose", "QLinearConv", "AveragePool", "LpPool", "MaxPool", "MaxUnpool"),
    *(
        "Attention",
        "DFT",
        "Gemm",
        "GreaterOrEqual",
        "LayerNormalization",
        "LessOrEqual",
        "SoftmaxCrossEntropyLoss",
    ),
)


class OnnxruntimeLoader(Loader):
    def __init__(self, model: Model, release: tuple[int, ...]) -> None:
        super().__init__(model)
        self._release = release
        self._spared = _STRICTER_THAN_BEFORE if release < _COMPARED_RELEASE else ()

    def loads(self, graph: Graph) -> bool:
        """It passes over `training_info`, and the functions that nothing calls."""
        return graph in self._loaded

    def checks(self, graph: Graph) -> bool:
        """It hands whole subgraphs to `onnx.checker`, and is more lenient with all other graphs."""
        return graph.owner is not None and self.loads(graph)

    def reads(self, graph: Graph, name: str) -> bool:
        """It drops the tensors that nothing mentions."""
        return self.loads(graph) and (name in graph.consumers or name in graph.interface)

    def stores(self, node: Node) -> bool:
        """Whatever its domain."""
        return node.op_type == "Constant"

    def knows_value(self, facts: Facts) -> bool:
        return facts.stored is not None if facts.step is None else self.stores(facts.step.node)

    def knows_rank(self, step: Step, index: int) -> bool:
        return self.sizes(step.node.graph, step.node.inputs[index]) is not None

    def never_knows_rank(self, graph: Graph, name: str) -> bool:
        seen: set[Node] = set()
        while (home := graph.defining_graph(name), name) in self._after_lost_ranks and self.sizes(
            graph, name
        ) is None:
            if home is None or (node := home.producers.get(name)) is None:
                return home is self.model.graph
            if loses_rank(self.model, node) or _is_carried(node, name):
                return True
            schema = schema_for(node.domain, node.op_type, self.model.opsets.get(node.domain, 1))
            if schema is None or node.subgraphs or node.op_type in _RANK_FROM_VALUES or node in seen:
                return False
            seen.add(node)
            graph, name = (
                home,
                next((item for item in node.inputs if item and self.sizes(home, item) is None), ""),
            )
        return False

    def sizes(self, graph: Graph, name: str) -> tuple[int | None, ...] | None:
        return sizes_of(type_of(self._types, graph, name))

    def knows_shape(self, graph: Graph, name: str) -> bool:
        sizes = self.sizes(graph, name)
        return sizes is not None and None not in sizes

    def refuses(self, node: Node) -> bool:
        return node.operator not in self._spared and inferred_for(self.model, node, self._types) is None

    def cannot_read(self, node: Node, name: str) -> bool:
        if node.operator == "OneHot" and self._release < _READS_DEPTH_OF_ONE_HOT:
            return False
        is_refused = (
            self.loads(node.graph) and inferred_for(self.model, node, self._types, external=name) is None
        )
        return is_refused and inferred_for(self.model, node, self._types) is not None

    def misled_by(self, producers: Sequence[Node]) -> Node | None:
        # It knows the shapes of its own operators, and may see through an annotation where onnx cannot.
        if not self._is_standard or self._on_loading.is_disputed:
            return None
        # Some releases of onnx refuse a TopK that takes nothing.
        refused = (node for node in _downstream(producers) if node.operator != "TopK" and self.refuses(node))
        return next(refused, None)

    def refuses_unrun(self, node: Node, kind: str) -> bool:
        if kind == "invalid-attribute" and node.operator in _CHECKS_WHEN_BUILT:
            return self.loads(node.graph) and node.operator not in self._spared
        return kind not in _STRICTER_IN_ONNX.get(node.operator, ()) and self.refuses(node)

    @cached_property
    def _loaded(self) -> set[Graph]:
        return set(self.model.reached_from(self.model.graph))

    @cached_property
    def _is_standard(self) -> bool:
        model = self.model
        return all(has_schema(n.domain, n.op_type, model.opsets.get(n.domain, 1)) for n in model.nodes)

    @cached_property
    def _on_loading(self) -> Loaded:
        return types_on_loading(self.model)

    @property
    def _types(self) -> Types:
        return self._on_loading.types

    @cached_property
    def _after_lost_ranks(self) -> set[tuple[Graph | None, str]]:
        """Asking for types takes onnx's inference of the whole model, which all other tensors can be spared."""
        model = self.model
        found: set[tuple[Graph | None, str]] = {
            (model.graph, i.name) for i in model.graph.inputs if i.shape is None
        }
        for graph in model.graph.walk():
            for node in graph.sorted_nodes:
                follows = bool(found) and any(
                    (graph.defining_graph(name), name) in found for name in node.inputs
                )
                if follows or node.operator == "Loop" or loses_rank(model, node):
                    found.update((graph, name) for name in node.outputs)
        return found


def _is_carried(node: Node, name: str) -> bool:
    """A Loop's state may change its shape, so inference leaves it none."""
    return node.operator == "Loop" and name in node.outputs[: len(node.inputs) - 2]


def _downstream(starts: Sequence[Node]) -> list[Node]:
    """The nearest nodes that read the results of these, also through the outputs of a subgraph."""
    reached = list(dict.fromkeys(starts))[: _MOST_FOLLOWED // 2]
    for node in reached:
        graph = node.graph
        readers = [reader for name in node.outputs for reader in graph.consumers.get(name, ())]
        if graph.owner is not None and any(info.name in node.outputs for info in graph.outputs):
            readers.append(graph.owner)
        reached += [reader for reader in dict.fromkeys(readers) if reader not in reached][
            : _MOST_FOLLOWED - len(reached)
        ]
    return reached
