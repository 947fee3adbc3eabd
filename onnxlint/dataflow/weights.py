"""The little that any rule asks about the contents of a tensor, gathered in one pass over its chunks."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from onnxlint.graph.tensors import Array

_FEW = 8


class Summary(NamedTuple):
    """The contents of a tensor. The three extremes are of its finite values, and NaN if it has none."""

    size: int
    lowest: float
    highest: float
    nearest_zero: float
    """The smallest magnitude."""
    nans: int = 0
    positive_infinities: int = 0
    negative_infinities: int = 0
    first_nonfinite: int | None = None
    checksum: tuple[int, int, int] = (0, 0, 0)
    """The first element, the last and the sum of all, as bits. A transpose changes none of them."""

    @property
    def infinities(self) -> int:
        return self.positive_infinities + self.negative_infinities

    @property
    def is_all_zero(self) -> bool:
        return self.lowest == self.highest == 0 and not self.nans and not self.infinities

    @property
    def is_varied(self) -> bool:
        """Whether it holds different finite values, unlike a fill or a mask."""
        return self.lowest < self.highest


def summarise(chunks: Iterable[Array]) -> Summary | None:
    finite: list[float] = []
    size = nans = positive = negative = first = last = total = 0
    first_nonfinite = None
    for chunk in chunks:
        if not chunk.size:
            continue
        bits = bits_of(chunk)
        first, last = first if size else int(bits[0]), int(bits[-1])
        total = (total + int(np.add.reduce(bits, dtype=bits.dtype))) % (1 << 8 * bits.itemsize)
        extremes = _extremes(chunk)
        if not all(map(math.isfinite, extremes)):
            is_finite = np.isfinite(chunk)
            if first_nonfinite is None:
                first_nonfinite = size + int(is_finite.argmin())
            others = chunk[~is_finite]
            nans += int(np.count_nonzero(np.isnan(others)))
            positive += int(np.count_nonzero(others == np.inf))
            negative += int(np.count_nonzero(others == -np.inf))
            extremes = _extremes(chunk[is_finite])
        finite += extremes
        size += chunk.size
    if not size:
        return None
    finite = finite or [math.nan]
    counts = nans, positive, negative
    return Summary(
        size, min(finite), max(finite), min(map(abs, finite)), *counts, first_nonfinite, (first, last, total)
    )


def bits_of(chunk: Array) -> Array:
    return chunk.view(f"<u{chunk.itemsize}")


def _extremes(chunk: Array) -> list[float]:
    """A few elements among which are the largest and smallest of each sign, NaN counting as largest.

    Floats of one sign are ordered as their bits are, and integer comparisons are many times faster than
    those of float16.
    """
    if chunk.size <= _FEW:
        return list(chunk.tolist())
    unsigned, signed = bits_of(chunk), chunk.view(f"<i{chunk.itemsize}")
    return [
        value
        for bits in (unsigned, signed)
        for value in np.array([bits.min(), bits.max()], bits.dtype).view(chunk.dtype).tolist()
    ]
