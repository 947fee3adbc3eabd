from collections.abc import Iterator
from functools import cache
from itertools import count

from onnxlint.plugin import (
    FEW,
    Context,
    Example,
    Finding,
    Graph,
    GraphRole,
    Node,
    Rule,
    Severity,
    fold_many,
    grouped,
    quoted,
)

from .._breaches import describe, error_if
from .._frames import in_branch, in_function
from ._wiring import likely_meant


class UndefinedTensor(Rule):
    """A node reads a tensor that no input, initializer or node defines.

    Exporters do not write this. It comes from editing a graph afterwards: a node or weight was removed, or
    a tensor was renamed where it is written but not where it is read. Connect the reader to the right
    tensor in the script that edits the model.

    A subgraph may read the tensors of the graphs around it, and an optional input may be left empty. A
    function sees only its own inputs; where it happens to work because the runtime inlines it, or where
    the runtime never looks, this is a warning.
    """

    name = "undefined-tensor"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example("g (float[2] x) => (float[2] y) { hidden = Relu(x) y = Neg(hiden) }", at="hiden"),
        Example(in_branch("a = Add(x, b)"), at="b"),
        Example(in_function("b = Add(a, bias)"), at="bias"),
        Example(in_function("b = Add(a, x)"), at="x", severity="warning"),
        Example(in_function("b = Add(a, bias)", call="y = Neg(x)"), at="bias", severity="warning"),
    )
    passing = (
        Example(in_branch("a = Neg(outer)", before="outer = Relu(x)")),
        Example("g (float[2] x, float high) => (float[2] y) { y = Clip(x, , high) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        @cache
        def homes() -> dict[str, Graph]:
            return {name: graph for graph in reversed(context.model.graphs) for name in graph.defined}

        reads: list[tuple[str, Node]] = [
            (name, node)
            for graph in context.model.graphs
            for name in graph.captures
            if graph.defining_graph(name) is None
            for node in graph.consumers.get(name, ())
            if name in node.inputs
        ]
        position = count()
        for (name, node), *others in grouped(reads, lambda read: (read[0], read[1].graph.root)):
            home = homes().get(name)
            if home is not None:
                notes = [f"{describe(home)} has a tensor of that name, but it is not visible from here"]
            else:
                notes = likely_meant(node.graph, name) if next(position) < FEW else []
            if others:
                notes.append(f"it is also read by {quoted(reader.label for _, reader in others)}")
            is_inlined_beside_it = (
                node.graph.root.role == GraphRole.FUNCTION
                and home is not None
                and home.root.role == GraphRole.MAIN
            )
            is_ignored = not others and context.loader.stores(node) and node.graph.owner is None
            yield self.finding(
                f"{node.op_type} reads `{name}`, which nothing defines",
                node,
                key=f"`{name}`",
                tensor=name,
                notes=notes,
                help="if the graph was edited, restore what produced the tensor, or rename its readers too",
                severity=error_if(
                    context.loader.loads(node.graph) and not is_inlined_beside_it and not is_ignored
                ),
            )
