from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Node, Rule, Severity, fold_many, grouped

from ._operators import Standing, uses

_HEADER = '<ir_version: 10, opset_import: ["": 18, "org.pytorch.aten": 1]>'
_FALLBACK = (
    f'{_HEADER} g (float[2] x) => (float[2] y) {{ y = org.pytorch.aten.ATen<operator = "erfinv">(x) }}'
)


class AtenOperator(Rule):
    """A PyTorch operator was left in the model untranslated.

    With `operator_export_type=ONNX_ATEN_FALLBACK` or `ONNX_FALLTHROUGH`, the exporter hides that it has no
    translation and writes a node that only PyTorch can run. Remove that argument to see the exporter's own
    error. Then try a newer opset or the dynamo exporter, rewrite the step with supported operators, or
    supply a translation.

    If your runtime does provide these nodes, list their domain in `custom-domains`.
    """

    name = "aten-operator"
    category = "opsets"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(_FALLBACK, at="y"),
        Example('g (float[2] x) => (float[2] y) { y = ATen<operator = "erfinv">(x) }', at="y"),
        Example(_FALLBACK.replace("org.pytorch.aten", "aten").replace("ATen", "erfinv"), at="y"),
    )
    passing = (Example(_FALLBACK, lint={"custom_domains": ["org.pytorch.aten"]}),)

    def check(self, context: Context) -> Iterator[Finding]:
        nodes = [node for use in uses(context, Standing.ATEN) for node in use.nodes]
        return fold_many(
            self.finding(
                f"PyTorch's `{_pytorch_name(alike[0])}` was not translated to ONNX, so the runtime cannot run it",
                alike[0],
                key=f"`{_pytorch_name(alike[0])}`",
                notes=[f"{len(alike):,} nodes use it"] if len(alike) > 1 else [],
                help="export without `operator_export_type`, at a newer opset or with `dynamo=True`; "
                "failing that, rewrite the step with supported operators",
            )
            for alike in grouped(nodes, _pytorch_name)
        )


def _pytorch_name(node: Node) -> str:
    name = node.attributes.get("operator") or node.attributes.get("func_name")
    return name if isinstance(name, str) else node.op_type
