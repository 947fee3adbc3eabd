"""Conditions on several axes, found by the axes that they mention."""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from onnxlint.inference.bounds import Bounds
from onnxlint.inference.conditions import Predicate, all_of

_FEW = 8


@lru_cache(maxsize=1 << 14)
def names_in(condition: Predicate) -> tuple[str, ...]:
    return tuple(sorted(symbol.text for symbol in condition.symbols))


class Relations:
    """A list that only grows."""

    def __init__(self, conditions: Iterable[Predicate] = ()) -> None:
        self.conditions: list[Predicate] = []
        self._positions: dict[str, list[int]] = {}
        self._by_rarest: dict[str, list[int]] = {}
        for condition in conditions:
            self.append(condition)

    def __len__(self) -> int:
        return len(self.conditions)

    def append(self, condition: Predicate) -> None:
        names, position = names_in(condition), len(self.conditions)
        self.conditions.append(condition)
        for name in names:
            self._positions.setdefault(name, []).append(position)
        rarest = min(names, key=lambda name: len(self._positions[name]))
        self._by_rarest.setdefault(rarest, []).append(position)

    def positions(self, name: str, start: int, end: int) -> Sequence[int]:
        """Those from `start` up to `end` whose condition mentions an axis."""
        found = self._positions.get(name, ())
        return found[bisect_left(found, start) : bisect_left(found, end)]

    def within(self, condition: Predicate, end: int) -> list[Predicate]:
        """Those before `end` that mention no other axes than a condition does, in order."""
        positions = sorted(
            at for name in names_in(condition) for at in self._by_rarest.get(name, ()) if at < end
        )
        return [other for at in positions if (other := self.conditions[at]).symbols <= condition.symbols]

    def rule_out(self, condition: Predicate, end: int) -> bool:
        """Whether those on its own axes prove a condition false. Only tried where a search would move many more."""
        if all(len(self._positions.get(name, ())) <= _FEW for name in names_in(condition)):
            return False
        if not (own := self.within(condition, end)):
            return False
        bounds = Bounds()
        bounds.learn(all_of(*own))
        return bounds.holds(condition) is False


class Sweep:
    """One pass, in order, over the relations before `end` that mention an axis that has moved."""

    def __init__(
        self, relations: Relations, end: int, moved: Iterable[str], unchecked: range = range(0)
    ) -> None:
        self._relations = relations
        self._end = end
        self._position = -1
        self._pending = list(unchecked)
        self._moved: set[str] = set()
        self.add(moved)

    def add(self, moved: Iterable[str]) -> None:
        """The rest of the pass also visits the relations on these axes."""
        for name in moved:
            if name not in self._moved:
                self._moved.add(name)
                for position in self._relations.positions(name, self._position + 1, self._end):
                    heapq.heappush(self._pending, position)

    def __iter__(self) -> Iterator[tuple[int, Predicate]]:
        while self._pending:
            if (position := heapq.heappop(self._pending)) > self._position:
                self._position = position
                yield position, self._relations.conditions[position]
