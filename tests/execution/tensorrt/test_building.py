import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from onnxlint.errors import UsageError
from onnxlint_rules._frames import in_branch
from tests.command_line import GALLERY
from tests.command_line import onnxlint as command
from tests.execution.running import only, outline, reasons

TWO = "g (float[batch, 4] x) => (float[batch, 4] y) { [first] h = Neg(x) y = Relu(h) }"
TEXT = "g (float[batch, seq] x) => (float[batch, seq] y) { [first] y = Neg(x) }"
BAKED = "g (float[batch, 4] x) => (float[1, 4] y) <int64[2] s = {1, 4}> { [flat] y = Reshape(x, s) }"
INCONSISTENT = (
    "Profile kMAX values are not self-consistent. IShuffleLayer {0}: reshaping failed In f at a.cpp:3"
)
BUILD = "tensorrt-build-failure"
no_full_edition = pytest.mark.skipif(find_spec("tensorrt") is not None, reason="it would be preferred")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts the mock on the child's path, and returns a function that gives what it was called with."""

    def install(package="tensorrt", **script):
        folder = tmp_path / "site" / package
        folder.mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("mock_package.py"), folder / "__init__.py")
        (folder / "script.json").write_text(json.dumps(script))
        monkeypatch.setenv("PYTHONPATH", str(folder.parent))
        return lambda: [json.loads(line) for line in (folder / "calls.jsonl").read_text().splitlines()]

    return install


def build(model, **arguments):
    return onnxlint.lint(build_model(model) if isinstance(model, str) else model, run="tensorrt", **arguments)


def test_a_build_takes_the_named_range_and_says_that_nothing_was_executed(install):
    calls = install()
    report = build(TWO, dims={"batch": (2, 16)}, device_id=1)
    assert report.ok and not report.findings
    assert calls()[-1]["profile"] == {"x": [[2, 4], [9, 4], [16, 4]]}
    assert calls()[-1]["gpu"] is not None
    assert "built with TensorRT 10.15.1; no engine was executed" in str(report)
    assert report.runs[0]["build"]["profile"]["maximum"] == {"x": [16, 4]}


@no_full_edition
def test_the_rtx_edition_is_told_which_gpu_to_build_for(install):
    calls = install("tensorrt_rtx", version="1.7")
    assert "built with TensorRT-RTX 1.7" in str(build(TWO))
    assert calls()[-1]["capability"] == 89


def test_the_parser_is_told_where_external_data_lies(install, tmp_path):
    calls, path = install(), tmp_path / "model.onnx"
    model = build_model("g (float[n, 4] x) => (float[n, 4] y) { y = MatMul(x, w) }", weights={"w": (4, 4)})
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    assert build(path).ok
    assert Path(calls()[0]["folder"]).samefile(tmp_path)
    (tmp_path / "weights").unlink()
    assert "external data" in reasons(build(path), "run")


def test_parse_errors_are_placed_at_their_nodes_also_unnamed_and_inner_ones(install):
    install(parse_errors=[[1, "Assertion failed: a::b(c): It is odd: very!"], [-1, 'check && "No input."']])
    report = build(in_branch("a = Abs(x)"))
    assert {(item.tensor, item.message) for item in report.findings} == {
        ("a", "TensorRT does not parse the model: It is odd: very"),
        (None, "TensorRT does not parse the model: No input"),
    }
    assert "did not parse with TensorRT" in str(report)


def test_a_builders_error_speaks_of_the_node_by_its_own_name(install):
    said = "IBuilder::build: Error Code 4: API Usage Error (ITopKLayer {0}_2: too much (5). In f at /a.cpp:1)"
    install(builds=[{"ERROR": said}])
    finding = only(build(TWO))
    assert (finding.node, finding.severity) == ("first", "error")
    assert finding.message == "TensorRT does not build the model: ITopKLayer first_2: too much (5)"


def test_a_warning_about_an_end_of_the_profile_is_an_error(install):
    calls = install(builds=[{"WARNING": INCONSISTENT}])
    report = build(BAKED, dims={"batch": (1, 2)}, select=["runtime"])
    assert outline(report) == [(BUILD, "error", "flat")]
    assert calls()[-1]["profile"]["x"][-1] == [2, 4]


def test_other_warnings_do_not_count(install):
    install(builds=[{"WARNING": "Make sure input x has Int64 binding."}])
    assert build(TWO).ok


