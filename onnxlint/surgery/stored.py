"""Finds the graphs and tensors of a model's proto, and the bytes that its tensors stand for."""

from collections.abc import Iterable, Iterator

from onnx.onnx_ml_pb2 import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

from onnxlint.graph import Tensor, wire
from onnxlint.graph.storage import Span, Storage

Body = GraphProto | FunctionProto

BLOCK_BYTES = 1 << 22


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
    roots: list[Body] = [model.graph, *model.functions]
    roots += [graph for entry in model.training_info for graph in (entry.initialization, entry.algorithm)]
    return [body for root in roots for body in nested_in(root)]


def tensors_of(model: ModelProto) -> Iterator[TensorProto]:
    """Every tensor in the file, also in places where a valid model has none."""
    pending: list[Body] = [model.graph, *model.functions]
    pending += [graph for entry in model.training_info for graph in (entry.initialization, entry.algorithm)]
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


def external_span(proto: TensorProto, storage: Storage) -> Span | None:
    """Where an external tensor's bytes are; None if they must not or cannot be read."""
    tensor = Tensor(proto, storage)
    file = None if tensor.problem else storage.external_file(tensor.location or "")
    if not isinstance(file, Span):
        return None
    offset = {entry.key: entry.value for entry in proto.external_data}.get("offset")
    return Span(file.source, int(offset or 0), tensor.nbytes)


def span_of(proto: TensorProto, storage: Storage) -> Span | None:
    """Where a tensor's raw bytes are; None if it has none that can be read."""
    if is_external(proto):
        return external_span(proto, storage)
    if not proto.HasField("raw_data") or Tensor(proto, storage).problem:
        return None
    handle = wire.read_handle(proto.raw_data)
    if handle is None or storage.source is None:
        return Span(proto.raw_data, 0, len(proto.raw_data))
    return Span(storage.source, *handle[:2])


def fill_stubs(model: ModelProto, storage: Storage) -> None:
    """Put back the inline weights that the loader stepped over, each in the field that it came from."""
    for tensor in tensors_of(model):
        handle = wire.read_handle(tensor.raw_data)
        if handle is not None and storage.source is not None:
            offset, length, field = handle
            data = b"".join(Span(storage.source, offset, length).blocks(length))
            if field == TensorProto.RAW_DATA_FIELD_NUMBER:
                tensor.raw_data = data
            else:
                # Packed floats differ from raw bytes only in their tag.
                tensor.ClearField("raw_data")
                tensor.MergeFromString(
                    bytes([field << 3 | 2]) + TensorProto(raw_data=data).SerializeToString()[1:]
                )
