"""The sizes and values that a user names, and whether they are well formed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnxlint.errors import UsageError
from onnxlint.graph import ValueInfo, dtypes
from onnxlint.text import format_shape

SizeRange = tuple[int, int | None]

_LARGEST_SIZE = 2**62


@dataclass(frozen=True)
class Scenario:
    """Sizes and values at which a model is meant to work.

    `shapes` gives whole input shapes, `dims` a size or an inclusive `(lowest, highest)` range for a
    dynamic axis by its name, and `values` the contents of small inputs. `assume` narrows the sizes to those
    that meet some relations, such as "past + seq <= 1024".
    """

    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int | tuple[int, int | None]] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)
    assume: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.assume, Sequence):
            raise UsageError(f"`assume` must be a list of relations between axes, not {self.assume!r}")
        object.__setattr__(
            self, "assume", (self.assume,) if isinstance(self.assume, str) else tuple(self.assume)
        )


def _is_size(size: object) -> bool:
    return (
        isinstance(size, int | np.integer) and not isinstance(size, bool) and 0 <= int(size) <= _LARGEST_SIZE
    )


def checked_shape(name: str, shape: Any) -> tuple[int, ...]:
    if not isinstance(shape, Sequence | np.ndarray) or not all(map(_is_size, shape)):
        raise UsageError(
            f"the shape of `{name}` must be a list of sizes such as [1, 3, 224, 224], not {shape!r}"
        )
    return tuple(map(int, shape))


def checked_range(name: str, size: Any) -> SizeRange:
    if _is_size(size):
        return int(size), int(size)
    if isinstance(size, Sequence) and not isinstance(size, str) and len(size) == 2 and _is_size(size[0]):
        if size[1] is None:
            return int(size[0]), None
        if _is_size(size[1]) and size[0] <= size[1]:
            return int(size[0]), int(size[1])
    raise UsageError(f"`{name}` must be a size or a range from lowest to highest, not {size!r}")


def checked_value(info: ValueInfo, value: Any) -> np.ndarray[Any, Any]:
    problem = f"{value!r} is not a value for `{info.name}`, which is {info.dtype}{format_shape(info.shape)}"
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise UsageError(problem) from error
    if array.dtype.kind not in ("U" if info.dtype == "string" else "biuf"):
        raise UsageError(problem)
    if info.dtype == "bool" or info.dtype in dtypes.INTEGERS:
        with np.errstate(invalid="ignore"):
            converted = array.astype(bool if info.dtype == "bool" else np.int64)
        if not np.array_equal(converted, array):
            raise UsageError(problem)
        array = converted
    elif info.dtype in dtypes.FLOATS:
        array = array.astype(np.float64)
    if info.shape is not None and array.ndim != len(info.shape):
        if array.ndim > len(info.shape) and array.size != 1:
            raise UsageError(problem)
        array = array.reshape((1,) * (len(info.shape) - array.ndim) + array.shape if info.shape else ())
    if info.shape is not None and contradiction(info, array.shape):
        raise UsageError(problem)
    return array


def contradiction(info: ValueInfo, given: tuple[int, ...]) -> str | None:
    declared = info.shape or ()
    both = f"`{info.name}` is declared {format_shape(declared)}, but is given {format_shape(given)}"
    if len(given) != len(declared):
        return f"{both}: rank {len(given)} in place of {len(declared)}"
    for axis, (dim, size) in enumerate(zip(declared, given, strict=True)):
        if isinstance(dim, int) and dim != size:
            return f"{both}: axis {axis} is fixed at {dim}"
    return None
