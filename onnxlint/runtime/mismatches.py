"""Holds a run against a reference: the same run on the CPU, or the outputs that the user expects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onnxlint.runtime.comparison import Difference, Tolerance, difference
from onnxlint.runtime.failures import witness_of
from onnxlint.runtime.noise import Noise
from onnxlint.runtime.observations import Mismatch
from onnxlint.runtime.runner import Values
from onnxlint.runtime.subject import Run, Subject
from onnxlint.runtime.tracing import first_divergence

_DISCRETE_CHOICES = frozenset(
    {"ArgMax", "ArgMin", "TopK", "Hardmax", "NonMaxSuppression", "Unique", "NonZero", "Cast", "Sign", "Mod"}
    | {"Round", "Floor", "Ceil", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
    | {"QuantizeLinear", "DynamicQuantizeLinear"}
)
# Which of several equal elements these pick is up to the kernel.
_BREAKS_TIES = frozenset({"TopK", "NonMaxSuppression"})


class Comparison:
    """The outputs of `run` against `reference`, with the noise measured around `steady`."""

    def __init__(
        self, subject: Subject, run: Run, reference: Values, steady: Run, tolerance: Tolerance
    ) -> None:
        self._subject = subject
        self._run = run
        self._steady = steady
        self._tolerance = tolerance
        noise = Noise(subject, steady, tolerance)
        verdicts = {
            name: noise.judge(name, run.outputs.get(name), value) for name, value in reference.items()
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
        divergence = first_divergence(self._subject, output, self._run, self._steady, self._describe)
        if divergence is None:
            return self.mismatch()
        operator = divergence.node.op_type
        flipped = operator in _BREAKS_TIES or (operator in _DISCRETE_CHOICES and divergence.inputs_differ)
        return replace(self.mismatch(), node=divergence.node, at_node=divergence.text, flipped=flipped)

    def _describe(self, name: str, actual: Any, reference: Any) -> str | None:
        found = difference(actual, reference, self._tolerance)
        return found.text if found else None
