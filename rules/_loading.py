"""Which parts of a file onnxruntime looks at, and how closely. That tells an error from a warning."""

from collections.abc import Mapping
from typing import Any

from onnx.onnx_ml_pb2 import IR_VERSION

from onnxlint.plugin import Context, Function, Graph, Node, Severity, Step, schema_for


def is_loaded(context: Context, graph: Graph) -> bool:
    """False for `training_info` and for functions that nothing calls, which the runtime passes over."""
    return graph in context.shared(_loaded_graphs)


def is_checked(context: Context, graph: Graph) -> bool:
    """The runtime hands whole subgraphs to `onnx.checker`, and is more lenient with all other graphs."""
    return graph.owner is not None and is_loaded(context, graph)


def is_needed(context: Context, graph: Graph, name: str) -> bool:
    """Whether the runtime reads a stored tensor. It drops those that nothing mentions."""
    return is_loaded(context, graph) and (
        name in graph.consumers or name in context.shared(_interface_names)[graph]
    )


def knows_all_types(context: Context) -> bool:
    """False for a file of a newer format than the installed onnx, whose element types it may lack."""
    return context.model.ir_version <= IR_VERSION


def error_if(refused: bool) -> Severity:
    return Severity.ERROR if refused else Severity.WARNING


def tolerance(refused: bool) -> list[str]:
    """The note for a breach of the specification that does not stop the runtime."""
    return [] if refused else ["onnxruntime tolerates this, but stricter tools refuse the model"]


def called_function(context: Context, node: Node) -> Function | None:
    """The local function that a node runs. A standard operator of the same name wins."""
    function = context.model.function_called_by(node)
    if function is None:
        return None
    opset = context.model.opsets.get(node.domain, 1)
    return function if schema_for(node.domain, node.op_type, opset) is None else None


def is_constant(node: Node) -> bool:
    """The runtime turns these nodes into initializers before it checks anything, even their domain."""
    return node.op_type == "Constant"


def root_of(graph: Graph) -> Graph:
    """The main graph, function body or training graph that holds this one."""
    while graph.owner is not None:
        graph = graph.owner.graph
    return graph


def describe(graph: Graph) -> str:
    if graph.owner is not None:
        return f"`{graph.role}` of `{graph.owner.label}`"
    names = {"main": "the main graph", "function": f"function `{graph.name}`"}
    return names.get(graph.role, f"the training {graph.role} graph")


def graph_protos(context: Context) -> Mapping[Graph, Any]:
    """The `GraphProto` of each graph but function bodies, for faults that loading smooths over."""
    model = context.model
    protos = {model.graph: model.skeleton.graph}
    for entry, proto in zip(model.training, model.skeleton.training_info, strict=True):
        if proto.HasField("initialization"):
            protos[entry.initialization] = proto.initialization
        if proto.HasField("algorithm"):
            protos[entry.algorithm] = proto.algorithm
    for node in model.nodes:
        for attribute in node.proto.attribute if node.subgraphs else ():
            if isinstance(graph := node.attributes.get(attribute.name), Graph):
                protos[graph] = attribute.g
    return protos


def shapes_known_at_load(context: Context) -> Mapping[str, list[int | None]]:
    """The shapes that the runtime works out while it loads. It uses onnx's inference, which knows less."""
    from onnx import checker, shape_inference

    try:
        graphs = [shape_inference.infer_shapes(context.model.skeleton).graph]
    except (shape_inference.InferenceError, checker.ValidationError, ValueError):
        # Other rules say what is broken; the declarations are known in any case.
        graphs = [context.model.skeleton.graph]
    shapes: dict[str, list[int | None]] = {}
    for graph in graphs:
        graphs += [item.g for node in graph.node for item in node.attribute if item.HasField("g")]
        shapes.update((tensor.name, list(tensor.dims)) for tensor in graph.initializer)
        for info in (*graph.input, *graph.value_info, *graph.output):
            if info.type.tensor_type.HasField("shape"):
                dims = info.type.tensor_type.shape.dim
                shapes[info.name] = [dim.dim_value if dim.HasField("dim_value") else None for dim in dims]
    return shapes


def always_runs(step: Step) -> bool:
    return step.scope.guard is True and not step.scope.choices and not step.scope.in_training


def _loaded_graphs(context: Context) -> set[Graph]:
    loaded = set(context.model.graph.walk())
    pending = list(loaded) if context.model.functions else []
    while pending:
        for node in pending.pop().nodes:
            function = called_function(context, node)
            if function is not None and function.body not in loaded:
                graphs = list(function.body.walk())
                loaded.update(graphs)
                pending += graphs
    return loaded


def _interface_names(context: Context) -> Mapping[Graph, set[str]]:
    return {graph: {info.name for info in graph.inputs + graph.outputs} for graph in context.model.graphs}
