"""Every tensor that the file stores, with the graph that it belongs to."""

from typing import NamedTuple

from onnxlint.plugin import Context, Graph, Node, Tensor


class Stored(NamedTuple):
    name: str
    tensor: Tensor
    graph: Graph
    node: Node | None
    """The node whose attribute it is; None for an initializer."""


def stored_tensors(context: Context) -> list[Stored]:
    model = context.model
    found = [Stored(tensor.name, tensor, graph, None) for graph in model.graphs for tensor in graph.tensors]
    return found + [Stored(name, tensor, node.graph, node) for name, tensor, node in model.tensors() if node]


def is_read(context: Context, stored: Stored) -> bool:
    """Whether the runtime reads its contents while it loads the model."""
    if stored.node is not None and not context.loader.stores(stored.node):
        return context.loader.loads(stored.graph)
    is_replaced = stored.node is None and stored.graph.initializers[stored.name] is not stored.tensor
    return context.loader.reads(stored.graph, stored.name) and not is_replaced
