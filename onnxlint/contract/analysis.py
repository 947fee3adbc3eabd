"""One model under one scenario: its facts, its contract and its faults, each worked out when first needed."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, partial

from onnxlint.contract.clauses import Witness
from onnxlint.contract.constraints import Collected, collect
from onnxlint.contract.contract import Contract
from onnxlint.contract.counts import Counts
from onnxlint.contract.faults import Certainty, Fault, Judge
from onnxlint.contract.nothing_found import escape_from
from onnxlint.contract.overhang import (
    Overhang,
    clipped_at_every_count,
    may_be_clipped_away,
    overhang_along,
    with_pool_blamed,
)
from onnxlint.contract.proofs import Shapes
from onnxlint.contract.search import Point
from onnxlint.graph import Model, Node
from onnxlint.inference import Inference, Registry, Scenario, infer
from onnxlint.inference.dialect import Departure
from onnxlint.inference.inputs import Inputs, fixed_at
from onnxlint.inference.stepping import Stepper


class Analysis:
    def __init__(self, model: Model, registry: Registry, scenario: Scenario) -> None:
        self.model = model
        self.registry = registry
        self.scenario = scenario
        self._escapes: dict[object, str | None] = {}
        self.inference = infer(model, registry, scenario)
        self._infer = partial(infer, model, registry, loader=self.inference.loader)

    @cached_property
    def collected(self) -> Collected:
        return collect(self.inference, lambda given: self._infer(self.scenario, given=given))

    @cached_property
    def contract(self) -> Contract:
        return Contract(self.inference, self.collected, self._start_at, self.infer_with, self._escape_at)

    @cached_property
    def counts(self) -> Counts:
        sizes = self.contract.find(True) if self.inference.counts else None
        return Counts(self.inference, sizes or {}, self.infer_with)

    @cached_property
    def faults(self) -> list[Fault]:
        faults = Judge(self.inference, self.contract, self.scenario, self._infer).faults()
        if may_be_clipped_away(self.inference, faults):
            return with_pool_blamed(faults, self._lenient, self.infer_at)
        if any(item.may_be_clipped for item in self.inference.requirements):
            faults += clipped_at_every_count(self.counts)
        return faults

    def overhang(self, axis: str) -> Overhang | None:
        if not any(clause.requirement.may_be_clipped for clause in self.contract.clauses):
            return None
        return overhang_along(axis, self.contract.sizes(axis), self._lenient, self.infer_at)

    @cached_property
    def _lenient(self) -> Analysis:
        return Analysis(self.model, self.registry.departing(Departure.POOL_MAY_OVERHANG), self.scenario)

    @property
    def always_fails(self) -> bool:
        """Whether it is proven that no size in the scenario works."""
        return bool(self.inference.inputs.contradictions) or any(
            f.certainty == Certainty.PROVEN for f in self.faults
        )

    @cached_property
    def unrestricted(self) -> Analysis:
        """The same model without the sizes that the user named."""
        if not (self.scenario.shapes or self.scenario.dims or self.scenario.assume):
            return self
        return self.under(Scenario(values=self.scenario.values))

    def under(self, scenario: Scenario) -> Analysis:
        return Analysis(self.model, self.registry, scenario)

    def infer_with(self, sizes: Point, counts: Mapping[Node, int] | None = None) -> Inference:
        """With some axes at one size, and some nodes finding a given count in the data."""
        scenario = fixed_at(self.scenario, self.inference.inputs.axes, sizes)
        return self._infer(scenario, counts=counts)

    def infer_at(self, witness: Witness, counts: Mapping[Node, int] | None = None) -> Inference:
        scenario = Scenario(witness.shapes, values={**self.scenario.values, **witness.values})
        return self._infer(scenario, counts=counts)

    def _escape_at(self, witness: Witness | None) -> str | None:
        if not self.inference.counts:
            return None
        key = witness and (tuple(witness.shapes.items()), tuple(witness.values.items()))
        if key not in self._escapes:
            self._escapes[key] = (
                escape_from(self.inference, partial(self.infer_with, {}))
                if witness is None
                else escape_from(self.infer_at(witness), partial(self.infer_at, witness))
            )
        return self._escapes[key]

    def _start_at(self, shapes: Shapes) -> Stepper:
        inputs = Inputs(self.model.graph, Scenario(shapes, values=self.scenario.values))
        return Stepper(self.model, self.registry, inputs, self.inference.loader)
