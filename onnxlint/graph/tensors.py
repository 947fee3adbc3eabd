"""Weights and constants. Their bytes stay where they are until somebody asks for them."""

import math
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx.onnx_ml_pb2 import SparseTensorProto, TensorProto

from onnxlint import limits
from onnxlint.errors import OnnxlintError
from onnxlint.graph import dtypes, narrow_types, wire
from onnxlint.graph.storage import ProblemKind, Span, Storage, TensorProblem
from onnxlint.graph.strings import decoded

__all__ = ["SparseTensor", "Tensor", "TensorProblem", "UnreadableTensorError"]

Array = NDArray[Any]

_CHUNK_ELEMENTS = 1 << 18
_TYPED_FIELDS = {
    "float32": "float_data",
    "complex64": "float_data",
    "float64": "double_data",
    "complex128": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
    "string": "string_data",
}
_EXTERNAL = TensorProto.EXTERNAL
_SHORT_LAYOUTS: dict[tuple[str | None, tuple[int, ...]], struct.Struct] = {
    (dtype, shape): struct.Struct(f"<{math.prod(shape)}{code}")
    for dtype, code in (("int64", "q"), ("int32", "i"), ("float32", "f"))
    for shape in ((), (1,), (2,), (3,), (4,))
}
_VALUE_FIELDS = frozenset({*_TYPED_FIELDS.values(), "int32_data", "raw_data"})
_IN_UINT64 = ("uint32", "uint64")
_PACKED_FIELD_NAMES = {4: "float_data", 10: "double_data"}
_NUMPY_TYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in (
        *(f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)),
        *("bool", "float16", "float32", "float64", "complex64", "complex128"),
    )
}


class UnreadableTensorError(OnnxlintError):
    """The tensor has a `problem`, or is too large to decode whole."""


