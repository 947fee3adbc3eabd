import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from onnxlint.plugin import runtime_for


def model(body="y = Relu(x)", imports='"": 18', ir_version=9):
    header = f"<ir_version: {ir_version}, opset_import: [{imports}]>"
    return build_model(f"{header} g (float[2] x) => (float[2] y) {{ {body} }}")


def errors(proto, **arguments):
    return [item for item in onnxlint.lint(proto, **arguments).findings if item.severity == "error"]


def rules(proto, **arguments):
    return [item.rule for item in errors(proto, **arguments)]


@pytest.mark.parametrize(
    ("body", "imports", "rule"),
    [
        ("h = Gelu(x) y = Gelu(h)", '"": 17', "operator-newer-than-opset"),
        ("h = ReLU(x) y = ReLU(h)", '"": 18', "unknown-operator"),
        ("y = Affine(x)", '"": 18', "deprecated-operator"),
        ("h = my.Warp(x) y = my.Blur(h)", '"": 18, "my": 1', "unregistered-custom-operator"),
        ("y = Relu<future = 1>(x)", '"": 99', "unsupported-opset"),
        ("y = FutureOperator(x)", '"": 99', "unsupported-opset"),
        ("y = ReduceMean<axes = [0]>(x)", "", "missing-opset"),
    ],
)
def test_one_cause_is_one_error(body, imports, rule):
    assert rules(model(body, imports)) == [rule]


@pytest.mark.parametrize("version", [None, "1.20"])
def test_the_limits_are_those_of_the_target_release(version):
    runtime = runtime_for(version)
    opset, ir_version = runtime.max_opset, runtime.max_ir_version
    assert rules(model(imports=f'"": {opset}', ir_version=ir_version), runtime_version=version) == []
    assert rules(model(imports=f'"": {opset + 1}'), runtime_version=version) == ["unsupported-opset"]
    assert rules(model(ir_version=ir_version + 1), runtime_version=version) == ["unsupported-ir-version"]


def test_a_future_release_is_given_the_benefit_of_the_doubt():
    report = onnxlint.lint(model("y = Relu<future = 1>(x)", '"": 99', 99), runtime_version="9.0")
    assert report.findings == ()
    assert "operator-signatures" in [item.check for item in report.skipped]


def test_an_unused_import_that_is_too_new_can_be_removed():
    (finding,) = onnxlint.lint(model(imports='"": 18, "ai.onnx.ml": 99')).findings
    assert (finding.severity, finding.fix.arguments) == ("error", {"domains": ["ai.onnx.ml"]})


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        ("y = ReLU(x)", "`Relu`"),
        ("y = FastGelu(x)", "`com.microsoft`"),
        ("y = BatchedNMS_TRT(x)", "TensorRT"),
    ],
)
def test_an_unknown_operator_gets_a_hint(body, hint):
    (finding,) = errors(model(body))
    assert hint in finding.notes[0]


def test_a_custom_operator_stays_an_error_if_the_run_misses_it_too():
    assert "unregistered-custom-operator" in rules(model("y = my.Warp(x)", '"": 18, "my": 1'), run="cpu")
