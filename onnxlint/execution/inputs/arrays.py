"""The user's own inputs and expected outputs: reading them, and holding them to the model's signature."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxlint.errors import UsageError
from onnxlint.graph import Graph, ValueInfo, ValueKind, dtypes, narrow_types
from onnxlint.graph.tensors import Array
from onnxlint.text import format_shape, quoted, unknown_name

_HOW_TO_SAVE = "write it with `numpy.savez(path, name=array, ...)`"


def read_arrays(path: str | os.PathLike[str]) -> dict[str, Array]:
    """The arrays of an .npz file, by name. Nothing in it is ever unpickled."""
    if not os.path.isfile(path):
        raise UsageError(f"no such file: {os.fspath(path)}")
    try:
        with zipfile.ZipFile(path) as archive:
            arrays = {name.removesuffix(".npy"): _read_member(archive, name) for name in archive.namelist()}
    except zipfile.BadZipFile as error:
        raise UsageError(f"{os.fspath(path)} is not an intact .npz file; {_HOW_TO_SAVE}") from error
    except (OSError, ValueError, EOFError, MemoryError, RuntimeError, zlib.error) as error:
        raise UsageError(f"{os.fspath(path)} cannot be read: {error}") from error
    if not arrays:
        raise UsageError(f"{os.fspath(path)} holds no arrays; {_HOW_TO_SAVE}")
    return arrays


def _read_member(archive: zipfile.ZipFile, name: str) -> Array:
    if not name.endswith(".npy"):
        raise ValueError(f"`{name}` in it is not an array; {_HOW_TO_SAVE}")
    with archive.open(name) as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise ValueError(
                f"`{name.removesuffix('.npy')}` holds pickled objects, which are never loaded; "
                "save plain arrays, and text with `dtype=str`"
            ) from error


def numpy_type(dtype: str) -> np.dtype[Any]:
    return np.dtype(object) if dtype == "string" else narrow_types.numpy_type(dtype)


def to_numpy(value: Any) -> Array:
    """Also of a PyTorch tensor on any device. bfloat16 becomes float32, which holds it exactly."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "bfloat16" in str(value.dtype) else value
    return np.asarray(value)


def in_types_of(graph: Graph, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs that a model has, in its own types."""
    fitted = {}
    for info in graph.inputs:
        if info.name in inputs:
            value = inputs[info.name]
            types = (info.dtype, type_name(value)) if hasattr(value, "dtype") else (None,)
            converts = info.dtype is not None and not {None, "string"} & set(types)
            fitted[info.name] = value.astype(numpy_type(info.dtype or "")) if converts else value
    return fitted


def type_name(array: Array) -> str:
    """The element type, as `dtypes` names it."""
    return "string" if array.dtype.kind in "OUS" else array.dtype.name


def checked_feed(graph: Graph, feed: Mapping[str, Any]) -> dict[str, Any]:
    infos = {info.name: info for info in graph.inputs}
    checked = {}
    for name, value in _items("feed", feed):
        if name not in infos:
            raise UsageError(f"feed: {unknown_name('input', name, (i.name for i in graph.required_inputs))}")
        info = infos[name]
        is_tensor = info.type is not None and info.type.kind == ValueKind.TENSOR
        checked[name] = _fitted_input(info, value) if is_tensor else value
    return checked


def checked_expectations(graph: Graph, expect: Mapping[str, Any], given: set[str]) -> dict[str, Array]:
    """`given` names the inputs whose values the user supplied."""
    infos = {info.name: info for info in graph.outputs}
    checked = {}
    for name, value in _items("expect", expect):
        if name not in infos:
            raise UsageError(f"expect: {unknown_name('output', name, infos)}")
        needed = graph.upstream([name]) - given
        if missing := [info.name for info in graph.required_inputs if info.name in needed]:
            raise UsageError(f"expect: `{name}` depends on {quoted(missing)}, which must be fed as well")
        declared = infos[name].type
        if declared is not None and declared.kind != ValueKind.TENSOR:
            raise UsageError(f"expect: `{name}` is a {declared.kind}, and only tensors can be compared")
        array = as_array("expect", infos[name], value)
        if infos[name].dtype and (infos[name].dtype == "string") != (type_name(array) == "string"):
            raise UsageError(f"expect: `{name}` is {infos[name].dtype}, but is given {type_name(array)}")
        checked[name] = array
    return checked


def _items(option: str, arrays: Any) -> list[tuple[str, Any]]:
    if not isinstance(arrays, Mapping) or not all(isinstance(name, str) for name in arrays):
        raise UsageError(f"`{option}` must map names to arrays, not be a {type(arrays).__name__}")
    return list(arrays.items())


def as_array(option: str, info: ValueInfo, value: Any) -> Array:
    try:
        array = to_numpy(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"{option}: `{info.name}` is not an array: {error}") from error
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "replace")
    if array.dtype.kind == "U":
        return array.astype(object)
    if array.dtype.kind == "O" and not all(isinstance(item, str) for item in array.flat):
        raise UsageError(f"{option}: `{info.name}` is not an array of numbers or text")
    # An .npz file forgets the types that numpy lacks, and keeps only their bytes.
    if array.dtype.type is np.void and info.dtype and array.itemsize * 8 == dtypes.bits(info.dtype):
        return array.view(numpy_type(info.dtype))
    if type_name(array) not in dtypes.CODES:
        raise UsageError(f"{option}: `{info.name}` has the type {array.dtype}, which ONNX lacks")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _fitted_input(info: ValueInfo, value: Any) -> Array:
    array = as_array("feed", info, value)
    given, dtype = type_name(array), info.dtype or type_name(array)
    if given != dtype:
        # Python's own numbers have no width, and numpy has no narrow floats but float16.
        is_loose = not hasattr(value, "dtype") or dtype.startswith(("bfloat", "float8"))
        fits = given in dtypes.INTEGERS or (given in dtypes.FLOATS and dtype in dtypes.FLOATS)
        converted = array.astype(numpy_type(dtype)) if is_loose and fits and dtype != "string" else None
        if converted is None or (dtype not in dtypes.FLOATS and not np.array_equal(converted, array)):
            raise UsageError(f"feed: `{info.name}` must be {dtype}, but is given {given}")
        array = converted
    declared = array.shape if info.shape is None else info.shape
    if len(declared) != array.ndim or any(
        isinstance(dim, int) and dim != size for dim, size in zip(declared, array.shape, strict=True)
    ):
        shapes = f"{format_shape(declared)}, but is given {format_shape(array.shape)}"
        raise UsageError(f"feed: `{info.name}` is declared {shapes}")
    return np.asarray(array, order="C")
