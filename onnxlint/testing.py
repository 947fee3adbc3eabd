"""Helpers for testing rules, your own included."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from onnxlint.arguments import PathLike, settings_from
from onnxlint.findings import Finding
from onnxlint.linter import lint_model
from onnxlint.plugins import load_catalog
from onnxlint.rule import Example, Rule

__all__ = ["build_model", "check_examples"]

_OTHER_DOMAINS = {"ai.onnx.ml": 3, "ai.onnx.preview.training": 1, "com.microsoft": 1}


def build_model(example: Example | str, **arguments: Any) -> onnx.ModelProto:
    """The model that an example describes. Text takes the same arguments as `Example`."""
    if isinstance(example, str):
        example = Example(example, **arguments)
    text = textwrap.dedent(example.text).strip()
    if not text.startswith("<"):
        opsets = {"": example.opset} | {name: v for name, v in _OTHER_DOMAINS.items() if f"{name}." in text}
        imports = ", ".join(f'"{name}": {version}' for name, version in opsets.items())
        text = f"<ir_version: 10, opset_import: [{imports}]>\n{text}"
    model = onnx.parser.parse_model(text)
    generator = np.random.default_rng(0)
    for name, weight in example.weights.items():
        array = generator.uniform(0.1, 1, weight).astype(np.float32) if isinstance(weight, tuple) else weight
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    if example.edit is not None:
        example.edit(model)
    return model


def check_examples(rule: type[Rule] | str, plugins: Sequence[PathLike] = ()) -> None:
    """Assert that a rule reports each of its `failing` examples, where expected, and no `passing` one."""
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
    settings = settings_from({**example.lint, "select": [rule.name], "plugins": plugins})
    report = lint_model(build_model(example), settings)
    if not report.complete or any(finding.rule != rule.name for finding in report.findings):
        raise AssertionError(f"the example could not be checked:\n{example.text}\n{report}")
    return report.findings


def _names(finding: Finding, name: str | None) -> bool:
    is_unnamed_node = finding.place is not None and finding.place.label.endswith(f" -> {name}")
    return name is None or name in (finding.node, finding.tensor) or is_unnamed_node


def _complaint(problem: str, example: Example, findings: Sequence[Finding]) -> str:
    reported = "\n".join(map(str, findings)) or "nothing was reported"
    return f"{problem}\n{textwrap.dedent(example.text)}\n{reported}"
