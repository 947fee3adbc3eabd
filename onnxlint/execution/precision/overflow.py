"""Finds the first float16 overflow that changes an output, by letting more and more of them happen."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnxlint.dataflow.flow import DataFlow
from onnxlint.dataflow.norms import norm_squaring
from onnxlint.execution.comparison.differences import Difference
from onnxlint.execution.precision.probe import ALWAYS, UNLESS_OVERFLOWING, Probe, Reading
from onnxlint.execution.process import CannotRun
from onnxlint.execution.runner import Values
from onnxlint.graph import Node
from onnxlint.inference.traits import Trait


class Culprit(NamedTuple):
    node: Node
    tensor: str
    value: float
    """The real value of the largest magnitude."""
    others: int
    """How many other tensors overflow."""
    effects: dict[str, Difference]
    """On the outputs, of all overflows together."""
    is_fused: bool
    """It lies in a spelled-out layer norm, which onnxruntime's optimizer computes in float32."""


def harmful_overflow(probe: Probe, inputs: Values) -> Culprit | None:
    """Two runs differ only in whether an element that overflows keeps its value, so rounding cannot mislead."""
    spared = probe.run(inputs, UNLESS_OVERFLOWING)
    beyond = np.flatnonzero(spared.magnitudes >= UNLESS_OVERFLOWING).tolist()
    overflowing = [index for index in beyond if probe.tensors[index].facts.dtype != "bfloat16"]
    if not overflowing:
        return None
    if probe.inference.steps_of(Trait.RANDOM) and probe.run(inputs, UNLESS_OVERFLOWING).differences(spared):
        raise CannotRun(
            "some float16 tensors overflow, but the outputs are random, so their effect cannot be told"
        )
    flow = DataFlow(probe.inference)
    norms = filter(None, (norm_squaring(flow, step) for step in flow.running("Pow", "Mul")))
    centred = [norm for norm in norms if norm.is_centred]
    fused = {norm.square for norm in centred} | {norm.reduction for norm in centred}
    fused |= {reader for norm in centred for reader in probe.inference.consumers(norm.reduction.output())}
    plain = [index for index in overflowing if probe.tensors[index].facts.step not in fused]
    for suspects in [plain, overflowing] if plain != overflowing else [plain]:
        effects = _with(probe, inputs, suspects).differences(spared) if suspects else {}
        if effects:
            index = suspects[_first_harmful(probe, inputs, suspects, spared)]
            facts = probe.tensors[index].facts
            assert facts.step is not None
            value = float(max(spared.highest[index], spared.lowest[index], key=abs))
            return Culprit(
                probe.node_of(facts.step),
                facts.name,
                value,
                len(overflowing) - 1,
                effects,
                facts.step in fused,
            )
    return None


def _first_harmful(probe: Probe, inputs: Values, suspects: Sequence[int], spared: Reading) -> int:
    def does_harm(last: int) -> bool:
        return bool(_with(probe, inputs, suspects[: last + 1]).differences(spared))

    return (
        0
        if len(suspects) == 1 or does_harm(0)
        else bisect_left(range(len(suspects) - 1), True, 1, key=does_harm)
    )


def _with(probe: Probe, inputs: Values, overflowing: Sequence[int]) -> Reading:
    return probe.run(inputs, UNLESS_OVERFLOWING, dict.fromkeys(overflowing, ALWAYS))
