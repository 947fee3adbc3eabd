import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from onnxlint.diagnostics.findings import Finding, Place, Repeats, Severity
from onnxlint.diagnostics.reports import Report
from onnxlint.errors import UsageError
from onnxlint.graph import Source
from onnxlint.workflows.baseline import read_baseline, write_baseline

FORMAT_1 = Path(__file__).with_name("baseline-format-1.json")
FORMAT_2 = Path(__file__).with_name("baseline-format-2.json")
FILE = Path("baseline.json")
WHOLE_MODEL = Finding(rule="whole-model", severity=Severity.ERROR, message="opset 99 is too new")


def finding(message="`val_3` is [s77, 8]", node="/layers.0/Softmax_1", module="layers.0", path=(), **more):
    fields = {
        "rule": "some-rule",
        "severity": Severity.WARNING,
        "source": Source("m.py", 3, None, module),
    } | more
    return Finding(message=message, node=node, place=Place(node, "Softmax", path, 0), **fields)


def report(*findings, path="net.onnx"):
    return Report(path=path, findings=findings, contracts={"": {"inputs": {"input_1": {}, "input_2": {}}}})


def still_new(known, *now):
    write_baseline(FILE, [report(*known)])
    return read_baseline(FILE).apply(report(*now)).findings


@pytest.mark.parametrize("stored", [FORMAT_1, FORMAT_2])
def test_every_format_is_read_and_the_newest_is_written(stored):
    inner = finding(node="scores_2", path=("`/If_4` (then_branch)",))
    accepted = report(WHOLE_MODEL, inner, inner, path="models/net.onnx")
    shutil.copy(stored, FILE)
    result = read_baseline(FILE).apply(accepted)
    assert (result.findings, result.baselined) == ((), 3)
    assert write_baseline(Path("again.json"), [accepted]) == 3
    assert Path("again.json").read_text() == FORMAT_2.read_text()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (finding(), finding("`val_41` is [s12, 8]", node="/layers.0/Softmax_7")),
        (finding(), finding(source=Source("other.py", 90, "forward", "layers.0"))),
        (finding(node="node_softmax"), finding(node="node_Softmax_12")),
        (finding("`/a/Add_output_0` and `12`"), finding("`/a/Add_3_output_0` and `407`")),
        (finding("`onnx::MatMul_7` is [unk__3]"), finding("`onnx::MatMul_90` is [unk__41]")),
        (finding("from `#3 -> input.1`"), finding("from `#8 -> input.5`")),
        (finding(), finding(severity=Severity.INFO)),
        (
            finding(notes=(Repeats("the same holds at 2 more nodes", 2),)),
            finding(notes=(Repeats("the same holds at 1 more node", 1),)),
        ),
    ],
)
def test_the_same_fault_stays_known(before, after):
    assert still_new([before], after) == ()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (finding(), finding(module="layers.1")),
        (finding(), finding("`val_3` is [s77, 16]")),
        (finding(), finding(severity=Severity.ERROR)),
        (finding(), finding(rule="other-rule")),
        (finding(), finding(path=("`If` (else_branch)",))),
        (finding(node="pool1", module=None), finding(node="pool2", module=None)),
        (finding("`layers.0.weight`"), finding("`layers.1.weight`")),
        (finding("`input_1` is unused"), finding("`input_2` is unused")),
        (finding("it is float16"), finding("it is float32")),
        (finding(), finding(notes=(Repeats("the same holds at 1 more node: `b`", 1),))),
    ],
)
def test_another_fault_is_new(before, after):
    assert len(still_new([before], after)) == 1


def test_repeats_are_counted():
    (new,) = still_new([finding(), finding()], finding(), finding(), finding())
    assert "known in 2 places" in new.notes[-1]


def test_a_warning_does_not_use_up_the_entry_of_an_error():
    error = finding(severity=Severity.ERROR)
    assert still_new([error, finding()], finding(), error) == ()


def test_paths_count_from_the_baseline(monkeypatch):
    Path("models").mkdir()
    write_baseline(Path("ci/base.json"), [report(finding(), path="models/net.onnx")])
    assert list(json.loads(Path("ci/base.json").read_text())["models"]) == ["../models/net.onnx"]
    monkeypatch.chdir("models")
    baseline = read_baseline(Path("../ci/base.json"))
    assert baseline.apply(report(finding())).baselined == 1
    assert baseline.apply(report(finding(), path="other.onnx")).baselined == 0


def test_order_does_not_matter():
    findings = finding(), WHOLE_MODEL, finding(module="a")
    write_baseline(FILE, [report(*findings), report(finding(), path="a.onnx")])
    write_baseline(Path("b.json"), [report(finding(), path="a.onnx"), report(*findings[::-1])])
    assert FILE.read_bytes() == Path("b.json").read_bytes()


def test_other_models_keep_their_entries():
    write_baseline(FILE, [report(finding(), path=name) for name in ("a.onnx", "b.onnx")])
    assert write_baseline(FILE, [report(path="a.onnx"), report(WHOLE_MODEL, path="c.onnx")]) == 1
    assert list(json.loads(FILE.read_text())["models"]) == ["b.onnx", "c.onnx"]


def test_an_unreadable_model_is_never_accepted():
    write_baseline(FILE, [report(finding())])
    before = FILE.read_text()
    broken = report(replace(WHOLE_MODEL, rule="unreadable-model"))
    assert write_baseline(FILE, [broken]) == 0
    assert FILE.read_text() == before
    FILE.write_text(FORMAT_1.read_text().replace("whole-model", "unreadable-model").replace("models/", ""))
    assert read_baseline(FILE).apply(broken).findings == broken.findings


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_editors(encoding):
    text = FORMAT_1.read_text().replace("\n", "\r\n").replace("models/", "models\\\\")
    FILE.write_bytes(text.encode(encoding))
    assert read_baseline(FILE).apply(report(WHOLE_MODEL, path="models/net.onnx")).baselined == 1


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"format": 1', '"format": 3', "upgrade onnxlint"),
        ('"format": 1', '"format": "one"', "whole number"),
        ("onnxlint baseline", "something else", "is not a baseline"),
        ('  "models"', '<<<<<<< HEAD\n  "models"', "line 4.*merge conflict"),
        ('"count": 2', '"count": 0', "entry 1 of `models/net.onnx`"),
        ('"count": 2', '"cuont": 2', "did you mean `count`"),
        ('"count": 2', '"count": 2, "count": 3', "twice"),
        ('"warning"', '"fatal"', "unknown severity"),
        ('"layers.0"', "[]", "must be text"),
        ('"rule": "whole-model",', "", "`rule` is missing"),
    ],
)
def test_a_bad_file_is_neither_read_nor_overwritten(old, new, complaint):
    text = FORMAT_1.read_text().replace(old, new)
    FILE.write_text(text)
    with pytest.raises(UsageError, match=complaint):
        read_baseline(FILE)
    with pytest.raises(UsageError, match="not overwritten"):
        write_baseline(FILE, [report(finding())])
    assert FILE.read_text() == text


def test_a_missing_file():
    with pytest.raises(UsageError, match="create it with --write-baseline"):
        read_baseline(FILE)
