"""The sizes that one axis admits, and how to say that in words."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

_LISTED = 4


class Pattern(NamedTuple):
    """Every size from `lowest` to `highest` with one of these residues, and some stray ones below."""

    lowest: int
    highest: int | None
    modulus: int
    residues: tuple[int, ...]
    strays: tuple[int, ...]


class Sizes:
    """A subset of the consecutive sizes that were tried."""

    def __init__(self, tried: Integers, mask: Mask, *, goes_on: bool, proven: bool) -> None:
        self.tried = tried
        self.mask = mask
        self.goes_on = goes_on
        """Whether the axis may be larger than the sizes that were tried."""
        self.proven = proven
        """Whether what lies beyond them is known to follow the same pattern."""

    def narrowed(self, mask: Mask, *, proven: bool = True) -> Sizes:
        return Sizes(self.tried, self.mask & mask, goes_on=self.goes_on, proven=self.proven and proven)

    @cached_property
    def values(self) -> Integers:
        return self.tried[self.mask]

    def __contains__(self, size: int) -> bool:
        offset = size - int(self.tried[0])
        return 0 <= offset < len(self.mask) and bool(self.mask[offset])

    def first_from(self, size: int) -> int:
        """The first working size from this one on, or else the largest."""
        return size if size in self else self.nearest(size)[-1]

    def admits(self, sizes: Any) -> Any:
        """Whether each size is among those tried and found to work."""
        offsets = np.asarray(sizes) - self.tried[0]
        return (
            (offsets >= 0) & (offsets < len(self.mask)) & self.mask[np.clip(offsets, 0, len(self.mask) - 1)]
        )

    @property
    def is_bounded(self) -> bool:
        """Whether the model, and not the range that was asked about, sets a largest size."""
        return not self.mask[len(self.mask) * 3 // 4 if self.goes_on else -1 :].any()

    @cached_property
    def pattern(self) -> Pattern | None:
        values = self.values
        if not len(values):
            return None
        highest = None if self.goes_on and not self.is_bounded else int(values[-1])
        modulus = _period(values[len(values) // 2 :]) or _period(values)
        if modulus is None:
            return None
        residues = np.sort(values[values > values[-1] - modulus] % modulus)
        expected = (np.bincount(residues, minlength=modulus) > 0)[self.tried % modulus] & (
            self.tried <= values[-1]
        )
        wrong = self.tried[expected != self.mask]
        regular = values[values > wrong[-1]] if len(wrong) else values
        strays = values[: len(values) - len(regular)]
        return Pattern(int(regular[0]), highest, modulus, tuple(residues.tolist()), tuple(strays.tolist()))

    @property
    def has_gaps(self) -> bool:
        """Whether sizes fail between ones that work, stray small ones aside."""
        return len(self.values) > 1 and (self.pattern is None or self.pattern.modulus > 1)

    def describe(self, name: str) -> str:
        """As a condition: `height % 16 == 5 and height >= 21`, `seq <= 512`, `any`."""
        values, pattern = self.values, self.pattern
        if self.mask.all():
            return "any"
        if len(values) <= _LISTED and (self.is_bounded or not self.goes_on):
            return " or ".join(f"{name} == {value}" for value in values) or "none"
        if pattern is None:
            return f"{name} in {self._first_few(values)}"
        parts = []
        if pattern.modulus > 1:
            parts.append(f"{name} % {pattern.modulus} {_residues(pattern)}")
        has_minimum = pattern.lowest - self._gap_before(pattern) >= self.tried[0]
        has_maximum = pattern.highest is not None and (
            self.goes_on or self.tried[-1] - pattern.highest >= pattern.modulus
        )
        if has_minimum and has_maximum:
            parts.append(f"{pattern.lowest} <= {name} <= {pattern.highest}")
        elif has_minimum or has_maximum:
            parts.append(f"{name} >= {pattern.lowest}" if has_minimum else f"{name} <= {pattern.highest}")
        if not pattern.strays:
            return " and ".join(parts)
        return f"{' and '.join(parts)}, or {name} {_membership(pattern.strays)}"

    def spell_out(self, name: str) -> str:
        """Like `describe`, which baselines store, but with the runs of sizes that follow no pattern."""
        if self.pattern is None and len(self.values) > _LISTED and not self.mask.all():
            return f"{name} in {{{self.examples()}}}"
        return self.describe(name)

    def examples(self) -> str:
        """`21, 37, 53, ...`; one size of each period, so that the period shows."""
        values, pattern = self.values, self.pattern
        if len(values) <= 3 or (pattern and pattern.modulus == 1 and not pattern.strays):
            return self._first_few(values)
        if pattern is None or pattern.modulus == 1:
            runs = _runs(values.tolist())
            if self.goes_on and not self.is_bounded:
                runs[-1] = f"{pattern.lowest} and up" if pattern else "..."
            return _cut_short(runs)
        periodic = values[values % pattern.modulus == pattern.residues[0]]
        return self._first_few(periodic) + (" among others" if len(periodic) < len(values) else "")

    def _first_few(self, values: Integers) -> str:
        shown = ", ".join(map(str, values[:3].tolist()))
        if len(values) <= 3:
            return shown
        return f"{shown}, ..." + (f", {values[-1]}" if self.is_bounded or not self.goes_on else "")

    def nearest(self, size: int) -> list[int]:
        """The working sizes just below and just above one."""
        position = int(np.searchsorted(self.values, size))
        return [int(value) for value in self.values[max(position - 1, 0) : position + 1]]

    @staticmethod
    def _gap_before(pattern: Pattern) -> int:
        return min((pattern.lowest - residue - 1) % pattern.modulus + 1 for residue in pattern.residues)


def _period(values: Integers) -> int | None:
    """The shortest distance after which the gaps between sorted values repeat, at least twice over."""
    gaps = np.diff(values)
    if not len(gaps):
        return None
    text = gaps.tobytes()
    half = text[: (len(gaps) + 1) // 2 * gaps.itemsize]
    found = text.find(half, gaps.itemsize)
    if found < 0 or found % gaps.itemsize or text[found:] != text[:-found]:
        return None
    return int(gaps[: found // gaps.itemsize].sum())


def _residues(pattern: Pattern) -> str:
    missing = sorted(set(range(pattern.modulus)) - set(pattern.residues))
    if len(missing) == 1 and len(pattern.residues) > 1:
        return f"!= {missing[0]}"
    return _membership(pattern.residues)


def _membership(values: tuple[int, ...]) -> str:
    if len(values) == 1:
        return f"== {values[0]}"
    return f"in {{{_cut_short(_runs(values))}}}"


def _runs(values: Iterable[int]) -> list[str]:
    runs: list[list[int]] = []
    for value in values:
        if runs and runs[-1][-1] == value - 1:
            runs[-1].append(value)
        else:
            runs.append([value])
    return [f"{run[0]}..{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]


def _cut_short(runs: list[str]) -> str:
    return ", ".join(runs[:8]) + (", ..." if len(runs) > 8 else "")
