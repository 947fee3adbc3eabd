"""Holds the static verdicts and the build against a real TensorRT-RTX, which needs no GPU."""

from importlib.util import find_spec

import onnx
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from tests.command_line import GALLERY
from tests.execution.running import outline
from tests.targets.tensorrt_cases import CASES

pytestmark = pytest.mark.skipif(
    find_spec("tensorrt_rtx") is None or find_spec("tensorrt") is not None,
    reason="it needs `pip install tensorrt-rtx`, without the full edition",
)


def build(model, **arguments):
    report = onnxlint.lint(model, run="tensorrt", select=["runtime"], **arguments)
    assert report.complete, str(report)
    return report


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.severity != "warning"])
def test_it_refuses_what_is_an_error_and_builds_what_has_no_finding(name):
    case = CASES[name]
    assert build(case.model()).ok == (case.severity is None)


def test_a_baked_batch_does_not_pass_with_the_builders_warning():
    report = build(GALLERY / "faulty" / "baked_batch.onnx", dims={"batch": (1, 2)})
    assert report.runs[0]["build"]["built"]
    assert outline(report) == [("tensorrt-build-failure", "error", "/Reshape")]


def test_external_data_is_found(tmp_path):
    model = build_model("g (float[n, 4] x) => (float[n, 4] y) { y = MatMul(x, w) }", weights={"w": (4, 4)})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    assert build(tmp_path / "m.onnx").ok


def test_the_values_of_a_shape_input_go_into_the_profile():
    model = build_model("g (float[8] x, int64[2] s) => (float[a, b] y) { y = Reshape(x, s) }")
    assert build(model, values={"s": [2, 4]}).ok
