import contextlib
import os
import re
import subprocess
import sys

import pytest

pty = pytest.importorskip("pty", reason="needs a pseudo-terminal")

PRELUDE = """
import os, sys, threading, time
from onnxlint.cli import progress as module
from onnxlint.cli.progress import progress

def until_drawn():
    deadline = time.monotonic() + 30
    while "rich.progress" not in sys.modules and time.monotonic() < deadline:
        time.sleep(0.01)
"""


def on_terminal(code, term="xterm"):
    """What the code writes to stdout, and to a terminal on stderr."""
    ours, theirs = pty.openpty()
    environment = {"TERM": term, "NO_COLOR": "1", "COLUMNS": "80", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", PRELUDE + code]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env=environment, text=True
    ) as child:
        os.close(theirs)
        screen = b""
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError):
            while data := os.read(ours, 4096):
                screen += data
        os.close(ours)
        output = child.stdout.read()
    assert child.returncode == 0, screen
    return output, screen.decode()


def test_quick_work_shows_nothing_and_leaves_rich_alone():
    code = (
        "with progress(2) as advance: advance(None)\nprint('rich' in sys.modules, threading.active_count())"
    )
    assert on_terminal(code) == ("False 1\n", "")


@pytest.mark.parametrize(("total", "expected"), [(1, r"checking \d+ s"), (3, r"1/3 models \d+ s")])
def test_slow_work_is_shown_and_then_cleared(total, expected):
    code = f"module.QUIET_SECONDS = 0\nwith progress({total}) as advance: advance(None); until_drawn()"
    output, screen = on_terminal(code)
    assert output == ""
    assert re.search(expected, screen)
    assert "\x1b[?25h" in screen
    assert screen.endswith("\x1b[2K")


def test_pipes_and_dumb_terminals_get_nothing():
    code = "with progress(2): print(threading.active_count())"
    piped = subprocess.run([sys.executable, "-c", PRELUDE + code], capture_output=True, text=True)
    assert (piped.stdout, piped.stderr) == on_terminal(code, "dumb") == ("1\n", "")


def test_no_thread_runs_across_a_fork():
    code = """
os.register_at_fork(before=lambda: print(threading.active_count(), flush=True))
module.QUIET_SECONDS = 0.3
with progress(2):
    if os.fork() == 0:
        os._exit(0)
    os.wait()
    until_drawn()
"""
    output, screen = on_terminal(code)
    assert output == "1\n"
    assert "0/2 models" in screen
