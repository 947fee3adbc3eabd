"""Which tensors of a model rest on a discrete choice, such as a TopK's, that rounding may tip."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from onnxlint.dataflow.flow import DataFlow
from onnxlint.execution.agreement.detections import unpaired_share
from onnxlint.execution.comparison.differences import Tolerance, is_float
from onnxlint.execution.comparison.ties import RANKS, are_indices_of, choices_in
from onnxlint.execution.runner import Values
from onnxlint.graph import Graph, dtypes
from onnxlint.graph.tensors import Array
from onnxlint.inference import Inference
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.origins import is_batch
from onnxlint.inference.traits import Trait

_NUMBERS = "biuf"


class Choices:
    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._graph = graph = inference.model.graph
        self._flow = flow = DataFlow(inference)
        self._steps: list[tuple[Step, Facts]] = []
        chosen, inner, ranked, unsorted = (set[str]() for _ in range(4))
        for step, choice in choices_in(flow):
            is_inner, outputs = step.scope is not inference.main, self._results(step)
            chosen.update(outputs if is_inner or _is_unsorted(step) else [choice.name])
            inner.update(outputs if is_inner else ())
            ranked.update(outputs if step.is_a(*RANKS) else ())
            unsorted.update(outputs if _is_unsorted(step) else ())
            self._steps += [] if is_inner else [(step, choice)]
        self._inner = inner
        self._unsorted = _downstream(graph, unsorted)
        # A random draw falls otherwise each time, and what it starts from must agree all the same.
        chosen.update(
            name for step in flow.running(Trait.RANDOM) if _draws(step) for name in self._results(step)
        )
        ranked.update(step.output().name for step in flow.running("NonZero", "Compress"))
        self.behind = _downstream(graph, chosen)
        self.listed = _downstream(graph, ranked)
        """Those whose rows may come in another order."""

    def has_hidden_choice(self, name: str) -> bool:
        return not self._inner.isdisjoint(self._graph.upstream([name]))

    def continuous_sources(self, name: str) -> list[str]:
        """The computed tensors before any choice that an output behind one is made of."""
        upstream = self._graph.upstream([name])
        readers = (
            node
            for node in self._graph.sorted_nodes
            if not self.behind.isdisjoint(upstream & {*node.outputs})
        )
        facts = self._inference.main.facts
        return [
            source
            for source in dict.fromkeys(source for node in readers for source in node.reads)
            if source not in self.behind
            and source in self._graph.producers
            and source in facts
            and facts[source].dtype in dtypes.FLOATS
            and self._flow.depends_on_data(facts[source])
        ]

    def made_before(self, name: str) -> list[str]:
        upstream = self._graph.upstream([name])
        return [
            choice.name
            for step, choice in self._steps
            if choice.name in upstream or (_is_unsorted(step) and step.output().name in upstream)
        ]

    def first_rankings(self, name: str) -> list[tuple[Step, Facts]]:
        """The ArgMax, ArgMin and TopK before an output whose own scores rest on no choice."""
        upstream = self._graph.upstream([name])
        return [
            (step, choice)
            for step, choice in self._steps
            if choice.name in upstream
            and are_indices_of(self._flow, choice, step, choice)
            and step.input(0).name not in self.behind
        ]

    def scores_behind(self, outputs: Iterable[str]) -> list[str]:
        """All that is needed to judge the first choices before these outputs."""
        names = []
        for output in filter(self.behind.__contains__, outputs):
            names += [*self.continuous_sources(output), *self.made_before(output)]
            names += [step.input(0).name for step, _ in self.first_rankings(output)]
        return list(dict.fromkeys(names))

    def ranking_of(self, name: str) -> tuple[Step, Facts] | None:
        """The one of those whose indices the tensor holds."""
        if name not in self.behind:
            return None
        facts = self._inference.main.facts.get(name)
        return next(
            (item for item in self.first_rankings(name) if are_indices_of(self._flow, facts, *item)), None
        )

    def unpaired_share(self, name: str, actual: Values, reference: Values, tolerance: Tolerance) -> float:
        left, right = (_arrays(side, self.listed) for side in (actual, reference))
        shared = [other for other in right if other in left and left[other].ndim == right[other].ndim]
        if name not in shared:
            return 1.0
        facts = self._inference.main.facts.get(name)
        dims = facts.shape if facts and facts.shape and len(facts.shape) == right[name].ndim else None
        lengths = np.maximum(left[name].shape, right[name].shape)
        axes = [
            axis for axis, length in enumerate(lengths) if length > 1 and not (dims and is_batch(dims[axis]))
        ]
        # Samples may not change places, and the last axis of a table holds the fields of a row.
        axes = axes if name in self._unsorted else axes[:-1] or axes
        return unpaired_share(name, left, {other: right[other] for other in shared}, tolerance, axes)

    def _results(self, step: Step) -> Sequence[str]:
        """In the main graph, where a function call, a branch or a loop stands for the nodes inside it."""
        return (step.node if step.scope is self._inference.main else step.scope.path[0]).outputs


def _is_unsorted(step: Step) -> bool:
    return step.attributes.get("sorted") == 0


def _draws(step: Step) -> bool:
    """A Dropout does so only in training."""
    return not step.is_a("Dropout") or any(step.node.inputs[2:])


def _arrays(values: Values, names: set[str]) -> Mapping[str, Array]:
    return {
        name: value
        for name, value in values.items()
        if name in names
        and isinstance(value, np.ndarray)
        and (value.dtype.kind in _NUMBERS or is_float(value))
    }


def _downstream(graph: Graph, names: set[str]) -> set[str]:
    reached = set(names)
    for node in graph.sorted_nodes if names else ():
        if not reached.isdisjoint(node.reads):
            reached.update(node.outputs)
    return reached
