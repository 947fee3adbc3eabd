import pytest

from onnxlint.plugins import load_catalog
from onnxlint.testing import check_examples

CATALOG = load_catalog()
# Their faults cannot be written as a model in text; tests of their own cover them.
WITHOUT_EXAMPLES = {"unreadable-model"}


def test_every_built_in_rule_loads():
    assert CATALOG.failures == []


@pytest.mark.parametrize("name", sorted(CATALOG.rules))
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
