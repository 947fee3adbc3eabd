from collections.abc import Iterator, Sequence

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    Graph,
    GraphRole,
    Node,
    Rule,
    Severity,
    Tensor,
    ValueInfo,
    fold_many,
    listed,
)

from .._breaches import error_if
from .._frames import in_branch, in_function
from ._wiring import repeated_names

Definition = ValueInfo | Tensor | Node

_TWO_CONSTANTS = "k = Constant<value_float = 1.0>() k = Constant<value_float = 2.0>()"


class DuplicateTensor(Rule):
    """Two definitions in one graph give a tensor the same name.

    Tensors are connected by name and written once, so a reader cannot tell which definition is meant. It
    happens when two models are merged without prefixes (`onnx.compose.add_prefix`), when an inserted node
    reuses the name of its input, and when `input_names` or `output_names` clash with an inner name. Give
    each definition a name of its own.

    onnxruntime silently picks one of two constants in the main graph, which makes that case a warning. An
    initializer may share its name with an input: it is then that input's default value.
    """

    name = "duplicate-tensor"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example("g (float[2] x) => (float[2] y) { h = Relu(x) h = Neg(h) y = Abs(h) }", at="h"),
        Example("g (float[2] x) => (float[2] y) { x = Relu(x) y = Neg(x) }", at="x"),
        Example("g (float[2] x, float[2] x) => (float[2] y) { y = Neg(x) }", at="x"),
        Example(
            f"g (float[2] x) => (float[2] y) {{ {_TWO_CONSTANTS} y = Add(x, k) }}", at="k", severity="warning"
        ),
        Example(in_branch(f"{_TWO_CONSTANTS} a = Add(x, k)"), at="k"),
        Example(in_function("b = Neg(a) b = Relu(a)"), at="b"),
    )
    passing = (
        Example("g (float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", weights={"w": (2,)}),
        Example(in_branch("b = Relu(x)", returns="float[2] b")),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(finding for graph in context.model.graphs for finding in self._in(context, graph))

    def _in(self, context: Context, graph: Graph) -> Iterator[Finding]:
        definitions: dict[str, list[Definition]] = {name: [] for name in repeated_names(graph)}
        if not definitions:
            return
        named: list[tuple[str, Definition]] = [(info.name, info) for info in graph.inputs]
        named += [(tensor.name, tensor) for tensor in graph.tensors]
        named += [(name, node) for node in graph.nodes for name in node.outputs]
        for name, definition in named:
            if name in definitions:
                definitions[name].append(definition)
        for name, found in definitions.items():
            refused = context.loader.loads(graph) and not _is_tolerated(context, graph, found)
            notes = [f"it is defined by {listed([_describe(item) for item in found])}"]
            if context.loader.loads(graph) and not refused:
                notes.append("onnxruntime silently uses one of them, and stricter tools refuse the model")
            yield self.finding(
                f"`{name}` is defined {'twice' if len(found) == 2 else f'{len(found)} times'}",
                found[-1] if isinstance(found[-1], Node) else graph.owner,
                key=f"`{name}` {len(found)}" if len(found) > 2 else f"`{name}`",
                tensor=name,
                notes=notes,
                help="give each definition its own name; prefix the names of models before you merge them",
                severity=error_if(refused),
            )


def _is_tolerated(context: Context, graph: Graph, definitions: Sequence[Definition]) -> bool:
    inputs = sum(isinstance(item, ValueInfo) for item in definitions)
    if graph.role == GraphRole.FUNCTION and graph.owner is None:
        return inputs == len(definitions)
    is_computed = any(isinstance(item, Node) and not context.loader.stores(item) for item in definitions)
    return graph.owner is None and inputs < 2 and not is_computed


def _describe(definition: Definition) -> str:
    if isinstance(definition, Node):
        return f"node `{definition.label}` ({definition.op_type})"
    return "an initializer" if isinstance(definition, Tensor) else "an input"
