"""How much of a signal a lossy conversion keeps, in the measures that its users go by."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from onnxlint.execution.comparison.differences import is_float, tensors_in
from onnxlint.graph.tensors import Array

# Below this a value masks, whatever its size.
_MASKING = -1e4
# Measured on a ResNet-18 in int8: from 0.9 up if it is calibrated well, and at most 0.42 if on raw pixels.
_LEAST_CORRELATION = 0.6
_FEWEST_CLASSES = 8


class Floors(NamedTuple):
    cosine: float
    snr: float
    top1: float
    fewest_samples: int
    """For the share of equal predictions to mean anything."""


QUANTIZED = Floors(0.95, 8, 0.5, 8)
BFLOAT16 = Floors(0.99, 15, 0.5, 8)
FLOAT16 = Floors(0.995, 20, 0.5, 8)


class Signal(NamedTuple):
    cosine: float
    snr: float
    """In decibels."""

    def to_dict(self) -> dict[str, float | None]:
        return {key: value if math.isfinite(value) else None for key, value in self._asdict().items()}

    def __str__(self) -> str:
        return f"cosine {self.cosine:.4f} and a signal-to-noise ratio of {self.snr:.1f} dB"


def signal_of(actual: Array, reference: Array) -> Signal:
    """Of two tensors of one size. What is masked or not finite in the reference does not count."""
    left, right = (array.astype(np.float64).reshape(-1) for array in (actual, reference))
    is_masked = (right <= _MASKING) & (left <= _MASKING) & (right == right.min(initial=0))
    counts = np.isfinite(right) & ~is_masked
    left, right = left[counts], right[counts]
    if not np.isfinite(left).all():
        return Signal(math.nan, -math.inf)
    power, noise = float(right @ right), float((left - right) @ (left - right))
    if not noise:
        return Signal(1.0, math.inf)
    norms = math.sqrt(power * float(left @ left))
    return Signal(
        float(left @ right) / norms if norms else 0.0, 10 * math.log10(power / noise) if power else -math.inf
    )


def lowest_signal(actual: Any, reference: Any) -> Signal | None:
    """Among the float tensors of two outputs; None if they have none, or differ in shape."""
    left, right = list(tensors_in(actual)), list(tensors_in(reference))
    if [item.shape for item in left] != [item.shape for item in right]:
        return None
    signals = (signal_of(*pair) for pair in zip(left, right, strict=True) if all(map(is_float, pair)))
    return min(signals, key=lambda kept: kept.snr, default=None)


def keep_lowest(lowest: dict[str, Signal], signals: Iterable[tuple[str, Signal]]) -> None:
    for name, kept in signals:
        lowest[name] = min(kept, lowest.get(name, kept), key=lambda item: item.snr)


def snr_at(cosine: float) -> float:
    """Of a tensor that has this cosine with the reference, and the same norm."""
    return math.inf if cosine >= 1 else -10 * math.log10(2 * (1 - cosine))


def cosine_at(snr: float) -> float:
    return 1 - 10 ** (-snr / 10) / 2


def predictions(output: Array) -> Array | None:
    """Labels as they are, or the best class of each row of scores."""
    if output.dtype.kind in "biuO":
        return output.reshape(-1)
    return output.argmax(-1).reshape(-1) if output.ndim == 2 and output.shape[-1] > 1 else None


def ranks_otherwise(actual: Array, reference: Array) -> bool:
    """Whether scores have next to nothing in common but their level, which alone can make for a high cosine."""
    if reference.ndim != 2 or reference.shape[1] < _FEWEST_CLASSES or not is_float(reference):
        return False
    left, right = (array - array.mean(1, np.float64, keepdims=True) for array in (actual, reference))
    return signal_of(left, right).cosine < _LEAST_CORRELATION
