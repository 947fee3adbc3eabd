"""Names that a graph lacks or repeats. Other rules ask here, so as not to report the echoes."""

from collections import Counter
from itertools import islice

from onnxlint.plugin import Context, Graph, closest

_COMPARED_NAMES = 200


def repeated_names(graph: Graph) -> list[str]:
    """The tensors with more than one definition. An initializer that backs an input is none."""
    inputs = [info.name for info in graph.inputs]
    stored = [tensor.name for tensor in graph.tensors]
    written = [name for node in graph.nodes for name in node.outputs if name]
    given = set(inputs) | set(stored)
    if (
        len(given) + len(written) == len(graph.defined)
        and len(stored) == len(graph.initializers)
        and len(inputs) == len(set(inputs))
    ):
        return []
    counts = (Counter(inputs) | Counter(stored)) + Counter(written)
    return [name for name, count in counts.items() if name and count > 1]


def miswired_roots(context: Context) -> set[Graph]:
    """The outermost graphs in which a name is missing or repeated, so that nodes look unused by mistake."""
    return {
        graph.root
        for graph in context.model.graphs
        if repeated_names(graph)
        or any(graph.defining_graph(name) is None for name in graph.captures)
        or (graph.owner is not None and any(info.name not in graph.defined for info in graph.outputs))
    }


def likely_meant(graph: Graph, name: str) -> list[str]:
    """A note on the tensor that a missing name probably stood for: one that nothing reads."""
    outputs = {info.name for info in graph.outputs}
    names = (*(info.name for info in graph.inputs), *graph.initializers, *graph.producers)
    unread = (other for other in names if other not in graph.consumers and other not in outputs)
    candidates = [other[:200] for other in islice(unread, _COMPARED_NAMES)]
    match = closest(name[:200], candidates) or (candidates[0] if len(candidates) == 1 else None)
    return [f"nothing reads `{match}`, which may be the tensor that was meant"] if match else []


def live_tensors(context: Context) -> dict[Graph, frozenset[str]]:
    """For each graph that is in use, the tensors that it needs. Miswired graphs are left out."""
    model, miswired = context.model, miswired_roots(context)
    if not model.graph.outputs or miswired.intersection([model.graph, *model.training_graphs]):
        return {}
    graphs = model.reached_from(model.graph, only_live=True)
    return {graph: model.live_in(graph) for graph in graphs if graph.root not in miswired}
