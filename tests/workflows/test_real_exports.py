"""A team's way through releases of one model, as PyTorch exported them."""

import shlex
import shutil
from pathlib import Path

import pytest

EXPORTS = Path(__file__).with_name("exports")
GATE = "check", "models", "--baseline", "baseline.json", "--fail-on", "warning"


def release(name):
    Path("models").mkdir(exist_ok=True)
    shutil.copy(EXPORTS / f"{name}.onnx", "models/net.onnx")


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_a_baseline_outlasts_renumbering_but_not_a_second_fault(cli, exporter):
    release(f"{exporter}-first")
    assert cli("check", "models", "--fail-on", "warning").status == 1
    assert cli("check", "models", "--write-baseline", "baseline.json").status == 0
    release(f"{exporter}-renumbered")
    assert cli(*GATE).status == 0
    release(f"{exporter}-second-fault")
    status, out, _ = cli(*GATE)
    assert status == 1
    assert "softmax-over-batch" in out


def test_a_baked_batch_is_caught_and_mended(cli):
    pytest.importorskip("onnxruntime")
    first = EXPORTS / "torchscript-first.onnx"
    release("torchscript-first")
    cli("check", "models", "--write-baseline", "baseline.json")
    release("torchscript-baked")
    status, out, _ = cli(*GATE)
    assert status == 1
    assert "fails with: --shape images=" in out

    status, out, _ = cli("diff", first, "models/net.onnx")
    assert status == 1
    witness = shlex.split(out.partition("fails now: ")[2].splitlines()[0])
    assert cli("check", first, *witness).status == 0
    assert cli("check", "models/net.onnx", *witness).status == 1

    assert cli("reduce", "models/net.onnx", "-o", "small.onnx").status == 0
    assert "dynamic-axis-pinned" in cli("check", "small.onnx").out

    assert cli("fix", "models/net.onnx", "-o", "fixed.onnx").status == 1
    assert cli("fix", "models/net.onnx", "-o", "fixed.onnx", "--unsafe").status == 0
    shutil.move("fixed.onnx", "models/net.onnx")
    assert cli(*GATE).status == 0
    assert cli("diff", first, "models/net.onnx", "--run", "cpu").status == 0
