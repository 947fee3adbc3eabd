from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Fix, Rule, Severity, counted, fold_many

from .._breaches import describe, error_if, tolerance
from .._frames import in_branch, in_function
from ._wiring import repeated_names


class UnsortedGraph(Rule):
    """A node is listed before the node that produces its input.

    ONNX demands that producers come first. Scripts that append nodes to a finished graph, such as float16
    converters with their Casts, often forget that. Sort the nodes before saving: `graph.toposort()` in
    graphsurgeon, or `onnxlint fix`.

    onnxruntime sorts the main graph itself, so there it is a warning. It refuses an unsorted subgraph or
    function.
    """

    name = "unsorted-graph"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(in_branch("a = Tanh(h) h = Relu(x)"), at="h"),
        Example(in_function("b = Tanh(h) h = Relu(a)"), at="h"),
        Example("g (float[2] x) => (float[2] y) { y = Tanh(h) h = Relu(x) }", at="h", severity="warning"),
        Example(in_branch("a = Tanh(h)", after="h = Relu(x)"), at="h", severity="warning"),
    )
    passing = (
        Example(in_branch("h = Relu(x) a = Tanh(h)")),
        Example("g (float[2] x) => (float[2] y) { sum = Add(x, y) y = Tanh(sum) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(self._findings(context), few=1)

    def _findings(self, context: Context) -> Iterator[Finding]:
        for graph in context.model.graphs:
            has_cycle = len(graph.sorted_nodes) < len(graph.nodes)
            if has_cycle or graph.sorted_nodes == graph.nodes or repeated_names(graph):
                continue
            producers = graph.producers
            early = {
                node: name
                for node in graph.nodes
                for name in node.reads
                if name in producers and producers[name].index > node.index
            }
            node, name = next(iter(early.items()))
            refused = graph is not context.model.graph and context.loader.loads(graph)
            yield self.finding(
                f"{node.op_type} reads `{name}` before node `{producers[name].label}` produces it",
                node,
                key=f"`{name}`",
                tensor=name,
                notes=[
                    f"{describe(graph)} lists {counted(len(early), 'node')} too early",
                    *tolerance(refused),
                ],
                help="sort the nodes topologically after editing the graph",
                severity=error_if(refused),
                fix=Fix("sort-nodes", "sort the nodes", safe=True),
            )
