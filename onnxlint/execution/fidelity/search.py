"""Holds a model against its reference: on the user's feeds, then on other values, then at other sizes."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from onnxlint import limits
from onnxlint.errors import UsageError
from onnxlint.execution.comparison.differences import is_float
from onnxlint.execution.comparison.judging import Pair, Standard, comparable, is_real, judged
from onnxlint.execution.comparison.signal import signal_of
from onnxlint.execution.failures import explained, witness_of
from onnxlint.execution.fidelity.duel import Duel, Outcome, Result, outcome_of
from onnxlint.execution.fidelity.locating import Location, locate
from onnxlint.execution.fidelity.results import Cause, Fidelity, Infidelity
from onnxlint.execution.fidelity.saving import save_inputs
from onnxlint.execution.fidelity.shrinking import Maker, Shrinker
from onnxlint.execution.inputs.awkward import Awkward
from onnxlint.execution.inputs.exploration import Case, Explorer
from onnxlint.execution.inputs.feeds import Feed
from onnxlint.execution.inputs.variations import is_classical, variations, varied
from onnxlint.execution.options import RunOptions
from onnxlint.execution.process import CannotRun, RuntimeFailure
from onnxlint.execution.references.base import Reference, Refused
from onnxlint.execution.session import Run, Session
from onnxlint.text import format_bytes

_OTHER_SEEDS = (1, 2)
_ROOMY_BATCH, _ROOMY_LENGTH, _ROWS_OF_A_TABLE = 2, 8, 256
# Attention takes four times as long at twice the length.
_SLOWDOWN = 4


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
        self._deadline = 0.0

    def carry_out(self, runs: Sequence[Run], feeds: Sequence[Feed]) -> None:
        is_fed = bool(feeds[0].inputs)
        runs = [run for run in runs if run.trial.label in ("given", "typical")] or runs
        example, outcome = self._on_examples(runs, feeds)
        explorer = Explorer(self._duel.session.analysis, example.trial, example.inputs)
        outcome = outcome._replace(case=outcome.case._replace(point=explorer.start))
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
        self._measure_signals(pairs)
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
            name: max(explorer.start[name], batch if axis.is_batch else _ROOMY_LENGTH)
            for name, axis in explorer.axes.items()
        }
        for seed in _OTHER_SEEDS:
            if self._has_time() and self._shows_fault(explorer, partial(explorer.at, seed=seed), {}, None):
                return True
        base = explorer.at(roomy)
        if base is None or (base.point != explorer.start and self._duel.at(base).result != Result.AGREE):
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

    def _other_sizes(self, explorer: Explorer) -> None:
        tried = {tuple(explorer.start.values())}

        def shows_fault(name: str, case: Case | None) -> bool:
            if case is None or tuple(case.point.values()) in tried:
                return False
            tried.add(tuple(case.point.values()))
            outcome = self._duel.at(case)
            if self._is_fault(outcome):
                agreeing = self.fidelity.sizes.get(name, set())
                witness, along = self._shrinker(explorer, explorer.at).along(outcome, name, agreeing)
                self._report(witness, cause=Cause.SIZE, along=along)
            return outcome.is_fault

        for name, size in explorer.nearby_sizes():
            if not self._has_time():
                self.fidelity.limitations.append(
                    f"not all sizes near the example were tried within {self._options.budget:g} s"
                )
                break
            if shows_fault(name, explorer.at({name: size})):
                return
        growing = {name: explorer.growing_sizes(name) for name in explorer.axes}
        seconds = dict.fromkeys(growing, 0.0)
        while growing:
            name = min(growing, key=seconds.__getitem__)
            size, began = next(growing[name], 0), time.monotonic()
            case = explorer.at({name: size}) if size and self._has_time(_SLOWDOWN * seconds[name]) else None
            if shows_fault(name, case):
                return
            seconds[name] = time.monotonic() - began
            if case is None or case.point[name] < size:
                del growing[name]
                if case is None and size:
                    self._not_reached(name, size)
        for name, shapes in explorer.refused_shapes():
            if self._has_time() and shows_fault(name, explorer.with_shapes(shapes)):
                return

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

    def _measure_signals(self, pairs: Sequence[Pair]) -> None:
        for pair in pairs if self._duel.standard.floors else ():
            for name in pair.reference:
                values = comparable(name, pair)
                if (
                    all(isinstance(v, np.ndarray) and is_float(v) for v in values)
                    and values[0].shape == values[1].shape
                ):
                    kept = signal_of(*values)
                    self.fidelity.signals[name] = min(
                        kept, self.fidelity.signals.get(name, kept), key=lambda s: s[1]
                    )

    def _list_what_was_left_out(self) -> None:
        fidelity, graph = self.fidelity, self._duel.session.model.graph
        fidelity.left_out = {
            name: why for name, why in fidelity.left_out.items() if name not in fidelity.compared
        }
        for name in (info.name for info in graph.outputs if info.name not in fidelity.compared):
            fidelity.left_out.setdefault(name, "has no counterpart among the reference's results")

    def _report(self, fault: Outcome, *, cause: Cause | None = None, **evidence: Any) -> None:
        duel, case, differences = self._duel, fault.case, fault.differences
        refusal = None
        if isinstance(fault.failure, RuntimeFailure):
            failure = explained(duel.session, case.trial, duel.provider, duel.own_inputs(case), fault.failure)
            location, refusal, cause = Location(failure.node), failure.reason, Cause.REFUSAL
        else:
            location = self._located(fault.found_at or case, list(differences))
        if self._options.save_inputs is not None:
            save_inputs(self._options.save_inputs, case.inputs)
        self.fidelity.mismatch = Infidelity(
            provider=duel.provider,
            node=location.node,
            inputs=witness_of(case.trial),
            noun=duel.reference.noun,
            outputs=differences,
            cause=cause or self._cause_of_any_difference(fault, location),
            refusal=refusal,
            source=location.source,
            layers=location.layers,
            saved_to=None if self._options.save_inputs is None else os.fspath(self._options.save_inputs),
            **evidence,
        )

    def _located(self, case: Case, outputs: list[str]) -> Location:
        try:
            return locate(self._duel, case, outputs, self._agreeing)
        except (RuntimeFailure, Refused) as error:
            self.fidelity.limitations.append(f"the difference could not be traced to a node: {error}")
            return Location()

    def _cause_of_any_difference(self, fault: Outcome, location: Location) -> Cause:
        duel = self._duel
        pair = next(pair for verdict, pair in fault.verdicts.values() if verdict.difference)
        try:
            in_order = duel.reference.run_in_order(fault.case.inputs)
        except Refused:
            in_order = None
        if in_order and not any(
            duel.standard.difference(pair.actual[name], value) for name, value in in_order.items()
        ):
            return Cause.INPUT_ORDER
        if duel.standard.floors is not None:
            return Cause.PRECISION
        return Cause.WEIGHTS if location.reads_weight else Cause.OPERATION
