"""The rules' documentation, for `rules`, `explain` and docs/rules.md."""

import json
import textwrap
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from onnxlint.engine.rule import Example, Rule
from onnxlint.text import format_shape, printable

_INDEX_HEAD = """# Rules

`make docs` generates this page from the rules' docstrings; `onnxlint explain RULE` prints one entry.
The severity shown is the usual one. A finding that is not proven is never an error.
"""


def listing(rules: Iterable[type[Rule]]) -> list[dict[str, Any]]:
    return [
        {
            "name": rule.name,
            "category": rule.category,
            "severity": str(rule.severity),
            "enabled": rule.enabled,
            "summary": rule.summary(),
        }
        for rule in _ordered(rules)
    ]


def listing_text(entries: Sequence[dict[str, Any]]) -> str:
    width = max(len(entry["name"]) for entry in entries)
    lines = []
    for category, members in groupby(entries, key=lambda entry: entry["category"]):
        lines.append(f"\n{category}")
        for entry in members:
            opt_in = "" if entry["enabled"] else " (opt-in)"
            lines.append(f"  {entry['name']:<{width}}  {entry['severity']:<7}  {entry['summary']}{opt_in}")
    return "\n".join(lines).lstrip()


def page(rule: type[Rule], plugins: Sequence[str] = (), heading: str = "#") -> str:
    facts = f"Category `{rule.category}`, severity `{rule.severity}`{'' if rule.enabled else ', opt-in'}."
    parts = [f"{heading} {rule.name}", facts, rule.documentation()]
    if rule.default_options:
        options = (
            f"`{name}` (default {json.dumps(value, default=str)})"
            for name, value in rule.default_options.items()
        )
        parts.append(f"Options: {', '.join(options)}.")
    if rule.failing:
        parts += ["Example:", f"```text\n{_example(rule.failing[0])}\n```"]
        parts += ["Reported:", f"```text\n{_reported(rule, plugins)}\n```"]
    return "\n\n".join(parts) + "\n"


def index(rules: Iterable[type[Rule]]) -> str:
    ordered = _ordered(rules)
    rows = [f"| [{r.name}](#{r.name}) | {r.category} | {r.severity} | {r.summary()} |" for r in ordered]
    table = "\n".join(["| Rule | Category | Severity | Finds |", "|---|---|---|---|", *rows, ""])
    return "\n".join([_INDEX_HEAD, table, *(page(rule, heading="##") for rule in ordered)])


def _ordered(rules: Iterable[type[Rule]]) -> list[type[Rule]]:
    return sorted(rules, key=lambda rule: (rule.category, rule.name))


def _example(example: Example) -> str:
    lines = [textwrap.dedent(example.text).strip()]
    for name, weight in example.weights.items():
        lines.append(f"# {name} is a weight of shape {format_shape(getattr(weight, 'shape', weight))}")
    if example.lint:
        lines.append(f"# checked with {', '.join(f'{key}={value!r}' for key, value in example.lint.items())}")
    if example.edit is not None:
        lines.append("# then edited in a way that this syntax cannot show")
    return "\n".join(lines)


def _reported(rule: type[Rule], plugins: Sequence[str]) -> str:
    from onnxlint.engine.examples import lint_example

    try:
        report = lint_example(rule, rule.failing[0], plugins)
    except Exception as error:
        # A plugin's faulty example must not cost its reader the rest of the page.
        return printable(f"the example could not be checked: {type(error).__name__}: {error}")
    return "\n\n".join(map(str, report.findings)) or str(report)
