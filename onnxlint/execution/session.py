"""One model on one runner: its runs, and a look at the tensors inside it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from onnxlint import limits
from onnxlint.contract import Analysis
from onnxlint.execution import programs
from onnxlint.execution.inputs.trials import Trial
from onnxlint.execution.process import CannotRun
from onnxlint.execution.programs import Program
from onnxlint.execution.runner import Runner, Values
from onnxlint.graph import Node
from onnxlint.inference.requirements import GapKind

_UNKNOWN_TENSOR_BYTES = 1 << 20

Stretch = tuple[Sequence[Node], Values]
Copier = Callable[[Analysis, Sequence[str]], Program]
"""Makes a labelled copy of a model, with some more tensors of the main graph as outputs."""


def node_by_node(analysis: Analysis, exposing: Sequence[str]) -> Program:
    return programs.labelled(analysis.model, exposing=exposing)


@dataclass(frozen=True, eq=False)
class Run:
    """A trial that was carried through."""

    trial: Trial
    provider: str
    inputs: Values
    outputs: Values


class Session:
    """It runs the model as it stands, or else the copies that `copy` makes."""

    def __init__(
        self, analysis: Analysis, runner: Runner, copy: Copier | None = None, program: Program | None = None
    ) -> None:
        """`program` is the one to run, where it has been made already."""
        programs.check_external_data(analysis.model)
        # Functions that expand without end would do so in the runtime too.
        if gap := next((gap for gap in analysis.inference.gaps if gap.kind == GapKind.LIMIT), None):
            raise CannotRun(f"the model was not run, as it is beyond a limit: {gap.reason}")
        self.analysis = analysis
        self.model = analysis.model
        self.runner = runner
        self._copy = copy
        self._is_strict = program is not None and program.strict
        self.program = program or (self.unoptimized if copy else programs.as_written(self.model))

    @cached_property
    def unoptimized(self) -> Program:
        """Labelled, and run node by node as the file has it."""
        return self._labelled()

    def strictly(self) -> Session:
        """The same under a provider's strict settings, which leave only the model to differ."""
        return Session(self.analysis, self.runner, self._copy, replace(self.program, strict=True))

    def run(self, trial: Trial, provider: str, inputs: Values) -> Run:
        return Run(trial, provider, inputs, self.runner.run(self.program, provider, inputs))

    def inside(self, outputs: Sequence[str], run: Run) -> Iterator[Stretch]:
        """Repeat a run for the tensors that lead to some outputs, some nodes at a time.

        Only the main graph is opened; a function call or a loop counts as one node.
        """
        for nodes, names in self._stretches(outputs, run.trial):
            yield nodes, self.fetch(names, run)

    def fetch(self, names: Sequence[str], run: Run) -> Values:
        """Repeat a run for some tensors of the main graph."""
        return self.runner.run(self._labelled(names), run.provider, run.inputs)

    def _labelled(self, exposing: Sequence[str] = ()) -> Program:
        return replace((self._copy or node_by_node)(self.analysis, exposing), strict=self._is_strict)

    def _stretches(self, outputs: Sequence[str], trial: Trial) -> Iterator[tuple[list[Node], list[str]]]:
        graph = self.model.graph
        upstream = graph.upstream(outputs)
        nodes: list[Node] = []
        names: list[str] = []
        size = 0
        for node in graph.sorted_nodes:
            if wanted := [name for name in node.outputs if name in upstream]:
                nodes.append(node)
                names += wanted
                counts = [trial.inference.tensors[name].static_size for name in wanted]
                size += sum(_UNKNOWN_TENSOR_BYTES if count is None else 4 * count for count in counts)
            if size > limits.TRACED_BYTES:
                yield nodes, names
                nodes, names, size = [], [], 0
        if nodes:
            yield nodes, names
