"""Finds the node at which an output first goes wrong, by running the model again with its insides exposed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from onnxlint.execution.comparison.differences import is_float, tensors_in
from onnxlint.execution.session import Run, Session, Stretch
from onnxlint.graph import Graph, Node


class Divergence(NamedTuple):
    node: Node
    text: str


class Source(NamedTuple):
    """Where non-finite values begin: at a node, or in a stored tensor or an input that the node reads."""

    node: Node | None
    stored_in: str | None = None
    overflow: Node | None = None


def first_divergence(
    left: Iterable[Stretch], right: Iterable[Stretch], describe: Callable[[str, Any, Any], str | None]
) -> Divergence | None:
    """The first node that `describe` finds to differ between the insides of two runs."""
    for (nodes, ours), (_, theirs) in zip(left, right, strict=True):
        for node in nodes:
            for name in (name for name in node.outputs if name in ours and name in theirs):
                if text := describe(name, ours[name], theirs[name]):
                    return Divergence(node, f"`{name}` {text}")
    return None


def count_non_finite(value: Any) -> dict[str, int]:
    floats = [tensor for tensor in tensors_in(value) if is_float(tensor)]
    tests: Mapping[str, Any] = {"NaN": np.isnan, "Inf": np.isinf}
    counts = {kind: sum(int(test(tensor).sum()) for tensor in floats) for kind, test in tests.items()}
    return {kind: count for kind, count in counts.items() if count}


def source_of_non_finite(session: Session, output: str, run: Run, kind: str) -> Source:
    """Walks back from the output, so that a mask's harmless -inf elsewhere is not blamed."""
    graph = session.model.graph
    held = {name: set(count_non_finite(value)) for name, value in run.inputs.items()}
    for _, values in session.inside([output], run):
        held |= {name: set(count_non_finite(value)) for name, value in values.items()}
    if kind not in held.get(output, ()) and output in graph.producers:
        return Source(None)
    source = _walk_back(graph, held, output, kind)
    if kind == "NaN" and source.node is not None and source.stored_in is None:
        infinite = [name for name in source.node.reads if "Inf" in _kinds(graph, held, name)]
        if infinite and (earlier := _walk_back(graph, held, infinite[0], "Inf")).stored_in is None:
            return source._replace(overflow=earlier.node)
    return source


def _walk_back(graph: Graph, held: dict[str, set[str]], name: str, kind: str) -> Source:
    reader = None
    while (node := graph.producers.get(name)) is not None and node.op_type not in (
        "Constant",
        "ConstantOfShape",
    ):
        earlier = next((item for item in node.reads if kind in _kinds(graph, held, item)), None)
        if earlier is None:
            return Source(node)
        reader, name = node, earlier
    return Source(reader, stored_in=name)


def _kinds(graph: Graph, held: dict[str, set[str]], name: str) -> set[str]:
    if name not in held:
        tensor = graph.initializers.get(name)
        chunks = tensor.chunks() if tensor is not None and not tensor.problem else ()
        held[name] = {kind for chunk in chunks for kind in count_non_finite(chunk)}
    return held[name]
