"""Where a finding is: the path to its node, and the nodes from its cause to there."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from onnxlint.diagnostics.findings import ExcerptNode, Place
from onnxlint.graph import Graph, GraphRole, Model, Node
from onnxlint.inference.facts import Facts, Step

_EXCERPT_NODES = 8
_DEFAULT_EXCERPT_NODES = 3
_SEARCHED_STEPS = 2000


def place_of(at: Node | Step) -> Place:
    node = at.node if isinstance(at, Step) else at
    owners = list(at.scope.path) if isinstance(at, Step) else list(node.graph.owners())[::-1]
    chain = [*owners, node]
    path = [_entry(owner, inner.graph) for owner, inner in pairwise(chain)]
    root = chain[0].graph
    if root.role != GraphRole.MAIN:
        path.insert(
            0,
            f"function `{root.name}`" if root.role == GraphRole.FUNCTION else f"training_info ({root.role})",
        )
    main_index = chain[0].index if root.role == GraphRole.MAIN else None
    return Place(node.label, node.op_type, tuple(path), main_index, (node.graph.position, node.index))


def node_at(model: Model, place: Place | None) -> Node | None:
    """The node that a finding on this model is about."""
    return model.graphs[place.address[0]].nodes[place.address[1]] if place else None


def excerpt_of(step: Step, cause: Node | None) -> tuple[ExcerptNode, ...]:
    """The shortest way from `cause` to the step, cut to its two ends if long; or just the last few nodes."""
    chain = _chain(step, cause) if cause is not None else None
    if chain is None:
        chain = [step]
        while len(chain) < _DEFAULT_EXCERPT_NODES and (earlier := _data_producer(chain[0])):
            chain.insert(0, earlier)
    if len(chain) > _EXCERPT_NODES:
        chain = chain[: _EXCERPT_NODES // 2] + chain[-_EXCERPT_NODES // 2 :]
    return tuple(
        ExcerptNode(
            s.node.label,
            s.node.op_type,
            _tensors(s.node.inputs, s.inputs),
            _tensors(s.node.outputs, s.outputs),
        )
        for s in chain
    )


def _entry(owner: Node, graph: Graph) -> str:
    return f"`{owner.label}` ({f'function {graph.name}' if graph.role == GraphRole.FUNCTION else graph.role})"


def _data_producer(step: Step) -> Step | None:
    return next((facts.step for facts in step.inputs if facts and facts.step and facts.stored is None), None)


def _chain(last: Step, cause: Node) -> list[Step] | None:
    following: dict[Step, Step | None] = {last: None}
    queue = [last]
    for step in queue:
        if step.node is cause:
            chain = [step]
            while (after := following[chain[-1]]) is not None:
                chain.append(after)
            return chain if len(chain) > 1 else None
        for facts in step.inputs if len(queue) < _SEARCHED_STEPS else ():
            if facts is not None and facts.step is not None and facts.step not in following:
                following[facts.step] = step
                queue.append(facts.step)
    return None


def _tensors(names: Sequence[str], facts: Sequence[Facts | None]) -> tuple[tuple[str, str], ...]:
    return tuple((name, repr(item)) for name, item in zip(names[:8], facts, strict=False) if name and item)
