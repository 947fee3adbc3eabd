import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from onnxlint.errors import UsageError
from tests.command_line import GALLERY
from tests.command_line import onnxlint as command
from tests.targets.tensorrt_cases import CASES, graph
from tests.versions import needs

NEWEST = needs("onnx", "1.18", "it has opset 23")


def lint(text, opset=18, **arguments):
    return onnxlint.lint(build_model(text, opset=opset), **{"target": "tensorrt", **arguments})


def loud(report):
    assert report.complete, str(report)
    return [(item.rule, str(item.severity)) for item in report.findings if item.severity != "info"]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=NEWEST if case.opset > 22 else ()) for name, case in CASES.items()]
)
def test_each_limit_and_its_near_misses(name):
    case = CASES[name]
    found = loud(onnxlint.lint(case.model(), target="tensorrt"))
    said = {
        (rule, severity) for rule, severity in found if severity == "error" or rule.startswith("tensorrt")
    }
    assert said == ({(case.rule, case.severity)} if case.rule else set())


def test_other_targets_hear_nothing_of_tensorrt():
    for name in ("determinant", "fed axes", "asymmetric uint8", "sort of a long axis", "nine axes"):
        report = onnxlint.lint(CASES[name].model(), target="cpu")
        assert not [item for item in report.findings if item.rule.startswith("tensorrt")]


RELU = graph("float[2] x", "y = Relu(x)")
ONNXRUNTIMES_LIMITS = {
    "missing-kernel": graph("bool[2] x", "y = Where(x, x, x)", returns="bool[2] y"),
    "kernel-limit": graph(
        "float[1, 4, 8, 8] x", 'y = Resize<mode = "linear">(x, , s)', "float[4] s = {1, 2, 2, 2}"
    ),
    "unsupported-ir-version": f'<ir_version: 99, opset_import: ["": 18]> {RELU}',
    "unsupported-opset": f'<ir_version: 10, opset_import: ["": 18, "com.microsoft": 2]> {RELU}',
}


@pytest.mark.parametrize("rule", ONNXRUNTIMES_LIMITS)
def test_the_limits_of_onnxruntime_do_not_apply(rule):
    assert (rule, "error") in loud(lint(ONNXRUNTIMES_LIMITS[rule], target="cpu"))
    assert loud(lint(ONNXRUNTIMES_LIMITS[rule])) == []


def test_faults_against_the_specification_still_count():
    assert loud(lint(graph("float[2, 3] x", "y = MatMul(x, x)"))) == [("matmul-inner-mismatch", "error")]
    malformed = graph("float[1, 1, 4, 4] x", "y = MaxPool<kernel_shape = [2, 2], dilations = 2>(x)")
    assert loud(lint(malformed)) == [("attribute-type-mismatch", "error")]
    assert ("dynamic-axis-pinned", "error") in loud(
        onnxlint.lint(GALLERY / "faulty" / "baked_batch.onnx", target="tensorrt")
    )


def test_axes_of_one_name_that_must_differ_are_an_error_only_here():
    text = graph(
        "float[1, seq] x, float[1, seq] mask", "two = Concat<axis = 1>(x, x) y = Concat<axis = 0>(two, mask)"
    )
    assert loud(lint(text, target="cpu")) == [("concat-mismatch", "warning")]
    assert loud(lint(text)) == [("concat-mismatch", "error")]


def test_a_sort_limits_its_dynamic_axis():
    text = graph("float[n] x", "k = Shape(x) y, i = TopK(x, k)")
    assert lint(text).contracts[""]["axes"]["n"]["maximum"] == 3840
    assert lint(text, dims={"n": (1, 3840)}).ok
    assert not lint(text, dims={"n": (1, 3841)}).ok


def test_a_value_given_for_an_input_does_not_make_it_a_constant():
    report = onnxlint.lint(CASES["fed axes"].model(), target="tensorrt", values={"axes": [0]})
    assert loud(report) == [("tensorrt-computed-input", "error")]


def test_a_depth_that_is_fed_builds_only_where_the_profile_pins_it():
    text = graph("int64[n] x, int64 depth", "y = OneHot(x, depth, v)", "float[2] v = {0, 1}")
    assert loud(lint(text)) == [("tensorrt-computed-input", "error")]
    assert loud(lint(text, values={"depth": 3})) == [("tensorrt-computed-input", "warning")]


def test_a_float16_layer_norm_is_not_excused_by_onnxruntimes_fusion():
    text = graph(
        "float16[n, 8] x",
        "m = ReduceMean(x, last) c = Sub(x, m) q = Mul(c, c) v = ReduceMean(q, last) r = Sqrt(v) y = Div(c, r)",
        "int64[1] last = {-1}",
        "float16[n, 8] y",
    )
    assert ("float16-norm-overflow", "warning") not in loud(lint(text, target="cuda"))
    assert ("float16-norm-overflow", "warning") in loud(lint(text))


def test_the_configuration_names_the_target_beside_another_deployments_runtime(tmp_path):
    (tmp_path / "onnxlint.toml").write_text('target = "tensorrt"\nruntime-version = "1.18"\n')
    report = onnxlint.lint(CASES["determinant"].model(), config=tmp_path / "onnxlint.toml")
    assert loud(report) == [("tensorrt-unsupported-operator", "error")]


def test_requests_that_would_check_nothing_are_refused():
    with pytest.raises(UsageError, match="names an onnxruntime"):
        lint(RELU, runtime_version="10.3")
    with pytest.raises(UsageError, match="--target tensorrt"):
        lint(RELU, target=None, select=["tensorrt"])


def test_its_facts_are_imported_only_when_it_is_chosen(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    model = GALLERY / "healthy" / "classifier.onnx"
    assert "onnxlint.targets.tensorrt" not in command(model).stderr
    assert "onnxlint.targets.tensorrt" in command(model, "--target", "tensorrt").stderr
