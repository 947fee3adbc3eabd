"""What goes into a model's first choices on both sides. Rounding tips a choice only where that agrees."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxlint.execution.agreement.choices import Choices
from onnxlint.execution.agreement.closeness import Closeness
from onnxlint.execution.comparison.differences import EXACT, differing_share, scale_of
from onnxlint.execution.comparison.ties import picks_equal_scores
from onnxlint.execution.runner import Values

# Each of two scores may be off, and by more in the run that counts, whose nodes were fused.
_ERROR_MARGIN = 4


@dataclass(frozen=True)
class Scores:
    choices: Choices
    closeness: Closeness
    actual: Values
    reference: Values
    coarse: Values | None
    """The CPU's, if it rounds as the provider does."""

    def wrong_before(self, output: str) -> str | None:
        """A tensor that an output's choices start from, or a first ranking, that no rounding can excuse."""
        for name in self.choices.continuous_sources(output):
            found = self.closeness.difference(
                self.actual[name], self.reference[name], (self.coarse or {}).get(name)
            )
            if found is not None and found.is_gross:
                return name
        rankings = (choice.name for _, choice in self.choices.first_rankings(output))
        return next((n for n in rankings if not self.rank_alike(n, self.actual[n], self.reference[n])), None)

    def differs_after_the_same_choices(self, output: str) -> bool:
        return (
            not self.choices.has_hidden_choice(output)
            and all(
                np.array_equal(self.actual[n], self.reference[n]) for n in self.choices.made_before(output)
            )
            and self.closeness.difference(self.actual.get(output), self.reference.get(output)) is not None
        )

    def tipped_share(self, output: str) -> float:
        """The most that any choice before an output has fallen otherwise."""
        names = self.choices.made_before(output)
        return max((differing_share(self.actual[n], self.reference[n], EXACT) for n in names), default=0.0)

    def rank_alike(self, name: str, actual: Any, reference: Any) -> bool:
        """Whether two tensors of indices pick scores that are equal, as far as the two sides agree on the scores."""
        ranking = self.choices.ranking_of(name)
        if ranking is None or np.shape(actual) != np.shape(reference):
            return False
        step, choice = ranking
        sides = filter(None, (self.reference, self.actual, self.coarse))
        scores, *others = (np.asarray(side[step.input(0).name], np.float64) for side in sides)
        with np.errstate(invalid="ignore"):
            errors = np.abs([other - scores for other in others if other.shape == scores.shape])
        margin = _ERROR_MARGIN * errors[np.isfinite(errors)].max(initial=0)
        margin += self.closeness.tolerance.relative * scale_of(scores)
        return picks_equal_scores(step, scores, self.reference[choice.name].shape, actual, reference, margin)
