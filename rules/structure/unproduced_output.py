from collections.abc import Iterator

from onnxlint.plugin import FEW, Context, Example, Finding, GraphRole, Rule, Severity, fold_many

from .._breaches import describe, error_if
from .._frames import in_branch, in_function
from ._wiring import likely_meant


class UnproducedOutput(Rule):
    """A graph lists an output that nothing produces.

    This usually follows from renaming an output in `graph.output` alone, or from cutting off the last
    nodes. Give the node that computes the result the same output name. To name outputs, prefer the
    exporter's own option, such as `output_names` of `torch.onnx.export`.

    A graph may return one of its inputs or initializers as it is.
    """

    name = "unproduced-output"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example("g (float[2] x) => (float[2] logits) { output_0 = Relu(x) }", at="logits"),
        Example(in_branch("z = Relu(x)"), at="a"),
        Example(in_function("z = Relu(a)"), at="b"),
    )
    passing = (
        Example("g (float[2] x) => (float[2] x) { }"),
        Example("g (float[2] x) => (float[2] w) { }", weights={"w": (2,)}),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        missing = [
            (graph, info.name)
            for graph in context.model.graphs
            for info in graph.outputs
            if graph.defining_graph(info.name) is None
        ]
        return fold_many(
            self.finding(
                f"nothing produces output `{name}` of {describe(graph)}",
                graph.owner,
                key=f"`{name}`",
                tensor=name,
                notes=likely_meant(graph, name) if position < FEW else (),
                help="give the node that computes the result this output name, or remove the output",
                severity=error_if(graph.role == GraphRole.FUNCTION or context.loader.loads(graph)),
            )
            for position, (graph, name) in enumerate(missing)
        )
