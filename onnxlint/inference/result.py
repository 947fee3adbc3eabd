"""What a run of inference found."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from onnxlint.graph import Model
from onnxlint.inference.dims import Dim, SymbolKind, depends_on_inputs_only, has_symbols, symbols_of
from onnxlint.inference.facts import NO_DOUBTS, Facts, Scope, Step
from onnxlint.inference.formulas import is_integer_arithmetic
from onnxlint.inference.inputs import Inputs
from onnxlint.inference.knowledge import Knowledge
from onnxlint.inference.ledger import Ledger
from onnxlint.inference.registry import Registry
from onnxlint.inference.requirements import Requirement
from onnxlint.inference.traits import Kind


class Inference:
    def __init__(
        self,
        model: Model,
        registry: Registry,
        inputs: Inputs,
        main: Scope,
        training: tuple[Scope, ...],
        knowledge: Knowledge,
        ledger: Ledger,
    ) -> None:
        self.model = model
        self.registry = registry
        self.loader = ledger.loader
        self.inputs = inputs
        self.main = main
        self.training = training
        self.ledger = ledger
        self.knowledge = knowledge
        self.bounds = knowledge.under(NO_DOUBTS)
        """What holds wherever the model runs."""
        self.steps = ledger.steps
        """Producers before consumers; the steps inside a subgraph or function before their owner's."""
        self.requirements = ledger.requirements
        self.assumptions = ledger.assumptions
        self.gaps = ledger.gaps
        self.switches = tuple(ledger.switches.values())
        """The boolean inputs of one element whose value was not given."""
        self.counts = list(ledger.counts.values())
        self.symbol_sources = ledger.symbol_sources
        """By name, the step that brought about each size that is no input's; None for the value of an input."""

    @property
    def violations(self) -> list[Requirement]:
        """The requirements that fail at every size, on their way through control flow."""
        return [item for item in self.requirements if item.condition is False and item.guard is True]

    @property
    def failure(self) -> Requirement | None:
        """The first violation that no branch avoids, and that rests on no claim of the file."""
        sure = (
            item for item in self.violations if not (item.advisory or item.choices or item.rests_on_declared)
        )
        return next(sure, None)

    def fails_at_load(self, violations: Iterable[Requirement]) -> bool:
        """Whether the runtime sees one of these before it has any data."""
        return any(item.at_load or self.loader.refuses(item.step.node) for item in violations)

    @cached_property
    def tensors(self) -> Mapping[str, Facts]:
        """The main graph's inputs and node outputs."""
        graph = self.model.graph
        names = (*self.inputs.infos, *(name for node in graph.nodes for name in node.outputs if name))
        return {name: self.main.facts.get(name) or Facts(kind=None) for name in names}

    @cached_property
    def scopes(self) -> Sequence[Scope]:
        return list(dict.fromkeys([self.main, *(step.scope for step in self.steps)]))

    def steps_of(self, *kinds: Kind) -> Sequence[Step]:
        """The steps of the operators with these names or traits, in order."""
        found = [
            at for alike in self._by_operator.values() if self.steps[alike[0]].is_a(*kinds) for at in alike
        ]
        return [self.steps[position] for position in sorted(found)]

    def consumers(self, facts: Facts) -> Sequence[Step]:
        """The steps that read a tensor, in any subgraph or function."""
        return self._consumers.get(facts, ())

    def is_output(self, facts: Facts) -> bool:
        """Whether a tensor leaves the model, or the subgraph that computes it."""
        return facts in self._outputs

    def to_dict(self) -> dict[str, Any]:
        """Every tensor's type and shape, as `onnxlint shapes --format json` prints them."""
        used: dict[str, Any] = {}
        tensors = {name: self.entry(facts, used) for name, facts in self.tensors.items()}
        assumptions = [
            {"condition": str(a.condition), "node": a.step.node.name or None} for a in self.assumptions
        ]
        return {"tensors": tensors, "data_sizes": used, "assumptions": assumptions}

    def entry(self, facts: Facts, used: dict[str, Any]) -> dict[str, Any]:
        """One tensor as JSON data. The sizes in it that depend on data are added to `used`."""
        dtype = None if "?" in facts.type_name else facts.type_name
        if facts.shape is None:
            return {"dtype": dtype, "shape": None}
        entry = {
            "dtype": dtype,
            "shape": [
                _plain(d) if depends_on_inputs_only(d) and is_integer_arithmetic(d) else None
                for d in facts.shape
            ],
        }
        foreign = sorted({s for dim in facts.shape for s in symbols_of(dim) if s.kind != SymbolKind.INPUT})
        if any(symbol.kind == SymbolKind.DATA for symbol in foreign) or not all(
            map(is_integer_arithmetic, facts.shape)
        ):
            known = [not has_symbols(dim, SymbolKind.UNKNOWN) for dim in facts.shape]
            entry["data_shape"] = [
                _plain(dim) if ok else None for dim, ok in zip(facts.shape, known, strict=True)
            ]
        for symbol in foreign:
            if symbol.kind == SymbolKind.DATA:
                step = self.symbol_sources[symbol.text]
                limit = None if symbol.upper is None else _plain(symbol.upper)
                used[symbol.text] = {"node": step.node.label if step else None, "at_most": limit}
        return entry

    @cached_property
    def _by_operator(self) -> dict[tuple[str, int], list[int]]:
        index: dict[tuple[str, int], list[int]] = {}
        for position, step in enumerate(self.steps):
            index.setdefault((step.operator, step.traits._value_), []).append(position)
        return index

    @cached_property
    def _consumers(self) -> dict[Facts, list[Step]]:
        index: dict[Facts, list[Step]] = {}
        for step in self.steps:
            for facts in step.inputs if step.function is None else ():
                if facts is None:
                    continue
                if (readers := index.get(facts)) is None:
                    index[facts] = [step]
                elif readers[-1] is not step:
                    readers.append(step)
        return index

    @cached_property
    def _outputs(self) -> set[Facts]:
        return {facts for scope in self.scopes for facts in scope.results}


def _plain(dim: Dim) -> int | str:
    return int(dim) if isinstance(dim, int) else str(dim)
