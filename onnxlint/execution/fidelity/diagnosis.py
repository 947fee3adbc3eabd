"""Works out the place and the cause of a difference that was found."""

from __future__ import annotations

from typing import Any

from onnxlint.execution.failures import explained, witness_of
from onnxlint.execution.fidelity.duel import Duel, Outcome
from onnxlint.execution.fidelity.locating import Location, locate
from onnxlint.execution.fidelity.results import Cause, Infidelity
from onnxlint.execution.inputs.exploration import Case
from onnxlint.execution.process import RuntimeFailure
from onnxlint.execution.references.base import Refused


def diagnosed(
    duel: Duel, fault: Outcome, agreeing: Case | None, cause: Cause | None, **evidence: Any
) -> tuple[Infidelity, list[str]]:
    """With what could not be worked out. `cause` is what the search itself has shown, if anything."""
    case, location, refusal, limitations = fault.case, Location(), None, []
    if isinstance(fault.failure, RuntimeFailure):
        failure = explained(duel.session, case.trial, duel.provider, duel.own_inputs(case), fault.failure)
        location, refusal, cause = Location(failure.node), failure.reason, Cause.REFUSAL
    else:
        try:
            location = locate(duel, fault.found_at or case, list(fault.differences), agreeing)
        except (RuntimeFailure, Refused) as error:
            limitations.append(f"the difference could not be traced to a node: {error}")
    infidelity = Infidelity(
        provider=duel.provider,
        node=location.node,
        inputs=witness_of(case.trial),
        noun=duel.reference.noun,
        outputs=fault.differences,
        cause=cause or _cause_of_any_difference(duel, fault, location),
        refusal=refusal,
        source=location.source,
        layers=location.layers,
        **evidence,
    )
    return infidelity, limitations


def _cause_of_any_difference(duel: Duel, fault: Outcome, location: Location) -> Cause:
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
