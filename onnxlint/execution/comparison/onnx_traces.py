"""Records every tensor that a model's main graph computes in one run."""

from onnxlint.execution.comparison.departures import Event, Trace, event_for
from onnxlint.execution.session import Run, Session
from onnxlint.graph import dtypes, source_of
from onnxlint.inference.traits import Trait


def trace_of(session: Session, run: Run, outputs: list[str]) -> Trace:
    facts = session.analysis.inference.main.facts
    events: dict[str, Event] = {}
    for name, value in run.inputs.items():
        events[name] = event_for(name, value, (), from_input=True)
        events[name].from_floats = events[name].is_float and value.ndim > 0
    for nodes, (values,) in session.inside(outputs, run):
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
                events[name] = event_for(
                    name, values[name], parents, reads_weight=reads_weight, node=node, source=source_of(node)
                )
    return Trace(list(events.values()), {name: events[name] for name in outputs if name in events})
