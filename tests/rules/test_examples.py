import pytest

from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.examples import lint_example
from onnxlint.testing import check_examples
from scripts.write_snapshots import SNAPSHOTS, snapshot
from tests.versions import needs

CATALOG = load_catalog()
# Their faults cannot be written as a model in text; tests of their own cover them.
WITHOUT_EXAMPLES = {"unreadable-model"}
NEWER_EXAMPLES = {
    "deprecated-operator": needs("onnx", "1.18", "it deprecates the first GroupNormalization"),
    "missing-kernel": needs("onnx", "1.19", "it has the function body of Swish"),
}


def marked(name):
    return pytest.param(name, marks=NEWER_EXAMPLES.get(name, ()))


def test_every_built_in_rule_loads():
    assert CATALOG.failures == []


@pytest.mark.parametrize("name", [marked(name) for name in sorted(CATALOG.rules)])
def test_examples(name):
    rule = CATALOG.rules[name]
    if rule.failing or not (name in WITHOUT_EXAMPLES or rule.category in ("runtime", "files")):
        check_examples(name)
    assert rule.summary().endswith(".")
    assert len(rule.documentation().split("\n\n")) > 1, "a rule explains itself"


@pytest.mark.parametrize("name", sorted(CATALOG.rules.keys() - {"unreadable-model"}))
def test_a_rule_lives_in_the_file_and_folder_of_its_name(name):
    rule = CATALOG.rules[name]
    assert rule.__module__ == f"onnxlint_rules.{rule.category}.{name}".replace("-", "_")


@pytest.mark.parametrize(
    "name", [marked(name) for name, rule in sorted(CATALOG.rules.items()) if rule.failing]
)
def test_each_failing_example_names_its_place_and_has_one_finding_in_the_snapshot_s_words(name):
    rule = CATALOG.rules[name]
    for example in rule.failing:
        assert example.at is not None, example.text
        assert len(lint_example(rule, example).findings) == 1, example.text
    assert snapshot(rule) == (SNAPSHOTS / f"{name}.txt").read_text(encoding="utf-8"), "run `make snapshots`"
