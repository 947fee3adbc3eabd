"""Sizes at which a pool's window overhangs its input, which onnxruntime's CPU kernel lets pass.

Inference takes every window to fit, and may then find that a later node fails at every size. That node works at
the size that the model was built for, so the error is the pool's.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol

from onnxlint.contract.clauses import Witness
from onnxlint.contract.contract import Contract
from onnxlint.contract.counts import Counts
from onnxlint.contract.faults import Certainty, Fault
from onnxlint.contract.sizes import Sizes
from onnxlint.inference import Inference
from onnxlint.inference.dialect import Departure
from onnxlint.inference.requirements import Requirement


class Lenient(Protocol):
    """The same model, inferred with the sizes that the kernel gives for such a pool."""

    inference: Inference

    @property
    def contract(self) -> Contract: ...

    def infer_at(self, witness: Witness) -> Inference: ...


class Overhang(NamedTuple):
    """The sizes of one axis that the kernel runs, and those of them that break a pool's window."""

    pool: Requirement
    running: Sizes
    clipped: Sizes


def may_be_clipped_away(inference: Inference, faults: list[Fault]) -> bool:
    proven = [fault.requirement for fault in faults if fault.certainty == Certainty.PROVEN]
    return (
        bool(proven)
        and not any(item.at_load or item.may_be_clipped for item in proven)
        and Departure.POOL_MAY_OVERHANG not in inference.ledger.departures
        and any(item.may_be_clipped for item in inference.requirements)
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
    if (
        pool is None
        or not pool.may_be_clipped
        or lenient.inference.fails_at_load(f.requirement for f in proven)
    ):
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


def clipped_at_every_count(counts: Counts) -> list[Fault]:
    """The pools that overhang at all the counts that no other node fails on."""
    return [
        Fault(fault.violation, Certainty.PROVEN, (f"no count of `{fault.source.step.node.label}` works",))
        for fault in counts.faults
        if fault.violation.may_be_clipped and counts.always_fails(fault.source)
    ]


def overhang_along(
    axis: str, working: Sizes, lenient: Lenient, infer_at: Callable[[Witness], Inference]
) -> Overhang | None:
    """None unless inference confirms a size at which only a pool is at fault."""
    running = lenient.contract.sizes(axis)
    clipped = running.narrowed(~working.admits(running.tried))
    shapes = lenient.contract.valid_shapes({axis: int(clipped.values[0])}) if len(clipped.values) else None
    if shapes is None or lenient.infer_at(witness := Witness(shapes, {})).failure is not None:
        return None
    pool = infer_at(witness).failure
    return Overhang(pool, running, clipped) if pool is not None and pool.may_be_clipped else None
