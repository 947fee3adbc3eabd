"""Whether two results agree, given the precision of the model and its own noise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from onnxlint.execution.inputs.arrays import type_name
from onnxlint.execution.options import RunOptions
from onnxlint.graph import dtypes
from onnxlint.graph.tensors import Array
from onnxlint.inference import Inference
from onnxlint.text import format_shape

_RELATIVE = {"float64": 1e-6, "float32": 1e-3, "float16": 1e-2}
_COARSE = 5e-2
# An output that is zero in theory holds only rounding error, so its scale says nothing.
_SMALLEST_SCALE = 1e-3
_GROSS = 0.25
_QUANTIZED = ("Quant", "QLinear", "Integer", "NBits", "QGemm", "QAttention")


@dataclass(frozen=True)
class Tolerance:
    """An element may be off by `atol + rtol * |reference| + slack`."""

    relative: float
    """The default `rtol`. The default `atol` is this share of the tensor's scale."""
    atol: float | None = None
    rtol: float | None = None
    slack: float = 0.0

    @classmethod
    def of(cls, inference: Inference, options: RunOptions) -> Tolerance:
        """That of the narrowest type that the model computes in, unless the user gave their own."""
        types = {facts.dtype for step in inference.steps for facts in step.outputs} & dtypes.FLOATS
        relative = max((_RELATIVE.get(dtype or "", _COARSE) for dtype in types), default=_RELATIVE["float32"])
        return cls(_COARSE if is_quantized(inference) else relative, options.atol, options.rtol)

    @property
    def is_given(self) -> bool:
        return self.atol is not None or self.rtol is not None

    def widened(self, slack: float) -> Tolerance:
        return replace(self, slack=slack)


EXACT = Tolerance(0.0)


class Difference(NamedTuple):
    text: str
    """Completes "`name` ...", and gives the actual value before the reference."""
    largest: float
    """The largest error of an element; infinite where the two are not even alike in kind."""
    scale: float = 1.0
    """The size of that element or of an ordinary one, whichever is larger."""
    is_discrete: bool = False
    """The elements are integers, booleans or text, which a rounding error can flip outright."""

    @property
    def is_gross(self) -> bool:
        return self.largest > _GROSS * self.scale


def is_quantized(inference: Inference) -> bool:
    operators = {step.node.op_type for step in inference.steps}
    return any(mark in operator for operator in operators for mark in _QUANTIZED)


def difference(actual: Any, reference: Any, tolerance: Tolerance) -> Difference | None:
    """The worst way in which two outputs disagree, or None if they agree."""
    left, right = list(tensors_in(actual)), list(tensors_in(reference))
    if len(left) != len(right):
        return Difference(f"has {len(left)} items, not {len(right)}", np.inf)
    found = filter(None, (_between_tensors(*pair, tolerance) for pair in zip(left, right, strict=True)))
    return max(found, key=lambda item: item.largest, default=None)


def tensors_in(value: Any) -> Iterator[Array]:
    """A tensor itself, the items of a sequence, or the keys and the values of a map."""
    if isinstance(value, dict):
        keys = sorted(value)
        yield from (np.array(keys), np.array([value[key] for key in keys]))
    elif isinstance(value, list):
        yield from (tensor for item in value for tensor in tensors_in(item))
    elif value is not None:
        yield np.asarray(value)


def is_float(array: Array) -> bool:
    return type_name(array) in dtypes.FLOATS


def have_one_shape(actual: Any, reference: Any) -> bool:
    """Whether two outputs are tensors that can be compared element by element."""
    are_tensors = isinstance(actual, np.ndarray) and isinstance(reference, np.ndarray)
    return are_tensors and actual.shape == reference.shape


def disagreeing(actual: Array, reference: Array, tolerance: Tolerance) -> Array:
    """Which elements differ, of two tensors of one shape."""
    if not (is_float(actual) or is_float(reference)):
        if tolerance.atol and actual.dtype.kind in "iu" and reference.dtype.kind in "iu":
            return np.asarray(np.abs(_wide(actual) - _wide(reference)) > tolerance.atol)
        return np.asarray(actual != reference)
    actual, reference = _wide(actual), _wide(reference)
    with np.errstate(all="ignore"):
        return np.asarray(~np.isclose(actual, reference, *_bounds(reference, tolerance), equal_nan=True))


def differing_share(actual: Any, reference: Any, tolerance: Tolerance) -> float:
    if not have_one_shape(actual, reference):
        return 1.0
    return float(disagreeing(actual, reference, tolerance).mean()) if actual.size else 0.0


def allowed_error(reference: Array, tolerance: Tolerance) -> Array:
    """For each element of a tensor of floats."""
    reference = np.nan_to_num(_wide(reference), posinf=0, neginf=0)
    rtol, atol = _bounds(reference, tolerance)
    return np.asarray(atol + rtol * np.abs(reference))


def _bounds(reference: Array, tolerance: Tolerance) -> tuple[float, float]:
    atol = tolerance.relative * scale_of(reference) if tolerance.atol is None else tolerance.atol
    return tolerance.relative if tolerance.rtol is None else tolerance.rtol, atol + tolerance.slack


def _between_tensors(actual: Array, reference: Array, tolerance: Tolerance) -> Difference | None:
    if actual.shape != reference.shape:
        shapes = f"{format_shape(actual.shape)}, not {format_shape(reference.shape)}"
        return Difference(f"has the shape {shapes}", np.inf)
    is_text = type_name(reference) == "string"
    if is_text != (type_name(actual) == "string"):
        return Difference(f"is {type_name(actual)}, not {type_name(reference)}", np.inf)
    wrong = disagreeing(actual, reference, tolerance)
    if not wrong.any():
        return None
    if is_text:
        errors = wrong.astype(float)
    else:
        with np.errstate(all="ignore"):
            errors = np.where(wrong, np.abs(_wide(actual) - _wide(reference)), -1)
        errors = np.where(np.isnan(errors), np.inf, errors)
    worst = np.unravel_index(np.argmax(errors), errors.shape)
    is_discrete = not is_float(actual)
    shown = [repr(a[worst]) if is_text else _number(a[worst], is_discrete) for a in (actual, reference)]
    text = (
        f"differs in {np.count_nonzero(wrong):,} of {wrong.size:,} elements; "
        f"at {format_shape(worst)} it is {shown[0]}, not {shown[1]}"
    )
    if is_text:
        return Difference(text, 1.0, is_discrete=True)
    scale = max(scale_of(_wide(reference)), float(np.nan_to_num(abs(_wide(reference)[worst]), posinf=0)))
    return Difference(text, float(errors[worst]), scale, is_discrete)


def _number(value: Any, is_discrete: bool) -> str:
    return str(value) if is_discrete else f"{float(value):.7g}"


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def scale_of(array: Array) -> float:
    """The size of an ordinary element. A mask's -1e9, and the zeros after a Relu, must not set it."""
    sizes = np.abs(array[np.isfinite(array) & (array != 0)])
    ordinary = sizes[sizes < 1e4] if (sizes < 1e4).any() else sizes
    return max(float(ordinary.mean()) if ordinary.size else 0.0, _SMALLEST_SCALE)
