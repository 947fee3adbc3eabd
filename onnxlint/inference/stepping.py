"""Inference one node of the main graph at a time, for questions that a part of the model answers."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from operator import attrgetter

from onnxlint.graph import Graph, Model, Node
from onnxlint.inference.bounds import Bounds
from onnxlint.inference.dialect import Loader
from onnxlint.inference.engine import Engine
from onnxlint.inference.facts import Facts, Scope
from onnxlint.inference.inputs import Inputs
from onnxlint.inference.knowledge import Knowledge
from onnxlint.inference.ledger import Count
from onnxlint.inference.registry import Registry
from onnxlint.inference.requirements import Requirement
from onnxlint.inference.result import Inference

_CONTENTS = attrgetter(*"kind dtype shape values ranges stored element items length doubts".split())


class Stepper:
    def __init__(self, model: Model, registry: Registry, inputs: Inputs, loader: Loader) -> None:
        self._engine = Engine(model, registry, inputs, {}, loader)
        self._knowledge = Knowledge(inputs.declared_bounds())
        self._scope = Scope(model.graph, model.opsets)
        self._engine.open(self._scope, {name: self._engine.fed(info) for name, info in inputs.infos.items()})
        self._order = Order(model.graph)

    def __iter__(self) -> Iterator[list[Requirement]]:
        """Visits the nodes, and gives the requirements of each."""
        ledger = self._engine.ledger
        for node in self._scope.graph.sorted_nodes:
            count = len(ledger.requirements)
            self._engine.visit(node, self._scope, self._knowledge)
            yield ledger.requirements[count:]

    def varied(self, shapes: Mapping[str, tuple[int, ...]], last: Node) -> list[Requirement]:
        """With other shapes for some inputs, the requirements of the nodes that these reach, up to `last`.

        All other facts are this run's, which must be complete and at concrete sizes. It knows no more than
        a run of the whole model would, and may know less.
        """
        base, graph = self._engine, self._scope.graph
        if not self._order.is_clear:
            return []
        engine = Engine(base.model, base.registry, base.inputs.reshaped(shapes), {}, base.ledger.loader)
        engine.ledger.go_on_from(base.ledger)
        scope = Scope(graph, base.model.opsets, outer=self._scope)
        for name in shapes:
            scope.facts[name] = engine.fed(engine.inputs.infos[name])
            scope.facts[name].name = name
        knowledge = Knowledge(Bounds())
        for node in self._order.reached(
            (n for name in shapes for n in graph.consumers.get(name, ())), scope, last
        ):
            engine.visit(node, scope, knowledge)
        return engine.ledger.requirements


class Order:
    """The order of the main graph's nodes."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @cached_property
    def is_clear(self) -> bool:
        """Whether there is no cycle, and each name means one tensor."""
        graph = self._graph
        written = len([name for node in graph.nodes for name in node.outputs if name])
        given = {*graph.initializers, *(info.name for info in graph.inputs)}
        return written + len(given) == len(graph.defined) and len(graph.sorted_nodes) == len(graph.nodes)

    def reached(self, first: Iterable[Node], scope: Scope, last: Node | None = None) -> Iterator[Node]:
        """These nodes, and in order the readers of each tensor that the caller has put into `scope` meanwhile."""
        nodes, positions = self._graph.sorted_nodes, self._positions
        pending, done = sorted(positions[node] for node in first), -1
        end, consumers = len(nodes) if last is None else positions[last], self._graph.consumers
        while pending and pending[0] <= end:
            if (position := heapq.heappop(pending)) > done:
                done = position
                yield nodes[position]
                for name in nodes[position].outputs:
                    for reader in consumers.get(name, ()) if name in scope.facts else ():
                        heapq.heappush(pending, positions[reader])

    @cached_property
    def _positions(self) -> dict[Node, int]:
        return {node: position for position, node in enumerate(self._graph.sorted_nodes)}


def may_fail_with(base: Inference, counts: Mapping[Count, int], order: Order) -> bool:
    """Whether a model that does not fail might, if some nodes find these counts.

    Only the nodes that the counts change are inferred again. They start out knowing all that `base` learnt, even
    from later nodes, so a failure that is found here needs a run of its own to confirm it.
    """
    if not order.is_clear or base.training:
        return True
    given = {count.step.node: found for count, found in counts.items()}
    engine = Engine(base.model, base.registry, base.inputs, given, base.loader)
    sizes = {count.size for count in counts}
    engine.ledger.go_on_from(base.ledger, forgetting=sizes)
    # Nodes that search the same tensor share one size.
    operators = {count.step.operator for count in counts}
    first = [(*step.scope.path, step.node)[0] for step in base.steps_of(*operators)]
    scope, knowledge = Scope(base.model.graph, base.model.opsets, outer=base.main), base.knowledge.child()
    for node in order.reached(first, scope):
        engine.visit(node, scope, knowledge)
        for name in filter(None, node.outputs):
            if _are_alike(scope.facts[name], base.main.facts[name]):
                del scope.facts[name]
    return any(item.condition is False and not item.advisory for item in engine.ledger.requirements)


def _are_alike(first: Facts, second: Facts) -> bool:
    return bool(_CONTENTS(first) == _CONTENTS(second))
