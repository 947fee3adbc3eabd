"""Faults that a model escapes where its data gives no detection, since kernels pass over empty tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from onnxlint.contract.faults import Certainty, Fault, fails_at_load
from onnxlint.contract.search import Point
from onnxlint.graph import Node
from onnxlint.inference import Inference
from onnxlint.inference.dims import symbols_of
from onnxlint.text import quoted


def unless_nothing_is_found(
    faults: list[Fault], inference: Inference, infer_with: Callable[[Point, Mapping[Node, int]], Inference]
) -> list[Fault]:
    """The faults as they are, unless the model runs once the counts in the failing tensors are 0."""
    proven = [fault for fault in faults if fault.certainty == Certainty.PROVEN]
    if not inference.counts or any(fault.witness for fault in proven):
        return faults
    shapes = (facts.shape or () for fault in proven for facts in fault.requirement.step.all_inputs)
    mentioned = {symbol for shape in shapes for dim in shape for symbol in symbols_of(dim)}
    nothing = {
        count.step.node: 0
        for count in inference.counts
        if not count.fewest and not mentioned.isdisjoint(symbols_of(count.size))
    }
    if not nothing or fails_at_load(inference, proven) or infer_with({}, nothing).failure is not None:
        return faults
    escape = f"the model gets past this only where {quoted(node.label for node in nothing)} finds nothing"
    return [
        replace(fault, certainty=Certainty.LIKELY, notes=(*fault.notes, escape), turns_on_data=True)
        if fault in proven
        else fault
        for fault in faults
    ]
