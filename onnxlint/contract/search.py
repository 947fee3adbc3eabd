"""Finds sizes that meet a list of conditions, by sweeping one or two axes at a time.

The cost grows with the sum of the ranges, never with their product. A point that is found is
certain; finding none proves nothing, unless `covers` says that the sweeps saw every point.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, islice
from typing import Any

import numpy as np

from onnxlint.contract.sizes import Integers, Sizes
from onnxlint.inference.conditions import Comparison, Junction, Predicate
from onnxlint.inference.dims import Dim, linear_in
from onnxlint.inference.evaluation import Evaluator

Point = dict[str, int]

_FIRST_FEW = 64
_PAIR_SIDE = 192
_MOST_PAIRS = 10
_GRID_POINTS = 1 << 18


@lru_cache(maxsize=4096)
def names_in(condition: Predicate) -> tuple[str, ...]:
    return tuple(sorted(symbol.text for symbol in condition.symbols))


class Search:
    """`wanted` is the size that each axis would like to have, or failing that the next larger one."""

    def __init__(self, sizes: Mapping[str, Sizes], wanted: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._wanted = wanted
        self._candidates: dict[str, Integers] = {}

    def solve(
        self, conditions: Sequence[Predicate], start: Point | None = None, met: int = 0
    ) -> Point | None:
        """`met` says how many of the conditions `start` is known to meet."""
        if any(not len(sizes.values) for sizes in self._sizes.values()):
            return None
        point = {
            name: start[name] if start and start[name] in sizes else sizes.first_from(self._wanted[name])
            for name, sizes in self._sizes.items()
        }
        evaluator = Evaluator(point)
        for index in range(met if point == start else 0, len(conditions)):
            if not evaluator.condition(conditions[index]):
                repaired = self._repair(point, conditions[: index + 1])
                if repaired is None:
                    return None
                point, evaluator = repaired, Evaluator(repaired)
        return point

    def covers(self, condition: Predicate) -> bool:
        """Whether a search for this condition alone tries every combination of sizes."""
        sizes = [self._sizes[name] for name in names_in(condition)]
        return (
            not any(item.goes_on for item in sizes) and self._grid_size(names_in(condition)) <= _GRID_POINTS
        )

    def _grid_size(self, names: Sequence[str]) -> float:
        return float(np.prod([float(len(self._sizes[name].values)) for name in names]))

    def _by_preference(self, name: str) -> Integers:
        if name not in self._candidates:
            values = self._sizes[name].values
            split = int(np.searchsorted(values, self._wanted[name]))
            self._candidates[name] = np.concatenate([values[split:], values[:split][::-1]])
        return self._candidates[name]

    def _varied(self, name: str, count: int) -> Integers:
        """A few sizes: the preferred ones, the smallest, and some spread up to the largest."""
        preferred, values = self._by_preference(name), self._sizes[name].values
        if len(preferred) <= count:
            return preferred
        spread = values[np.geomspace(1, len(values), max(count // 8, 2)).astype(int) - 1]
        return np.concatenate([preferred[: count * 5 // 8], values[: count // 4], spread])

    def _repair(self, point: Point, conditions: Sequence[Predicate]) -> Point | None:
        for moved in self._moves(conditions):
            if found := self._best(point, moved, conditions):
                return found
        return None

    def _moves(self, conditions: Sequence[Predicate]) -> Iterator[dict[str, Any]]:
        # Later axes first: masks and caches follow the data, and the batch is usually first.
        own = set(names_in(conditions[-1]))
        names = [name for name in reversed(list(self._sizes)) if name in own]
        for name in names:
            # The first few sizes nearly always do, and cost far less than a sweep.
            yield {name: self._by_preference(name)[:_FIRST_FEW]}
            yield {name: self._by_preference(name)}
        if len(names) > 1 and self._grid_size(names) <= _GRID_POINTS:
            yield _grid({name: self._by_preference(name) for name in names})
            return
        for first, second in islice(combinations(names, 2), _MOST_PAIRS):
            yield _grid({first: self._varied(first, _PAIR_SIDE), second: self._varied(second, _PAIR_SIDE)})
        if 2 < len(names) <= 6:
            yield _grid({name: self._varied(name, int(30_000 ** (1 / len(names)))) for name in names})

    def _best(self, point: Point, moved: dict[str, Any], conditions: Sequence[Predicate]) -> Point | None:
        moved = self._with_followers(point, moved, conditions[:-1])
        evaluator = Evaluator(point | moved)
        works: Any = True
        for condition in reversed(conditions):
            if not moved.keys().isdisjoint(names_in(condition)):
                works = works & evaluator.condition(condition)
                if not np.any(works):
                    return None
        for name, values in moved.items():
            works = works & self._sizes[name].admits(values)
        if not np.any(works):
            return None
        cost = sum(self._cost(name, values) for name, values in moved.items())
        best = int(np.argmin(np.where(works, cost, np.inf)))
        return point | {name: int(values[best]) for name, values in moved.items()}

    def _cost(self, name: str, values: Integers) -> Any:
        distance = (values - self._wanted[name]).astype(float)
        return np.where(distance >= 0, distance, 1e6 + distance**2)

    def _with_followers(
        self, point: Point, moved: dict[str, Any], conditions: Sequence[Predicate]
    ) -> dict[str, Any]:
        """Let axes that are tied to the moved ones, as a mask is to its sequence, move along."""
        moved = dict(moved)
        for condition in (*conditions, *conditions):
            if moved.keys().isdisjoint(names_in(condition)) or moved.keys() >= set(names_in(condition)):
                continue
            for name, value in _definitions(condition):
                if name not in moved:
                    evaluator = Evaluator(point | moved)
                    holds = evaluator.condition(condition)
                    if not np.all(holds):
                        moved[name] = np.where(holds, point[name], evaluator.dim(value))
                    break
        return moved


def _grid(axes: Mapping[str, Integers]) -> dict[str, Any]:
    grids = np.meshgrid(*axes.values(), indexing="ij")
    return {name: grid.reshape(-1) for name, grid in zip(axes, grids, strict=True)}


@lru_cache(maxsize=1024)
def _definitions(condition: Predicate) -> tuple[tuple[str, Dim], ...]:
    """The axes that the condition can be solved for, each with a size that satisfies it."""
    if isinstance(condition, Junction):
        return tuple(item for part in condition.parts for item in _definitions(part))
    assert isinstance(condition, Comparison)
    found = []
    for symbol in (
        sorted(condition.symbols) if condition.relation != "!=" and len(condition.symbols) > 1 else ()
    ):
        parts = linear_in(condition.expression, symbol)
        if parts is not None and abs(parts[0]) == 1:
            found.append((symbol.text, -parts[0] * parts[1]))
    # The axis that is the sum of the others is the one to follow.
    return tuple(sorted(found, key=lambda item: "-" in str(item[1])))
