import json
import re
from pathlib import Path

from onnxlint.diagnostics.findings import Fix
from onnxlint.graph import Source
from tests.formats.samples import GAP, finding, rendered, report


def test_a_model_is_what_the_library_gives():
    sample = report(finding(node="##[error]\x00é", witness={"x": (1, 2)}), skipped=(GAP,))
    document = json.loads(rendered("json", sample))
    assert document == {"schema_version": 1, "status": "failed", "models": [sample.to_dict()]}


def test_numbers_that_json_lacks_become_null():
    sample = report(runs=({"summary": [], "largest": [float("nan"), float("inf"), 0.5]},))
    assert json.loads(rendered("json", sample))["models"][0]["runs"][0]["largest"] == [None, None, 0.5]


def test_every_key_is_documented():
    full = finding(source=Source("model.py", 1), fix=Fix("sort-nodes", "sort", safe=True))
    document = json.loads(rendered("json", report(full, skipped=(GAP,))))
    model = document["models"][0]
    entry = model["findings"][0]
    keys = {*document, *model, *entry, *entry["source"], *entry["fix"], *model["skipped"][0]}
    page = (Path(__file__).parents[2] / "docs" / "reports.md").read_text(encoding="utf-8")
    assert keys <= set(re.findall(r"`(\w+)`", page))
