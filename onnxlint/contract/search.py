"""Finds sizes that meet a list of conditions, by sweeping one or two axes at a time.

The cost grows with the sum of the ranges, never with their product. A point that is found is
certain; finding none proves nothing, unless `covers` says that the sweeps saw every point.
A search that goes on from known sizes looks only at the axes that it moves, and at the relations on them.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np

from onnxlint.contract.relations import Relations, Sweep, names_in
from onnxlint.contract.sizes import Integers, Sizes
from onnxlint.inference.conditions import Comparison, Junction, Predicate
from onnxlint.inference.dims import Dim, linear_in
from onnxlint.inference.evaluation import Evaluator

Point = dict[str, int]

_FIRST_FEW = 64
_PAIR_SIDE = 192
_MOST_PAIRS = 10
_GRID_POINTS = 1 << 18


class _Goal(NamedTuple):
    """A condition to meet, while the relations before `end` and the `earlier` conditions go on holding."""

    relations: Relations
    end: int
    earlier: Sequence[Predicate]
    condition: Predicate


class Search:
    """`wanted` is the size that each axis would like to have, or failing that the next larger one.

    `sizes` may narrow between two searches.
    """

    def __init__(self, sizes: Mapping[str, Sizes], wanted: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._wanted = wanted
        self._order = {name: position for position, name in enumerate(sizes)}
        self._candidates: dict[tuple[Sizes, int], Integers] = {}

    def preferred(self) -> Point:
        """Each axis by itself, whatever the relations say."""
        return {name: sizes.first_from(self._wanted[name]) for name, sizes in self._sizes.items()}

    def solve(self, relations: Relations, *extra: Predicate, count: int | None = None) -> Point | None:
        """Sizes that meet the relations, or the first `count` of them, and some further conditions."""
        if any(not len(sizes.values) for sizes in self._sizes.values()):
            return None
        start = self.preferred()
        changes = self.changes(start, relations, extra, met=0, count=count)
        return None if changes is None else start | changes

    def changes(
        self,
        start: Mapping[str, int],
        relations: Relations,
        extra: Sequence[Predicate],
        *,
        met: int,
        count: int | None = None,
        narrowed: Iterable[str] = (),
    ) -> Point | None:
        """As `solve`, but only the axes that have to leave `start`.

        That meets the first `met` relations, and only its sizes for the `narrowed` axes may be ruled out by now.
        """
        count = len(relations) if count is None else count
        changes = {
            name: self._sizes[name].first_from(self._wanted[name])
            for name in narrowed
            if start[name] not in self._sizes[name]
        }
        point = ChainMap(changes, start)  # type: ignore[arg-type]
        sweep = Sweep(relations, count, changes, unchecked=range(met, count))
        for position, condition in sweep:
            if not Evaluator(point).condition(condition):
                if (moved := self._repair(point, _Goal(relations, position, (), condition))) is None:
                    return None
                changes |= moved
                sweep.add(moved)
        for index, condition in enumerate(extra):
            if not Evaluator(point).condition(condition):
                if (moved := self._repair(point, _Goal(relations, count, extra[:index], condition))) is None:
                    return None
                changes |= moved
        return changes

    def in_order(self, condition: Predicate) -> tuple[str, ...]:
        """The axes of a condition, as the inputs have them."""
        return tuple(sorted(names_in(condition), key=self._order.__getitem__))

    def covers(self, condition: Predicate) -> bool:
        """Whether a search for this condition alone tries every combination of sizes."""
        sizes = [self._sizes[name] for name in names_in(condition)]
        return (
            not any(item.goes_on for item in sizes) and self._grid_size(names_in(condition)) <= _GRID_POINTS
        )

    def _grid_size(self, names: Sequence[str]) -> float:
        return float(np.prod([float(len(self._sizes[name].values)) for name in names]))

    def _by_preference(self, name: str) -> Integers:
        key = sizes, wanted = self._sizes[name], self._wanted[name]
        if key not in self._candidates:
            split = int(np.searchsorted(sizes.values, wanted))
            self._candidates[key] = np.concatenate([sizes.values[split:], sizes.values[:split][::-1]])
        return self._candidates[key]

    def _varied(self, name: str, count: int) -> Integers:
        """A few sizes: the preferred ones, the smallest, and some spread up to the largest."""
        preferred, values = self._by_preference(name), self._sizes[name].values
        if len(preferred) <= count:
            return preferred
        spread = values[np.geomspace(1, len(values), max(count // 8, 2)).astype(int) - 1]
        return np.concatenate([preferred[: count * 5 // 8], values[: count // 4], spread])

    def _repair(self, point: Mapping[str, int], goal: _Goal) -> Point | None:
        if goal.relations.rule_out(goal.condition, goal.end):
            return None
        for moved in self._moves(goal.condition):
            if found := self._best(point, moved, goal):
                return found
        return None

    def _moves(self, condition: Predicate) -> Iterator[dict[str, Any]]:
        # Later axes first: masks and caches follow the data, and the batch is usually first.
        names = self.in_order(condition)[::-1]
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

    def _best(self, point: Mapping[str, int], moved: dict[str, Any], goal: _Goal) -> Point | None:
        moved = _with_followers(point, moved, goal)
        evaluator = Evaluator(ChainMap(moved, point))  # type: ignore[arg-type]
        works: Any = True
        positions = {at for name in moved for at in goal.relations.positions(name, 0, goal.end)}
        touched = [goal.relations.conditions[at] for at in sorted(positions)]
        touched += [item for item in goal.earlier if not moved.keys().isdisjoint(names_in(item))]
        for condition in (goal.condition, *reversed(touched)):
            works = works & evaluator.condition(condition)
            if not np.any(works):
                return None
        for name, values in moved.items():
            works = works & self._sizes[name].admits(values)
        if not np.any(works):
            return None
        cost = sum(self._cost(name, values) for name, values in moved.items())
        best = int(np.argmin(np.where(works, cost, np.inf)))
        return {name: int(values[best]) for name, values in moved.items()}

    def _cost(self, name: str, values: Integers) -> Any:
        distance = (values - self._wanted[name]).astype(float)
        return np.where(distance >= 0, distance, 1e6 + distance**2)


def _with_followers(point: Mapping[str, int], moved: dict[str, Any], goal: _Goal) -> dict[str, Any]:
    """Let axes that are tied to the moved ones, as a mask is to its sequence, move along."""
    moved = dict(moved)
    for _ in range(2):
        sweep = Sweep(goal.relations, goal.end, moved)
        for _, condition in sweep:
            sweep.add(_follow(point, moved, condition))
        for condition in goal.earlier:
            if not moved.keys().isdisjoint(names_in(condition)):
                _follow(point, moved, condition)
    return moved


def _follow(point: Mapping[str, int], moved: dict[str, Any], condition: Predicate) -> list[str]:
    """Move one more axis if the condition needs that, and name it."""
    for name, value in _definitions(condition):
        if name not in moved:
            evaluator = Evaluator(ChainMap(moved, point))  # type: ignore[arg-type]
            holds = evaluator.condition(condition)
            if np.all(holds):
                break
            moved[name] = np.where(holds, point[name], evaluator.dim(value))
            return [name]
    return []


def _grid(axes: Mapping[str, Integers]) -> dict[str, Any]:
    grids = np.meshgrid(*axes.values(), indexing="ij")
    return {name: grid.reshape(-1) for name, grid in zip(axes, grids, strict=True)}


@lru_cache(maxsize=1 << 12)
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
