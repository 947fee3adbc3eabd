"""Judges each output of a run on a provider against the CPU's, and finds the node where the two part."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from onnxlint.execution.agreement.choices import Choices
from onnxlint.execution.agreement.closeness import Closeness
from onnxlint.execution.agreement.cpu_side import CpuSide
from onnxlint.execution.agreement.scores import Scores
from onnxlint.execution.comparison.differences import (
    EXACT,
    Difference,
    Tolerance,
    difference,
    differing_share,
    is_quantized,
)
from onnxlint.execution.comparison.noise import MARGIN, RANDOM, Noise
from onnxlint.execution.comparison.signal import Signal, lowest_signal
from onnxlint.execution.comparison.ties import RANKS, SHARE_THAT_MAY_FLIP, Ties, close_call
from onnxlint.execution.comparison.tracing import first_divergence
from onnxlint.execution.failures import witness_of
from onnxlint.execution.observations import Mismatch
from onnxlint.execution.options import RunOptions
from onnxlint.execution.providers import provider_named
from onnxlint.execution.runner import Values
from onnxlint.execution.session import Run, Session

# A list this long shows whether it merely lost some rows.
_MANY = 16
# Close calls may swap a few detections for others: this share, or some times as many as rounding swaps on the CPU.
_FEW_UNPAIRED, _UNPAIRED_MARGIN, _MOST_UNPAIRED = 0.1, 3, 0.5


class Fault(NamedTuple):
    difference: Difference
    is_certain: bool
    traced: str
    """The tensor to follow back: the output, or one that differs before a choice hides how."""
    is_rounding: bool = False


class Comparison:
    def __init__(self, session: Session, run: Run, cpu: CpuSide, options: RunOptions) -> None:
        """Raises `RuntimeFailure` if the CPU gives no reference."""
        inference = session.analysis.inference
        self._session, self._run, self._cpu = session, run, cpu
        self.steady, self.reference = cpu.reference(run)
        self._closeness = Closeness.of(inference, cpu, options)
        self._noise = Noise(self.steady, self.reference, self._closeness.tolerance)

    @cached_property
    def verdicts(self) -> dict[str, Fault | str | None]:
        """For each output its fault, or why it cannot be compared, or None if it agrees."""
        return {name: self._judged(name, self._run.outputs) for name in self.reference.outputs}

    @property
    def faults(self) -> dict[str, Fault]:
        """The certain ones first."""
        found = [(name, item) for name, item in self.verdicts.items() if isinstance(item, Fault)]
        return dict(sorted(found, key=lambda item: not item[1].is_certain))

    def signals(self) -> Iterator[tuple[str, Signal]]:
        """What is kept of each output of floats, unless its rows were paired in another order."""
        for name, value in self.reference.outputs.items():
            actual, verdict = self._run.outputs.get(name), self.verdicts[name]
            is_reordered = self._closeness.difference(actual, value) and name in self._choices.listed
            kept = lowest_signal(*map(self._closeness.comparable, (actual, value)))
            if kept is not None and (isinstance(verdict, Fault) or not (verdict or is_reordered)):
                yield name, kept

    def mismatch(self) -> Mismatch:
        first = next(iter(self.faults.values()))
        return Mismatch(
            provider=self._run.provider,
            inputs=witness_of(self._run.trial),
            outputs={
                name: item.difference.text for name, item in self.verdicts.items() if isinstance(item, Fault)
            },
            is_certain=first.is_certain,
            is_rounding=first.is_rounding,
        )

    def traced(self) -> Mismatch:
        """The mismatch with its first node, and whether the provider's strict settings mend it."""
        names = [next(iter(self.faults.values())).traced]
        insides = self._session.inside(names, self._run), self.steady.inside(names, self.reference)
        mismatch = replace(self.mismatch(), mended_by=self._mending_settings())
        divergence = first_divergence(*insides, self._departure)
        return replace(mismatch, node=divergence.node, at_node=divergence.text) if divergence else mismatch

    def _mending_settings(self) -> str | None:
        run, session = self._run, self._session
        if settings := provider_named(run.provider).strict_settings:
            outputs = session.strictly().run(run.trial, run.provider, run.inputs).outputs
            return None if any(self._judged(name, outputs) for name in self.faults) else settings
        return None

    def _departure(self, name: str, actual: Any, reference: Any) -> str | None:
        found, choices = self._closeness.difference(actual, reference), self._choices
        if found is None or (choices.ranking_of(name) and self._scores.rank_alike(name, actual, reference)):
            return None
        if name in choices.listed and not choices.ranking_of(name):
            share = choices.unpaired_share(name, {name: actual}, {name: reference}, self._closeness.of_rows)
            return None if share <= _MOST_UNPAIRED else found.text
        return found.text

    def _judged(self, name: str, outputs: Values) -> Fault | str | None:
        found = self._closeness.difference(outputs.get(name), self.reference.outputs[name])
        if found is None:
            return None
        if self._noise.is_random(name):
            source = self._scores.wrong_before(name) if name in self._choices.behind else None
            return Fault(found, True, source) if source else RANDOM
        verdict = self._weighed(name, outputs, found)
        is_in_doubt = isinstance(verdict, str) or (verdict is not None and not verdict.is_certain)
        return Fault(found, True, name) if is_in_doubt and self._overflows(name, outputs, found) else verdict

    def _overflows(self, name: str, outputs: Values, found: Difference) -> bool:
        """Whether overflow alone spoils an output on the CPU too, whichever way the close calls fall."""
        if not found.is_gross or self._coarse is None or self._overflowing is None:
            return False
        spoilt, sound = self._overflowing[name], self._coarse[name]
        effect = self._closeness.difference(spoilt, sound)
        if effect is None or not effect.is_gross:
            return False
        # A fused kernel may escape the overflow, so the provider must side with it.
        shares = (
            differing_share(outputs.get(name), side, self._closeness.of_rows) for side in (spoilt, sound)
        )
        return next(shares) < next(shares) / 2

    def _weighed(self, name: str, outputs: Values, found: Difference) -> Fault | str | None:
        actual, wanted = outputs.get(name), self.reference.outputs[name]
        if not self._choices.ranking_of(name) and not self._unpaired(name, outputs):
            return None
        if name not in self._choices.listed and self._is_only_rounded_otherwise(name, actual):
            return None
        if name in self._choices.behind:
            return self._behind_a_choice(name, outputs, found)
        # A forest's splits are close calls too.
        step = self._ties.behind(name, actual, wanted)
        return close_call(step) if step else self._beyond_rounding(name, actual, found)

    def _is_only_rounded_otherwise(self, name: str, actual: Any) -> bool:
        if not self._closeness.are_close_amounts(actual, self.reference.outputs[name]):
            return False
        if name in self._choices.behind:
            return not self._scores.wrong_before(name)
        return is_quantized(self._session.analysis.inference)

    def _beyond_rounding(self, name: str, actual: Any, found: Difference) -> Fault | str | None:
        wanted = self.reference.outputs[name]
        if self._closeness.tolerance.is_given:
            return Fault(found, True, name)
        if not self._cpu.is_narrow and not (verdict := self._noise.judge(name, actual, wanted)).difference:
            return verdict.incomparable
        coarse = (self._coarse or {}).get(name)
        if self._closeness.difference(actual, wanted, coarse) is None:
            return None
        noise = None if coarse is None else difference(coarse, wanted, EXACT)
        if noise is None or found.largest > MARGIN * noise.largest:
            return Fault(found, found.is_gross, name)
        if noise.is_discrete or noise._replace(largest=MARGIN * noise.largest).is_gross:
            return Fault(found, False, name, is_rounding=True)
        return None

    def _behind_a_choice(self, name: str, outputs: Values, found: Difference) -> Fault | str | None:
        """A close call excuses other indices, and the rows that they pick; never the numbers that it chose among."""
        actual, wanted, choices = outputs.get(name), self.reference.outputs[name], self._choices
        if source := self._scores.wrong_before(name):
            return Fault(found, True, source)
        if choices.ranking_of(name):
            return None if self._scores.rank_alike(name, actual, wanted) else Fault(found, True, name)
        if self._scores.differs_after_the_same_choices(name):
            return self._beyond_rounding(name, actual, found)
        allowed = _UNPAIRED_MARGIN * self._unpaired(name, self._coarse or self.reference.outputs)
        if self._unpaired(name, outputs) <= min(max(allowed, _FEW_UNPAIRED), _MOST_UNPAIRED):
            return None
        tipped = min(_UNPAIRED_MARGIN * self._scores.tipped_share(name), _FEW_UNPAIRED)
        if found.is_discrete and differing_share(actual, wanted, EXACT) <= max(tipped, SHARE_THAT_MAY_FLIP):
            return None
        step = self._ties.behind(name, actual, wanted)
        # A long ranking always holds a tie, which does not explain losing most of its rows.
        is_ranked = (
            step is not None and step.is_a(*RANKS) and isinstance(wanted, np.ndarray) and wanted.size > _MANY
        )
        if step is not None and (not is_ranked or allowed > _MOST_UNPAIRED):
            return close_call(step)
        verdict = self._beyond_rounding(name, actual, found)
        if isinstance(verdict, Fault) and (step is not None or choices.has_hidden_choice(name)):
            return verdict._replace(is_certain=False)
        return verdict

    def _unpaired(self, name: str, outputs: Values) -> float:
        return self._choices.unpaired_share(name, outputs, self.reference.outputs, self._closeness.of_rows)

    @cached_property
    def _choices(self) -> Choices:
        return Choices(self._session.analysis.inference)

    @cached_property
    def _ties(self) -> Ties:
        # A call is close within a tenth of this.
        return Ties(self.steady, self.reference, Tolerance(10 * self._closeness.of_rows.relative))

    @cached_property
    def _coarse(self) -> Values | None:
        return self._cpu.coarse(self._run)

    @cached_property
    def _overflowing(self) -> Values | None:
        return self._cpu.overflowing(self._run)

    @cached_property
    def _scores(self) -> Scores:
        names = self._choices.scores_behind(self.reference.outputs)
        sides = self._session.fetch(names, self._run), self.steady.fetch(names, self.reference)
        return Scores(self._choices, self._closeness, *sides, self._cpu.coarse(self._run, names))
