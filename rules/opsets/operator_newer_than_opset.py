from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, fold_many

from .._frames import in_branch, in_function
from ._operators import Standing, first_opset, uses


class OperatorNewerThanOpset(Rule):
    """A node uses an operator that did not exist yet at the model's opset.

    This happens when the opset number is lowered by hand to please an older runtime, or when a custom
    symbolic function or a fusion script writes a recent operator. Export at an opset that has it. If you
    need the older opset, export at that one, so that the exporter spells the operator out.

    onnxruntime has its own early versions of a few operators, such as `LayerNormalization` before opset
    17. Those are left to `nonstandard-operator`.
    """

    name = "operator-newer-than-opset"
    category = "opsets"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example("g (float[2] x) => (float[2] y) { y = Gelu(x) }", opset=17, at="y"),
        Example(in_branch("a = HardSwish(x)"), opset=13, at="a"),
        Example(in_function("b = Gelu(a)"), at="b"),
    )
    passing = (
        Example("g (float[2] x) => (float[2] y) { y = Gelu(x) }", opset=20),
        Example("g (float[2] x) => (float[2] y) { y = LayerNormalization(x, x) }", opset=13),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        findings = []
        for use in uses(context, Standing.NEWER):
            first = first_opset(use.domain, use.op_type)
            findings.append(
                self.finding(
                    f"`{use.operator}` exists from opset {first} on, but the model has opset {use.opset}",
                    use.nodes[0],
                    key=f"`{use.operator}` {use.opset}",
                    notes=use.notes,
                    help="export at an opset that has the operator; for an older one, let the exporter "
                    "target it, since changing the number alone does not rewrite the nodes",
                )
            )
        return fold_many(findings)
