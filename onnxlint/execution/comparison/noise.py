"""How much a model's outputs move for no reason. Only a difference well beyond that means anything."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from onnxlint.execution.comparison.differences import EXACT, Difference, Tolerance, difference, is_float
from onnxlint.execution.inputs.arrays import type_name
from onnxlint.execution.process import RuntimeFailure
from onnxlint.execution.runner import Values
from onnxlint.execution.session import Run, Session
from onnxlint.inference.traits import Trait

RANDOM = "is random: it changes from run to run"

MARGIN = 8
# A coin may well fall the same way twice.
_REPEATS_IF_RANDOM = 12


class Verdict(NamedTuple):
    """Both are None where the outputs agree."""

    difference: Difference | None = None
    incomparable: str | None = None
    """Completes "`name` ..."."""


class Noise:
    """The noise around one run. It is measured only once some output disagrees."""

    def __init__(self, session: Session, run: Run, tolerance: Tolerance) -> None:
        self._session = session
        self._run = run
        self._tolerance = tolerance

    def judge(self, name: str, actual: Any, reference: Any) -> Verdict:
        """Compare two values of an output, one of which is this run's."""
        found = difference(actual, reference, self._tolerance)
        if found is None:
            return Verdict()
        if self.is_random(name):
            return Verdict(incomparable=RANDOM)
        if self._tolerance.is_given:
            return Verdict(found)
        noise = max(
            filter(None, (self._repeated.get(name), self._rounded.get(name))), key=_size, default=None
        )
        # Noise that leaves the shape alone and stays finite explains no other shape and no NaN.
        if noise is None or noise.largest < found.largest == np.inf:
            return Verdict(found)
        if noise.is_discrete or noise._replace(largest=noise.largest * MARGIN).is_gross:
            return Verdict(incomparable=_unstable(noise))
        return Verdict(difference(actual, reference, self._tolerance.widened(noise.largest * MARGIN)))

    def is_random(self, name: str) -> bool:
        noise = self._repeated.get(name)
        return noise is not None and noise.largest > self._tolerance.relative * noise.scale

    @cached_property
    def _repeated(self) -> Mapping[str, Difference]:
        may_be_random = bool(self._run.trial.analysis.inference.steps_of(Trait.RANDOM))
        found: dict[str, Difference] = {}
        for _ in range(_REPEATS_IF_RANDOM if may_be_random else 1):
            again = self._session.run(self._run.trial, self._run.provider, self._run.inputs)
            found |= self._differences(again.outputs)
            if len(found) == len(self._run.outputs):
                break
        return found

    @cached_property
    def _rounded(self) -> Mapping[str, Difference]:
        found = [item for outputs in self._rounded_otherwise() for item in self._differences(outputs).items()]
        return dict(sorted(found, key=lambda item: item[1].largest))

    def _rounded_otherwise(self) -> Iterator[Values]:
        """The outputs with every float input moved by one unit in the last place, and without fusions."""
        run, session = self._run, self._session
        nudged = {name: _nudged(value) for name, value in run.inputs.items()}
        for program, inputs in ((session.program, nudged), (session.unoptimized, run.inputs)):
            try:
                yield session.runner.run(program, run.provider, inputs)
            except RuntimeFailure:
                # This probe then widens no tolerance, so the difference is reported.
                continue

    def _differences(self, outputs: Values) -> dict[str, Difference]:
        found = {n: difference(outputs.get(n), value, EXACT) for n, value in self._run.outputs.items()}
        return {name: item for name, item in found.items() if item is not None}


def _size(noise: Difference) -> float:
    return noise.largest


def _unstable(noise: Difference) -> str:
    effect = "changes it outright" if noise.largest == np.inf else f"moves it by {noise.largest:.2g}"
    return f"is unstable: rounding alone {effect}"


def _nudged(value: Any) -> Any:
    if not isinstance(value, np.ndarray) or not is_float(value) or type_name(value).startswith("float8"):
        return value
    # Large whole-numbered tensors are masks or indices, whose meaning a nudge would change.
    with np.errstate(all="ignore"):
        if value.ndim > 1 and np.array_equal(np.floor(value), value):
            return value
    bits = value.view(f"u{value.itemsize}")
    moves = np.isfinite(value) & (value != 0)
    return np.asarray(bits + moves.astype(bits.dtype)).view(value.dtype)
