import json

import numpy as np
import onnx
import pytest

import onnxlint
from tests.command_line import onnxlint as command
from tests.execution.narrow_models import BRANCHED, CALLED, CROSSING, LARGE, MASKED, NORM, SMALL, model


@pytest.fixture
def call(tmp_path):
    def call(proto, feed, *arguments):
        onnx.save(proto, tmp_path / "m.onnx")
        np.savez(tmp_path / "feed.npz", **feed)
        return command(
            arguments[0], "m.onnx", *arguments[1:], *("--feed", "feed.npz") * bool(feed), cwd=tmp_path
        )

    return call


def test_the_nodes_around_an_overflow_are_kept(call, tmp_path):
    done = call(
        model(NORM, "float"),
        LARGE,
        "precision",
        "--format",
        "json",
        "-o",
        "-",
        "-o",
        "plot.html",
        "-o",
        "t.txt",
    )
    result = json.loads(done.stdout)
    assert result["keep_in_float32"] == ["square", "mean", "root"]
    assert result["inputs"] == "real"
    assert result["cosine"]["y"]["all_float16"] < 0.9 < 0.9999 < result["cosine"]["y"]["with_kept"]
    assert (tmp_path / "plot.html").read_text().count('<circle class="flagged"') == 2
    assert "keep 3 of 6 nodes in float32: square, mean, root" in (tmp_path / "t.txt").read_text()
    done = call(model(NORM, "float"), SMALL, "precision", "-o", "plot.html", "-o", "t.txt")
    assert (done.returncode, done.stdout, "stay in float32" in done.stderr) == (0, "", True)
    assert "no node needs to stay" in (tmp_path / "t.txt").read_text()


def test_a_mask_is_not_kept_and_made_up_inputs_are_said_to_be(call):
    done = call(model(MASKED, "float"), {}, "precision")
    assert "overflows, which changes no output" in done.stdout
    assert "no node needs to stay" in done.stdout
    assert "the inputs were made up (`x`)" in done.stdout


def test_what_vanishes_is_kept(call):
    result = json.loads(
        call(model(NORM, "float"), {"x": SMALL["x"] / 3e4}, "precision", "--format", "json").stdout
    )
    assert {"square", "mean", "root"} <= set(result["keep_in_float32"])
    assert result["cosine"]["y"]["with_kept"] > 0.9999


def test_names_stay_text_in_the_page(call):
    proto = model(NORM, "float")
    proto.graph.node[1].name = "<script>alert(1)</script>"
    assert "<script>" not in call(proto, LARGE, "precision", "--format", "html").stdout


def test_a_float16_model_is_refused(call):
    proto = model(NORM)
    del proto.graph.node[-1]
    proto.graph.output[0].name, proto.graph.output[0].type.tensor_type.elem_type = "d", 10
    done = call(proto, LARGE, "precision")
    assert (done.returncode, "float16 already" in done.stderr) == (2, True)


@pytest.mark.parametrize("body", [NORM, BRANCHED, CALLED], ids=["plain", "branch", "function"])
def test_fix_keeps_the_region_in_float32_without_a_round_trip(call, tmp_path, body):
    assert call(model(body), LARGE, "fix", "-o", "out.onnx", "--unsafe").returncode == 0
    mended = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(mended, full_check=True)
    expected = LARGE["x"] / np.sqrt((LARGE["x"] ** 2).mean(-1, keepdims=True))
    assert not onnxlint.lint(
        mended, run="cpu", feed=LARGE, expect={"y": expected}, select=["runtime", "numerics"]
    ).findings
    if body == NORM:
        assert [node.op_type for node in mended.graph.node[1:-2]] == [
            "Cast",
            "Mul",
            "ReduceMean",
            "Sqrt",
            "Cast",
        ]


@pytest.mark.parametrize("way", ["into a loop", "between iterations", "through a list that a loop fills"])
def test_fix_follows_the_region_through_subgraphs_and_sequences(call, tmp_path, way):
    done = call(model(CROSSING[way]), LARGE, "fix", "-o", "out.onnx", "--unsafe")
    assert "`y` has cosine 1.0000" in done.stdout, done.stderr
    onnx.checker.check_model(onnx.load(tmp_path / "out.onnx"), full_check=True)


def test_nan_in_float32_is_no_agreement(call):
    done = call(model("e = Exp(h)\n d = Div(e, e)", "float"), LARGE, "precision")
    assert "NaN in `y` even in float32" in done.stdout and "cosine" not in done.stdout


def test_fix_needs_unsafe_and_an_overflow(call):
    done = call(model(NORM), LARGE, "fix", "-o", "a.onnx")
    assert (done.returncode, "--unsafe would fix[observed-float16-overflow]" in done.stdout) == (1, True)
    assert "no float16 overflow" in call(model(NORM), SMALL, "fix", "-o", "b.onnx", "--unsafe").stdout
