"""Words a breach of the specification, by whether the target's loader refuses it."""

from collections.abc import Iterator

from onnxlint.plugin import Context, Graph, GraphRole, Severity, dtypes


def knows_all_types(context: Context) -> bool:
    """False for a file of a newer format than onnxlint and the installed onnx know the types of."""
    return context.model.ir_version <= dtypes.NEWEST_IR_VERSION


def error_if(refused: bool) -> Severity:
    return Severity.ERROR if refused else Severity.WARNING


def tolerance(refused: bool) -> list[str]:
    """The note for a breach of the specification that does not stop the runtime."""
    return [] if refused else ["onnxruntime tolerates this, but stricter tools refuse the model"]


def describe(graph: Graph) -> str:
    if graph.owner is not None:
        return f"`{graph.role}` of `{graph.owner.label}`"
    names = {"main": "the main graph", "function": f"function `{graph.name}`"}
    return names.get(graph.role, f"the training {graph.role} graph")


def graphs_in_file(context: Context) -> Iterator[Graph]:
    """All but function bodies, and the training graphs that the file leaves out."""
    model = context.model
    for graph in model.graphs:
        if (
            graph.owner
            or graph is model.graph
            or (graph.role != GraphRole.FUNCTION and graph.proto.ListFields())
        ):
            yield graph
