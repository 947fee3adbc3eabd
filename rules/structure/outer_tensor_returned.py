from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, fold_many

from .._breaches import describe, error_if
from .._frames import in_branch, in_loop


class OuterTensorReturned(Rule):
    """A branch or loop body returns a tensor of an enclosing graph directly.

    A subgraph may read outer tensors, but must define its own outputs. A branch that does nothing needs an
    `Identity` node; optimizers that remove every `Identity` break it. Put the node back, or switch that
    pass off.

    A loop body may return its own inputs and initializers.
    """

    name = "outer-tensor-returned"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(in_branch("", before="h = Relu(x)", returns="float[2] h"), at="h"),
        Example(in_branch("", returns="float[2] w"), weights={"w": (2,)}, at="w"),
        Example(in_loop("more = Identity(go)", returns="more, x"), at="x"),
    )
    passing = (
        Example(in_branch("a = Identity(h)", before="h = Relu(x)")),
        Example(in_loop("", returns="bool go, float[2] s")),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(
            self.finding(
                f"{describe(graph)} returns `{info.name}`, which belongs to an enclosing graph",
                graph.owner,
                key=f"`{info.name}`",
                tensor=info.name,
                help="pass the tensor through an Identity node inside the subgraph, and return that",
                severity=error_if(context.loader.loads(graph)),
            )
            for graph in context.model.graphs
            if graph.owner is not None
            for info in graph.outputs
            if graph.defining_graph(info.name) not in (None, graph)
        )
