"""Shared by the tests that execute models."""

import os
import subprocess
from pathlib import Path

import onnxlint
from onnxlint.engine.examples import build_model

RELU = "g (float[batch, 4] x) => (float[batch, 4] y) { y = Relu(x) }"
ENDLESS = """
g (float[2] x) => (float[2] y) {
    go = Constant<value = bool {1}>()
    y = Loop("", go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
        d = Identity(c)
        w = Neg(v)
    }>
}
"""


def run(model, provider="cpu", **arguments):
    """The report of the runtime rules on a model, or on its text."""
    model = build_model(model) if isinstance(model, str) else model
    return onnxlint.lint(model, run=provider, **{"select": ["runtime"], **arguments})


def only(report):
    assert len(report.findings) == 1, str(report)
    return report.findings[0]


def outline(report):
    """Each finding's rule, severity and node."""
    return [(item.rule, str(item.severity), item.node or item.tensor) for item in report.findings]


def reasons(report, check):
    return " ".join(item.reason for item in report.skipped if item.check == check)


def is_clean(report):
    completed = [entry["completed"] for entry in report.runs[0]["runs"]]
    assert completed and all(completed) and report.complete and not report.findings, str(report)
    return True


def workers_of(parent=None):
    """The ids of the living runtime processes that a process has started."""
    tail = f"onnxlint worker\0{parent or os.getpid()}\0".encode()
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if path.read_bytes().endswith(tail):
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


def compile_library(path, source):
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, "-xc", "-"], input=source, text=True, check=True)
    return path
