"""Another ONNX model as the reference, such as the one before an optimisation."""

from __future__ import annotations

from onnxlint.errors import UsageError
from onnxlint.execution.comparison.departures import Trace
from onnxlint.execution.comparison.onnx_traces import trace_of
from onnxlint.execution.failures import gist, load_failure
from onnxlint.execution.inputs.arrays import in_types_of
from onnxlint.execution.inputs.trials import Trial
from onnxlint.execution.process import CannotRun, RuntimeFailure
from onnxlint.execution.references.base import Reference, Refused
from onnxlint.execution.runner import Values
from onnxlint.execution.session import Run, Session
from onnxlint.graph import Graph
from onnxlint.text import quoted


class ModelReference(Reference):
    def __init__(self, session: Session, graph: Graph) -> None:
        self._session = session
        self.inference = session.analysis.inference
        own = session.model.graph
        self._inputs = _paired([i.name for i in own.required_inputs], [i.name for i in graph.required_inputs])
        self._outputs = _paired([info.name for info in own.outputs], [info.name for info in graph.outputs])
        if lacking := [info.name for info in own.required_inputs if info.name not in self._inputs]:
            raise UsageError(f"the reference needs the input {quoted(lacking)}, which the model lacks")
        if not self._outputs:
            theirs, ours = (quoted(info.name for info in side.outputs) for side in (own, graph))
            raise UsageError(
                f"the outputs cannot be paired: the reference gives {theirs}, and the model {ours}"
            )
        if failure := load_failure(session, "cpu"):
            raise CannotRun(f"the reference does not load on the CPU: {failure.reason}")

    def run(self, inputs: Values) -> Values:
        outputs = self._run(inputs).outputs
        return {ours: outputs[theirs] for theirs, ours in self._outputs.items() if theirs in outputs}

    def trace(self, inputs: Values) -> Trace:
        trace = trace_of(self._session, self._run(inputs), list(self._outputs))
        trace.outputs = {self._outputs[name]: event for name, event in trace.outputs.items()}
        return trace

    def _run(self, inputs: Values) -> Run:
        session = self._session
        fed = in_types_of(
            session.model.graph, {theirs: inputs[ours] for theirs, ours in self._inputs.items()}
        )
        shapes = {name: value.shape for name, value in fed.items() if hasattr(value, "shape")}
        try:
            return session.run(Trial("given", shapes, {}, fed, session.analysis), "cpu", fed)
        except RuntimeFailure as failure:
            raise Refused(gist(failure.text)) from failure


def _paired(theirs: list[str], ours: list[str]) -> dict[str, str]:
    """By name, and what is left by position if as many are left on both sides."""
    left, right = [name for name in theirs if name not in ours], [name for name in ours if name not in theirs]
    by_position = dict(zip(left, right, strict=True)) if len(left) == len(right) else {}
    return {name: name for name in theirs if name in ours} | by_position
