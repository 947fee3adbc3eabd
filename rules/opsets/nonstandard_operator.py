from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, counted, quoted

from ._operators import Standing, uses

_LAYER_NORM = "g (float[2] x) => (float[2] y) { y = LayerNormalization(x, x) }"


class NonstandardOperator(Rule):
    """The model uses operators that only onnxruntime has.

    onnxruntime's optimizers and quantizers write fused operators of their own. The model is then tied to
    that runtime: TensorRT, OpenVINO and converters may refuse it, and `onnx.checker` rejects those that sit
    in the default domain. For other runtimes, keep the model from before the optimization.

    List `com.microsoft` in `custom-domains` if you rely on these operators.
    """

    name = "nonstandard-operator"
    category = "opsets"
    severity = Severity.INFO
    per_scenario = False
    failing = (
        Example("g (float[2] x) => (float[2] y) { y = com.microsoft.FastGelu(x) }", at="y"),
        Example(_LAYER_NORM, opset=13, at="y"),
    )
    passing = (
        Example(_LAYER_NORM, opset=17),
        Example(
            "g (float[2] x) => (float[2] y) { y = com.microsoft.FastGelu(x) }",
            lint={"custom_domains": ["com.microsoft"]},
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        found = [
            use for use in uses(context, Standing.NONSTANDARD) if use.domain not in context.custom_domains
        ]
        if not found:
            return
        disguised = [use for use in found if not use.domain]
        notes = [f"they make up {counted(sum(len(use.nodes) for use in found), 'node')}"] if found[1:] else []
        if disguised:
            names = quoted(use.op_type for use in disguised)
            notes.append(f"`onnx.checker` rejects {names}, which opset {disguised[0].opset} does not have")
        yield self.finding(
            f"the model uses onnxruntime's own {quoted(dict.fromkeys(use.operator for use in found))}",
            found[0].nodes[0],
            key=quoted(dict.fromkeys(use.operator for use in found)),
            notes=notes,
            help="for other runtimes, keep the model from before onnxruntime optimized or quantized it",
        )
