"""The types and shapes that onnxruntime works out on loading: onnx's inference, on a copy of the model that is
changed wherever the runtime knows more or less than onnx does.
"""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import EncodeError
from onnx.onnx_ml_pb2 import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto

from onnxlint import limits
from onnxlint.graph import Graph, Model, Node, Tensor, ValueInfo
from onnxlint.graph.native import InferenceError, has_schema
from onnxlint.graph.protos import bodies_of, nested_in, replace_nodes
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
# The opset from which the runtime's inference gives their output a shape, where onnx's always does.
_SHAPELESS_BEFORE = {"GreaterOrEqual": 16, "LessOrEqual": 16, "MeanVarianceNormalization": float("inf")}
_ANY_SHAPE = "onnxlint/any shape"

Types = Mapping[tuple[Graph, str], TypeProto]


class Loaded(NamedTuple):
    types: Types
    is_disputed: bool
    """Some annotation differs from what is inferred. The runtime may then know more than `types` has."""


def types_on_loading(model: Model) -> Loaded:
    types = _types_in(model, _in_terms_of_onnx(model, {}))
    if model.annotates_inner_tensors and (agreed := dict(_disputes(model, types))):
        return Loaded(_types_in(model, _in_terms_of_onnx(model, agreed)), is_disputed=True)
    return Loaded(types, is_disputed=False)


def type_of(types: Types, graph: Graph, name: str) -> TypeProto | None:
    home = graph.defining_graph(name)
    return types.get((home, name)) if home else None


def sizes_of(found: TypeProto | None) -> tuple[int | None, ...] | None:
    """A tensor's shape, with None for each size that is no number; None if its rank is unknown."""
    if found is None or not found.tensor_type.HasField("shape"):
        return None
    return tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in found.tensor_type.shape.dim)


def inferred_for(
    model: Model, node: Node, types: Types, *, external: str | None = None
) -> Mapping[str, TypeProto] | None:
    """The types of a node's results, as far as they can be told; None if the runtime refuses the node.

    Constants count as readable, but for the one that is named `external`.
    """
    from onnx import checker, shape_inference

    names = list(filter(None, node.reads))
    schema = schema_for(node.domain, node.op_type, model.opsets.get(node.domain, 1))
    given = {name: found for name in names if (found := type_of(types, node.graph, name))}
    if _keeps_shape(model, node) and node.inputs[0] in given:
        return {node.outputs[0]: given[node.inputs[0]]}
    if schema is None or node.graph.root is not model.graph or given.keys() != set(names):
        return {}
    if not all(found.HasField("tensor_type") for found in given.values()):
        # Its own inference knows less than onnx's about the items of a sequence.
        return {}
    contents = {name: held for name in names if (held := _contents(node.graph, name))}
    if external and isinstance(held := _constant(node.graph, external), Tensor) and held.location:
        dtype = given[external].tensor_type.elem_type
        contents[external] = TensorProto(
            name=external, data_type=dtype, dims=held.shape, data_location=TensorProto.EXTERNAL
        )
    imports = list(model.skeleton.opset_import)
    if any(abs(version) >> 31 for version in (model.ir_version, *(item.version for item in imports))):
        # onnx's binding takes 32 bits, and other rules report such a version.
        return {}
    try:
        return shape_inference.infer_node_outputs(
            schema.definition, node.proto, given, contents, None, imports, model.ir_version
        )
    except (InferenceError, checker.ValidationError):
        return None
    except ValueError:
        # An element type that this onnx does not know, which a rule reports.
        return {}


