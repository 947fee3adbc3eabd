"""Looks for a harmful float16 overflow in the runs of a model, and weighs what it finds."""

from collections.abc import Callable, Sequence

import numpy as np

from onnxlint.execution.comparison.differences import is_float
from onnxlint.execution.failures import witness_of
from onnxlint.execution.inputs.generation import inputs_for
from onnxlint.execution.observations import Overflow
from onnxlint.execution.precision.overflow import harmful_overflow
from onnxlint.execution.precision.probe import Probe
from onnxlint.execution.session import Run, Session
from onnxlint.text import quoted


def first_overflow(session: Session, runs: Sequence[Run], skip: Callable[[str], object]) -> Overflow | None:
    probe = Probe(session)
    if probe.unwatched:
        skip(f"the tensors inside {quoted(dict.fromkeys(probe.unwatched))} were not measured")
    for run in runs if probe.tensors else ():
        if culprit := harmful_overflow(probe, run.inputs):
            floats = (
                name
                for name, value in run.inputs.items()
                if isinstance(value, np.ndarray) and is_float(value)
            )
            # Any token is as real as another, but made-up floats may be far larger than real ones.
            made_up = not run.trial.supplied.keys() >= set(floats)
            return Overflow(
                provider=run.provider,
                node=culprit.node,
                inputs=witness_of(run.trial),
                tensor=culprit.tensor,
                value=culprit.value,
                others=culprit.others,
                effects={name: found.text for name, found in culprit.effects.items()},
                made_up=made_up and not harmful_overflow(probe, inputs_for(run.trial, plain=True)),
                is_fused=culprit.is_fused,
            )
    return None
