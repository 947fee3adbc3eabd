"""The nodes that the parser comes to, and what it knows of their inputs."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from onnxlint.graph import Graph
from onnxlint.inference.dims import Dim, SymbolKind, symbols_of
from onnxlint.inference.facts import Facts, Scope, Step
from onnxlint.inference.origins import is_dynamic
from onnxlint.inference.traits import Kind
from onnxlint.targets.tensorrt import importers
from onnxlint.targets.unsupported import Questions


class Parsing:
    """It imports every node, also one whose result is unused, and both branches unless the condition is stored."""

    def __init__(self, questions: Questions) -> None:
        self.questions = questions
        self.inference = questions.inference

    def steps(self, *kinds: Kind) -> Iterator[Step]:
        steps = self.inference.steps_of(*kinds) if kinds else self.inference.steps
        return (step for step in steps if self.reaches(step.scope))

    def imported(self, *kinds: Kind) -> Iterator[Step]:
        """Those that go to the importer of a standard operator, and that meet its signature."""
        return (
            step
            for step in self.steps(*kinds)
            if step.node.op_type in importers.IMPORTED
            and (not step.node.domain or step.operator in importers.SAME_AS_STANDARD)
            and not (step.function or importers.asks_for_plugin(step) or step in self._malformed)
        )

    def reaches(self, scope: Scope) -> bool:
        return not scope.in_training and not any(self._untaken.get(graph) for graph in _graphs_around(scope))

    def doubt_about(self, step: Step) -> str | None:
        """Why the parser may never come to a step."""
        if any(graph in self._untaken for graph in _graphs_around(step.scope)):
            return "its branch is never taken, and a parser that folds the condition passes over it"
        for call in step.scope.path:
            if not call.subgraphs and (call.op_type in importers.IMPORTED or self._is_custom(call.domain)):
                return (
                    f"TensorRT may import `{call.op_type}` as an operator or a plugin, and pass over its body"
                )
        return None

    def is_fed(self, facts: Facts) -> bool:
        """Whether the values of the model's inputs decide a tensor, so that no folding makes it a constant."""
        if is_worked_out(facts) and not self.inference.inputs.values:
            return False
        return self.questions.depends_on_data(facts) and self.questions.may_vary(facts)

    def scopes_of(self, step: Step, attribute: str) -> Sequence[Scope]:
        """The visits to one subgraph of a step."""
        graph = step.attributes.get(attribute)
        return self._subscopes.get((step.scope, graph), ()) if isinstance(graph, Graph) else ()

    def _is_custom(self, domain: str) -> bool:
        return domain in self.questions.custom_domains

    @cached_property
    def _malformed(self) -> set[Step]:
        """Other rules report them, and their attributes may hold anything."""
        return {item.step for item in self.inference.requirements if item.at_load}

    @cached_property
    def _subscopes(self) -> dict[tuple[Scope | None, Graph], list[Scope]]:
        found: dict[tuple[Scope | None, Graph], list[Scope]] = {}
        for scope in self.inference.scopes:
            found.setdefault((scope.outer, scope.graph), []).append(scope)
        return found

    @cached_property
    def _untaken(self) -> dict[Graph, bool]:
        """The branches that a fixed condition never takes, and whether that condition is stored."""
        untaken: dict[Graph, bool] = {}
        taken = set()
        for step in self.inference.steps_of("If"):
            condition = step.input(0)
            value = condition.values[0] if condition.values and not self.is_fed(condition) else None
            for name, goes in (("then_branch", True), ("else_branch", False)):
                if not isinstance(branch := step.attributes.get(name), Graph):
                    continue
                if isinstance(value, int) and bool(value) != goes:
                    untaken[branch] = untaken.get(branch, True) and is_stored(condition)
                else:
                    taken.add(branch)
        return {branch: is_sure for branch, is_sure in untaken.items() if branch not in taken}


def _graphs_around(scope: Scope) -> list[Graph]:
    return [*(node.graph for node in scope.path), scope.graph]


def is_stored(facts: Facts) -> bool:
    """Whether it is an initializer or a Constant. An input with a default is the former to TensorRT."""
    return facts.stored is not None if facts.step is None else facts.step.node.op_type == "Constant"


def is_worked_out(facts: Facts) -> bool:
    return facts.values is not None and all(isinstance(value, int | float) for value in facts.values)


def is_unsettled(size: Dim) -> bool:
    """Whether a size is open while parsing. Naming it does not help: that goes to the profile, which comes later."""
    kinds = {symbol.kind for symbol in symbols_of(size)}
    return is_dynamic(size) or (bool(kinds) and SymbolKind.UNKNOWN not in kinds)


def doubt_about_size(step: Step, size: Dim) -> str | None:
    """How the builder may do with an open size, where it needs a number."""
    if isinstance(size, int):
        return "it builds only as long as the profile allows this one size"
    return None if step.runs else "its result is unused, so the builder may drop it"
