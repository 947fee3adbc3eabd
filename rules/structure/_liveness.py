"""Which tensors the results of a model depend on, training included."""

from onnxlint.plugin import Context, Graph

from .._loading import called_function
from ._wiring import miswired_roots


def live_tensors(context: Context) -> dict[Graph, frozenset[str]]:
    """For each graph that is in use, the tensors that it needs. Miswired graphs are left out."""
    model, miswired = context.model, miswired_roots(context)
    training = [graph for entry in model.training for graph in (entry.initialization, entry.algorithm)]
    if not model.graph.outputs or miswired.intersection([model.graph, *training]):
        return {}
    live = {model.graph: model.graph.live}
    if training:
        live[model.graph] |= model.graph.upstream(_training_names(context, training))
    pending = [model.graph]
    while pending:
        graph = pending.pop()
        for node in graph.nodes:
            function = called_function(context, node)
            for inner in (function.body, *node.subgraphs) if function else node.subgraphs:
                if inner not in live and inner not in miswired and not live[graph].isdisjoint(node.outputs):
                    live[inner] = inner.live
                    pending.append(inner)
    return live


def _training_names(context: Context, training: list[Graph]) -> list[str]:
    names = [name for graph in training for name in graph.captures]
    for entry in context.model.training:
        names += [name for pair in entry.initialization_bindings + entry.update_bindings for name in pair]
    # Gradient names its tensors in attributes.
    for node in (node for graph in training for node in graph.nodes if node.op_type == "Gradient"):
        for value in node.attributes.values():
            names += [item for item in (value if type(value) is tuple else (value,)) if isinstance(item, str)]
    return names
