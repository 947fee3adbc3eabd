import json

import numpy as np
import onnx
import pytest

import onnxlint
from onnxlint.api import analyse
from onnxlint.config.settings import Settings
from onnxlint.engine.examples import build_model
from onnxlint.errors import UsageError
from onnxlint.execution.execution import execute
from onnxlint.execution.options import RunOptions
from tests.execution.running import RELU, is_clean, only, outline, reasons, run
from tests.versions import needs

CASTS_WHEN_RUN = needs("onnxruntime", "1.32", "older ones may fail at the constant Cast while they load")
# Inference cannot know that a string is no number.
BAD_CAST = """
g (float[{size}] x) => (float[{size}] y) {{
    word = Constant<value = string[1] {{"seven"}}>()
    {name} number = Cast<to = 1>(word)
    y = Add(x, number)
}}
"""
PINNED = """
g (float[batch, 4] x) => (float[1, 2, 2] y) {
    target = Constant<value_ints = [1, 2, 2]>()
    [fold] y = Reshape(x, target)
}
"""
SKIP_CONNECTION = """
g (float[batch, 1, height, width] x) => (float[batch, 2, height, width] y) {
    small = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(x)
    scales = Constant<value_floats = [1.0, 1.0, 4.0, 4.0]>()
    large = Resize(small, "", scales)
    y = Concat<axis = 1>(x, large)
}
"""
SWITCHED = """
g (float[2] x, bool flag) => (float[2] y) {
    y = If(flag) <
        then_branch = a () => (float[2] p) {
            word = Constant<value = string[1] {"seven"}>()
            [parse] number = Cast<to = 1>(word)
            p = Add(x, number)
        },
        else_branch = b () => (float[2] q) { q = Neg(x) }
    >
}
"""


def shapes_run(report, name="x"):
    return [tuple(entry["shapes"][name]) for entry in report.runs[0]["runs"]]


@needs("onnxruntime", "1.24", "older ones do not tell where they place nodes")
def test_the_report_says_what_ran():
    report = run(RELU)
    entry = json.loads(json.dumps(report.to_dict()))["runs"][0]
    assert is_clean(report)
    assert (entry["provider"], entry["nodes"]) == ("cpu", {"cpu": 1})
    assert f"ran on the CPU with onnxruntime {entry['runtime_version']}: 1 node on the CPU" in str(report)
    assert entry["runtime_version"][0].isdigit()
    assert "`x` [3, 4]" in str(report)


def test_sizes_are_typical_odd_and_smallest():
    report = run("g (float[batch, seq] x) => (float[batch, seq] y) { y = Relu(x) }")
    assert shapes_run(report) == [(2, 16), (3, 11), (1, 1)]


def test_sizes_come_from_the_contract():
    report = run(SKIP_CONNECTION)
    assert is_clean(report)
    assert shapes_run(report) == [(2, 1, 64, 64), (3, 1, 40, 40), (1, 1, 4, 4)]


def test_sizes_stay_within_what_the_user_named():
    text = "g (float[batch, seq] x) => (float[batch, seq] y) { y = Relu(x) }"
    assert shapes_run(run(text, dims={"batch": 5, "seq": (0, 12)})) == [(5, 12), (5, 11), (5, 0)]


def test_each_scenario_is_run():
    report = run(RELU, scenarios={"one": {"dims": {"batch": 1}}, "many": {"dims": {"batch": 9}}})
    assert [entry["runs"][0]["shapes"]["x"] for entry in report.runs] == [[1, 4], [9, 4]]


@CASTS_WHEN_RUN
def test_both_sides_of_a_boolean_input_are_run():
    report = run(SWITCHED)
    assert [(entry["values"], entry["completed"]) for entry in report.runs[0]["runs"]] == [
        ({"flag": False}, True),
        ({"flag": True}, False),
    ]
    assert outline(report) == [("run-failure", "warning", "parse")]
    assert only(report).witness_values == {"flag": True}
    assert only(report).confirmed


@CASTS_WHEN_RUN
def test_a_given_value_picks_the_side():
    assert is_clean(run(SWITCHED, values={"flag": False}))
    assert outline(run(SWITCHED, values={"flag": True})) == [("run-failure", "error", "parse")]