class Tensor:
    """An initializer or a tensor attribute. Check `problem` before reading its contents."""

    def __init__(self, proto: TensorProto, storage: Storage) -> None:
        self._proto = proto
        self._storage = storage
        self.name = decoded(proto.name)
        self.dtype = dtypes.NAMES.get(proto.data_type)
        self.shape: tuple[int, ...] = tuple(proto.dims[:])
        self.size = math.prod(self.shape[: limits.RANK + 1])
        is_external = proto.data_location == _EXTERNAL
        self.location = self._external_fields().get("location", "") if is_external else None
        """The file that holds it, if it is stored as external data."""
        self._inline = None if is_external else _few_numbers(proto, self.dtype, self.shape)

    def __repr__(self) -> str:
        return f"Tensor({self.name!r}, {self.dtype}{list(self.shape)})"

    @property
    def nbytes(self) -> int:
        """The bytes that its shape and type call for; 0 for strings."""
        return (self.size * (dtypes.bits(self.dtype or "") or 0) + 7) // 8

    @property
    def external_entries(self) -> list[tuple[str, str | None]]:
        """The keys and values that describe its external data, in order. None is a value that is not set."""
        return [
            (decoded(entry.key), decoded(entry.value) if entry.HasField("value") else None)
            for entry in self._proto.external_data
        ]

    @property
    def value_fields(self) -> list[str]:
        """The fields of its proto that are meant to hold its values. A sound tensor has one at most."""
        proto = self._proto
        held = [field.name for field, _ in proto.ListFields() if field.name in _VALUE_FIELDS]
        if "raw_data" in held and (len(held) > 1 or self.location is not None):
            held = [*(name for name in held if name != "raw_data"), "raw_data"] if proto.raw_data else []
        return held + ["external_data"] * (self.location is not None)

    @cached_property
    def problem(self) -> TensorProblem | None:
        """Why its contents cannot be read."""
        if self._inline is not None:
            return None
        if self.dtype is None:
            return TensorProblem(
                ProblemKind.MALFORMED, f"its element type {self._proto.data_type} is not defined"
            )
        if len(self.shape) > limits.RANK:
            return TensorProblem(ProblemKind.MALFORMED, f"it has {len(self.shape)} axes")
        if self.shape and min(self.shape) < 0:
            return TensorProblem(ProblemKind.MALFORMED, f"its shape {list(self.shape)} has a negative size")
        if (self.size or math.prod(size or 1 for size in self.shape)) >= 1 << 59:
            return TensorProblem(
                ProblemKind.MALFORMED, f"its shape {list(self.shape)} is too large to address"
            )
        return self._content_problem()

    def array(self) -> Array:
        """The contents. Types that numpy lacks are widened: to float32, or to int8 or uint8."""
        if self.nbytes > limits.DECODED_BYTES:
            raise UnreadableTensorError(f"`{self.name}` is too large to decode whole")
        chunks = list(self.chunks())
        if not chunks:
            return np.empty(self.shape, _NUMPY_TYPES.get(self.dtype or "", np.float32))
        return (chunks[0] if len(chunks) == 1 else np.concatenate(chunks)).reshape(self.shape)

    def numbers(self) -> Sequence[Any]:
        """The contents in row-major order."""
        return self._inline or list(self.array().reshape(-1).tolist())

    def chunks(self) -> Iterator[Array]:
        """The contents in row-major order, as flat arrays small enough to keep memory flat."""
        if self.problem:
            raise UnreadableTensorError(f"`{self.name}` cannot be read: {self.problem.reason}")
        span = self._span()
        if not isinstance(span, Span):
            if self.size:
                yield self._from_typed_field()
            return
        yield from self._chunks(span, 0, self.size)

    def sections(self, count: int) -> list[Iterator[Array]]:
        """The chunks in about so many consecutive runs, which threads may read side by side."""
        span = None if self.problem or isinstance(self, SparseTensor) else self._span()
        if not isinstance(span, Span):
            return [self.chunks()]
        length = _CHUNK_ELEMENTS * (self.size // _CHUNK_ELEMENTS // count + 1)
        return [
            self._chunks(span, start, min(length, self.size - start)) for start in range(0, self.size, length)
        ]

    def _chunks(self, span: Span, start: int, remaining: int) -> Iterator[Array]:
        bits = dtypes.bits(self.dtype or "") or 8
        span = Span(span.source, span.offset + start * bits // 8, (remaining * bits + 7) // 8)
        for block in span.blocks(_CHUNK_ELEMENTS * bits // 8):
            count = min(remaining, _CHUNK_ELEMENTS)
            remaining -= count
            yield self._from_bytes(block, count)

    def _content_problem(self) -> TensorProblem | None:
        span = self._span()
        if isinstance(span, TensorProblem):
            return span
        if span is None:
            found, needed, unit = len(self._typed_field()), self._typed_length(), "values"
        elif self.dtype == "string":
            return TensorProblem(ProblemKind.MALFORMED, "strings cannot be stored as raw bytes")
        else:
            found, needed, unit = span.length, self.nbytes, "bytes"
        if found == needed:
            return None
        declared = f"{self.dtype}{list(self.shape)}"
        return TensorProblem(
            ProblemKind.MALFORMED, f"it holds {found:,} {unit}, but {declared} needs {needed:,}"
        )

    def _span(self) -> Span | TensorProblem | None:
        if self.location is not None:
            return self._external_span(self.location)
        if not self._proto.HasField("raw_data"):
            return None
        raw = self._proto.raw_data
        handle = wire.read_handle(raw)
        if handle is None or self._storage.source is None:
            return Span(raw, 0, len(raw))
        offset, length, field = handle
        if (packed := _PACKED_FIELD_NAMES.get(field)) and packed != _TYPED_FIELDS.get(self.dtype or ""):
            return TensorProblem(ProblemKind.MALFORMED, f"its {self.dtype} values are stored in `{packed}`")
        return Span(self._storage.source, offset, length)

    def _external_fields(self) -> dict[str, str]:
        return {decoded(entry.key): decoded(entry.value) for entry in self._proto.external_data}

    def _external_span(self, location: str) -> Span | TensorProblem:
        file = self._storage.external_file(location)
        if isinstance(file, TensorProblem):
            return file
        entries = self._external_fields()
        numbers = entries.get("offset") or "0", entries.get("length") or "0"
        if not all(number.isascii() and number.isdigit() and len(number) < 20 for number in numbers):
            return TensorProblem(
                ProblemKind.MALFORMED, "the offset or length of its external data is not a count"
            )
        offset, length = int(numbers[0]), int(numbers[1]) or self.nbytes
        if offset + length > file.length:
            reason = f"`{location}` has {file.length:,} bytes, but the tensor ends at {offset + length:,}"
            return TensorProblem(ProblemKind.SHORT, reason)
        return Span(file.source, offset, length)

    def _typed_field(self) -> Any:
        return getattr(self._proto, _TYPED_FIELDS.get(self.dtype or "", "int32_data"))

    def _typed_length(self) -> int:
        dtype = self.dtype or ""
        if dtypes.bits(dtype) in (2, 4):
            return self.nbytes
        return self.size * (2 if dtype.startswith("complex") else 1)

    def _from_typed_field(self) -> Array:
        if self.dtype == "string":
            return np.array([decoded(item) for item in self._typed_field()], dtype=object)
        if self.dtype in ("float32", "float64", "int32", "int64"):
            return np.array(self._typed_field(), dtype=self.dtype)
        dtype = self.dtype or ""
        if dtype in ("complex64", "complex128"):
            return np.array(self._typed_field(), f"f{np.dtype(dtype).itemsize // 2}").view(dtype)
        if dtype in _NUMPY_TYPES and dtype != "float16":
            return np.array(self._typed_field(), np.uint64 if dtype in _IN_UINT64 else np.int64).astype(dtype)
        entries = np.array(self._typed_field(), np.int32)
        return _widened(narrow_types.from_int32_data(entries, dtype, self.size), dtype)

    def _from_bytes(self, block: bytes, count: int) -> Array:
        if self.dtype in _NUMPY_TYPES:
            return np.frombuffer(block, _NUMPY_TYPES[self.dtype])
        if self.dtype == "bfloat16":
            widened: Array = np.left_shift(np.frombuffer(block, "<u2"), 16, dtype=np.uint32)
            return widened.view(np.float32)
        return _widened(narrow_types.from_raw_data(block, self.dtype or "", count), self.dtype or "")


class SparseTensor(Tensor):
    """A sparse weight. `chunks` gives only the stored values; `array` gives the dense tensor."""

    def __init__(self, proto: SparseTensorProto, storage: Storage) -> None:
        super().__init__(proto.values, storage)
        self.values = Tensor(proto.values, storage)
        self.indices = Tensor(proto.indices, storage)
        self.shape, self._inline = tuple(proto.dims), None
        self.size = math.prod(self.shape[: limits.RANK + 1])

    def chunks(self) -> Iterator[Array]:
        return self.values.chunks()

    def array(self) -> Array:
        if self.problem or self.size * 8 > limits.DECODED_BYTES:
            raise UnreadableTensorError(f"`{self.name}` is malformed or too large to decode whole")
        values = self.values.array()
        dense = np.zeros(self.shape, values.dtype)
        if values.size:
            indices = self.indices.array()
            if indices.ndim == 1:
                dense.reshape(-1)[indices] = values
            else:
                dense[tuple(indices.T)] = values
        return dense

    def _content_problem(self) -> TensorProblem | None:
        count = self.values.size
        if not count:
            return self.values.problem
        if problem := self.values.problem or self.indices.problem:
            return problem
        layouts = (count,), (count, len(self.shape))
        if self.values.shape != (count,) or self.indices.shape not in layouts or not self.indices.size:
            return TensorProblem(ProblemKind.MALFORMED, "its sparse values and indices do not pair up")
        if self.indices.dtype not in ("int8", "int16", "int32", "int64"):
            return TensorProblem(ProblemKind.MALFORMED, f"its sparse indices are {self.indices.dtype}")
        if self.indices.nbytes <= limits.DECODED_BYTES:
            indices = self.indices.array()
            ends = np.array(self.size if indices.ndim == 1 else self.shape)
            if (indices < 0).any() or (indices >= ends).any():
                return TensorProblem(ProblemKind.MALFORMED, "a sparse index lies outside its shape")
        return None


def _few_numbers(proto: TensorProto, dtype: str | None, shape: tuple[int, ...]) -> tuple[Any, ...] | None:
    """The contents of a sound scalar or short vector in raw bytes, which most of a model's tensors are."""
    layout = _SHORT_LAYOUTS.get((dtype, shape))
    raw = proto.raw_data if layout else b""
    is_whole = layout and len(raw) == layout.size and wire.read_handle(raw) is None
    return layout.unpack(raw) if layout and is_whole else None


def _widened(values: Array, dtype: str) -> Array:
    if dtype in _NUMPY_TYPES:
        return values
    return values.astype(np.float32 if dtype in dtypes.FLOATS else np.uint8 if dtype[0] == "u" else np.int8)
