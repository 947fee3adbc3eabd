"""Reads and writes the element types that numpy lacks. Before 1.19, onnx hands out their bits as integers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxlint.graph import dtypes


def numpy_type(dtype: str) -> np.dtype[Any]:
    """That of any element type but strings."""
    if dtype in np.sctypeDict:
        return np.dtype(dtype)
    import ml_dtypes

    scalar: type[np.generic] = getattr(ml_dtypes, dtype)
    return np.dtype(scalar)


def from_raw_data(data: bytes, dtype: str, count: int) -> NDArray[Any]:
    """Elements of less than a byte are packed, lowest bit first."""
    width = dtypes.bits(dtype) or 8
    if width >= 8:
        return np.frombuffer(data, numpy_type(dtype), count)
    stream = np.unpackbits(np.frombuffer(data, np.uint8), count=count * width, bitorder="little")
    codes = np.packbits(stream.reshape(count, width), axis=1, bitorder="little")
    return codes.reshape(-1).view(numpy_type(dtype))


def from_int32_data(entries: NDArray[np.int32], dtype: str, count: int) -> NDArray[Any]:
    """Each entry holds the bits of one element, or a byte of 2-bit or 4-bit ones."""
    width = dtypes.bits(dtype) or 8
    if width in (2, 4):
        return from_raw_data(entries.astype(np.uint8).tobytes(), dtype, count)
    return entries.astype(f"u{(width + 7) // 8}").view(numpy_type(dtype))


def to_raw_data(values: NDArray[Any], dtype: str) -> bytes:
    converted, width = values.astype(numpy_type(dtype)).reshape(-1), dtypes.bits(dtype) or 8
    if width >= 8:
        return converted.tobytes()
    stream = np.unpackbits(converted.view(np.uint8)[:, None], axis=1, count=width, bitorder="little")
    return np.packbits(stream, bitorder="little").tobytes()
