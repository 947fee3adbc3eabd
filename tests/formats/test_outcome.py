"""Every format tells a pass from a failure, and from a run that did not finish."""

import json
import re
from xml.etree import ElementTree

import pytest

from onnxlint.diagnostics.findings import Severity
from onnxlint.formats import FORMATS
from tests.formats.samples import CRASH, GAP, finding, rendered, report


def _junit_status(text):
    counts = ElementTree.fromstring(text).attrib
    return "incomplete" if int(counts["errors"]) else "failed" if int(counts["failures"]) else "passed"


STATUS = {
    "text": lambda text: text.splitlines()[-1].partition(":")[0],
    "github": lambda text: text.splitlines()[-1].partition(":")[0],
    "json": lambda text: json.loads(text)["status"],
    "junit": _junit_status,
    "markdown": lambda text: text.splitlines()[0].removeprefix("## onnxlint: "),
    "html": lambda text: re.search(r"<h1>.*>(\w+)</span></h1>", text)[1],
}


@pytest.mark.parametrize("name", STATUS)
@pytest.mark.parametrize(
    ("sample", "fail_on", "expected"),
    [
        (report(), "info", "passed"),
        (report(finding("warning"), skipped=(GAP,)), "error", "passed"),
        (report(finding("warning")), "warning", "failed"),
        (report(finding()), "error", "failed"),
        (report(skipped=(CRASH,)), "error", "incomplete"),
        (report(finding(), skipped=(CRASH,)), "error", "incomplete"),
    ],
)
def test_status(name, sample, fail_on, expected):
    text = rendered(name, report(path="clean.onnx"), sample, fail_on=Severity(fail_on))
    assert STATUS[name](text) == expected


@pytest.mark.parametrize("name", FORMATS)
def test_skipped_checks_are_named_with_their_reasons(name):
    text = rendered(name, report(path=None, skipped=(GAP, CRASH)))
    assert all(word in text for word in ("nan-weights", "KeyError", "shape-inference", "acme.Warp"))
    assert text.endswith("\n")
