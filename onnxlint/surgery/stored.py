"""Finds the bytes that the tensors of a model's proto stand for."""

from onnx.onnx_ml_pb2 import ModelProto, TensorProto

from onnxlint.graph import Tensor, wire
from onnxlint.graph.protos import is_external, tensors_of
from onnxlint.graph.storage import Span, Storage

BLOCK_BYTES = 1 << 22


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
