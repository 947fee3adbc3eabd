"""What onnxruntime reads and works out while it loads a model. It uses onnx's inference, which knows less than ours."""

from collections.abc import Mapping
from functools import cached_property

from onnx.onnx_ml_pb2 import TypeProto

from onnxlint.graph import Graph, Model, Node
from onnxlint.graph.native import InferenceError
from onnxlint.inference.dialect import Loader
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.schemas import schema_for
from onnxlint.targets.onnxruntime.loader_types import contents_on_loading, loses_rank, types_on_loading

# The runtime follows some small values that onnx does not, and may then know the rank of these.
_RANK_FROM_VALUES = ("Expand", "Reshape", "Squeeze", "Unsqueeze")
# Their kernels check their attributes when they are built, which happens in every branch.
_CHECKS_WHEN_BUILT = (
    *("GRU", "LRN", "LSTM", "MaxUnpool", "ReverseSequence", "TfIdfVectorizer"),
    *("QuantizeLinear", "DequantizeLinear"),
)
# The faults that some releases of onnx find, but not the one that the runtime is built with.
_STRICTER_IN_ONNX = {
    "GatherND": ("invalid-attribute",),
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
        found = self._type_of(step.node.graph, step.node.inputs[index])
        return found is not None and found.tensor_type.HasField("shape")

    def never_knows_rank(self, graph: Graph, name: str) -> bool:
        seen: set[Node] = set()
        while self._may_lose_ranks and graph.root is self.model.graph and self.sizes(graph, name) is None:
            home = graph.defining_graph(name)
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
        tensor = (self._type_of(graph, name) or TypeProto()).tensor_type
        sizes = tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim)
        return sizes if tensor.HasField("shape") else None

    def knows_shape(self, graph: Graph, name: str) -> bool:
        sizes = self.sizes(graph, name)
        return sizes is not None and None not in sizes

    def refuses(self, node: Node) -> bool:
        from onnx import checker, shape_inference

        if node.operator in self._spared:
            return False
        model, names = self.model, list(filter(None, node.reads))
        schema = schema_for(node.domain, node.op_type, model.opsets.get(node.domain, 1))
        types = {name: found for name in names if (found := self._type_of(node.graph, name))}
        if schema is None or node.graph.root is not model.graph or types.keys() != set(names):
            return False
        if not all(found.HasField("tensor_type") for found in types.values()):
            # Its own inference knows less than onnx's about the items of a sequence.
            return False
        contents = {name: held for name in names if (held := contents_on_loading(node.graph, name))}
        imports = list(model.skeleton.opset_import)
        try:
            shape_inference.infer_node_outputs(
                schema.definition, node.proto, types, contents, None, imports, model.ir_version
            )
        except (InferenceError, checker.ValidationError):
            return True
        return False

    def refuses_unrun(self, node: Node, kind: str) -> bool:
        if kind == "invalid-attribute" and node.operator in _CHECKS_WHEN_BUILT:
            return self.loads(node.graph) and node.operator not in self._spared
        return kind not in _STRICTER_IN_ONNX.get(node.operator, ()) and self.refuses(node)

    @cached_property
    def _loaded(self) -> set[Graph]:
        return set(self.model.reached_from(self.model.graph))

    def _type_of(self, graph: Graph, name: str) -> TypeProto | None:
        home = graph.defining_graph(name)
        return self._types.get((home, name)) if home else None

    @cached_property
    def _types(self) -> Mapping[tuple[Graph, str], TypeProto]:
        return types_on_loading(self.model)

    @cached_property
    def _may_lose_ranks(self) -> bool:
        """Asking for types takes onnx's inference of the whole model, which most models can be spared."""
        model = self.model
        return any(info.shape is None for info in model.graph.inputs) or any(
            loses_rank(model, node) or node.operator == "Loop" for node in model.nodes
        )


def _is_carried(node: Node, name: str) -> bool:
    """A Loop's state may change its shape, so inference leaves it none."""
    return node.operator == "Loop" and name in node.outputs[: len(node.inputs) - 2]
