"""Lets the rules over bundles have their say, and files it under the reports of the files concerned."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from onnxlint.bundles.bundle import Bundle
from onnxlint.config.settings import Settings
from onnxlint.diagnostics.findings import Finding, Skipped, location
from onnxlint.diagnostics.reports import Report
from onnxlint.engine.bundle_rule import BundleContext, BundleRule
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.linter import adjusted, reporting_crashes

SettingsOf = Callable[[str], Settings]
_DECODED = "  decoding with the cache gives the logits of decoding without it"


def with_bundles(
    reports: Sequence[Report],
    bundles: Sequence[Bundle],
    settings_of: SettingsOf,
    is_excluded: Callable[[str], bool] = lambda _: False,
) -> list[Report]:
    """The reports of the models with what their bundles add, then one for each other file.

    What is said of a model that has no report is dropped, since that model was excluded.
    """
    by_path = {os.path.abspath(report.path or ""): report for report in reports}
    excluded = {
        os.path.abspath(path) for item in bundles for path in item.files + item.models if is_excluded(path)
    }
    added: dict[str, list[Finding | Skipped]] = {}
    for bundle in bundles:
        for file in bundle.files:
            if os.path.abspath(file) not in excluded:
                by_path.setdefault(os.path.abspath(file), Report(path=file, is_model=False))
        own = [path for path in bundle.files + bundle.models if os.path.abspath(path) in by_path]
        context = BundleContext(bundle, settings_of)
        for file, item in _outcomes(context, own[0], settings_of) if own else ():
            if os.path.abspath(file) in by_path:
                added.setdefault(os.path.abspath(file), []).append(item)
            elif os.path.abspath(file) not in excluded:
                # A file that is missing, or that another bundle owns, has no report; its finding must not be lost.
                added.setdefault(os.path.abspath(own[0]), []).append(_moved(item, file, own[0]))
        for path in by_path.keys() & map(os.path.abspath, context.decoded):
            by_path[path] = _with_decoding(by_path[path])
    return [_with(report, added[path]) if path in added else report for path, report in by_path.items()]


def _outcomes(
    context: BundleContext[Bundle], anchor: str, settings_of: SettingsOf
) -> Iterator[tuple[str, Finding | Skipped]]:
    bundle, settings = context.bundle, settings_of(anchor)
    catalog = load_catalog(settings.plugins)
    selected = cache(lambda file: {rule.name for rule in catalog.selected(settings_of(file))})
    for rule in catalog.selected(settings):
        if isinstance(rule, BundleRule) and isinstance(bundle, rule.kind):
            crashes: list[Skipped] = []
            with reporting_crashes(rule.name, crashes):
                for finding in rule.check_bundle(context):
                    if not isinstance(finding, Finding):
                        raise TypeError(f"`check_bundle` must yield findings, not {type(finding).__name__}")
                    file = finding.file or anchor
                    if rule.name in selected(file):
                        yield from ((file, item) for item in adjusted([finding], settings_of(file), catalog))
            yield from ((anchor, item) for item in crashes)
    yield from context.skipped
    yield from ((item.file, Skipped("bundle", item.reason, item.blocking)) for item in bundle.unread)
    # A folder may hold no model whose report would say so.
    yield from ((anchor, item) for item in catalog.failures)


def _moved(item: Finding | Skipped, file: str, anchor: str) -> Finding | Skipped:
    if isinstance(item, Skipped):
        return item
    return replace(item, file=anchor, line=None).noting(f"this is about {location(item, file)}")


def _with_decoding(report: Report) -> Report:
    if not report.runs or _DECODED in report.runs[-1]["summary"]:
        return report
    *others, last = report.runs
    return replace(report, runs=(*others, {**last, "summary": [*last["summary"], _DECODED]}))


def _with(report: Report, items: Sequence[Finding | Skipped]) -> Report:
    new = {repr(item): item for item in items if isinstance(item, Finding)}
    findings = sorted(
        (*report.findings, *new.values()), key=lambda finding: (finding.severity.rank, finding.line or 0)
    )
    skipped = dict.fromkeys((*report.skipped, *(item for item in items if isinstance(item, Skipped))))
    return replace(report, findings=tuple(findings), skipped=tuple(skipped))
