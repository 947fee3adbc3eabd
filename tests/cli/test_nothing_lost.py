"""Whatever goes wrong around a command, the user's files stay and the exit status is true."""

import json
import os
import re
import shlex
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest

from onnxlint.execution.observations import Build
from onnxlint.formats import FORMATS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full and /proc")

HEALTHY = "g (float[n] x) => (float[n] y) { y = Relu(x) }"
BROKEN = "g (float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }"
DEAD = "g (float[n, 32] x) => (float[n, 32] y) { y = MatMul(x, w) dead = Neg(x) }"
COMMAND = [sys.executable, "-m", "onnxlint"]
PLUGIN = """
import os, pathlib, signal, sys, time
from onnxlint.plugin import Rule

class Meddler(Rule):
    name, category, severity = "meddler", "test", "info"

    def check(self, context):
        if {!r} in str(context.model.path):
            {}
        return ()
"""
HANG = "pathlib.Path(f'{os.getpid()}.pid').touch(); time.sleep(60)"


def shell(line):
    return subprocess.run(f"{shlex.join(COMMAND)} {line}", shell=True, capture_output=True, text=True)


def plugin(part_of_path, action):
    Path("meddler.py").write_text(PLUGIN.format(part_of_path, action))
    return "--plugin", str(Path("meddler.py").absolute())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_log_is_appended_to(save):
    Path("log").write_text("earlier\n")
    Path("link").symlink_to("/dev/stderr")
    result = shell(f"{save('m.onnx', HEALTHY)} -o /dev/stdout -o link -o /dev/fd/3 >>log 2>>log 3>>log")
    lines = Path("log").read_text().splitlines()
    assert (result.returncode, lines) == (0, ["earlier", *["passed: no findings in m.onnx"] * 3])


@pytest.mark.parametrize("command", ["fix m.onnx -o", "reduce m.onnx -o", "m.onnx --write-baseline"])
def test_what_needs_a_file_refuses_a_descriptor(cli, save, command):
    save("m.onnx", BROKEN)
    with open("log", "w") as log:
        status, _, err = cli(*command.split(), f"/dev/fd/{log.fileno()}")
    assert (status, "not a regular file" in err) == (2, True)


@pytest.mark.parametrize(
    "text",
    [
        "import torch\n",
        '{"kind": "onnxlint baseline", "format": 1, "models": {}}',
        '{"schema_version": 1, "name": "mine"}',
        "# Notes on onnxlint\n",
        "building\npassed: no findings in m.onnx\n",
        "passed: no findings in m.onnx\ndeploying\n",
    ],
)
def test_only_a_report_is_overwritten(cli, save, text):
    Path("mine").write_text(text)
    status, _, err = cli(save("m.onnx", HEALTHY), "-o", "mine")
    assert (status, "not an earlier report" in err, Path("mine").read_text()) == (2, True, text)


def test_a_report_does_not_replace_the_baseline_of_its_own_run(cli, save):
    assert cli(save("m.onnx", BROKEN), "--write-baseline", "b.json", "-o", "b.json").status == 2


@pytest.mark.parametrize("form", FORMATS)
def test_a_report_is_replaced_and_keeps_its_mode(cli, save, form):
    Path("report").touch(0o600)
    save("m.onnx", HEALTHY)
    for arguments in ([save("bad.onnx", BROKEN)], ["m.onnx"], ["."], ["m.onnx", "--dim", "m=1"], ["m.onnx"]):
        before = Path("report").read_bytes()
        cli(*arguments, "--format", form, "-o", "report")
        assert Path("report").read_bytes() != before
    assert stat.S_IMODE(os.stat("report").st_mode) == 0o600


def test_the_report_of_a_run_is_replaced(cli, save):
    pytest.importorskip("onnxruntime")
    assert cli(save("m.onnx", HEALTHY), "--run", "cpu", "-o", "report").status == 0
    assert cli("m.onnx", "-o", "report").status == 0


