from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity

from .._breaches import error_if, tolerance
from ._operators import Standing, uses

_UPSAMPLE = "g (float[2] x) => (float[4] y) <float[1] s = {2}> { y = Upsample(x, s) }"
_GROUP_NORM = """
    g (float[1, 2, 4] x, float[2] w) => (float[1, 2, 4] y) { y = GroupNormalization<num_groups = 2>(x, w, w) }"""
_SUCCESSORS = {
    "Affine": "Mul and Add",
    "Crop": "Slice",
    "DynamicSlice": "Slice",
    "GroupNormalization": "the GroupNormalization of opset 21, whose scale and bias are per channel",
    "ImageScaler": "Mul and Add",
    "Scale": "Mul",
    "Scatter": "ScatterElements",
    "TreeEnsembleClassifier": "TreeEnsemble, or import `ai.onnx.ml` at opset 3",
    "TreeEnsembleRegressor": "TreeEnsemble, or import `ai.onnx.ml` at opset 3",
    "Upsample": "Resize",
}


class DeprecatedOperator(Rule):
    """A node uses an operator that was withdrawn at or before the model's opset.

    `Upsample` gave way to `Resize` at opset 10, and `Scatter` to `ScatterElements` at 11. They remain when
    an old model's opset number is raised by hand. Export again, or upgrade the original with
    `onnx.version_converter`, which replaces them.

    At the opsets before their withdrawal they are fine. Where onnxruntime still runs one, as it does the
    `GroupNormalization` of opset 18, this is a warning.
    """

    name = "deprecated-operator"
    category = "opsets"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(_UPSAMPLE, opset=11, at="y"),
        Example("g (float[2] x, int64[2] i) => (float[2] y) { y = Scatter(x, i, x) }", at="y"),
        Example("g (float[2] x) => (float[2] y) { y = Affine(x) }", at="y"),
        Example(_GROUP_NORM, at="y", severity="warning"),
    )
    passing = (Example(_UPSAMPLE, opset=9), Example(_GROUP_NORM, opset=21))

    def check(self, context: Context) -> Iterator[Finding]:
        runtime = context.deployment.runtime
        for use in uses(context, Standing.DEPRECATED):
            registration = runtime.registration(use.domain, use.op_type, use.opset)
            refused = registration is None or registration.deprecated
            successor = _SUCCESSORS.get(use.op_type, "current operators")
            yield self.finding(
                f"`{use.operator}` is deprecated at opset {use.opset}",
                use.nodes[0],
                key=f"`{use.operator}` {use.opset}",
                notes=[*use.notes, *tolerance(refused)],
                help=f"export again, or replace it with {successor}",
                severity=error_if(refused and context.deployment.is_onnxruntime),
            )
