"""Helpers for testing rules, your own included."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from onnxlint.config.arguments import PathLike
from onnxlint.diagnostics.findings import Finding
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.examples import build_model, lint_example
from onnxlint.engine.rule import Example, Rule

__all__ = ["build_model", "check_examples"]


def check_examples(rule: type[Rule] | str, plugins: Sequence[PathLike] = ()) -> None:
    """Assert that a rule reports each of its `failing` examples once, where expected, and no `passing` one."""
    catalog = load_catalog(map(str, plugins))
    if catalog.failures:
        raise AssertionError(catalog.failures[0].reason)
    rule = catalog.rule(rule if isinstance(rule, str) else rule.name)
    if not rule.failing or not rule.passing:
        raise AssertionError(f"`{rule.name}` needs at least one failing and one passing example")
    for example in rule.failing:
        findings = _findings(rule, example, plugins)
        severity = example.severity or rule.severity
        if not any(finding.severity == severity and _names(finding, example.at) for finding in findings):
            raise AssertionError(_complaint(f"no {severity} at `{example.at}`", example, findings))
    for example in rule.passing:
        if findings := _findings(rule, example, plugins):
            raise AssertionError(_complaint("a passing example was reported", example, findings))


def _findings(rule: type[Rule], example: Example, plugins: Sequence[PathLike]) -> Sequence[Finding]:
    # A report merges equal findings, so only the rule's own list shows a duplicate.
    yielded: list[Finding] = []
    report = lint_example(rule, example, plugins, yielded.append)
    if not report.complete or any(finding.rule != rule.name for finding in report.findings):
        raise AssertionError(f"the example could not be checked:\n{example.text}\n{report}")
    if len({(item.message, item.place, item.tensor, item.scenarios) for item in yielded}) < len(yielded):
        raise AssertionError(_complaint("a finding was reported twice", example, yielded))
    return report.findings


def _names(finding: Finding, name: str | None) -> bool:
    if name == Example.MODEL:
        return finding.place is None and finding.tensor is None
    if finding.file is not None:
        return name in (None, f"{finding.file}:{finding.line}" if finding.line else finding.file)
    is_unnamed_node = finding.place is not None and finding.place.label.endswith(f" -> {name}")
    return name is None or name in (finding.node, finding.tensor) or is_unnamed_node


def _complaint(problem: str, example: Example, findings: Sequence[Finding]) -> str:
    reported = "\n".join(map(str, findings)) or "nothing was reported"
    return f"{problem}\n{textwrap.dedent(example.text)}\n{reported}"
