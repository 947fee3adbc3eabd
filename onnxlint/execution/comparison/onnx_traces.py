"""Records every tensor that a model's main graph computes in one run."""

from typing import Any

import numpy as np

from onnxlint.dataflow.constants import Constants
from onnxlint.dataflow.flow import DataFlow
from onnxlint.execution.comparison.departures import Event, Trace, event_for
from onnxlint.execution.session import Run, Session
from onnxlint.graph import dtypes, source_of
from onnxlint.inference.facts import Facts
from onnxlint.inference.traits import Trait


def trace_of(session: Session, run: Run, outputs: list[str]) -> Trace:
    facts, flow = session.analysis.inference.main.facts, DataFlow(session.analysis.inference)
    constants = Constants(flow, may_read=lambda: True, on_too_large=lambda: None)
    events: dict[str, Event] = {}
    for name, value in run.inputs.items():
        events[name] = event_for(name, value, (), from_input=True)
        events[name].from_floats = events[name].is_float and value.ndim > 0
    for nodes, values in session.inside(outputs, run):
        for node in nodes:
            known = [facts[name] for name in node.reads if name in facts]
            is_blind = any(
                facts[name].made_by(Trait.READS_ONLY_SHAPE) for name in node.outputs if name in facts
            )
            parents = [] if is_blind else [events[name] for name in node.reads if name in events]
            weights = (item for item in known if item.stored is not None and item.stored.size > 1)
            reads_weight = any(
                item.dtype in dtypes.FLOATS or item.dtype in ("int8", "uint8") for item in weights
            )
            for name in (name for name in node.outputs if name in values):
                value = (
                    _decoded(values[name], facts[name], flow, constants) if name in facts else values[name]
                )
                events[name] = event_for(
                    name, value, parents, reads_weight=reads_weight, node=node, source=source_of(node)
                )
    return Trace(list(events.values()), {name: events[name] for name in outputs if name in events})


def _decoded(value: Any, facts: Facts, flow: DataFlow, constants: Constants) -> Any:
    """The numbers that a quantized tensor's codes stand for, since those are what the other side has."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "iu" or value.itemsize > 2:
        return value
    step = flow.source_of(facts, Trait.MOVES, Trait.PICKS, "MaxPool").step
    written = next((scale for scale in step.scales if scale.data is None), None) if step else None
    if step is None or written is None:
        return value
    coding = [constants.array(item) for item in step.inputs[written.position :][:2] if item is not None]
    numbers = [float(array.item()) for array in coding if array is not None and array.size == 1]
    if len(numbers) < len(coding):
        return value
    scale, *zero = numbers
    return (value.astype(np.float32) - sum(zero)) * scale
