"""Holds a model against its reference: on the user's feeds, then on other values, then at other sizes."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from onnxlint import limits
from onnxlint.errors import UsageError
from onnxlint.execution.comparison.judging import Pair, Standard, is_real, judged, lowest_signals
from onnxlint.execution.fidelity.diagnosis import diagnosed
from onnxlint.execution.fidelity.duel import Duel, Outcome, Result, outcome_of
from onnxlint.execution.fidelity.results import Cause, Fidelity
from onnxlint.execution.fidelity.saving import save_inputs
from onnxlint.execution.fidelity.shrinking import Maker, Shrinker
from onnxlint.execution.inputs.awkward import Awkward
from onnxlint.execution.inputs.exploration import Case, Explorer
from onnxlint.execution.inputs.feeds import Feed
from onnxlint.execution.inputs.variations import is_classical, variations, varied
from onnxlint.execution.options import RunOptions
from onnxlint.execution.process import CannotRun
from onnxlint.execution.references.base import Reference, Refused
from onnxlint.execution.session import Run, Session
from onnxlint.text import format_bytes

# The share of the budget that must be left for each seed to be tried.
_SHARES_BY_SEED = {1: 0.0, 2: 0.9}
_ROOMY_BATCH, _ROOMY_LENGTH, _ROWS_OF_A_TABLE = 2, 8, 256
# Attention takes four times as long at twice the length.
_SLOWDOWN = 4
_QUICK_SECONDS = 0.25


def examine_fidelity(
    session: Session, reference: Reference, runs: Sequence[Run], feeds: Sequence[Feed], options: RunOptions
) -> Fidelity:
    standard = Standard.between(session.analysis.inference, reference.inference, options)
    search = _Search(Duel(session, reference, runs[0].provider, standard), options)
    search.carry_out(runs, feeds)
    return search.fidelity


class _Search:
    def __init__(self, duel: Duel, options: RunOptions) -> None:
        self.fidelity = Fidelity()
        self._duel = duel
        self._options = options
        self._agreeing: Case | None = None
        self._unexplained: Outcome | None = None
        self._deadline = 0.0
        self._tried: set[tuple[int, ...]] = set()

    def carry_out(self, runs: Sequence[Run], feeds: Sequence[Feed]) -> None:
        is_fed = bool(feeds[0].inputs)
        runs = [run for run in runs if run.trial.label in ("given", "typical")] or runs
        example, outcome = self._on_examples(runs, feeds)
        explorer = Explorer(self._duel.session.analysis, example.trial, example.inputs)
        outcome = outcome._replace(case=outcome.case._replace(point=explorer.start))
        self._tried.add(tuple(explorer.start.values()))
        self._deadline = time.monotonic() + self._options.budget
        if self._is_fault(outcome):
            # A quantized model is at fault only on real inputs, so those stay the witness.
            is_kept = self._duel.standard.is_quantized
            self._report(
                outcome if is_kept else self._shrinker(explorer, explorer.at).smallest(outcome),
                is_on_example=is_fed,
            )
        elif not self._other_values(explorer):
            self._other_sizes(explorer)
        if self._unexplained is not None and self.fidelity.mismatch is None:
            # It takes several axes at once, or the time ran out before one was found.
            self._report(self._unexplained, cause=Cause.SIZE)
        self._list_what_was_left_out()

    def _on_examples(self, runs: Sequence[Run], feeds: Sequence[Feed]) -> tuple[Case, Outcome]:
        """The first example that the reference takes, and the verdict on them all."""
        reference, pairs, cases, refusal = self._duel.reference, list[Pair](), dict[Run, Case](), None
        for run in runs:
            feed = next(
                (f for f in feeds if all(run.inputs.get(n) is v for n, v in f.inputs.items())), feeds[0]
            )
            case = Case(run.trial, {**run.inputs, **feed.extras}, {})
            try:
                reference.pair_with(pairs[0].actual if pairs else run.outputs)
                pairs.append(Pair(run, run.outputs, reference.run(case.inputs), is_real(run)))
                cases[run] = case
            except Refused as error:
                if is_real(run):
                    raise UsageError(f"the reference fails on the feed: {error}") from error
                refusal = error
        if not pairs:
            raise CannotRun(
                f"the reference fails on the inputs that were made up ({refusal}); supply real ones with `--feed`"
            )
        verdicts = judged(self._duel.session, pairs, self._duel.standard)
        shown = next((pair for verdict, pair in verdicts.values() if verdict.difference), pairs[0])
        self.fidelity.signals = lowest_signals(pairs) if self._duel.standard.floors else {}
        outcome = outcome_of(cases[shown.run], verdicts)
        self.fidelity.agreed += len(pairs) - 1 if outcome.result == Result.AGREE else 0
        return cases[shown.run], outcome

    def _other_values(self, explorer: Explorer) -> bool:
        """Whether they showed a fault. They are tried at sizes that leave room for padding and categories."""
        first = explorer.at({})
        if first is None or self._duel.standard.is_quantized:
            return False
        batch = _ROWS_OF_A_TABLE if is_classical(first) else _ROOMY_BATCH
        roomy = {
            name: batch if axis.is_batch else max(explorer.start[name], _ROOMY_LENGTH)
            for name, axis in explorer.axes.items()
        }
        for seed, share in _SHARES_BY_SEED.items():
            make_anew = partial(explorer.at, seed=seed)
            if self._has_time(share * self._options.budget) and self._shows_fault(
                explorer, make_anew, {}, None
            ):
                return True
        # A single sample is the commonest input of all, so even a slow model must get to it.
        for name, size in explorer.batches(1).items():
            if self._has_time() and self._shows_fault_along(explorer, name, explorer.at({name: size})):
                return True
        base = explorer.at(roomy)
        outcome = self._duel.at(base) if base is not None and base.point != explorer.start else None
        if outcome is not None and outcome.is_fault and is_classical(first):
            # Rows stand alone, so it is one of them that differs, and not their number.
            self._is_fault(outcome)
            self._report(self._shrinker(explorer, explorer.at).smallest(outcome), cause=Cause.VALUES)
            return True
        if outcome is not None and outcome.is_fault:
            self._unexplained = outcome
        if base is None or (outcome is not None and outcome.result not in (Result.AGREE, Result.UNDECIDED)):
            # The size is then the cause, and is looked into next.
            base = first
        for variation in self._variations(base):

            def make(point: Mapping[str, int], state: str = variation.state) -> Case | None:
                case = explorer.at(point)
                again = (item for item in self._variations(case) if item.state == state) if case else ()
                return next((varied(case, item) for item in again if case), None)

            if not self._has_time():
                self.fidelity.limitations.append(
                    f"not tried within {self._options.budget:g} s: inputs where {variation}"
                )
            elif self._shows_fault(explorer, make, base.point, str(variation)):
                return True
        return False

    def _variations(self, case: Case) -> Iterator[Awkward]:
        return variations(case, may_rescale=self._duel.standard.floors is None)

    def _shows_fault(
        self, explorer: Explorer, make: Maker, point: Mapping[str, int], variation: str | None
    ) -> bool:
        case = make(point)
        if case is None:
            return False
        outcome = self._duel.at(case)
        if self._is_fault(outcome):
            self._report(
                self._shrinker(explorer, make).smallest(outcome), cause=Cause.VALUES, variation=variation
            )
            return True
        self.fidelity.variations += [variation] if variation and outcome.result == Result.AGREE else []
        return False

    def _shows_fault_along(self, explorer: Explorer, name: str, case: Case | None) -> bool:
        if case is None or tuple(case.point.values()) in self._tried:
            return False
        self._tried.add(tuple(case.point.values()))
        outcome = self._duel.at(case)
        if self._is_fault(outcome):
            agreeing = self.fidelity.sizes.get(name, set())
            witness, along = self._shrinker(explorer, explorer.at).along(outcome, name, agreeing)
            self._report(witness, cause=Cause.SIZE, along=along)
        return outcome.is_fault

    def _other_sizes(self, explorer: Explorer) -> None:
        shows_fault = partial(self._shows_fault_along, explorer)
        # A slow model must not spend all its time near the example.
        nearby, half = deque(explorer.nearby_sizes()), (self._deadline - time.monotonic()) / 2

        def shows_fault_nearby(sparing: float) -> bool:
            while nearby and self._has_time(sparing):
                name, size = nearby.popleft()
                if shows_fault(name, explorer.at(explorer.batches(_ROOMY_BATCH) | {name: size})):
                    return True
            return False

        if shows_fault_nearby(half) or self._grows_to_a_fault(explorer) or shows_fault_nearby(0):
            return
        if nearby:
            self.fidelity.limitations.append(
                f"not all sizes near the example were tried within {self._options.budget:g} s"
            )
        for name, shapes in explorer.refused_shapes():
            if not self._has_time():
                self.fidelity.limitations.append(
                    f"sizes that the model refuses were not all tried within {self._options.budget:g} s"
                )
                return
            if shows_fault(name, explorer.with_shapes(shapes)):
                return

    def _grows_to_a_fault(self, explorer: Explorer) -> bool:
        """The axis whose last run was quickest goes next. A batch seldom hides a fault, so it waits for the others."""
        growing = {name: explorer.growing_sizes(name) for name in explorer.axes}
        seconds = dict.fromkeys(growing, 0.0)
        while growing:
            name = min(growing, key=lambda name: (explorer.axes[name].is_batch, seconds[name]))
            size, began = next(growing[name], 0), time.monotonic()
            batches = explorer.batches(_ROOMY_BATCH if seconds[name] < _QUICK_SECONDS else 1)
            has_time = size and self._has_time(_SLOWDOWN * seconds[name])
            case = explorer.at(batches | {name: size}) if has_time else None
            if self._shows_fault_along(explorer, name, case):
                return True
            seconds[name] = time.monotonic() - began
            if case is None or case.point[name] < size:
                del growing[name]
                if case is None and size > max(self.fidelity.sizes.get(name, ()), default=0):
                    self._not_reached(name, size)
        return False

    def _not_reached(self, name: str, size: int) -> None:
        budget = f"{self._options.budget:g} s and {format_bytes(limits.RUN_BYTES)}"
        self.fidelity.limitations.append(f"`{name}` = {size:,} and beyond was not reached within {budget}")

    def _has_time(self, seconds: float = 0) -> bool:
        return time.monotonic() + seconds < self._deadline

    def _shrinker(self, explorer: Explorer, make: Maker) -> Shrinker:
        return Shrinker(self._duel, explorer, make, self._options.budget)

    def _is_fault(self, outcome: Outcome) -> bool:
        """Also keeps the tally."""
        fidelity = self.fidelity
        fidelity.refused += outcome.result == Result.REFERENCE_REFUSES
        for name, (verdict, _) in outcome.verdicts.items():
            if verdict.incomparable:
                fidelity.left_out.setdefault(name, verdict.incomparable)
            elif name not in fidelity.compared:
                fidelity.compared.append(name)
        if outcome.result == Result.AGREE:
            fidelity.agreed += 1
            self._agreeing = self._agreeing or outcome.case
            for name, size in outcome.case.point.items():
                fidelity.sizes.setdefault(name, set()).add(size)
        return outcome.is_fault

    def _list_what_was_left_out(self) -> None:
        fidelity, graph = self.fidelity, self._duel.session.model.graph
        fidelity.left_out = {
            name: why for name, why in fidelity.left_out.items() if name not in fidelity.compared
        }
        for name in (info.name for info in graph.outputs if info.name not in fidelity.compared):
            fidelity.left_out.setdefault(name, "has no counterpart among the reference's results")

    def _report(self, fault: Outcome, *, cause: Cause | None = None, **evidence: Any) -> None:
        path = self._options.save_inputs
        if path is not None:
            save_inputs(path, fault.case.inputs)
        self.fidelity.mismatch, limitations = diagnosed(
            self._duel, fault, self._agreeing, cause, saved_to=path and os.fspath(path), **evidence
        )
        self.fidelity.limitations += limitations
