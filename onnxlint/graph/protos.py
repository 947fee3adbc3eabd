"""Walks the graphs and tensors of a model's proto, for what `Model` smooths over or must not change."""

from collections.abc import Iterable, Iterator

from onnx.onnx_ml_pb2 import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

Body = GraphProto | FunctionProto


def subgraphs_of(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if not attribute.ref_attr_name:
            if attribute.type == AttributeProto.GRAPH or (not attribute.type and attribute.HasField("g")):
                yield attribute.g
            elif attribute.type == AttributeProto.GRAPHS:
                yield from attribute.graphs


def nested_in(body: Body) -> Iterator[Body]:
    """A graph and all graphs within it, in the order of `Graph.walk`."""
    yield body
    for node in body.node:
        for subgraph in subgraphs_of(node):
            yield from nested_in(subgraph)


def bodies_of(model: ModelProto) -> list[Body]:
    """In the order of `Model.graphs`."""
    return [body for root in _roots(model) for body in nested_in(root)]


def _roots(model: ModelProto) -> list[Body]:
    training = (graph for entry in model.training_info for graph in (entry.initialization, entry.algorithm))
    return [model.graph, *model.functions, *training]


def tensors_of(model: ModelProto) -> Iterator[TensorProto]:
    """Every tensor in the file, also in places where a valid model has none."""
    pending = _roots(model)
    for body in pending:
        attributes = [attribute for node in body.node for attribute in node.attribute]
        if isinstance(body, GraphProto):
            yield from body.initializer
            yield from (part for item in body.sparse_initializer for part in (item.values, item.indices))
        else:
            attributes += body.attribute_proto
        yield from _in_attributes(attributes)
        pending += [attribute.g for attribute in attributes if attribute.HasField("g")]
        pending += [graph for attribute in attributes for graph in attribute.graphs]


def _in_attributes(attributes: Iterable[AttributeProto]) -> Iterator[TensorProto]:
    for attribute in attributes:
        if attribute.HasField("t"):
            yield attribute.t
        yield from attribute.tensors
        single = [attribute.sparse_tensor] if attribute.HasField("sparse_tensor") else []
        for item in (*single, *attribute.sparse_tensors):
            yield from (item.values, item.indices)


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def replace_nodes(body: GraphProto, nodes: list[NodeProto]) -> None:
    count = len(body.node)
    body.node.extend(nodes)
    del body.node[:count]
