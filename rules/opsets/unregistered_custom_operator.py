from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, counted, fold_many, grouped, quoted

from .._frames import in_function
from ._operators import Standing, uses

_CUSTOM = """
    <ir_version: 10, opset_import: ["": 18, "my.ops": 1]>
    g (float[2] x) => (float[2] y) { y = my.ops.Warp(x) }"""
_PROVIDERS = {
    "ai.onnx.contrib": "the onnxruntime-extensions package",
    "com.microsoft.extensions": "the onnxruntime-extensions package",
    "mmcv": "the operator library of MMCV",
    "mmdeploy": "the operator library of MMDeploy",
    "trt.plugins": "TensorRT",
}


class UnregisteredCustomOperator(Rule):
    """A node belongs to a domain that onnxruntime does not know.

    The model loads only in a session that has registered a library with these operators
    (`SessionOptions.register_custom_ops_library`). If you deploy such a library, list its domain in
    `custom-domains`, and this rule leaves it alone. Otherwise, export the layer with standard operators; if
    the domain is that of the exporter's own functions, a script has dropped `model.functions`.

    Under `--run` the session decides, with the libraries given by `--custom-op-library`. Local functions and
    onnxruntime's own domains need no library.
    """

    name = "unregistered-custom-operator"
    category = "opsets"
    severity = Severity.ERROR
    per_scenario = False
    failing = (Example(_CUSTOM, at="y"), Example(_CUSTOM, lint={"custom_domains": ["other.ops"]}, at="y"))
    passing = (
        Example(_CUSTOM, lint={"custom_domains": ["my.ops"]}),
        Example(in_function("b = Relu(a)")),
        Example("g (float[2] x) => (float[2] y) { y = com.microsoft.Gelu(x) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        findings = []
        for alike in grouped(uses(context, Standing.CUSTOM), lambda use: use.domain):
            domain, count = alike[0].domain, sum(len(use.nodes) for use in alike)
            notes = [f"{counted(count, 'node')} use this domain"] if count > 1 else []
            notes += [f"it comes with {_PROVIDERS[domain]}"] if domain in _PROVIDERS else []
            findings.append(
                self.finding(
                    f"onnxruntime cannot load {quoted(use.op_type for use in alike)} of the custom domain "
                    f"`{domain}` without a library",
                    alike[0].nodes[0],
                    key=f"{quoted(use.op_type for use in alike)} `{domain}`",
                    notes=notes,
                    help="if you deploy a library for it, add the domain to `custom-domains`; "
                    "otherwise export the layer with standard operators",
                )
            )
        return fold_many(findings)
