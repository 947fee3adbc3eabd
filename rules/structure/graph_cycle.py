from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Graph, Node, Rule, Severity, fold_many

from .._breaches import error_if
from .._frames import in_branch, in_function
from ._wiring import repeated_names

_SHOWN_NODES = 8


class GraphCycle(Rule):
    """A node depends on its own output.

    No order of the nodes can compute such a graph. The usual cause is a script that inserts a node after a
    tensor and then redirects every reader of that tensor, the new node included. Leave the new node's own
    input as it was. Recurrence needs a `Loop`, a `Scan` or a state that the caller feeds back.

    Nodes that are merely listed out of order are left to `unsorted-graph`.
    """

    name = "graph-cycle"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example("g (float[2] x) => (float[2] y) { sum = Add(x, y) y = Tanh(sum) }", at="y"),
        Example("g (float[2] x) => (float[2] y) { y = Add(x, y) }", at="y"),
        Example(in_branch("a = Neg(later)", after="later = Relu(y)"), at="later"),
        Example(in_function("z = Add(a, b) b = Relu(z)"), at="b"),
    )
    passing = (
        Example("g (float[2] x) => (float[2] y) { y = Tanh(h) h = Relu(x) }"),
        Example("g (float[2] x) => (float[2] y) { x = Relu(x) y = Neg(x) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(
            self._finding(context, cycle) for graph in context.model.graphs for cycle in _cycles(graph)
        )

    def _finding(self, context: Context, cycle: list[Node]) -> Finding:
        node = cycle[0]
        name = next(name for name in node.reads if name and name in cycle[-1].outputs)
        labels = [f"`{member.label}`" for member in (*cycle, node)]
        if len(labels) > _SHOWN_NODES:
            labels[_SHOWN_NODES // 2 : -_SHOWN_NODES // 2] = ["..."]
        return self.finding(
            f"{node.op_type} reads `{name}`, which is computed from its own output",
            node,
            key=f"`{name}`",
            tensor=name,
            notes=[f"the cycle runs through {', '.join(labels)}"],
            help="connect this input to the tensor from before the cycle; recurrence needs a Loop or Scan",
            severity=error_if(context.loader.loads(node.graph)),
        )


def _cycles(graph: Graph) -> Iterator[list[Node]]:
    """Cycles that share no node. Each starts at its first node in the file and follows the data."""
    if len(graph.sorted_nodes) == len(graph.nodes):
        return
    stuck, repeated = set(graph.nodes) - set(graph.sorted_nodes), set(repeated_names(graph))

    def feeders(node: Node) -> Iterator[Node]:
        # A name with two definitions only looks like a cycle.
        names = (name for name in node.reads if name not in repeated)
        return (graph.producers[name] for name in names if graph.producers.get(name) in stuck)

    depths: dict[Node, int | None] = {}
    for start in graph.nodes:
        if start not in stuck or start in depths:
            continue
        path, depths[start], reported = [(start, feeders(start))], 0, 0
        while path:
            node = next(path[-1][1], None)
            if node is None:
                depths[path.pop()[0]] = None
                reported = min(reported, len(path))
            elif node not in depths:
                depths[node] = len(path)
                path.append((node, feeders(node)))
            elif (depth := depths[node]) is not None and depth >= reported:
                cycle, reported = [member for member, _ in reversed(path[depth:])], len(path)
                first = cycle.index(min(cycle, key=lambda member: member.index))
                yield cycle[first:] + cycle[:first]
