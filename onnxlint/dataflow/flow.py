"""What values a tensor depends on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from onnxlint.dataflow.solver import ALL_INPUTS, Solver, T
from onnxlint.inference import Inference
from onnxlint.inference.dims import Dim
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.origins import Origin, OriginKind, origin_of
from onnxlint.inference.traits import Kind, Trait

_FROM_DATA = WeakKeyDictionary[Inference, set[Facts]]()
"""The contract and the rules each ask, through flows of their own."""


class DataFlow(Solver):
    def steps(self, *kinds: Kind) -> Sequence[Step]:
        """The visits to the operators with these names or traits, or to all, in any subgraph."""
        return self.inference.steps_of(*kinds) if kinds else self.inference.steps

    def running(self, *kinds: Kind) -> Iterator[Step]:
        """Those of them that can run at inference, and whose result is used."""
        return (step for step in self.steps(*kinds) if step.runs)

    def propagate(
        self,
        marks: Mapping[Facts, T],
        transfer: Callable[[Step, Facts, T], T | None],
        weight: Callable[[T], Any] = bool,
    ) -> dict[Facts, T]:
        """Carry marks from some tensors through the running steps that read their values. See `solve`."""
        return self.solve(
            marks, transfer=lambda step, *rest: transfer(step, *rest) if step.runs else None, weight=weight
        )

    def depends_on_data(self, facts: Facts) -> bool:
        """Whether a tensor depends on the values fed to the model, unlike weights, sizes and positions."""
        return facts.stored is None if facts.step is None else facts in self._from_data

    def may_vary(self, facts: Facts) -> bool:
        """Whether it can differ between two calls: by their inputs, shapes included, or by chance."""
        # What leaves a subgraph is only taken to depend on data.
        is_flat = len(self.inference.model.graphs) == 1
        return (is_flat and facts in self._from_data) or facts in self._varying

    def is_set_by_user(self, size: Dim) -> bool:
        """Whether a size may be what it is only because of the sizes and values that the user named."""
        origin, inputs = origin_of(size), self.inference.inputs
        if origin is None or not (inputs.user_named_sizes or inputs.values):
            return False
        for item in origin.ancestors():
            self.spend()
            if inputs.values or (
                item.kind == OriginKind.INPUT and not isinstance(self.declared_size(item), int)
            ):
                return True
        return False

    def declared_size(self, origin: Origin) -> int | str | None:
        """What the file says about an input's axis: its size, its name, or nothing."""
        declared = self.inference.inputs.infos[origin.tensor].shape
        return declared[origin.axis] if declared is not None and origin.axis < len(declared) else None

    @cached_property
    def _from_data(self) -> set[Facts]:
        if (known := _FROM_DATA.get(self.inference)) is None:
            known = _FROM_DATA[self.inference] = _computed_from_data(self.inference)
        return known

    @cached_property
    def _varying(self) -> Mapping[Facts, bool]:
        inference = self.inference
        # Of a tensor that nothing defines, nothing can be said.
        read = [
            *inference.main.results,
            *(facts for step in inference.steps for facts in step.inputs if facts),
        ]
        carried = {facts for scope in inference.scopes if scope.graph.owner for facts in scope.parameters}
        sources = [f for f in read if f.step is None and f.stored is None and f not in carried]
        sources += (inference.main.facts[name] for name in inference.inputs.infos)
        return self.reached(
            sources, ALL_INPUTS, lambda s: s.is_a(Trait.RANDOM) or (s.node.domain and not s.inputs)
        )


def _computed_from_data(inference: Inference) -> set[Facts]:
    known: set[Facts] = set()
    for step in inference.steps:
        if step.function is not None:
            continue
        if step.node.subgraphs:
            known.update(step.outputs)
        for facts in step.value_inputs if step.inputs else ():
            if facts.stored is None if facts.step is None else facts in known:
                known.update(step.outputs)
                break
    return known
