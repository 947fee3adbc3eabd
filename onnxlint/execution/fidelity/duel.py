"""Runs a model and its reference on one input."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from onnxlint.execution.comparison.judging import Judged, Pair, Standard, judged
from onnxlint.execution.inputs.exploration import Case
from onnxlint.execution.observations import FailureKind
from onnxlint.execution.process import RuntimeFailure
from onnxlint.execution.references.base import Reference, Refused
from onnxlint.execution.runner import Values
from onnxlint.execution.session import Session


class Result(Enum):
    AGREE = auto()
    DIFFER = auto()
    MODEL_REFUSES = auto()
    REFERENCE_REFUSES = auto()
    UNDECIDED = auto()  # no output could be compared, or the machine ran out of memory or time


class Outcome(NamedTuple):
    result: Result
    case: Case
    verdicts: dict[str, Judged]
    failure: RuntimeFailure | Refused | None = None
    found_at: Case | None = None
    """The case before it was shrunk. Tiny tensors agree by chance, so the fault is traced there."""

    @property
    def is_fault(self) -> bool:
        return self.result in (Result.DIFFER, Result.MODEL_REFUSES)

    @property
    def differences(self) -> dict[str, str]:
        return {
            name: verdict.difference.text
            for name, (verdict, _) in self.verdicts.items()
            if verdict.difference
        }


class Duel:
    def __init__(self, session: Session, reference: Reference, provider: str, standard: Standard) -> None:
        self.session = session
        self.reference = reference
        self.provider = provider
        self.standard = standard
        self._names = {info.name for info in session.model.graph.inputs}

    def own_inputs(self, case: Case) -> Values:
        return {name: value for name, value in case.inputs.items() if name in self._names}

    def at(self, case: Case) -> Outcome:
        """On made-up inputs."""
        try:
            expected = self.reference.run(case.inputs)
        except Refused as refusal:
            return Outcome(Result.REFERENCE_REFUSES, case, {}, refusal)
        try:
            run = self.session.run(case.trial, self.provider, self.own_inputs(case))
        except RuntimeFailure as failure:
            is_refusal = failure.kind in (FailureKind.ERROR, FailureKind.CRASH)
            return Outcome(Result.MODEL_REFUSES if is_refusal else Result.UNDECIDED, case, {}, failure)
        pair = Pair(run, run.outputs, expected, False)
        return outcome_of(case, judged(self.session, [pair], self.standard))


def outcome_of(case: Case, verdicts: dict[str, Judged]) -> Outcome:
    if any(verdict.difference for verdict, _ in verdicts.values()):
        return Outcome(Result.DIFFER, case, verdicts)
    is_compared = any(not verdict.incomparable for verdict, _ in verdicts.values())
    return Outcome(Result.AGREE if is_compared else Result.UNDECIDED, case, verdicts)
