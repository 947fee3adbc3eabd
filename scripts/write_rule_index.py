"""Writes docs/rules.md from the built-in rules."""

from pathlib import Path

from onnxlint.engine.catalog import load_catalog
from onnxlint.formats import rule_pages

INDEX = Path(__file__).parent.parent / "docs" / "rules.md"


def rule_index() -> str:
    rules = load_catalog().rules.values()
    return rule_pages.index(
        rule for rule in rules if rule.__module__.startswith(("onnxlint.", "onnxlint_rules."))
    )


if __name__ == "__main__":
    INDEX.write_text(rule_index(), encoding="utf-8")
