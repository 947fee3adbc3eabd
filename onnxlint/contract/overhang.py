"""A model that runs only where a pool's window overhangs its input, which onnxruntime's CPU kernel lets pass.

Inference takes every window to fit, and then finds that a later node fails at every size. That node works at
the size that the model was built for, so the error is the pool's.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from onnxlint.contract.clauses import Witness
from onnxlint.contract.contract import Contract
from onnxlint.contract.faults import Certainty, Fault
from onnxlint.inference import Inference
from onnxlint.inference.dialect import Departure
from onnxlint.inference.requirements import Requirement


class Lenient(Protocol):
    """The same model, inferred with the sizes that the kernel gives for such a pool."""

    inference: Inference

    @property
    def contract(self) -> Contract: ...

    def infer_at(self, witness: Witness) -> Inference: ...


def may_be_clipped_away(inference: Inference, faults: list[Fault]) -> bool:
    proven = [fault.requirement for fault in faults if fault.certainty == Certainty.PROVEN]
    return (
        bool(proven)
        and not any(item.at_load or _is_clipped(item) for item in proven)
        and Departure.POOL_MAY_OVERHANG not in inference.ledger.departures
        and any(map(_is_clipped, inference.requirements))
    )


def with_pool_blamed(
    faults: list[Fault], lenient: Lenient, infer_at: Callable[[Witness], Inference]
) -> list[Fault]:
    """The faults as they are, unless sizes are found at which only the pool is at fault."""
    shapes = lenient.contract.valid_shapes() if lenient.inference.failure is None else None
    if shapes is None or lenient.infer_at(witness := Witness(shapes, {})).failure is not None:
        return faults
    pool = infer_at(witness).failure
    proven = [fault for fault in faults if fault.certainty == Certainty.PROVEN]
    if pool is None or not _is_clipped(pool) or _fails_at_load(lenient.inference, proven):
        return faults
    escape = f"this holds wherever the window of `{pool.step.node.label}` fits its input"
    cause = f"wherever it fits, `{proven[0].requirement.step.node.label}` fails"
    return [
        Fault(pool, Certainty.PROVEN, (cause,), witness),
        *(
            replace(fault, certainty=Certainty.LIKELY, notes=(*fault.notes, escape))
            if fault in proven
            else fault
            for fault in faults
        ),
    ]


def _is_clipped(requirement: Requirement) -> bool:
    return not requirement.advisory and requirement.operands.get("is_clipped", False) is not False


def _fails_at_load(inference: Inference, faults: list[Fault]) -> bool:
    return any(inference.loader.refuses(fault.requirement.step.node) for fault in faults)
