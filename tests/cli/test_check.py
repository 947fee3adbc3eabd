import json
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.command_line import GALLERY, onnxlint

HEALTHY = GALLERY / "healthy" / "classifier.onnx"
BAKED = GALLERY / "faulty" / "baked_batch.onnx"
UNET = GALLERY / "healthy" / "unet.onnx"


def findings(result):
    return [finding for model in json.loads(result.stdout)["models"] for finding in model["findings"]]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([HEALTHY], 0),
        (["check", BAKED], 1),
        (["--dim", "batch=1", BAKED], 0),
        ([BAKED, "--ignore", "sizes"], 0),
        ([BAKED, "--dim", "batch=2", "--select", "sizes"], 1),
        ([BAKED, "--dim", "batch=1..8", "--shape", "image=1x3x16x16"], 1),
        ([UNET], 0),
        ([UNET, "--fail-on", "warning"], 1),
        ([UNET, "--shape", "image:[1,1,30,32]"], 1),
        ([HEALTHY, "--shape", "image=1x3x17x16"], 1),
        ([GALLERY, "--dim", "height=32", "--select", "dangling-label-input"], 0),
    ],
)
def test_exit_status(arguments, status):
    result = onnxlint(*arguments)
    assert (result.returncode, result.stderr) == (status, "")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["nowhere.onnx"], "no such file"),
        (["."], "no model found"),
        ([HEALTHY, "--shape", "imgae=1x3x16x16"], "did you mean `image`"),
        ([GALLERY, "--dim", "bacth=1"], "did you mean `batch`"),
        ([HEALTHY, "--shape", "image=1x?x16"], "--shape takes"),
        ([HEALTHY, "--dim", "batch=9..2"], "from lowest to highest"),
        ([HEALTHY, "--select", "unused-inputs"], "did you mean `unused-input`"),
        ([HEALTHY, "--select", "runtime"], "add --run"),
        ([HEALTHY, "--atol", "1"], "without --run"),
        ([HEALTHY, "--format", "yaml"], "yaml"),
        ([HEALTHY, "--plugin", "missing.py"], "missing.py"),
    ],
)
def test_what_cannot_be_done_exits_2_and_says_why(tmp_path, arguments, complaint):
    result = onnxlint(*arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert complaint in result.stderr
    assert "Traceback" not in result.stderr


def test_a_folder_is_checked_whole_in_a_stable_order_whatever_the_jobs(tmp_path):
    shutil.copytree(GALLERY, tmp_path / "all")
    (tmp_path / "all" / "A broken.ONNX").write_bytes(b"<html>")
    serial, parallel = (onnxlint("all", "--format", "json", "--jobs", n, cwd=tmp_path) for n in (1, 2))
    assert serial.stdout == parallel.stdout
    paths = [model["path"] for model in json.loads(serial.stdout)["models"]]
    assert paths == sorted(paths)
    assert len(paths) == 1 + len(list(GALLERY.rglob("*.onnx")))
    assert (serial.returncode, findings(serial)[0]["rule"]) == (1, "unreadable-model")


def test_linked_folders_are_followed_once(tmp_path):
    (tmp_path / "faulty").symlink_to(GALLERY / "faulty")
    (tmp_path / "loop").symlink_to(tmp_path)
    models = json.loads(onnxlint(tmp_path, "--format", "json").stdout)["models"]
    assert len(models) == len(list((GALLERY / "faulty").glob("*.onnx")))


def test_a_witness_can_be_pasted():
    flags = onnxlint(BAKED).stdout.partition("fails with: ")[2].splitlines()[0]
    (finding,) = findings(onnxlint(BAKED, "--format", "json", "--select", "shapes", *shlex.split(flags)))
    assert (finding["rule"], finding["node"]) == ("reshape-size-mismatch", "/Reshape")


def test_several_reports_come_from_one_run(tmp_path):
    result = onnxlint(
        BAKED,
        "--format=sarif",
        "--output=out/a",
        "--format=json",
        "--output=b",
        "--format=text",
        cwd=tmp_path,
    )
    assert json.loads((tmp_path / "out" / "a").read_text())["version"] == "2.1.0"
    assert json.loads((tmp_path / "b").read_text())["schema_version"] == 1
    assert "error[dynamic-axis-pinned]" in result.stdout


@pytest.mark.parametrize("name", ["model.onnx", "weights"])
def test_a_report_never_replaces_a_model_or_its_weights(tmp_path, name):
    shutil.copy(HEALTHY, tmp_path / name)
    assert onnxlint(BAKED, "--output", tmp_path / name).returncode == 2
    assert (tmp_path / name).read_bytes() == HEALTHY.read_bytes()


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "onnxlint", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["check", "--help"]])
def test_help_imports_neither_onnx_nor_numpy(arguments):
    imported = imported_by(*arguments)
    assert "typer" in imported
    assert not {name for name in imported if name.split(".")[0] in ("onnx", "numpy")}


@pytest.mark.parametrize("path", [UNET, UNET.parent], ids=["file", "folder"])
def test_a_plain_check_imports_nothing_heavy(path):
    heavy = {"onnx", "ml_dtypes", "onnxruntime", "onnx_graphsurgeon", "rich"}
    assert not imported_by(path) & {*heavy, "typer"}
    assert not imported_by(path, "--verbose") & heavy


def test_onnx_is_whole_when_it_is_imported_after_its_parts():
    script = "from onnxlint.cli.startup import prepare; prepare(); import onnx; onnx.onnx_cpp2py_export.defs"
    script += f"; onnx.onnx_ml_pb2; onnx.checker.check_model(onnx.load({str(HEALTHY)!r}), full_check=True)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def started(*arguments):
    command = [sys.executable, "-m", "onnxlint", *map(str, arguments)]
    # A shell's background job would pass on that it ignores Ctrl-C.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    finally:
        signal.signal(signal.SIGINT, handler)


def test_a_closed_pipe_is_quiet_and_keeps_the_status():
    with started(BAKED) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_is_quiet(tmp_path, jobs):
    marker = tmp_path / "started"
    (tmp_path / "slow.py").write_text(
        "import pathlib, time\nfrom onnxlint.plugin import Rule\n"
        "class Slow(Rule):\n    name, category, severity = 'slow', 'test', 'info'\n"
        f"    def check(self, context):\n        pathlib.Path({str(marker)!r}).touch()\n        time.sleep(60)\n"
    )
    with started(GALLERY, "--plugin", tmp_path / "slow.py", "--jobs", jobs) as process:
        while not marker.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=20)[1].strip(), process.returncode) == ("", 130)
