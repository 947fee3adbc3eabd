import os
import platform
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import onnx
import pytest

from onnxlint.engine.examples import build_model
from onnxlint.errors import UsageError
from onnxlint.workflows.fingerprints import count_findings, unknown_findings
from tests.execution.running import ENDLESS, RELU, compile_library, is_clean, only, outline, run, workers_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these tests find processes through /proc")
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


@pytest.fixture(autouse=True)
def leaves_nothing_behind(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.chdir(scratch)
    yield
    assert workers_of() == []
    assert list(scratch.iterdir()) == []


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def is_looping(worker):
    """Whether the process has computed for longer than starting up could take."""
    with open(f"/proc/{worker}/stat") as file:
        return int(file.read().rpartition(")")[2].split()[11]) > 0.7 * os.sysconf("SC_CLK_TCK")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 traps on this division")
def test_a_crash_becomes_a_finding():
    feed = {"a": np.array([-(2**63), 1]), "b": np.array([-1, 1])}
    report = run(
        "g (int64[2] a, int64[2] b) => (int64[2] y) { c = Neg(b) d = Neg(c) [cut] e = Div(a, d) y = Neg(e) }",
        feed=feed,
    )
    assert outline(report) == [("runtime-crash", "error", "cut")]
    assert "SIGFPE" in only(report).message


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 traps on this division")
def test_a_baseline_that_knows_a_crash_without_its_node_still_accepts_it():
    feed = {"a": np.array([-(2**63)]), "b": np.array([-1])}
    report = run("g (int64[1] a, int64[1] b) => (int64[1] y) { y = Div(a, b) }", feed=feed)
    placeless = replace(only(report), place=None, node=None, tensor=None)
    assert not unknown_findings(report, count_findings(replace(report, findings=(placeless,))))


def test_a_hang_becomes_a_finding():
    report = run(ENDLESS, timeout=1)
    assert outline(report) == [("runtime-timeout", "error", "y")]
    assert "1 s" in only(report).message


def test_a_loop_that_made_up_values_keep_going_is_no_error():
    text = ENDLESS.replace("d = Identity(c)", "s = ReduceSum<keepdims = 0>(v) d = Equal(s, s)")
    report = run(text, timeout=2)
    assert outline(report) == [("runtime-timeout", "warning", "y")]
    assert not report.complete


def test_memory_exhaustion_becomes_a_finding_at_the_node():
    report = run("""
        g (float[1] x) => (float y) {
            shape = Constant<value_ints = [100000, 100000, 100000]>()
            [grow] huge = Expand(x, shape)
            y = ReduceSum<keepdims = 0>(huge)
        }
    """)
    assert outline(report) == [("out-of-memory", "error", "grow")]


def test_being_killed_is_put_down_to_memory():
    def kill_as_the_system_would():
        worker = wait_until(workers_of)[0]
        wait_until(lambda: is_looping(worker))
        os.kill(worker, signal.SIGKILL)

    thread = threading.Thread(target=kill_as_the_system_would)
    thread.start()
    report = run(ENDLESS, feed={"x": [1, 2]}, timeout=60)
    thread.join()
    assert outline(report) == [("out-of-memory", "error", None)]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_the_runtime_ends_with_the_command(tmp_path, stop):
    onnx.save(build_model(ENDLESS), tmp_path / "endless.onnx")
    start = "import signal; signal.signal(2, signal.default_int_handler); import onnxlint.cli as c; c.main()"
    command = [sys.executable, "-c", start, "check", tmp_path / "endless.onnx", "--run", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            worker = wait_until(lambda: workers_of(process.pid))[0]
            wait_until(lambda: is_looping(worker))
            process.send_signal(stop)
            _, errors = process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode != 0 and b"Traceback" not in errors
    wait_until(lambda: not workers_of(process.pid))


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    onnx.save(build_model(RELU), tmp_path / "model.onnx")
    script = tmp_path / "export.py"
    script.write_text(
        "import pathlib, onnxlint\n"
        "print('exporting')\n"
        "print(onnxlint.lint(pathlib.Path(__file__).with_name('model.onnx'), run='cpu').runs[0]['provider'])\n"
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("exporting\ncpu\n", "")


def test_the_working_directory_is_not_imported(tmp_path, monkeypatch):
    for name in ("numpy", "onnxruntime", "pickle"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    model = build_model(RELU)
    monkeypatch.chdir(tmp_path)
    assert is_clean(run(model))


def test_it_works_in_a_thread_and_with_a_talkative_interpreter(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('welcome', end='')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(sys, "argv", [])
    reports = []
    thread = threading.Thread(target=lambda: reports.append(run(RELU)))
    thread.start()
    thread.join()
    assert is_clean(reports[0])


@needs_compiler
def test_a_custom_operator_library_is_registered(tmp_path):
    source = f"""
        #include <stdio.h>
        void *RegisterCustomOps(void *options, void *api) {{
            FILE *file = fopen("{tmp_path}/calls", "a");
            fputs("x", file);
            fclose(file);
            return 0;
        }}
    """
    library = compile_library(tmp_path / "libops.so", source)
    assert is_clean(run(RELU, custom_op_libraries=[library]))
    # Once to see that it loads at all, and once for the model's session.
    assert (tmp_path / "calls").read_text() == "xx"


def test_a_bad_custom_operator_library_is_the_users_to_mend(tmp_path):
    with pytest.raises(UsageError, match="no such custom operator library"):
        run(RELU, custom_op_libraries=[tmp_path / "libops.so"])
    (tmp_path / "libops.so").write_text("not a library")
    with pytest.raises(UsageError, match="cannot be loaded"):
        run(RELU, custom_op_libraries=[tmp_path / "libops.so"])