def test_a_static_error_at_the_same_node_is_only_confirmed(install):
    install(builds=[{"WARNING": INCONSISTENT}])
    found = outline(build(BAKED, dims={"batch": (1, 2)}))
    assert found == [("dynamic-axis-pinned", "error", "flat"), (BUILD, "info", "flat")]


def test_a_build_overrules_a_static_error(install):
    install()
    finding = only(build("g (float[2, 2] x) => (float y) { y = Det(x) }"))
    assert finding.severity == "warning" and "builds it all the same" in finding.notes[-1]


def test_sizes_that_were_guessed_are_no_error(install):
    calls = install(builds=[{"WARNING": INCONSISTENT}, {}])
    report = build(TEXT)
    assert outline(report) == [(BUILD, "warning", "first")] and report.complete
    assert "it refuses `x` [4, 256]" in report.findings[0].notes
    assert calls()[-1]["profile"] == {"x": [[1, 64], [2, 64], [4, 64]]}


def test_any_failure_of_the_builder_is_tried_again_with_fewer_guesses(install):
    install(builds=[{"ERROR": "an internal error"}, {}])
    assert outline(build(TEXT)) == [(BUILD, "warning", None)]


def test_a_batch_that_fails_at_any_other_sizes_is_an_error(install):
    install(builds=[{"WARNING": INCONSISTENT}] * 2)
    assert outline(build(TEXT)) == [(BUILD, "error", "first")]


def test_guesses_that_the_contract_cannot_vouch_for_leave_the_check_undone(install):
    install(builds=[{"WARNING": INCONSISTENT}] * 2)
    report = build(TEXT.replace("Neg", "Warp_TRT"), custom_domains=["ai.onnx"])
    assert outline(report) == [(BUILD, "warning", "first")] and not report.complete


def test_an_input_that_decides_a_shape_needs_its_values(install):
    calls = install(shape_inputs=["s"])
    text = "g (float[8] x, int64[2] s) => (float[a, b] y) { y = Reshape(x, s) }"
    report = build(text)
    assert not report.complete and "--value" in reasons(report, "run")
    assert build(text, values={"s": [2, 4]}).ok
    assert calls()[-1]["profile"] == {"s": [[2, 4]] * 3}


@pytest.mark.parametrize(("step", "words"), [({"crash": 1}, "SIGSEGV"), ({"seconds": 60}, "did not finish")])
def test_a_builder_that_dies_or_hangs_is_reported(install, step, words):
    install(builds=[step])
    finding = only(build(TWO, timeout=1.5))
    assert finding.severity == "error" and words in finding.message


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ({"no_gpu": True}, "nvidia-smi"),
        ({"version": "8.6.1"}, "too old"),
        ({"builds": [{"ERROR": "Error Code 1: Cuda Runtime (out of memory)"}]}, "on this machine"),
        ({"builds": [{"raises": "no such method"}]}, "no such method"),
    ],
)
def test_a_faulty_installation_is_not_blamed_on_the_model(install, script, words):
    install(**script)
    report = build(TWO)
    assert not report.findings and not report.complete and words in reasons(report, "run")


@pytest.mark.skipif(any(map(find_spec, ("tensorrt", "tensorrt_rtx"))), reason="TensorRT is installed")
def test_without_tensorrt_the_status_is_2():
    result = command(GALLERY / "healthy" / "classifier.onnx", "--run", "tensorrt")
    assert result.returncode == 2 and "pip install tensorrt-rtx" in result.stdout


def test_a_plugin_library_that_does_not_load_is_a_usage_error(install, tmp_path):
    install()
    (tmp_path / "plugins.so").write_text("no library")
    with pytest.raises(UsageError, match="cannot be loaded"):
        build(TWO, custom_op_libraries=[tmp_path / "plugins.so"])


@pytest.mark.parametrize("name", ["feed", "expect", "reference"])
def test_what_needs_an_engine_to_run_is_refused(name):
    with pytest.raises(UsageError, match=f"`{name}` needs the model to be executed"):
        build(TWO, **{name: {"x": np.ones((1, 4), np.float32)}})


def test_diff_refuses_it():
    model = GALLERY / "healthy" / "classifier.onnx"
    result = command("diff", model, model, "--run", "tensorrt")
    assert result.returncode == 2 and "executes no engine" in result.stderr
