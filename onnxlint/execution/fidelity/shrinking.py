"""Makes a difference small, and finds the size at which it begins."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping

from onnxlint.execution.fidelity.duel import Duel, Outcome, Result
from onnxlint.execution.fidelity.results import Along
from onnxlint.execution.inputs.exploration import Case, Explorer

Maker = Callable[[Mapping[str, int]], Case | None]
"""Makes inputs of one kind at some sizes."""

# One element leaves most operators nothing to show.
_SMALLEST_TELLING = 2
_ENOUGH_TO_TRACE = 1 << 14


class Shrinker:
    def __init__(self, duel: Duel, explorer: Explorer, make: Maker, seconds: float) -> None:
        self._duel = duel
        self._explorer = explorer
        self._make = make
        self._deadline = time.monotonic() + seconds

    def smallest(self, fault: Outcome, keeping: str | None = None) -> Outcome:
        """Each axis in turn as small as still shows the same fault."""
        found_at = fault.case
        for name, axis in self._explorer.axes.items():
            size = axis.lowest if axis.is_batch else max(axis.lowest, 2 * _SMALLEST_TELLING)
            while name != keeping and size < fault.case.point[name]:
                outcome = self._at(fault.case.point | {name: size})
                if (
                    outcome is not None
                    and outcome.result == fault.result
                    and outcome.case.point[name] < fault.case.point[name]
                ):
                    fault = outcome
                    found_at = fault.case if _elements_of(fault.case) >= _ENOUGH_TO_TRACE else found_at
                    break
                size = max(2 * size, 1)
        return fault._replace(found_at=found_at)

    def along(self, fault: Outcome, name: str, agreeing: set[int]) -> tuple[Outcome, Along]:
        """`agreeing` are the sizes of the axis that are known to agree."""
        agreeing, faults = set(agreeing), {fault.case.point[name]: fault}

        def visit(size: int) -> None:
            outcome = (
                None if size in agreeing or size in faults else self._at(fault.case.point | {name: size})
            )
            if outcome is not None and outcome.result == Result.AGREE:
                agreeing.add(outcome.case.point[name])
            elif outcome is not None and outcome.result == fault.result:
                faults[outcome.case.point[name]] = outcome

        low = max((size for size in agreeing if size < min(faults)), default=min(faults))
        while min(faults) - low > 1:
            middle = (low + min(faults)) // 2
            visit(middle)
            low = middle if min(faults) > middle else low
        first = min(faults)
        for size in (first + 1, first + 2, _SMALLEST_TELLING, _SMALLEST_TELLING + 1):
            visit(size)
        witness = faults[min(faults, key=lambda size: (size < _SMALLEST_TELLING, size))]
        along = Along(name, self._explorer.start[name], sorted(agreeing - faults.keys()), sorted(faults))
        return self.smallest(witness, keeping=name), along

    def _at(self, point: Mapping[str, int]) -> Outcome | None:
        case = self._make(point) if time.monotonic() < self._deadline else None
        return None if case is None else self._duel.at(case)


def _elements_of(case: Case) -> int:
    return sum(map(math.prod, case.trial.shapes.values()))