@pytest.mark.parametrize(("name", "size", "blamed"), [("[parse]", "2", "parse"), ("", "n", "number")])
@CASTS_WHEN_RUN
def test_a_failure_is_an_error_at_its_node_named_or_not(name, size, blamed):
    report = run(BAD_CAST.format(name=name, size=size))
    assert outline(report) == [("run-failure", "error", blamed)]
    assert not report.ok and report.complete


@CASTS_WHEN_RUN
def test_a_failure_inside_a_function_is_placed_there():
    report = run("""
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[2] x) => (float[2] y) { [call] y = local.F(x) }
        <domain: "local", opset_import: ["": 18]>
        F (a) => (b) {
            word = Constant<value = string[1] {"seven"}>()
            number = Cast<to = 1>(word)
            b = Add(a, number)
        }
    """)
    assert only(report).place.op_type == "Cast"
    assert only(report).place.path == ("`call` (function F)",)


def test_a_load_failure_names_the_node_and_the_remedy():
    report = run("""
        <ir_version: 10, opset_import: ["": 18, "acme": 1]>
        g (float[2] x) => (float[2] y) { t = Relu(x) [mine] y = acme.Warp(t) }
    """)
    assert outline(report) == [("load-failure", "error", "mine")]
    assert "--custom-op-library" in only(report).help
    assert "did not load" in str(report)


def test_a_static_error_is_not_repeated():
    text = "g (float[n, 3] a, float[n, 4] b) => (float[n, 4] y) { [sum] y = Add(a, b) }"
    found = outline(run(text, select=["shapes", "runtime"]))
    assert [item for item in found if item[1] == "error"] == [("broadcast-mismatch", "error", "sum")]
    assert ("load-failure", "info", "sum") in found


def test_a_failure_that_made_up_values_may_have_caused_is_no_error():
    text = "g (float[2, 3] x, int64[3] target) => (float[a, b, c] y) { [fold] y = Reshape(x, target) }"
    report = run(text)
    assert outline(report) == [("run-failure", "warning", "fold")]
    assert "made up" in only(report).notes[1]
    assert not report.complete and "--feed" in reasons(report, "run")
    assert is_clean(run(text, feed={"target": np.array([1, 2, 3])}))
    fed = run(text, feed={"target": np.array([1, 2, 4])})
    assert outline(fed) == [("run-failure", "error", "fold")]


def test_plainer_values_get_a_second_try():
    report = run("""
        g (int64[4, 4] x) => (float[4, 4] y) {
            table = Constant<value_floats = [1.0, 2.0]>()
            ten = Constant<value_int = 10>()
            index = Mul(x, ten)
            [lookup] y = Gather(table, index)
        }
    """)
    assert outline(report) == [("run-failure", "info", "lookup")]
    assert report.ok and report.runs[0]["runs"][0]["completed"]


def test_a_failure_at_only_some_chosen_sizes_is_a_warning_and_at_named_ones_an_error():
    text = """
        g (float[n] x) => (float y) {
            words = Constant<value = string[2] {"seven", "7"}>()
            size = Size(x)
            two = Constant<value_int = 2>()
            one = Constant<value_int = 1>()
            least = Min(size, two)
            index = Sub(least, one)
            word = Gather(words, index)
            [parse] y = Cast<to = 1>(word)
        }
    """
    report = run(text)
    assert outline(report) == [("run-failure", "warning", "parse")]
    assert only(report).witness == {"x": (1,)}
    assert outline(run(text, dims={"n": 1})) == [("run-failure", "error", "parse")]


def test_a_witness_is_confirmed_by_running_it():
    model = build_model(PINNED)
    assert not only(onnxlint.lint(model, select=["dynamic-axis-pinned"])).confirmed
    assert only(run(model, select=["dynamic-axis-pinned"])).confirmed


def test_a_witness_that_runs_is_not_confirmed():
    execution = execute(analyse(build_model(PINNED), Settings()), RunOptions(provider="cpu"))
    assert execution.fails_at({"x": (2, 4)}, {})
    assert not execution.fails_at({"x": (1, 4)}, {})
    assert set(execution.placement.values()) == {"cpu"}


