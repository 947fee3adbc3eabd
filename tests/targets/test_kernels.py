"""`missing-kernel`, in words and against real sessions."""

import numpy as np
import pytest

import onnxlint
from onnxlint.engine.examples import build_model

WHERE = "g (int16[2] x, bool[2] c) => (%s) { picked = Where(c, x, x) %s }"
IN_FUNCTION = """
    <ir_version: 10, opset_import: ["": 18, "local": 1]>
    g (float[N] x, int16[N] n, bool[N] c) => (float[N] y, int16[N] z) { y = local.Pick(c, x) z = %s }
    <domain: "local", opset_import: ["": 18]>
    Pick (c, v) => (picked) { picked = Where(c, v, v) }"""
DOUBLE_GELU = """
    g (double[N] x) => (double[N] y) <double root = {1.4142135623730951}, double one = {1}, double half = {0.5}> {
        scaled = Div(x, root) erf = Erf(scaled) sum = Add(erf, one) product = Mul(x, sum) y = Mul(product, half)
    }"""


def report_on(text, opset=18, weights=None, **arguments):
    return onnxlint.lint(
        build_model(text, opset=opset, weights=weights), select=["missing-kernel"], **arguments
    )


def severities(report):
    assert report.complete
    return [finding.severity for finding in report.findings]


@pytest.mark.parametrize(
    ("text", "opset", "expected"),
    [
        pytest.param(WHERE % ("int16[2] y", "y = Identity(x)"), 18, "error", id="dead"),
        pytest.param(WHERE % ("int64 y", "y = Size(picked)"), 18, "error", id="read by Size"),
        pytest.param(WHERE % ("int64[1] y", "y = Shape(picked)"), 18, "warning", id="read by Shape"),
        pytest.param(
            "g () => (int16[2] y) <bool[2] c = {1, 0}, int16[2] k = {1, 2}> { y = Where(c, k, k) }",
            18,
            "error",
            id="constant inputs",
        ),
        pytest.param(
            "g (float[2] x) => (float[2] y) { d = Dropout(x) y = Identity(d) }", 5, "warning", id="no-op"
        ),
        pytest.param("g (float[2] x) => (float[2] y) { y = Identity(x) }", 5, None, id="old kernel"),
        pytest.param("g (float16[2] x) => (float16[2] y) { y = Softplus(x) }", 5, "error", id="no Cast yet"),
        pytest.param("g (float16[2] x) => (float16[2] y) { y = Softplus(x) }", 7, None, id="widened"),
        pytest.param(
            "g () => (float16[2] y) { y = RandomNormal <dtype = 10, shape = [2]> () }",
            18,
            "error",
            id="nothing to widen",
        ),
        pytest.param("g (double[2] x) => (double[2] y) { y = Softsign(x) }", 18, None, id="inlined"),
        pytest.param("g (double[2] x) => (double[2] y) { y = Softsign(x) }", 17, "error", id="no body yet"),
        pytest.param("g (double[2] x) => (double[2] y) { y = Softsign(x) }", 22, "error", id="body lapsed"),
        pytest.param("g (double[2] x) => (double[2] y) { y = Gelu(x) }", 20, "error", id="body lacks Erf"),
        pytest.param(DOUBLE_GELU, 18, "error", id="fused form lacks one too"),
        pytest.param(IN_FUNCTION % "local.Pick(c, n)", 18, "error", id="second call of a function"),
        pytest.param(IN_FUNCTION % "Identity(n)", 18, None, id="function"),
    ],
)
def test_the_severity_says_what_the_cpu_provider_does(text, opset, expected):
    runtime = pytest.importorskip("onnxruntime")
    if not runtime.__version__.startswith("1.32."):
        pytest.skip("these cases were chosen for onnxruntime 1.32")
    from scripts.load_sessions import outcome

    assert severities(report_on(text, opset, target="cpu", runtime_version="1.32")) == [expected] * bool(
        expected
    )
    model = build_model(text, opset=opset).SerializeToString()
    errors = [outcome(model, "cpu", optimised, run=False)["error"] for optimised in (True, False)]
    loads = [error is None for error in errors]
    assert loads == {"error": [False, False], "warning": [True, False], None: [True, True]}[expected]


def test_one_type_is_one_finding_that_names_its_source():
    report = report_on(
        """
        g (float[1, 1, 8, 8] x) => (double[1, 1, 8, 8] y) {
            [widen] wide = Cast <to = 11> (x)
            [first] a = Conv(wide, w) [second] b = Conv(a, w) [third] y = Erf(b)
        }""",
        weights={"w": np.ones((1, 1, 1, 1))},
        target="cpu",
    )
    (finding,) = report.findings
    assert finding.message == "the CPU provider has no kernel for Conv and Erf on float64"
    assert finding.node == "first"
    assert "float64 comes from `widen` (Cast)" in finding.notes
    assert "2 more nodes: `second` and `third`" in finding.notes[-1]


def test_a_mix_of_types_is_spelled_out():
    report = report_on(
        """
        g (uint8[1, 1, 4, 4] x, float s, uint8 zu, int8 zi, int8[1, 1, 1, 1] w) => (int8[1, 1, 4, 4] y) {
            y = QLinearConv(x, s, zu, w, s, zi, s, zi)
        }"""
    )
    assert severities(report) == ["error"]
    assert report.findings[0].message.endswith("uint8 `x`, int8 `w` and int8 `y_zero_point`")


def test_an_older_release_is_checked_against_its_own_kernels():
    text = "g (double[N] x) => (double[N] y) { y = Cos(x) }"
    assert severities(report_on(text, target="cpu")) == []
    old = report_on(text, target="cpu", runtime_version="1.20")
    assert severities(old) == ["error"]
    assert "deploy onnxruntime 1." in old.findings[0].help
    assert old.skipped == ()


@pytest.mark.parametrize(("version", "severity"), [("1.15", "error"), ("1.99", "warning")])
def test_a_release_outside_the_table_is_listed_as_skipped(version, severity):
    report = report_on(WHERE % ("int16[2] picked", ""), runtime_version=version)
    assert [finding.severity for finding in report.findings] == [severity]
    assert any(f"kernels of onnxruntime {version} are not known" in item.reason for item in report.skipped)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("h = com.microsoft.Mystery(x) y = Erf(h)", id="type"),
        pytest.param("y = DepthToSpace <blocksize = 1099511627776> (x)", id="function body"),
    ],
)
def test_what_is_unknown_is_listed_as_skipped(body):
    report = report_on(f"g (bfloat16[] x) => (y) {{ {body} }}", 28)
    assert severities(report) == []
    assert "missing-kernel" in [item.check for item in report.skipped]


@pytest.mark.parametrize(
    ("text", "opset"),
    [
        pytest.param("g (int16[N] x) => (y) { y = Relu(x) }", 13, id="forbidden type"),
        pytest.param("g (int16[N] x) => (y) { y = Relu(x, x) }", 18, id="wrong arity"),
        pytest.param("g (double[N] x) => (y) { y = Gelu(x) }", 18, id="newer than its opset"),
        pytest.param("g (int16[N] x) => (y) { y = Relu(x) }", 22, id="opset newer than the runtime"),
        pytest.param("g (float[N] x, float[1] s) => (y) { y = Upsample(x, s) }", 18, id="deprecated"),
    ],
)
def test_faults_of_other_rules_are_left_to_them(text, opset):
    assert report_on(text, opset, runtime_version="1.20").findings == ()