def _types_in(model: Model, known: ModelProto) -> Types:
    from onnx import checker, helper, shape_inference

    try:
        proto = shape_inference.infer_shapes(known)
        if (blinded := _without_item_shapes(known, proto)) is not None:
            proto = shape_inference.infer_shapes(blinded)
    except (InferenceError, checker.ValidationError, EncodeError, ValueError):
        # Rules say what is broken; the declarations are known in any case.
        proto = model.skeleton
    types = {}
    for graph, body in zip(model.graphs, bodies_of(proto), strict=False):
        if isinstance(body, GraphProto):
            for tensor in body.initializer:
                types[graph, tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            infos = (*body.value_info, *body.output, *body.input)
            types |= {(graph, info.name): info.type for info in infos if info.type.WhichOneof("value")}
    return types


def _disputes(model: Model, types: Types) -> Iterator[tuple[tuple[Graph, str], TypeProto]]:
    """Where an annotation differs from what is inferred, onnx keeps it. The runtime keeps what both agree on."""
    for graph in model.graph.walk():
        for name, info in graph.declared.items():
            node = graph.producers.get(name)
            if node is not None and (graph.owner is not None or name in graph.consumers):
                common = [_common(found, info) for found in _views_of(model, node, name, types)]
                if common and common[0] is not None and None not in common:
                    yield (graph, name), common[0]


def _views_of(model: Model, node: Node, name: str, types: Types) -> list[TypeProto]:
    """What is inferred for a result. An If on its own would lack the outer constants, so its branches are asked."""
    if node.operator != "If":
        found = (inferred_for(model, node, types) or {}).get(name)
        return [] if found is None else [found]
    index = node.outputs.index(name)
    results = [
        type_of(types, branch, info.name)
        for branch in node.subgraphs
        for info in branch.outputs[index : index + 1]
    ]
    shaped = [found for found in results if found is not None and found.tensor_type.HasField("shape")]
    ranks = {len(found.tensor_type.shape.dim) for found in shaped}
    return shaped if model.opsets.get("", 1) < 11 or (len(shaped) == len(results) and len(ranks) == 1) else []


def _common(inferred: TypeProto, info: ValueInfo) -> TypeProto | None:
    """None unless the two contradict each other."""
    from onnx import helper

    tensor, sizes = inferred.tensor_type, sizes_of(inferred)
    if info.shape is None or sizes is None:
        return None
    if len(sizes) != len(info.shape):
        return helper.make_tensor_type_proto(tensor.elem_type, None)
    pairs = list(zip(sizes, info.shape, strict=True))
    if all(size in (None, said) or not isinstance(said, int) for size, said in pairs):
        return None
    return helper.make_tensor_type_proto(
        tensor.elem_type, [size if size == said else None for size, said in pairs]
    )


def _constant(graph: Graph, name: str) -> Any:
    home = graph.defining_graph(name)
    return home.stored_value(name) if home and name not in home.interface else None


def _contents(graph: Graph, name: str) -> TensorProto | None:
    """A small constant that inference may read."""
    from onnx import numpy_helper

    value = _constant(graph, name)
    if isinstance(value, Tensor):
        value = None if value.problem or value.size > limits.FOLDED_ELEMENTS else value.array()
    elif value is not None:
        value = np.array(value, np.float32 if np.asarray(value).dtype == float else None)
    if value is None or value.dtype.name not in ("int32", "int64", "float32"):
        return None
    return numpy_helper.from_array(value, name)


def loses_rank(model: Model, node: Node) -> bool:
    """Whether the runtime works out no rank for a node's result, whatever it knows of the inputs."""
    if node.domain == "ai.onnx.ml":
        schema = schema_for(node.domain, node.op_type, model.opsets.get(node.domain, 1))
        return schema is not None and not schema.definition.has_type_and_shape_inference_function
    return node.operator in _READS_ITEMS or _is_shapeless(model, node)


def _is_shapeless(model: Model, node: Node) -> bool:
    return model.opsets.get("", 1) < _SHAPELESS_BEFORE.get(node.operator, 0)


def _in_terms_of_onnx(model: Model, agreed: Types) -> ModelProto:
    """Each subgraph also gets the constants that it reads from outside, since only the runtime looks there.

    `agreed` holds what is left of the disputed annotations.
    """
    graphs = list(model.graph.walk())
    stand_ins = {
        node: found for graph in graphs for node in graph.nodes if (found := _stand_in(model, node, agreed))
    }
    outer = {
        graph: [held for name in graph.captures if (held := _contents(graph, name))] for graph in graphs[1:]
    }
    if not stand_ins and not any(outer.values()):
        return model.skeleton
    rewritten = copy.deepcopy(model.skeleton)
    rewritten.graph.input.add(name=_ANY_SHAPE).type.tensor_type.elem_type = TensorProto.INT64
    # Inner graphs come first, since replacing a graph's nodes copies them.
    for graph, body in reversed(list(zip(graphs, nested_in(rewritten.graph), strict=False))):
        assert isinstance(body, GraphProto)
        body.initializer.extend(outer.get(graph, ()))
        for info in (*body.value_info, *body.output) if agreed else ():
            if (graph, info.name) in agreed:
                info.type.CopyFrom(agreed[graph, info.name])
        if any(node in stand_ins for node in graph.nodes):
            pairs = zip(graph.nodes, body.node, strict=True)
            replace_nodes(body, [new for node, proto in pairs for new in stand_ins.get(node, [proto])])
    return rewritten


def _stand_in(model: Model, node: Node, agreed: Types) -> list[NodeProto]:
    """The nodes that make onnx work out what the runtime does for this one; none if it does so already."""
    # The runtime has no shape for STFT unless its lengths are constant, and knowing less errs on the safe side.
    is_shapeless = _is_shapeless(model, node) or node.operator == "STFT"
    hidden = [name for name in node.outputs if name and (is_shapeless or (node.graph, name) in agreed)]
    if _keeps_shape(model, node):
        inner = NodeProto(op_type="Identity", input=node.inputs[:1], output=node.outputs[:1])
    elif hidden:
        inner = copy.deepcopy(node.proto)
    else:
        return []
    inner.output[:] = [f"onnxlint/{name}" if name in hidden else name for name in inner.output]
    return [
        inner,
        *(
            NodeProto(op_type="Reshape", input=[f"onnxlint/{name}", _ANY_SHAPE], output=[name])
            for name in hidden
        ),
    ]


def _keeps_shape(model: Model, node: Node) -> bool:
    return (
        node.op_type in _KEEPS_SHAPE.get(node.domain, ())
        and not has_schema(node.domain, node.op_type, model.opsets.get(node.domain, 1))
        and model.function_called_by(node) is None
        and bool(node.inputs and node.outputs)
    )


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
