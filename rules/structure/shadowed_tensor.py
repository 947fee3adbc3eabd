from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Graph, GraphRole, Node, Rule, Severity, fold_many

from .._breaches import describe, error_if
from .._frames import in_branch, in_loop


class ShadowedTensor(Rule):
    """A node in a subgraph writes a name that an enclosing graph has already defined.

    The tensors of the enclosing graphs are visible inside a branch or loop body, so the name would have two
    meanings. This happens when separately exported models are put into the branches of an `If`. Prefix the
    names inside each subgraph (`onnx.compose.add_prefix_graph`).

    It is a warning where onnxruntime may happen to reach the subgraph first. Two branches may use the same
    names, a body's inputs may repeat outer names, and so may tensors that the outer graph defines only
    after the subgraph, such as the outputs of the `If` itself.
    """

    name = "shadowed-tensor"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(in_branch("h = Neg(x) a = Tanh(h)", before="h = Relu(x)"), at="h"),
        Example(in_branch("w = Neg(x) a = Tanh(w)"), weights={"w": (2,)}, at="w"),
        Example(in_branch("k = Neg(x) a = Tanh(k)", after="k = Constant<value_int = 1>()"), at="k"),
        Example(in_loop("more = Identity(go) x = Neg(s) r = Relu(x)"), at="x"),
        Example(
            in_branch("h = Neg(x) a = Tanh(h)", before="p = Abs(x) h = Relu(p)"), at="h", severity="warning"
        ),
    )
    passing = (
        Example(in_branch("y = Relu(x)", returns="float[2] y")),
        Example(in_branch("h = Neg(x) a = Tanh(h)", after="h = Relu(y)")),
        Example(in_loop("more = Identity(go) r = Relu(x)", takes="int64 i, bool go, float[2] x")),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        upstream: dict[Node, frozenset[str]] = {}
        for graph in context.model.graphs:
            for owner in graph.owners():
                outer = owner.graph
                for name in sorted(outer.defined.intersection(graph.producers)):
                    producer = outer.producers.get(name)
                    is_listed_first = producer is None or producer.index < owner.index
                    # A function's inputs are renamed when it is inlined.
                    is_certain = (
                        _comes_first(context, producer, owner, upstream)
                        if producer
                        else outer.role != GraphRole.FUNCTION
                    )
                    if is_listed_first or is_certain:
                        refused = is_certain and context.loader.loads(graph)
                        yield self.finding(
                            f"`{name}` is defined both in {describe(graph)} and outside it",
                            graph.producers[name],
                            key=f"`{name}`",
                            tensor=name,
                            notes=[f"{describe(outer)} {_definition(outer, name)}"],
                            help="rename the tensor inside the subgraph, for example with a prefix",
                            severity=error_if(refused),
                        )


def _comes_first(context: Context, producer: Node, owner: Node, upstream: dict[Node, frozenset[str]]) -> bool:
    """Whether the runtime is sure to meet the producer before the node that holds the subgraph."""
    graph = owner.graph
    if context.loader.stores(producer):
        return graph.owner is None or producer.index < owner.index
    if producer.index >= owner.index and graph.sorted_nodes is graph.nodes:
        return False
    # Subgraphs are checked in file order; the main graph begins with the nodes that wait for no other.
    waits = graph.role == GraphRole.FUNCTION or any(name in graph.producers for name in producer.reads)
    if producer.index < owner.index and (graph.owner is not None or not waits):
        return True
    if owner not in upstream:
        upstream[owner] = graph.upstream(filter(None, owner.reads))
        context.spend(len(upstream[owner]))
    return not upstream[owner].isdisjoint(producer.outputs)


def _definition(graph: Graph, name: str) -> str:
    if name in graph.producers:
        return f"computes it in node `{graph.producers[name].label}`"
    return "has it as an initializer" if name in graph.initializers else "has it as an input"
