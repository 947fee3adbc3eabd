from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Graph, Rule, Severity, Step

from .._frames import in_branch
from .._repeats import folded

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_BOTH = "g (float[2] x) => (float[2] y, float[2] z) {{ y = Relu(x) z = {} }}"


class ConstantOutput(Rule):
    """An output depends on none of the model's inputs.

    It is the same for every call. Usually the trace was cut, by `.numpy()`, `.data`, `.item()` or
    `torch.tensor(x)`, and the exporter stored the example's result; its `TracerWarning` names the line.
    Keep the computation in tensor operations. If the output is a table on purpose, such as anchors, ignore
    this rule for it.

    Random outputs and empty placeholders are left alone, and a model without any input is left to
    `no-inputs`.
    """

    name = "constant-output"
    category = "interface"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        Example(_BOTH.format("Softmax(w)"), weights={"w": (2,)}, at="z"),
        Example("g (float[2] x) => (float[2] w) { }", weights={"w": (2,)}, at="w"),
    )
    passing = (
        Example(_BOTH.format("RandomNormal<shape = [2]>()")),
        Example(_BOTH.format("Constant<value = float[0] {}>()")),
        Example(in_branch("a = Neg(x)", before="k = Constant<value = bool {1}>()").replace("If(c)", "If(k)")),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        graph = context.model.graph
        if not graph.required_inputs:
            return iter(())
        varying = _varying(context, graph)
        facts = context.inference.main.facts
        findings = (
            self.finding(
                f"output `{name}` depends on no input, so it is the same for every call",
                graph.producers.get(name),
                tensor=name,
                help="look for `.numpy()`, `.data`, `.item()` or `torch.tensor(x)` on the way to this output, "
                "which make the exporter store the example's result",
            )
            for name in dict.fromkeys(info.name for info in graph.outputs)
            if name not in varying and name in facts and facts[name].static_size != 0
        )
        return folded(findings)


def _varying(context: Context, graph: Graph) -> set[str]:
    """The tensors that depend on an input, on chance, or on something that the graph fails to define."""
    varying = {*(info.name for info in graph.required_inputs), *graph.captures}
    _spread(graph, varying)
    if any(info.name not in varying for info in graph.outputs):
        nodes = {(step.scope.path or (step.node,))[0] for step in context.steps() if _may_vary(step)}
        varying.update(name for node in nodes for name in node.outputs if name)
        _spread(graph, varying)
    return varying


def _spread(graph: Graph, names: set[str]) -> None:
    for node in graph.sorted_nodes:
        if not names.isdisjoint(node.reads):
            names.update(filter(None, node.outputs))


def _may_vary(step: Step) -> bool:
    node = step.node
    return node.op_type.startswith(_RANDOM) or (bool(node.domain) and not node.inputs and not step.function)
