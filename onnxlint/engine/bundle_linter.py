"""Lets the rules over bundles have their say, and files it under the reports of the files concerned."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from onnxlint.bundles.bundle import Bundle
from onnxlint.config.settings import Settings
from onnxlint.diagnostics.findings import Finding, Skipped
from onnxlint.diagnostics.reports import Report
from onnxlint.engine.bundle_rule import BundleContext, BundleRule
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.linter import adjusted, reporting_crashes

SettingsOf = Callable[[str], Settings]


def with_bundles(
    reports: Sequence[Report], bundles: Sequence[Bundle], settings_of: SettingsOf
) -> list[Report]:
    """The reports of the models with what their bundles add, then one for each other file.

    What is said of a model that has no report is dropped, since that model was excluded.
    """
    by_path = {os.path.abspath(report.path or ""): report for report in reports}
    for bundle in bundles:
        for file in bundle.files:
            by_path.setdefault(os.path.abspath(file), Report(path=file, is_model=False))
        for file, item in _outcomes(bundle, settings_of):
            if report := by_path.get(path := os.path.abspath(file)):
                by_path[path] = _with(report, item)
    return list(by_path.values())


def _outcomes(bundle: Bundle, settings_of: SettingsOf) -> Iterator[tuple[str, Finding | Skipped]]:
    anchor = (*bundle.files, *bundle.models)[0]
    settings = settings_of(anchor)
    catalog = load_catalog(settings.plugins)
    context = BundleContext(bundle, settings_of)
    for rule in catalog.selected(settings):
        if isinstance(rule, BundleRule) and isinstance(bundle, rule.kind):
            crashes: list[Skipped] = []
            with reporting_crashes(rule.name, crashes):
                for finding in rule.check_bundle(context):
                    file = finding.file or anchor
                    own = settings_of(file)
                    if any(item.name == rule.name for item in catalog.selected(own)):
                        yield from ((file, item) for item in adjusted([finding], own, catalog))
            yield from ((anchor, item) for item in crashes)
    yield from context.skipped
    yield from ((item.file, Skipped("bundle", item.reason)) for item in bundle.unread)


def _with(report: Report, item: Finding | Skipped) -> Report:
    if item in report.findings or item in report.skipped:
        return report
    if isinstance(item, Skipped):
        return replace(report, skipped=(*report.skipped, item))
    findings = sorted(
        (*report.findings, item), key=lambda finding: (finding.severity.rank, finding.line or 0)
    )
    return replace(report, findings=tuple(findings))
