"""Carries marks forward through a model, and walks around a tensor, all on one budget."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, TypeVar

from onnxlint import limits
from onnxlint.graph import Node
from onnxlint.inference import Inference
from onnxlint.inference.facts import Facts, Scope, Step
from onnxlint.inference.traits import Kind, Trait

T = TypeVar("T")
Reads = Callable[[Step], Sequence[Facts]]
VALUE_INPUTS: Reads = attrgetter("value_inputs")
ALL_INPUTS: Reads = attrgetter("all_inputs")
_FEWEST_BUDGETED_NODES = 2_000


class BudgetSpent(Exception):
    """A search that stopped short could mislead either way, so the check that asked for it ends."""


class Solver:
    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self._sources: dict[tuple[Kind, ...], dict[Facts, Facts]] = {}
        self.refill()

    def refill(self) -> None:
        """Each check has a budget of its own, so that none can starve another."""
        nodes = max(len(self.inference.steps), len(self.inference.model.nodes), _FEWEST_BUDGETED_NODES)
        self._visits_left = limits.FLOW_VISITS * nodes

    def spend(self, visits: int = 1) -> None:
        self._visits_left -= visits
        if self._visits_left < 0:
            raise BudgetSpent(
                f"it followed values through more than {limits.FLOW_VISITS} times the model's nodes"
            )

    def solve(
        self,
        marks: Mapping[Facts, T],
        *,
        derive: Callable[[Step, Mapping[Facts, T]], T | None] | None = None,
        transfer: Callable[[Step, Facts, T], T | None] | None = None,
        weight: Callable[[T], Any] = bool,
        reads: Reads = VALUE_INPUTS,
        only: Sequence[Kind] = (),
    ) -> dict[Facts, T]:
        """The marks of all tensors, starting from these. A tensor without one is left out.

        `derive` gives a step's outputs a mark from all that is known so far. `transfer` makes one of the mark of
        one input, also into and out of subgraphs. Where marks meet, that of the greatest weight goes on. With
        `only`, marks arise at and pass through the operators with these names or traits alone.
        """
        marks, steps = dict(marks), self.inference.steps_of(*only) if only else self.inference.steps
        is_open = bool(marks or derive)
        while is_open:
            is_open = False
            self.spend(len(steps))
            for step in steps:
                if step.function is not None:
                    continue
                if derive is not None and (mark := derive(step, marks)) is not None:
                    for output in step.outputs:
                        marks[output] = mark
                if transfer is None:
                    continue
                if not step.node.subgraphs and marks.keys().isdisjoint(step.inputs):
                    continue
                for facts, targets in self._edges(step, reads):
                    if facts in marks and (mark := transfer(step, facts, marks[facts])) is not None:
                        for target in targets:
                            if target not in marks or weight(mark) > weight(marks[target]):
                                marks[target] = mark
                                # A body's steps come before its owner's, so its inputs need another sweep.
                                is_open |= target.step is None
        return marks

    def reached(
        self,
        sources: Iterable[Facts],
        reads: Reads = VALUE_INPUTS,
        origin: Callable[[Step], object] | None = None,
    ) -> Mapping[Facts, bool]:
        """The sources, the outputs of the steps that are an `origin`, and all that is computed from those."""
        marks, steps = dict.fromkeys(sources, True), self.inference.steps
        marked, is_open = marks.keys(), bool(marks or origin)
        # As `solve`, without its calls for each edge: every model is swept like this several times.
        while is_open:
            is_open = False
            self.spend(len(steps))
            for step in steps:
                if step.function is not None:
                    continue
                if step.node.subgraphs:
                    marks |= dict.fromkeys(step.outputs if origin and origin(step) else (), True)
                    for facts, targets in self._edges(step, reads):
                        for target in targets if facts in marks else ():
                            is_open |= target.step is None and target not in marks
                            marks[target] = True
                elif not marked.isdisjoint(reads(step)) or (origin and origin(step)):
                    for output in step.outputs:
                        marks[output] = True
        return marks

    def follow(
        self, start: Facts, onward: Callable[[Facts, Step], Iterable[Facts]]
    ) -> Iterator[tuple[Facts, Step]]:
        """Each reader of a tensor with what it reads, nearest first, going on to the tensors that `onward` gives."""
        queue, seen = [start], {start}
        for facts in queue:
            for step in self.inference.consumers(facts):
                self.spend()
                yield facts, step
                fresh = [item for item in onward(facts, step) if item not in seen]
                seen.update(fresh)
                queue += fresh

    def downstream(self, facts: Facts, *through: Kind) -> Iterator[tuple[Facts, Step]]:
        """The running steps that read a tensor's values or what these operators make of them, with what they read."""

        def onward(read: Facts, step: Step) -> list[Facts]:
            return step.outputs[:1] if step.is_a(*through) and is_read(read, step) else []

        def is_read(read: Facts, step: Step) -> bool:
            return read in step.value_inputs and step.runs

        return (pair for pair in self.follow(facts, onward) if is_read(*pair))

    def upstream(self, facts: Facts, *through: Kind) -> Iterator[Facts]:
        """A tensor, and those that these operators make it from, nearest first."""
        queue, seen = [facts], {facts}
        for current in queue:
            self.spend()
            yield current
            if current.step is not None and current.step.is_a(*through):
                fresh = [item for item in dict.fromkeys(current.step.value_inputs) if item not in seen]
                seen.update(fresh)
                queue += fresh

    def source_of(self, facts: Facts, *through: Kind) -> Facts:
        """The tensor that this one is made from by these operators alone, or by those that move values."""
        through = through or (Trait.MOVES,)
        return self.trace(facts, through, lambda step, _: step.input(0) if step.is_a(*through) else None)

    def trace(self, facts: Facts, key: Any, earlier: Callable[[Step, Facts], Facts | None]) -> Facts:
        """Where going back by `earlier` ends. Walks with one `key` share their work, which keeps them linear."""
        known, passed = self._sources.setdefault(key, {}), []
        while facts not in known and facts.step and (before := earlier(facts.step, facts)) is not None:
            passed.append(facts)
            facts = before
        source = known.get(facts, facts)
        known.update(dict.fromkeys(passed, source))
        return source

    def backwards(
        self,
        facts: Facts,
        known: dict[Facts, T],
        operands: Callable[[Facts], Sequence[Facts]],
        derive: Callable[[Facts, Sequence[T]], T],
    ) -> T:
        """A tensor's mark, made of those of its `operands`. Only what it rests on is visited, and kept in `known`."""
        # Operands are asked for once, since a missing input has new facts each time.
        pending, needed = [facts], dict[Facts, Sequence[Facts]]()
        while pending:
            self.spend()
            current = pending[-1]
            if current in known:
                pending.pop()
            elif current not in needed:
                needed[current] = operands(current)
                pending += (item for item in needed[current] if item not in known)
            else:
                known[current] = derive(current, [known[item] for item in needed[current]])
        return known[facts]

    def _edges(self, step: Step, reads: Reads) -> list[tuple[Facts, Sequence[Facts]]]:
        """Each tensor that flows into a step, with those that it flows on to."""
        if not step.node.subgraphs:
            return [(facts, step.outputs) for facts in reads(step)]
        bodies = self._bodies.get((step.scope, step.node), ())
        # What a loop carries can come out anywhere after a few rounds.
        carried = [*step.outputs, *(facts for body in bodies for facts in body.parameters)]
        edges: list[tuple[Facts, Sequence[Facts]]] = [(facts, carried) for facts in reads(step)]
        for body in bodies:
            for index, facts in enumerate(body.results):
                edges.append((facts, step.outputs[index : index + 1] if step.operator == "If" else carried))
        return edges

    @cached_property
    def _bodies(self) -> Mapping[tuple[Scope | None, Node | None], list[Scope]]:
        bodies: dict[tuple[Scope | None, Node | None], list[Scope]] = {}
        for scope in self.inference.scopes:
            bodies.setdefault((scope.outer, scope.graph.owner), []).append(scope)
        return bodies
