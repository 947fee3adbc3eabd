"""What `onnxlint check` does once its flags are read. A path alone gets here without the argument parser."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

from onnxlint.cli.common import Request, tell
from onnxlint.cli.destinations import Destination, destinations, refuse_protected
from onnxlint.diagnostics.findings import Severity
from onnxlint.engine import files
from onnxlint.errors import UsageError
from onnxlint.text import counted

if TYPE_CHECKING:
    from onnxlint.config.configuration import Configuration
    from onnxlint.diagnostics.reports import Report
    from onnxlint.engine.batches import Job
    from onnxlint.formats import Presentation


def check_paths(
    paths: Sequence[str],
    request: Request,
    *,
    changed: bool = False,
    jobs: int = 1,
    formats: Sequence[str] = (),
    outputs: Sequence[Path] = (),
    fail_on: Severity | None = None,
    baseline: Path | None = None,
    write_baseline: Path | None = None,
    verbose: bool = False,
) -> int:
    """Gives the exit status."""
    models, bundles = files.Found([], []) if changed else files.find(paths)
    if changed:
        from onnxlint.engine.affected import affected_bundles, affected_models

        has_new_baseline = baseline is not None and os.path.abspath(baseline) in map(os.path.abspath, paths)
        models = affected_models([*paths, os.curdir] if has_new_baseline else paths, request.configuration)
        bundles = affected_bundles([*paths, *models])
        models = list(dict.fromkeys([*models, *(model for bundle in bundles for model in bundle.models)]))
    named = set() if changed else set(paths)

    def is_excluded(path: str) -> bool:
        return path not in named and request.configuration(path).excludes(path)

    models = list(filterfalse(is_excluded, models))
    bundles = [bundle for bundle in bundles if not all(map(is_excluded, bundle.models or bundle.files))]
    if not models and not bundles and not changed:
        raise UsageError("no model found: the configuration excludes them all")
    others = dict.fromkeys(file for bundle in bundles for file in bundle.files)
    checked = [*models, *filterfalse(is_excluded, others)]
    configurations = [request.configuration(path) for path in checked]
    baselines = [baseline or configuration.baseline for configuration in configurations]
    protected: list[str | Path] = [*checked, *{item.path for item in configurations if item.path}]
    if write_baseline is not None:
        refuse_protected(write_baseline, protected)
    targets = destinations(formats, outputs, [*protected, *set(filter(None, [*baselines, write_baseline]))])
    work = [(path, request.settings(path)) for path in checked]
    reports = _lint(work[: len(models)], jobs)
    if bundles:
        from onnxlint.engine.bundle_linter import with_bundles

        reports = with_bundles(reports, bundles, cache(request.settings), is_excluded)
    reports = _baselined(reports, baselines, write_baseline)
    reports = _configured(reports, configurations, fail_on)
    # Each model is held to its own; the strictest only decides how much is shown.
    threshold = max(
        (report.fail_on or Severity.ERROR for report in reports), key=lambda s: s.rank, default=Severity.ERROR
    )
    for destination in targets:
        _write(destination, reports, _presentation(work, destination, threshold, verbose))
    _summarise_on_stderr(reports, targets)
    from onnxlint.formats.outcome import status

    return {"passed": 0, "failed": 1, "incomplete": 2}[status(reports, threshold)]


def _lint(work: Sequence[Job], jobs: int) -> list[Report]:
    from onnxlint.cli.progress import progress
    from onnxlint.engine.batches import check_settings, lint_job

    check_settings(work)
    with progress(len(work)) as advance:
        if jobs != 1:
            from onnxlint.cli.workers import lint_in_workers

            return lint_in_workers(work, jobs or os.cpu_count() or 1, advance)
        reports = []
        for job in work:
            reports.append(lint_job(job))
            advance(reports[-1])
        return reports


def _configured(
    reports: Sequence[Report], configurations: Sequence[Configuration], fail_on: Severity | None
) -> list[Report]:
    """The reports with what their configurations add."""
    from onnxlint.engine.affected import idle_overrides

    models = [report.path for report in reports if report.path]
    distinct = {item.path: item for item in configurations}
    idle = {path: idle_overrides(item, models) for path, item in distinct.items()}
    return [
        replace(
            report,
            fail_on=fail_on or item.fail_on or Severity.ERROR,
            skipped=report.skipped + idle[item.path],
        )
        for report, item in zip(reports, configurations, strict=True)
    ]


def _baselined(
    reports: list[Report], baselines: Sequence[Path | None], to_write: Path | None
) -> list[Report]:
    if to_write is None and not any(baselines):
        return reports
    from onnxlint.workflows.baseline import read_baseline, write_baseline

    if to_write is not None:
        if not all(report.complete for report in reports):
            tell("onnxlint: no baseline was written, since some checks could not run")
            return reports
        count = write_baseline(to_write, reports)
        tell(f"onnxlint: wrote {counted(count, 'finding')} to {to_write}")
        baselines = [to_write] * len(reports)
    loaded = {file: read_baseline(file) for file in set(baselines) if file is not None}
    return [
        loaded[file].apply(report) if file else report
        for report, file in zip(reports, baselines, strict=True)
    ]


def _presentation(
    work: Sequence[Job], destination: Destination, fail_on: Severity, verbose: bool
) -> Presentation:
    from onnxlint.engine.catalog import load_catalog
    from onnxlint.formats import Presentation

    catalogs = [load_catalog(plugins) for plugins in dict.fromkeys(settings.plugins for _, settings in work)]
    rules = {name: rule for catalog in catalogs for name, rule in catalog.rules.items()}
    return Presentation(fail_on=fail_on, verbose=verbose, color=destination.color, rules=rules)


def _write(destination: Destination, reports: Sequence[Report], presentation: Presentation) -> None:
    from onnxlint.formats import render

    destination.write(render(destination.format, reports, presentation))


def _summarise_on_stderr(reports: Sequence[Report], targets: Sequence[Destination]) -> None:
    """Whatever the format, the person who reads the log learns why the status is 2."""
    from onnxlint.diagnostics.reports import counted_files, tally

    if all(destination.file is not None for destination in targets):
        tell(f"onnxlint: {counted_files(reports)}: {tally(reports)}")
    blocked = dict.fromkeys((s.check, s.reason) for report in reports for s in report.skipped if s.blocking)
    for check, reason in list(blocked)[:5]:
        tell(f"onnxlint: error: could not check {check}: {reason}")
