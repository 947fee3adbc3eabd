"""What onnxruntime reads and works out while it loads a model. It uses onnx's inference, which knows less than ours."""

import copy
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from google.protobuf.message import EncodeError
from onnx.onnx_ml_pb2 import GraphProto, ModelProto, TensorProto, TypeProto

from onnxlint import limits
from onnxlint.graph import Graph, Model, Node, Tensor
from onnxlint.graph.native import InferenceError, has_schema
from onnxlint.graph.protos import bodies_of, nested_in
from onnxlint.inference.dialect import Loader
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.schemas import schema_for

_READS_ITEMS = ("SequenceAt", "ConcatFromSequence")
# The runtime's inference gives their first output the type and shape of their first input.
_KEEPS_SHAPE = {
    "": ("LayerNormalization", "SimplifiedLayerNormalization"),
    "com.microsoft": (
        *("BiasGelu", "FastGelu", "Gelu", "QuickGelu", "GroupNorm", "RotaryEmbedding"),
        *("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"),
    ),
}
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
        contents = {name: held for name in names if (held := self._contents(node.graph, name))}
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

    def _contents(self, graph: Graph, name: str) -> TensorProto | None:
        from onnx import numpy_helper

        home = graph.defining_graph(name)
        value = home.stored_value(name) if home and name not in home.interface else None
        if isinstance(value, Tensor):
            value = None if value.problem or value.size > limits.FOLDED_ELEMENTS else value.array()
        elif value is not None:
            value = np.array(value, np.float32 if np.asarray(value).dtype == float else None)
        if value is None or value.dtype.name not in ("int32", "int64", "float32"):
            return None
        return numpy_helper.from_array(value, name)

    def _outer_constants(self, graph: Graph) -> list[TensorProto]:
        return [held for name in graph.captures if (held := self._contents(graph, name))]

    def _in_terms_of_onnx(self) -> ModelProto:
        """The model, changed so that onnx works out what the runtime does.

        An Identity stands for each of the runtime's own operators that hands a shape on, and a subgraph holds the
        constants that it reads from outside.
        """
        model = self.model
        own = {
            (node.domain, node.op_type)
            for node in model.nodes
            if node.op_type in _KEEPS_SHAPE.get(node.domain, ())
            and not has_schema(node.domain, node.op_type, model.opsets.get(node.domain, 1))
            and model.function_called_by(node) is None
        }
        outer = {graph: self._outer_constants(graph) for graph in model.graph.walk() if graph.owner}
        if not own and not any(outer.values()):
            return model.skeleton
        rewritten = copy.deepcopy(model.skeleton)
        for graph, body in zip(model.graph.walk(), nested_in(rewritten.graph), strict=False):
            assert isinstance(body, GraphProto)
            body.initializer.extend(outer.get(graph, ()))
            for node in body.node:
                if (node.domain, node.op_type) in own:
                    node.domain, node.op_type = "", "Identity"
                    del node.input[1:], node.output[1:], node.attribute[:]
        return rewritten

    @cached_property
    def _types(self) -> Mapping[tuple[Graph, str], TypeProto]:
        from onnx import checker, helper, shape_inference

        try:
            known = self._in_terms_of_onnx()
            proto = shape_inference.infer_shapes(known)
            if (blinded := _without_item_shapes(known, proto)) is not None:
                proto = shape_inference.infer_shapes(blinded)
        except (InferenceError, checker.ValidationError, EncodeError, ValueError):
            # Rules say what is broken; the declarations are known in any case.
            proto = self.model.skeleton
        types = {}
        for graph, body in zip(self.model.graphs, bodies_of(proto), strict=False):
            if isinstance(body, GraphProto):
                for tensor in body.initializer:
                    types[graph, tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
                infos = (*body.value_info, *body.output, *body.input)
                types |= {(graph, info.name): info.type for info in infos if info.type.WhichOneof("value")}
        return types


def _without_item_shapes(model: ModelProto, inferred: ModelProto) -> ModelProto | None:
    """Unlike onnx, the runtime knows the shape of a sequence's items only where the file declares it.

    In this copy, what reads any other sequence reads a new input of the same element type. None if nothing does.
    """
    declared = {name for name, item in _sequences(model) if item.HasField("shape")}
    hidden = {name: item.elem_type for name, item in _sequences(inferred) if name not in declared}
    if not hidden:
        return None
    blinded = copy.deepcopy(model)
    readers = (
        node for body in nested_in(blinded.graph) for node in body.node if node.op_type in _READS_ITEMS
    )
    for index, node in enumerate(readers):
        if node.input and node.input[0] in hidden:
            stand_in = blinded.graph.input.add(name=f"onnxlint/sequence {index}")
            stand_in.type.sequence_type.elem_type.tensor_type.elem_type = hidden[node.input[0]]
            node.input[0] = stand_in.name
    return blinded if len(blinded.graph.input) > len(model.graph.input) else None


def _sequences(model: ModelProto) -> Iterator[tuple[str, TypeProto.Tensor]]:
    for body in nested_in(model.graph):
        assert isinstance(body, GraphProto)
        for info in (*body.input, *body.value_info, *body.output):
            if info.type.HasField("sequence_type"):
                yield info.name, info.type.sequence_type.elem_type.tensor_type
