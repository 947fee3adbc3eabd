from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Node, Rule, Severity, fold_many

from .._breaches import error_if
from .._frames import in_function
from ._operators import domain_label

_RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"
_FUSED = "g (float[2] x) => (float[2] y) { y = com.microsoft.Gelu(x) }"
_HELP = "add the domain to `opset_import`, at the version that the nodes were written for"


class MissingOpset(Rule):
    """The model does not say which version of a domain its nodes are written for.

    The model needs an entry in `opset_import` for each domain that it uses, and so does each local
    function. Scripts lose these when they build a new model around an old graph: pass
    `opset_imports=old.opset_import` to `onnx.helper.make_model`. For a custom operator, pass
    `custom_opsets` to `torch.onnx.export`.

    For a domain that onnxruntime knows, it falls back on its newest version, whose operators may mean
    something else. That is a warning.
    """

    name = "missing-opset"
    category = "opsets"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(f"<ir_version: 10> {_RELU}", at=Example.MODEL),
        Example(f'<ir_version: 10, opset_import: ["": 18]> {_FUSED}', at="y", severity="warning"),
        Example(in_function("b = Relu(a)").replace(', "local": 1', ""), at="y"),
        Example(in_function("b = com.microsoft.Gelu(a)"), at="b"),
    )
    passing = (
        Example(f'<ir_version: 10, opset_import: ["ai.onnx": 18]> {_RELU}'),
        Example(in_function("b = com.microsoft.Gelu(a)", imports='"com.microsoft": 1')),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        if not context.model.opsets:
            yield self.finding(
                "the model imports no opset",
                key="no opset",
                help="pass `opset_imports` to `onnx.helper.make_model`, with the opset of the original export",
            )
        else:
            yield from fold_many(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        model = context.model
        in_model: dict[str, Node] = {}
        for function in model.functions:
            nodes = [node for graph in function.body.walk() for node in graph.nodes]
            for domain, node in {
                n.domain: n for n in reversed(nodes) if n.domain not in function.opsets
            }.items():
                message = f"function `{function.name}` uses `{domain_label(domain)}`, but does not import it"
                yield self.finding(
                    message, node, key=f"`{function.name}` `{domain_label(domain)}`", help=_HELP
                )
        for node in model.nodes:
            if node.domain in model.opsets or not context.loader.loads(node.graph):
                continue
            if context.model.function_run_by(node):
                in_model[node.domain] = node
            elif node.graph.root is model.graph:
                in_model.setdefault(node.domain, node)
        for domain, node in in_model.items():
            refused = context.model.function_run_by(node) is not None
            yield self.finding(
                f"the model uses `{domain_label(domain)}`, but does not import it",
                node,
                key=f"`{domain_label(domain)}`",
                notes=[]
                if refused
                else ["onnxruntime assumes the newest version that it has; other tools refuse"],
                help=_HELP,
                severity=error_if(refused),
            )