def test_the_report_of_a_build_is_replaced(cli, save):
    assert cli(save("m.onnx", HEALTHY), "-o", "report").status == 0
    (line,) = Build(edition="TensorRT 10.9", is_parsed=True, is_built=True, failures=(), profile={}).summary()
    Path("report").write_text(f"{line}\n\n{Path('report').read_text()}")
    assert cli("m.onnx", "-o", "report").status == 0


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("fix m.onnx --select sizes -o out.onnx", ["out.onnx", "out.onnx.data"]),
        ("reduce m.onnx -o out.onnx", ["out.onnx"]),
        ("m.onnx --write-baseline b.json", ["b.json"]),
    ],
)
def test_every_rewritten_file_keeps_its_mode(cli, save, command, files):
    save("m.onnx", DEAD, "m.data", weights={"w": (32, 32)})
    cli(*command.split())
    for name in files:
        os.chmod(name, 0o640)
    assert cli(*command.split()).status == 0
    assert {stat.S_IMODE(os.stat(name).st_mode) for name in files} == {0o640}


def test_a_copy_does_not_point_to_prepacked_weights_that_it_lacks(cli, save):
    model = onnx.load(save("m.onnx", DEAD, "m.data", weights={"w": (32, 32)}), load_external_data=False)
    model.graph.initializer[0].external_data.add(key="prepacked_0", value="MatMul+1|4096;64;0")
    Path("m.onnx").write_bytes(model.SerializeToString())
    cli("fix", "m.onnx", "--select", "sizes", "-o", "out.onnx")
    assert b"prepacked" not in Path("out.onnx").read_bytes()


@pytest.mark.parametrize(
    "line", ["--help >/dev/full", "--version >&-", "--no-such-flag 2>/dev/full", "gone 2>&-"]
)
def test_a_full_or_closed_stream_exits_2(line):
    result = shell(line)
    assert (result.returncode, result.stdout) == (2, "")
    assert len(result.stderr.splitlines()) == ("2>" not in line)


def test_a_full_stream_costs_no_other_report(save):
    result = shell(f"{save('m.onnx', BROKEN)} -o - -o report.json >/dev/full")
    assert (result.returncode, "No space left" in result.stderr) == (2, True)
    assert json.loads(Path("report.json").read_text())["status"] == "failed"


def test_a_dead_worker_costs_only_its_model(save):
    for name in ("a-fatal", "b-fatal", "c", "d"):
        save(f"{name}.onnx", BROKEN)
    result = shell(f". -j 2 --format json {shlex.join(plugin('-fatal', 'os.kill(os.getpid(), 9)'))}")
    models = json.loads(result.stdout)["models"]
    assert [(len(model["findings"]), len(model["skipped"])) for model in models] == [(0, 1)] * 2 + [
        (1, 0)
    ] * 2
    assert (result.returncode, "worker was killed" in result.stderr) == (2, True)


def test_a_rule_that_exits_does_not_pass_the_gate(cli, save):
    assert cli(save("m.onnx", BROKEN), *plugin("", "sys.exit(0)")).status == 2


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_no_worker_outlives_the_command(save, number, status):
    models = save("a.onnx", HEALTHY), save("b.onnx", HEALTHY)
    with subprocess.Popen([*COMMAND, *models, "-j", "2", *plugin("", HANG)]) as process:
        wait_until(lambda: len(list(Path().glob("*.pid"))) == 2)
        process.send_signal(number)
        assert process.wait(30) == status
    started = time.monotonic()
    wait_until(lambda: not any(is_alive(file.stem) for file in Path().glob("*.pid")))
    assert time.monotonic() - started < 30


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_fix_leaves_no_copy_of_the_weights(save, number):
    save("m.onnx", DEAD, "m.data", weights={"w": (32, 32)})
    command = [*COMMAND, "fix", "m.onnx", "-o", "out/fixed.onnx", *plugin("fixed.onnx", HANG)]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        wait_until(lambda: list(Path().glob("*.pid")))
        assert list(Path("out").glob("*/fixed.onnx.data"))
        process.send_signal(number)
        assert (process.wait(30), os.listdir("out")) == (128 + number, [])


@pytest.mark.parametrize(
    "command",
    [
        "diff old.onnx m.onnx",
        "diff old.onnx m.onnx --format json",
        "reduce m.onnx -o o.onnx",
        "fix m.onnx -o o.onnx",
    ],
)
def test_no_command_lets_a_model_speak_to_the_runner(cli, save, command):
    def rename(model):
        model.graph.node[0].name = "##[error]\x1b[2J\n::error::##vso[task.complete]"

    save("old.onnx", HEALTHY)
    save("m.onnx", BROKEN, edit=rename)
    out = cli(*command.split()).out
    assert "task.complete" in out
    assert not re.search(r"##(vso)?\[|\x1b|^ *::", out, re.MULTILINE)
