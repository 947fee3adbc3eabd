"""Chooses the sizes at which each axis is tried."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onnxlint import limits
from onnxlint.contract.periodicity import Periodicity, periodicity
from onnxlint.contract.sizes import Sizes
from onnxlint.inference.conditions import Predicate
from onnxlint.inference.inputs import Axis

_SIZES_TRIED = 4096
_SIZES_TRIED_IN_A_RANGE = 1 << 17


class _Span(NamedTuple):
    first: int
    last: int
    goes_on: bool
    proven: bool


def candidate_sizes(axes: Mapping[str, Axis], conditions: Iterable[Predicate]) -> dict[str, Sizes]:
    """Axes that are tried alike share their arrays."""
    touching: dict[str, list[tuple[Periodicity, bool]]] = {}
    for condition in conditions:
        entry = periodicity(condition), len(condition.symbols) == 1
        for symbol in condition.symbols:
            touching.setdefault(symbol.text, []).append(entry)
    spans = {name: _span(axis, touching.get(name, ())) for name, axis in axes.items()}
    sizes = {span: _all_of(span) for span in set(spans.values())}
    return {name: sizes[span] for name, span in spans.items()}


def _all_of(span: _Span) -> Sizes:
    tried = np.arange(span.first, span.last + 1)
    return Sizes(tried, np.ones(len(tried), bool), goes_on=span.goes_on, proven=span.proven)


def _span(axis: Axis, touching: Sequence[tuple[Periodicity, bool]]) -> _Span:
    """Enough sizes of an axis to show its whole pattern, where that is within reach."""
    own = [item for item, is_own in touching if is_own]
    period = math.lcm(*(item.period for item in own))
    needed = 2 * max((item.settled for item in own), default=0) + 8 * min(period, limits.CONTRACT_SIZES)
    # Relations have no proof, but their constants still tell how far to look.
    reach = [2 * item.settled + 8 * item.period for item, _ in touching if item.period < 1 << 20]
    count = max(_SIZES_TRIED, *(size for size in (0, needed, *reach) if size <= limits.CONTRACT_SIZES))
    if axis.highest is not None and (needed > count or len(own) < len(touching)):
        count = max(count, _SIZES_TRIED_IN_A_RANGE)
    last = axis.lowest + int(count) - 1
    goes_on = axis.highest is None or axis.highest > last
    last = last if goes_on or axis.highest is None else axis.highest
    return _Span(axis.lowest, last, goes_on, proven=not goes_on or needed <= count)
