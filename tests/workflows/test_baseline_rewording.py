"""examples-format-1.json holds what the release that wrote format 1 found in the rules' examples. Never edit it."""

import json
import re
import zlib
from dataclasses import replace
from pathlib import Path

import pytest

from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.examples import lint_example
from onnxlint.workflows.baseline import read_baseline, write_baseline

FROZEN = Path(__file__).with_name("examples-format-1.json")


@pytest.fixture(scope="module")
def reports():
    names, found = json.loads(FROZEN.read_text(encoding="utf-8"))["models"], {}
    for rule in load_catalog().rules.values():
        for example in rule.failing:
            weights = [(k, v if isinstance(v, tuple) else v.tolist()) for k, v in example.weights.items()]
            identity = example.text.split(), example.opset, example.at, example.lint, weights
            if (name := f"{rule.name}-{zlib.crc32(repr(identity).encode()):08x}") in names:
                found[name] = replace(lint_example(rule, example), path=str(FROZEN.with_name(name)))
    assert len(found) > 0.9 * len(names)
    return list(found.values())


@pytest.fixture(params=[1, 2])
def baseline(request, reports, tmp_path):
    if request.param == 1:
        return read_baseline(FROZEN)
    write_baseline(tmp_path / "baseline.json", reports)
    return read_baseline(tmp_path / "baseline.json")


def changed(reports, change):
    """Only what `change` makes something of."""
    pairs = ((report, change(finding)) for report in reports for finding in report.findings)
    return [replace(report, findings=(finding,)) for report, finding in pairs if finding]


def new_in(baseline, reports):
    return [str(finding) for report in reports for finding in baseline.apply(report).findings]


def test_what_was_accepted_stays_accepted(baseline, reports):
    assert new_in(baseline, reports) == []


def test_it_stays_accepted_in_other_words(baseline, reports):
    def reword(finding):
        words = re.sub(r"`[^`]*`|\[[^\]]*\]|([a-z]{2,}) ", lambda m: "so " if m[1] else m[0], finding.message)
        return finding.key is not None and replace(finding, message=f"oh dear: {words}")

    reworded = changed(reports, reword)
    assert len(reworded) > 0.85 * len(reports)
    assert new_in(baseline, reworded) == []


@pytest.mark.parametrize(
    ("pattern", "other"), [(r"(?<![\w.`])\d+\b(?!`)", "77"), (r"(?<=\s)(float|int)\d+", "uint16")]
)
def test_another_size_count_or_type_is_new(baseline, reports, pattern, other):
    def alter(finding):
        key = re.sub(pattern, other, finding.key or "", count=1)
        return key != (finding.key or "") and replace(finding, key=key, message=f"now {key}")

    altered = changed(reports, alter)
    assert len(altered) > 10
    assert len(new_in(baseline, altered)) == len(altered)


def test_writing_one_model_keeps_the_format_1_entries_of_the_others(reports, tmp_path):
    path = tmp_path / "baseline.json"
    path.write_bytes(FROZEN.read_bytes())
    moved = [replace(report, path=str(tmp_path / Path(report.path).name)) for report in reports]
    write_baseline(path, moved[:1])
    assert json.loads(path.read_text())["format"] == 2
    assert new_in(read_baseline(path), moved) == []
