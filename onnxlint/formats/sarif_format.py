"""SARIF 2.1.0, within what GitHub code scanning accepts."""

import gzip
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from onnxlint import __version__
from onnxlint.diagnostics.findings import Finding, Severity, details, location, skipped_label
from onnxlint.diagnostics.reports import Report
from onnxlint.formats import Presentation, outcome
from onnxlint.formats.escaping import clipped, json_text
from onnxlint.formats.working_tree import Spot, WorkingTree
from onnxlint.text import counted, printable

# GitHub rejects the whole file beyond these.
MOST_RESULTS = 25_000
MOST_GZIPPED_BYTES = 10_000_000
_LONGEST_NAME = 255
_LONGEST_DESCRIPTION = 1024

_MOST_NOTIFICATIONS = 100
_LONGEST_LINE = 8000

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}
_PROBLEM_SEVERITIES = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "recommendation"}
_NOT_RUN_SUMMARY = "A check that was asked for could not run, so the model has not passed."
# Exporters number nodes and tensors anew each time.
_NUMBERING = re.compile(r"^#\d+ -> |(?<!\d)_?\d+$")

Json = dict[str, Any]


def render(reports: Sequence[Report], presentation: Presentation) -> str:
    alerts = outcome.alerts(reports)
    kept = min(len(alerts), MOST_RESULTS)
    while True:
        run = _run(reports, alerts[:kept], len(alerts) - kept, presentation)
        text = json_text({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})
        fits = len(text) <= MOST_GZIPPED_BYTES or len(gzip.compress(text.encode(), 1)) <= MOST_GZIPPED_BYTES
        if fits or kept <= 1:
            return text
        kept //= 2


def _run(
    reports: Sequence[Report],
    alerts: Sequence[tuple[Report, Finding]],
    left_out: int,
    presentation: Presentation,
) -> Json:
    tree = WorkingTree()
    # Rules without findings are listed too, so that the list stays the same from run to run.
    severities = {finding.rule: finding.severity for _, finding in reversed(alerts)}
    severities |= {name: rule.severity for name, rule in presentation.rules.items()}
    indices = {name: index for index, name in enumerate(sorted(severities))}
    seen: Counter[str] = Counter()
    results = []
    for report, finding in alerts:
        digest = _digest(finding, tree.model(report).file)
        seen[digest] += 1
        results.append(
            {
                "ruleId": finding.rule,
                "ruleIndex": indices[finding.rule],
                **_result(finding, report, tree),
                # The one key that GitHub reads. Left out, it is computed from the model's bytes.
                "partialFingerprints": {"primaryLocationLineHash": f"{digest}:{seen[digest]}"},
            }
        )
    rules = [_rule(name, severities[name], presentation) for name in indices]
    invocation = {
        "executionSuccessful": all(report.complete for report in reports),
        "toolExecutionNotifications": list(_notifications(reports, left_out)),
    }
    return {
        "tool": {"driver": {"name": "onnxlint", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "results": results,
    }


def _rule(name: str, severity: Severity, presentation: Presentation) -> Json:
    rule = presentation.rules.get(name)
    summary = _NOT_RUN_SUMMARY if name == outcome.NOT_RUN else (rule and rule.summary()) or name
    documentation = (rule and rule.documentation()) or summary
    opening = " ".join(" ".join(documentation.split("\n\n")[:2]).split())
    return {
        "id": name,
        "name": name.title().replace("-", "")[:_LONGEST_NAME],
        "shortDescription": {"text": clipped(summary, _LONGEST_DESCRIPTION)},
        "fullDescription": {"text": clipped(opening, _LONGEST_DESCRIPTION)},
        "help": {"text": documentation, "markdown": documentation},
        "defaultConfiguration": {"level": _LEVELS[severity]},
        "properties": {
            "tags": [rule.category] if rule else [],
            "problem.severity": _PROBLEM_SEVERITIES[severity],
        },
    }


def _result(finding: Finding, report: Report, tree: WorkingTree) -> Json:
    model, source = tree.own(report, finding), tree.source(finding)
    lines = [finding.message, f"in {location(finding, outcome.model_name(report))}"]
    lines += [f"{label}: {text}" for label, text in details(finding)]
    primary = _location(source or model, is_line=bool(source or finding.line))
    if name := finding.place.label if finding.place else finding.tensor:
        kind = "node" if finding.place else "tensor"
        primary["logicalLocations"] = [{"name": clipped(name, _LONGEST_NAME), "kind": kind}]
    result = {"level": _LEVELS[finding.severity], "message": _message(*lines), "locations": [primary]}
    if source:
        result["relatedLocations"] = [
            {"id": 1, **_location(model, is_line=bool(finding.line)), "message": _message("the model")}
        ]
    return result


def _location(spot: Spot, *, is_line: bool) -> Json:
    """Given a line, GitHub's upload action hashes the whole file, which takes minutes for a large model."""
    uri = quote(os.fsencode(spot.file))
    artifact = {"uri": f"file://{uri}"} if spot.file.is_absolute() else {"uri": uri, "uriBaseId": "%SRCROOT%"}
    region = {"startLine": spot.line, "startColumn": 1, "endLine": spot.line}
    return {"physicalLocation": {"artifactLocation": artifact, **({"region": region} if is_line else {})}}


def _message(*lines: str) -> Json:
    """In a SARIF message `{0}` is a placeholder, and `[text](target)` a link."""
    text = "\n".join(clipped(line, _LONGEST_LINE) for line in lines)
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", r"]\(")}


def _digest(finding: Finding, model: PurePosixPath) -> str:
    """Leaves out what a new export changes: sizes, source lines and numbering."""
    name = finding.place.label if finding.place else finding.tensor or ""
    operator = finding.place.op_type if finding.place else ""
    parts = (str(model), finding.rule, operator, _NUMBERING.sub("", name))
    return hashlib.sha256("\n".join(map(printable, parts)).encode()).hexdigest()[:16]


def _notifications(reports: Sequence[Report], left_out: int) -> Iterator[Json]:
    skipped = list(outcome.skipped_checks(reports).items())
    for item, models in skipped[:_MOST_NOTIFICATIONS]:
        text = f"{skipped_label(item)}: `{item.check}`: {item.reason} (in {outcome.model_names(models)})"
        yield {"level": "error" if item.blocking else "warning", "message": _message(text)}
    for count, noun in ((len(skipped) - _MOST_NOTIFICATIONS, "skipped check"), (left_out, "finding")):
        if count > 0:
            text = f"{counted(count, f'more {noun}')} did not fit in this file; the JSON report has all"
            yield {"level": "warning", "message": _message(text)}
