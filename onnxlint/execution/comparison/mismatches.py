"""Holds a run on one provider against the same run on the CPU."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onnxlint.execution.comparison.differences import Difference, Tolerance, difference
from onnxlint.execution.comparison.noise import Noise
from onnxlint.execution.comparison.tracing import first_divergence
from onnxlint.execution.failures import witness_of
from onnxlint.execution.observations import Mismatch
from onnxlint.execution.session import Run, Session
from onnxlint.inference.traits import Trait


class Comparison:
    """The outputs of a run on one provider against those of `steady` on another, around which noise is measured."""

    def __init__(self, session: Session, run: Run, steady: Run, tolerance: Tolerance) -> None:
        self._session = session
        self._run = run
        self._steady = steady
        self._tolerance = tolerance
        noise = Noise(session, steady, tolerance)
        verdicts = {
            name: noise.judge(name, run.outputs.get(name), value) for name, value in steady.outputs.items()
        }
        self.differences: Mapping[str, Difference] = {
            name: verdict.difference for name, verdict in verdicts.items() if verdict.difference
        }
        self.left_out = {
            name: verdict.incomparable for name, verdict in verdicts.items() if verdict.incomparable
        }
        self.compared = [name for name in verdicts if name not in self.left_out]

    def mismatch(self) -> Mismatch:
        return Mismatch(
            provider=self._run.provider,
            inputs=witness_of(self._run.trial),
            outputs={name: found.text for name, found in self.differences.items()},
            is_certain=self._tolerance.is_given or any(found.is_gross for found in self.differences.values()),
        )

    def traced(self) -> Mismatch:
        """The mismatch at the first node where `run` and `steady` part."""
        output = max(self.differences, key=lambda name: self.differences[name].is_gross)
        divergence = first_divergence(self._session, output, self._run, self._steady, self._describe)
        if divergence is None:
            return self.mismatch()
        kind = Trait.DISCRETE if divergence.inputs_differ else Trait.BREAKS_TIES
        flipped = any(
            step.node is divergence.node for step in self._session.analysis.inference.steps_of(kind)
        )
        return replace(self.mismatch(), node=divergence.node, at_node=divergence.text, flipped=flipped)

    def _describe(self, name: str, actual: Any, reference: Any) -> str | None:
        found = difference(actual, reference, self._tolerance)
        return found.text if found else None
