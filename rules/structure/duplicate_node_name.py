from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, fold_many, grouped, quoted

from .._breaches import error_if
from .._frames import in_branch, in_function


class DuplicateNodeName(Rule):
    """Two nodes of one graph have the same name.

    `onnx.checker` accepts this, but onnxruntime refuses to load the model. It happens when models are
    merged without prefixes (`onnx.compose.add_prefix`), or when a converter that inserts nodes is run
    twice. Rename the nodes, or leave their names empty.

    Nodes in different graphs may share a name, and the runtime ignores the names of `Constant` nodes.
    """

    name = "duplicate-node-name"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example("g (float[2] x) => (float[2] y) { [act] h = Relu(x) [act] y = Tanh(h) }", at="act"),
        Example(in_branch("[act] h = Relu(x) [act] a = Tanh(h)"), at="act"),
        Example(in_function("[act] h = Relu(a) [act] b = Tanh(h)"), at="act"),
    )
    passing = (
        Example(in_branch("[act] a = Tanh(h)", before="[act] h = Relu(x)")),
        Example("g (float[2] x) => (float[2] y) { [n] k = Constant<value_float = 1.0>() [n] y = Add(x, k) }"),
        Example("g (float[2] x) => (float[2] y) { h = Relu(x) y = Tanh(h) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for graph in context.model.graphs:
            named = [node for node in graph.nodes if node.name and not context.loader.stores(node)]
            if len({node.name for node in named}) == len(named):
                continue
            for nodes in grouped(named, lambda node: node.name):
                if len(nodes) > 1:
                    yield self.finding(
                        f"{len(nodes):,} nodes are named `{nodes[0].name}`",
                        nodes[1],
                        key=f"{len(nodes)} `{nodes[0].name}`",
                        notes=[f"they produce {quoted(name for node in nodes for name in node.outputs[:1])}"],
                        help="give each node its own name; prefix the names of models before you merge them",
                        severity=error_if(context.loader.loads(graph)),
                    )
