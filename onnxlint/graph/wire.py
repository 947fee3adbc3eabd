"""Steps over the weights in a serialized model, so that protobuf never copies them."""

import mmap
import os
import struct

from onnxlint import limits

Buffer = bytes | mmap.mmap

_SMALLEST_STEPPED = 2048
_RAW_DATA = 9
# Packed float_data and double_data have the same layout as raw_data, given the matching data_type.
_PACKED_FIELDS = frozenset({4, 10})
# An attribute with floats, ints or strings holds no tensor, and in a forest it has millions of fields.
_LIST_FIELDS = frozenset({7, 8, 9})
# For each message, the fields that can lead to a tensor.
_CHILDREN: dict[str, dict[int, str]] = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "function": {7: "node", 11: "attribute"},
    "training": {1: "graph", 2: "graph"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_SPAN = struct.Struct("<QQB")
# Random, so that no file can pass its own bytes off as a handle.
_HANDLE_PREFIX = os.urandom(15)
_HANDLE_LENGTH = len(_HANDLE_PREFIX) + _SPAN.size


class WireError(ValueError):
    """The bytes are not a protobuf message."""


def without_weights(data: Buffer) -> bytes:
    """The model with each large weight replaced by a handle that `read_handle` understands."""
    return _strip(data, 0, len(data), "model", 0)


def read_handle(raw_data: bytes) -> tuple[int, int, int] | None:
    """The offset, length and field number of the bytes that a handle stands for."""
    if len(raw_data) == _HANDLE_LENGTH and raw_data.startswith(_HANDLE_PREFIX):
        return _SPAN.unpack_from(raw_data, len(_HANDLE_PREFIX))
    return None


def _strip(data: Buffer, position: int, end: int, message: str, depth: int) -> bytes:
    if depth > 3 * limits.SUBGRAPH_DEPTH + 4:
        raise WireError("messages are nested too deeply")
    children = _CHILDREN[message]
    pieces: list[bytes] = []
    copied_to = position
    while position < end:
        field_start = position
        if (tag := data[position]) < 128:
            position += 1
        else:
            tag, position = _read_varint(data, position, end)
        field, wire_type = tag >> 3, tag & 7
        if field in _LIST_FIELDS and message == "attribute":
            break
        if wire_type != 2:
            position = _skip_scalar(data, position, end, wire_type)
            continue
        length, start = _read_varint(data, position, end)
        position = start + length
        if position > end:
            raise WireError("a field runs past the end of its message")
        if length < _SMALLEST_STEPPED:
            continue
        if field in children:
            payload = _strip(data, start, position, children[field], depth + 1)
        elif message == "tensor" and (field == _RAW_DATA or field in _PACKED_FIELDS):
            payload, field = _HANDLE_PREFIX + _SPAN.pack(start, length, field), _RAW_DATA
        else:
            continue
        pieces += data[copied_to:field_start], _varint(field << 3 | 2), _varint(len(payload)), payload
        copied_to = position
        if depth == 1:
            _release_pages(data)
    pieces.append(data[copied_to:end])
    return b"".join(pieces)


def _release_pages(data: Buffer) -> None:
    # Touching one byte can map megabytes around it, which would count as our memory.
    if isinstance(data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        data.madvise(mmap.MADV_DONTNEED)


def _skip_scalar(data: Buffer, position: int, end: int, wire_type: int) -> int:
    if wire_type == 0:
        return _read_varint(data, position, end)[1]
    if wire_type not in (1, 5):
        raise WireError(f"unknown wire type {wire_type}")
    return position + (8 if wire_type == 1 else 4)


def _read_varint(data: Buffer, position: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while position < end and shift < 70:
        byte = data[position]
        position += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, position
        shift += 7
    raise WireError("a number is cut short")


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
