import gzip
import json
import random
from dataclasses import replace

import pytest

import onnxlint
from onnxlint.engine.catalog import load_catalog
from onnxlint.formats import sarif_format
from onnxlint.graph import Source
from tests.formats.samples import CRASH, GAP, finding, rendered, report


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    root = tmp_path / "shop"
    (root / ".git").mkdir(parents=True)
    (root / "nets").mkdir()
    for file in (root / "nets" / "head.py", root / "model.py", tmp_path / "outside.py"):
        file.write_text("pass\n" * 50)
    monkeypatch.chdir(root)
    return root


def run_of(*reports, **presentation):
    (run,) = json.loads(rendered("sarif", *reports, **presentation))["runs"]
    return run


def spot(location):
    physical = location["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical["region"][
        "startLine"
    ] if "region" in physical else None


def fingerprints(*findings, path="unet.onnx"):
    results = run_of(report(*findings, path=path))["results"]
    return [result["partialFingerprints"]["primaryLocationLineHash"] for result in results]


def test_every_rule_has_what_github_requires():
    catalog = load_catalog(()).rules
    run = run_of(report(finding(), finding("info", "unreadable-model")), rules=catalog)
    rules = run["tool"]["driver"]["rules"]
    assert {rule["id"] for rule in rules} == {*catalog, "window-too-big"}
    for rule in rules:
        assert 0 < len(rule["shortDescription"]["text"]) <= 1024
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024
        assert rule["help"]["text"]
    assert [(rules[result["ruleIndex"]]["id"], result["level"]) for result in run["results"]] == [
        ("window-too-big", "error"),
        ("unreadable-model", "note"),
    ]


def test_uris_start_at_the_root_of_the_checkout(checkout, monkeypatch):
    monkeypatch.chdir(checkout / "nets")
    paths = ["my net#1é.onnx", str(checkout / "a:b.onnx"), "../c.onnx", "../../d.onnx"]
    results = run_of(*(report(finding(), path=path) for path in paths))["results"]
    assert [spot(result["locations"][0])[0] for result in results] == [
        "nets/my%20net%231%C3%A9.onnx",
        "a%3Ab.onnx",
        "c.onnx",
        (checkout.parent / "d.onnx").as_uri(),
    ]


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("nets/head.py", "nets/head.py"),
        ("{root}/model.py", "model.py"),
        ("/home/ada/code/nets/head.py", "nets/head.py"),
        ("C:\\code\\nets\\head.py", "nets/head.py"),
        ("/home/ada/shop/model.py", "model.py"),
    ],
)
def test_a_source_line_in_the_checkout_is_the_location(checkout, file, expected):
    (result,) = run_of(report(finding(source=Source(file.format(root=checkout), 41))))["results"]
    assert spot(result["locations"][0]) == (expected, 41)
    assert spot(result["relatedLocations"][0]) == ("unet.onnx", None)


@pytest.mark.parametrize(
    "source",
    [
        Source("/home/ada/other/model.py", 41),
        Source("/venv/site-packages/nets/head.py", 41),
        Source("nets/head.py", 51),
        Source("../outside.py", 41),
        Source("nets", 1),
        Source("a\0/b.py", 1),
        Source("x" * 5000 + "/b.py", 1),
        Source(module="head"),
    ],
)
def test_any_other_source_leaves_the_model_as_the_location(source):
    (result,) = run_of(report(finding(source=source)))["results"]
    assert spot(result["locations"][0]) == ("unet.onnx", None)


def test_fingerprints_survive_a_new_export():
    before = fingerprints(finding(node="/head/Pool"), finding(node="#7 -> 312"))
    after = fingerprints(finding(node="/head/Pool_2", message="other sizes"), finding(node="#9 -> 340"))
    assert before == after


def test_fingerprints_tell_findings_apart():
    found = fingerprints(finding(), finding(), finding(node="other"), finding(rule="other"))
    assert len({*found, *fingerprints(finding(), path="other.onnx")}) == 5


def test_a_check_that_could_not_run_raises_an_alert():
    run = run_of(report(skipped=(GAP, CRASH)))
    (invocation,) = run["invocations"]
    assert not invocation["executionSuccessful"]
    assert [item["level"] for item in invocation["toolExecutionNotifications"]] == ["error", "warning"]
    assert [(result["ruleId"], result["level"]) for result in run["results"]] == [("check-not-run", "error")]
    harmless = run_of(report(skipped=(GAP,)))
    assert harmless["invocations"][0]["executionSuccessful"]
    assert harmless["results"] == []


def test_too_many_results_lose_the_mildest(monkeypatch):
    monkeypatch.setattr(sarif_format, "MOST_RESULTS", 3)
    run = run_of(report(*[finding("info")] * 4), report(finding(), path="last.onnx"))
    assert [result["level"] for result in run["results"]] == ["error", "note", "note"]
    assert "2 more findings" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]


def test_too_many_bytes_are_cut(monkeypatch):
    monkeypatch.setattr(sarif_format, "MOST_GZIPPED_BYTES", 20_000)
    noise = random.Random(0)
    text = rendered("sarif", report(*(finding(message=noise.randbytes(1000).hex()) for _ in range(100))))
    assert 5_000 < len(gzip.compress(text.encode())) <= 20_000
    assert "did not fit" in text


def test_a_name_is_neither_a_placeholder_nor_a_link():
    (result,) = run_of(report(finding(message="{0} [a](1) is [2, 3]")))["results"]
    assert result["message"]["text"].startswith("{{0}} [a]\\(1) is [2, 3]\n")


def test_only_a_line_of_a_text_file_gets_a_region():
    # With a region, GitHub's upload action hashes the whole file.
    whole = onnxlint.Finding(rule="any", severity=onnxlint.Severity.ERROR, message="in the model")
    results = run_of(report(whole, replace(whole, line=7)))["results"]
    assert [spot(result["locations"][0])[1] for result in results] == [None, 7]
