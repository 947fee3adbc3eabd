"""Finds the counts, such as of detections, that the data may bring about and that the model fails on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onnxlint import limits
from onnxlint.contract.search import Point
from onnxlint.contract.sizes import Integers, Sizes
from onnxlint.contract.undecided import left_to_the_data
from onnxlint.dataflow.flow import DataFlow
from onnxlint.graph import Node
from onnxlint.inference import Inference
from onnxlint.inference.conditions import Predicate
from onnxlint.inference.dims import Symbol, symbols_of
from onnxlint.inference.evaluation import Evaluator
from onnxlint.inference.ledger import Count
from onnxlint.inference.requirements import Requirement
from onnxlint.inference.stepping import Order, may_fail_with

_COUNTS_TRIED = 4096
_SMALL = (0, 1)
_EFFORT = 10


class CountFault(NamedTuple):
    source: Count
    found: int
    """A count at which inference confirmed the failure."""
    violation: Requirement
    working: Sizes
    """The counts that the failing node takes."""
    sizes: Point
    """The input sizes that this holds at, where they matter."""


class _Limit(NamedTuple):
    node: Node
    working: Sizes
    first: int
    """The smallest count that gets as far as the node, and fails there."""
    sizes: Point


class Counts:
    """`infer_with` infers with some axes at one size, and some nodes finding a given count."""

    def __init__(
        self, inference: Inference, sizes: Point, infer_with: Callable[[Point, Mapping[Node, int]], Inference]
    ) -> None:
        self.faults: list[CountFault] = []
        self.unchecked: list[Count] = []
        self._inference = inference
        self._order = Order(inference.model.graph)
        self._sizes = sizes
        self._infer_with = infer_with
        if not inference.counts or inference.failure is not None:
            return
        flow, needs = DataFlow(inference), self._needs()
        self._inferences_left = max(_EFFORT * limits.SAMPLED_STEPS // len(inference.steps), 4)
        examined = [
            (count, symbol, self._possible(count, symbol))
            for count in inference.counts
            for symbol in symbols_of(count.size)
            if symbol in needs and count.step.runs and flow.depends_on_data(count.searched)
        ]
        self._harmless = [small for small in _SMALL if self._all_may_find(small, examined)]
        for count, symbol, every in examined:
            self._examine(count, symbol, needs[symbol], every)

    @property
    def undecided(self) -> list[Requirement]:
        """What holds only for some data, so that no input size is known to work."""
        if self._inference.failure is not None:
            return []
        return [*left_to_the_data(self._inference), *(fault.violation for fault in self.faults)]

    def always_fails(self, source: Count) -> bool:
        """Whether every count that can occur fails at one node or another."""
        faults = [fault for fault in self.faults if fault.source is source and not fault.sizes]
        works = np.logical_and.reduce([fault.working.mask for fault in faults], initial=True)
        is_whole = bool(faults) and not faults[0].working.goes_on
        return is_whole and not np.any(works) and min(symbols_of(source.size)).lower == source.fewest

    def _needs(self) -> dict[Symbol, list[Requirement]]:
        """The counts that anything turns on, each with the requirements that mention it."""
        inference, needs = self._inference, dict[Symbol, list[Requirement]]()
        for item in inference.requirements:
            for symbol in () if item.advisory else getattr(item.guarded, "symbols", ()):
                needs.setdefault(symbol, []).append(item)
        # A Reshape reads a count of 0 as "copy this axis".
        targets = (value for step in inference.steps_of("Reshape") for value in step.input(1).values or ())
        for mention in (*targets, *(item.condition for item in inference.assumptions)):
            for symbol in getattr(mention, "symbols", ()):
                needs.setdefault(symbol, [])
        return needs

    def _possible(self, count: Count, symbol: Symbol) -> Sizes:
        highest = self._inference.bounds.interval(symbol.upper)[1] if symbol.upper is not None else np.inf
        tried = np.arange(count.fewest, int(min(highest, _COUNTS_TRIED)) + 1)
        return Sizes(tried, np.ones(len(tried), bool), goes_on=highest > _COUNTS_TRIED, proven=False)

    def _all_may_find(self, small: int, examined: Sequence[tuple[Count, Symbol, Sizes]]) -> bool:
        """What fails for one count whatever the others are also fails here, so one inference can clear them all."""
        counts = {count: small for count, _, every in examined if small in every.tried}
        found = {count.step.node: small for count in counts}
        if not counts or not may_fail_with(self._inference, counts, self._order):
            return bool(counts)
        return len(found) > 1 and self._infer_with({}, found).failure is None

    def _examine(self, count: Count, symbol: Symbol, needs: Sequence[Requirement], every: Sizes) -> None:
        tried = every.tried
        if not len(tried):
            return
        stated = list(self._stated(symbol, needs, every))
        suspects: list[tuple[int, Point]] = [
            (n, {}) for n in _SMALL if n in tried and n not in self._harmless
        ]
        suspects += [(item.first, item.sizes) for item in stated]
        suspects += [(found, {}) for found in self._special(symbol, tried) if found not in _SMALL]
        seen: list[tuple[int, Point]] = []
        for found, sizes in suspects:
            if (found, sizes) in seen:
                continue
            seen.append((found, sizes))
            if self._inferences_left <= 0:
                self.unchecked.append(count)
                return
            self._inferences_left -= 1
            violation = self._infer_with(sizes, {count.step.node: found}).failure
            if violation is not None:
                at_node = (
                    item for item in stated if item.node is violation.step.node and found not in item.working
                )
                limit = next(
                    at_node, _Limit(violation.step.node, every.narrowed(tried != found), found, sizes)
                )
                self._add(CountFault(count, found, violation, limit.working, limit.sizes))

    def _stated(self, symbol: Symbol, needs: Sequence[Requirement], every: Sizes) -> Iterator[_Limit]:
        """For each node that rules out some counts that the nodes before it take, the counts that it takes."""
        left = every
        for item in needs:
            condition = item.guarded
            assert isinstance(condition, Predicate)
            others = [other.text for other in condition.symbols if other != symbol]
            if not item.choices and all(name in self._sizes for name in others):
                sizes = {name: self._sizes[name] for name in others}
                works = Evaluator({**sizes, symbol.text: every.tried}).condition(condition) | self._beyond(
                    symbol, sizes, every
                )
                if len(lost := every.tried[left.mask & ~works]):
                    left = left.narrowed(works)
                    yield _Limit(item.step.node, every.narrowed(works), int(lost[0]), sizes)

    def _special(self, symbol: Symbol, tried: Integers) -> Iterator[int]:
        """The first count at which each assumption on it fails, as where an If takes its other branch."""
        for item in self._inference.assumptions:
            if set(item.condition.symbols) == {symbol}:
                yield from tried[~Evaluator({symbol.text: tried}).condition(item.condition)][:1].tolist()

    def _beyond(self, symbol: Symbol, sizes: Point, every: Sizes) -> np.ndarray:
        """The counts that cannot occur at these input sizes."""
        upper = symbol.upper
        if upper is None or not sizes or not all(item.text in sizes for item in symbols_of(upper)):
            return np.zeros(len(every.tried), bool)
        return every.tried > int(Evaluator(sizes).dim(upper))

    def _add(self, fault: CountFault) -> None:
        """One fault stands for a node, and for all counts of one source that fail there."""
        for index, known in enumerate(self.faults):
            if known.violation.step.node is fault.violation.step.node:
                if known.source is fault.source and known.sizes == fault.sizes:
                    self.faults[index] = known._replace(working=known.working.narrowed(fault.working.mask))
                return
        self.faults.append(fault)
