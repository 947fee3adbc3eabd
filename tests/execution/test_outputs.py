import numpy as np

from onnxlint import limits
from onnxlint.engine.examples import build_model
from tests.execution.running import is_clean, only, outline, run

ROOT = "g (float[n, 8] x) => (float[n, 8] y) { a = Identity(x) [root] b = Sqrt(a) c = Neg(b) y = Tanh(c) }"
NEGATIVE = {"x": -np.ones((1, 8), np.float32)}


def test_a_shape_that_only_a_run_shows_is_held_against_the_declared_one():
    report = run("g (float[n, 5] x) => (int64[2, 1] y) { [find] y = NonZero(x) }")
    assert outline(report) == [("unexpected-output-shape", "warning", "find")]
    assert only(report).message == "`y` is declared [2, 1], but comes out as [2, 10]"


def test_a_shape_that_a_made_up_parameter_sets_is_only_worth_knowing():
    text = "g (float[3, 1] x, int64[2] target) => (float[3, 4] y) { y = Expand(x, target) }"
    assert outline(run(text)) == [("unexpected-output-shape", "info", "y")]


def test_a_name_binds_an_output_axis_to_the_inputs():
    text = "g (float[n] x) => (float[n] y) { y = Concat<axis = 0>(x, x) }"
    assert outline(run(text)) == [("unexpected-output-shape", "info", "y")]


def test_a_name_for_the_sum_of_two_axes_is_no_contradiction():
    assert is_clean(
        run(
            "g (float[past] a, float[seq] b, float[total] c) => (float[total] y) { y = Concat<axis = 0>(a, b) }"
        )
    )


def test_a_shape_that_contradicts_inference(tmp_path):
    plugin = tmp_path / "wrong_inverse.py"
    plugin.write_text(
        "from onnxlint.plugin import operator\n\n"
        "@operator('Inverse', domain='com.microsoft')\n"
        "def inverse(op):\n    return (7, 7)\n"
    )
    report = run(
        "g (float[2, 2] x) => (float[a, b] y) { y = com.microsoft.Inverse(x) }",
        plugins=[plugin],
        feed={"x": np.eye(2, dtype=np.float32)},
    )
    assert only(report).message == "`y` is inferred [7, 7], but comes out as [2, 2]"
    assert only(report).severity == "warning"


def test_nan_from_real_inputs_is_an_error_at_the_first_node_that_produces_it():
    assert outline(run(ROOT, feed=NEGATIVE)) == [("non-finite-output", "error", "root")]


def test_tracing_goes_on_across_stretches(monkeypatch):
    monkeypatch.setattr(limits, "TRACED_BYTES", 1)
    assert outline(run(ROOT, feed=NEGATIVE)) == [("non-finite-output", "error", "root")]


def test_nan_that_plainer_values_avoid_is_only_worth_knowing():
    assert outline(run(ROOT)) == [("non-finite-output", "info", "root")]


def test_nan_that_the_source_framework_gives_too_is_meant():
    assert is_clean(run(ROOT, feed=NEGATIVE, expect={"y": np.full((1, 8), np.nan)}))


def test_nan_made_from_an_overflow_names_both_nodes():
    report = run("""
        g (float[n, 8] x) => (float[n, 8] y) {
            large = Constant<value_float = 1000.0>()
            shifted = Add(x, large)
            [grow] e = Exp(shifted)
            [ratio] y = Div(e, e)
        }
    """)
    assert outline(report) == [("non-finite-output", "warning", "ratio")]
    assert "`grow`" in only(report).notes[1] and "made up" in only(report).notes[2]


def test_inf_is_a_warning():
    text = "g (float[2] x) => (float[2] y) { [invert] t = Reciprocal(x) y = Neg(t) }"
    assert outline(run(text, feed={"x": [0, 1]})) == [("non-finite-output", "warning", "invert")]


def test_a_stored_nan_is_named():
    weights = {"w": np.array([1, np.nan], np.float32)}
    report = run(build_model("g (float[2] x) => (float[2] y) { [use] y = Mul(x, w) }", weights=weights))
    assert outline(report) == [("non-finite-output", "error", "use")]
    assert "`w` holds from the start" in only(report).message


def test_a_mask_of_minus_inf_is_left_alone():
    text = "g (float[2] x) => (float[2] masked, float[2] y) { masked = Add(x, w) y = Softmax(masked) }"
    assert is_clean(run(build_model(text, weights={"w": np.array([0, -np.inf], np.float32)})))
