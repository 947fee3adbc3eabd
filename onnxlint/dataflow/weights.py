"""The little that any rule asks about the contents of a tensor, gathered in one pass over its chunks."""

import math
import os
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from onnxlint.graph.tensors import Array, Tensor

_FEW = 8
_BYTES_FOR_A_THREAD = 8 << 20
_MOST_THREADS = 4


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


class _Part(NamedTuple):
    """What one chunk adds."""

    size: int
    extremes: list[float]
    nonfinite: tuple[int, int, int]
    first_nonfinite: int | None
    checksum: tuple[int, int, int]
    bits: int


def summarise(chunks: Iterable[Array]) -> Summary | None:
    return _combined(_parts(chunks))


def summarise_stored(tensor: Tensor) -> Summary | None:
    """A large one is shared among threads: reading and numpy's reductions both release the interpreter."""
    threads = min(tensor.nbytes // _BYTES_FOR_A_THREAD, _MOST_THREADS)
    if threads < 2 or (threads := min(threads, os.cpu_count() or 1)) < 2:
        return summarise(tensor.chunks())
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        return _combined([part for parts in pool.map(_parts, tensor.sections(threads)) for part in parts])


def _parts(chunks: Iterable[Array]) -> list[_Part]:
    return [_part(chunk) for chunk in chunks if chunk.size]


def _part(chunk: Array) -> _Part:
    bits = bits_of(chunk)
    checksum = int(bits[0]), int(bits[-1]), int(np.add.reduce(bits, dtype=bits.dtype))
    extremes, nonfinite, first = _extremes(chunk), (0, 0, 0), None
    if not all(map(math.isfinite, extremes)):
        is_finite = np.isfinite(chunk)
        others, first = chunk[~is_finite], int(is_finite.argmin())
        nonfinite = (
            int(np.count_nonzero(np.isnan(others))),
            int(np.count_nonzero(others == np.inf)),
            int(np.count_nonzero(others == -np.inf)),
        )
        extremes = _extremes(chunk[is_finite])
    return _Part(chunk.size, extremes, nonfinite, first, checksum, 8 * bits.itemsize)


def _combined(parts: list[_Part]) -> Summary | None:
    if not parts:
        return None
    size, first_nonfinite = 0, None
    for part in parts:
        if first_nonfinite is None and part.first_nonfinite is not None:
            first_nonfinite = size + part.first_nonfinite
        size += part.size
    finite = [value for part in parts for value in part.extremes] or [math.nan]
    nans, positive, negative = map(sum, zip(*(part.nonfinite for part in parts), strict=True))
    total = sum(part.checksum[2] for part in parts) % (1 << parts[0].bits)
    checksum = parts[0].checksum[0], parts[-1].checksum[1], total
    return Summary(
        size,
        min(finite),
        max(finite),
        min(map(abs, finite)),
        nans,
        positive,
        negative,
        first_nonfinite,
        checksum,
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