def test_inputs_beyond_the_limit_are_not_generated():
    report = run("g (float[1000000, 1000000] x) => (float[1000000, 1000000] y) { y = Relu(x) }")
    assert not report.ok and not report.findings
    assert "the limit for generated inputs" in reasons(report, "run")


def test_an_input_of_unknown_rank_needs_a_shape():
    model = build_model("g (float[] x) => (float[] y) { y = Relu(x) }")
    report = run(model)
    assert not report.complete and "--shape" in reasons(report, "run")
    assert is_clean(run(model, shapes={"x": [2, 2]}))


def test_a_given_shape_that_the_signature_rules_out_never_passes():
    assert not run(RELU, shapes={"x": [2, 5]}).complete


def test_functions_that_expand_without_end_are_not_run():
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    text = f"""
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[2] x) => (float[2] y) {{ y = local.F0(x) }}
        {header} F40 (a) => (c) {{ c = Relu(a) }}
    """
    text += "".join(
        f"{header} F{n} (a) => (c) {{ b = local.F{n + 1}(a) c = local.F{n + 1}(b) }}" for n in range(40)
    )
    assert "beyond a limit" in reasons(run(text), "run")


def test_the_model_is_not_changed():
    model = build_model(BAD_CAST.format(name="", size="n"))
    before = model.SerializeToString()
    assert run(model).findings
    assert model.SerializeToString() == before


def test_a_model_in_text_form_runs(tmp_path):
    path = tmp_path / "model.onnxtxt"
    path.write_text(onnx.printer.to_text(build_model(RELU)))
    assert is_clean(run(path))


@pytest.mark.parametrize("arguments", [{"atol": -1.0}, {"timeout": 0}, {"device_id": -1}])
def test_bad_options_are_refused(arguments):
    with pytest.raises(UsageError, match=next(iter(arguments))):
        run(RELU, **arguments)


def test_the_top_of_each_named_range_is_run():
    text = "g (float[batch, seq] x) => (float[batch, seq] y) { y = Relu(x) }"
    assert shapes_run(run(text, dims={"batch": (1, 40), "seq": (2, 900)}))[3:] == [(40, 2), (1, 900)]


@pytest.mark.parametrize(("assume", "top"), [([], 160_001), (["n % 32 == 0"], 160_000)])
def test_the_top_of_a_wide_range_is_run(assume, top):
    report = run(
        "g (float[1, n] x) => (float[1, n] y) { y = Relu(x) }", dims={"n": (9, 160_001)}, assume=assume
    )
    assert shapes_run(report)[-1] == (1, top)
    assert not report.skipped


def test_an_axis_goes_as_far_as_an_assumption_lets_it():
    text = "g (float[n] x, float[m] w) => (float[n] y, float[m] z) { y = Relu(x)\n z = Relu(w) }"
    assert (300,) in shapes_run(run(text, dims={"n": (1, 1000), "m": (1, 300)}, assume="n <= m"))


def test_an_open_axis_follows_to_the_top_of_a_wide_range():
    text = """g (float[past] x, float[total] mask) => (float[total] y) <float[2] new = {1, 2}> {
        all = Concat<axis = 0>(x, new)
        y = Add(all, mask)
    }"""
    report = run(text, dims={"past": (1, 9_000)}, assume="total == past + 2")
    assert shapes_run(report)[-1] == (9_000,)
    assert shapes_run(run(text, dims={"past": (1, 9_000)}))[-1] == (9_000,)


def test_a_top_that_does_not_fit_in_memory_is_approached_and_listed(monkeypatch):
    monkeypatch.setattr("onnxlint.limits.RUN_BYTES", 1 << 20)
    text = "g (float[seq, 1] x) => (float[1, 1] y) { t = Transpose(x)\n all = MatMul(x, t)\n y = ReduceMax(all) }"
    report = run(text, dims={"seq": (1, 1600)})
    assert shapes_run(report)[-1] == (400, 1)
    assert [item.reason.partition(":")[0] for item in report.skipped] == ["`seq` was run up to 400 of 1,600"]
