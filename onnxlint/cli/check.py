"""`onnxlint check`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from functools import cache
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from onnxlint.cli import common
from onnxlint.cli.common import Request, Target, size_flags, tell
from onnxlint.cli.destinations import Destination, destinations, refuse_protected
from onnxlint.config import notation
from onnxlint.diagnostics.findings import Severity
from onnxlint.engine import files
from onnxlint.errors import UsageError
from onnxlint.text import counted

if TYPE_CHECKING:
    from onnxlint.config.configuration import Configuration
    from onnxlint.diagnostics.reports import Report
    from onnxlint.engine.batches import Job
    from onnxlint.formats import Presentation


class Format(StrEnum):
    text = "text"
    json = "json"
    sarif = "sarif"
    junit = "junit"
    github = "github"
    markdown = "markdown"
    html = "html"


Names = list[str] | None


def check(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH", help="Models, or folders: also Triton and Hugging Face ones."),
    ],
    shape: common.ShapeFlag = None,
    dim: common.DimFlag = None,
    value: common.ValueFlag = None,
    assume: common.AssumeFlag = None,
    select: Annotated[Names, Option(metavar="RULES", help="Run only these rules or categories.")] = None,
    ignore: Annotated[Names, Option(metavar="RULES", help="Leave out these rules or categories.")] = None,
    target: Annotated[Target | None, Option(help="What must be able to load the model.")] = None,
    runtime_version: Annotated[
        str | None, Option(metavar="1.20", help="The onnxruntime that you deploy.")
    ] = None,
    no_weights: Annotated[bool, Option("--no-weights", help="Skip the checks that read weights.")] = False,
    run: Annotated[
        str | None,
        Option(
            metavar="PROVIDER", help="Also execute it on cpu, cuda, webgpu or auto; or build it: tensorrt."
        ),
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="MODEL|FILE.py:NAME", help="Compare with this; it implies --run cpu.")
    ] = None,
    feed: Annotated[
        list[Path] | None, Option(metavar="FILE.npz", help="Real inputs for --run; repeat for several.")
    ] = None,
    budget: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="For trying inputs against --reference.")
    ] = None,
    save_inputs: Annotated[
        Path | None, Option(metavar="FILE.npz", help="Keep the inputs that differ.")
    ] = None,
    min_cosine: common.MinCosineFlag = None,
    min_snr: common.MinSnrFlag = None,
    min_top1: common.MinTop1Flag = None,
    expect: Annotated[
        Path | None, Option(metavar="FILE.npz", help="The outputs that --feed should give.")
    ] = None,
    atol: Annotated[float | None, Option(min=0, metavar="X", help="Absolute tolerance for outputs.")] = None,
    rtol: Annotated[float | None, Option(min=0, metavar="X", help="Relative tolerance for outputs.")] = None,
    timeout: Annotated[float | None, Option(min=0, metavar="SECONDS", help="For each load and run.")] = None,
    device_id: Annotated[int | None, Option(min=0, metavar="N", help="The GPU to run on.")] = None,
    custom_op_library: Annotated[Names, Option(metavar="FILE", help="Load this library for --run.")] = None,
    format: Annotated[
        list[Format] | None, Option(metavar="FORMAT", help=f"{', '.join(Format)}; repeat for several.")
    ] = None,
    output: Annotated[
        list[Path] | None, Option("--output", "-o", metavar="FILE", help="One for each format.")
    ] = None,
    fail_on: Annotated[
        Severity | None, Option(help="The least severity that exits 1; error by default.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Report only what is not in this file.")
    ] = None,
    write_baseline: Annotated[Path | None, Option(metavar="FILE", help="Accept today's findings.")] = None,
    jobs: Annotated[int, Option("--jobs", "-j", min=0, metavar="N", help="Processes; 0 for one a core.")] = 1,
    changed: Annotated[
        bool, Option("--changed", help="PATH are files that changed; check the models that they affect.")
    ] = False,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Show infos and repeats in full.")] = False,
    plugin: common.PluginFlag = None,
    config: common.ConfigFlag = None,
    isolated: common.IsolatedFlag = False,
) -> None:
    """Check models. Exits 0 if they pass, 1 on findings, and 2 if a check could not run."""
    if run is None and reference is None:
        _refuse_without_run(
            feed=feed, expect=expect, atol=atol, rtol=rtol, timeout=timeout, device_id=device_id
        )
        _refuse_without_run(
            custom_op_library=custom_op_library, min_cosine=min_cosine, min_snr=min_snr, min_top1=min_top1
        )
    models, bundles = files.Found([], []) if changed else files.find(paths)
    request = Request(
        config,
        isolated,
        **size_flags(shape, dim, value, assume),
        select=notation.parse_names(select) if select else None,
        ignore=notation.parse_names(ignore or ()),
        target=target and target.value,
        runtime_version=runtime_version,
        weights=False if no_weights else None,
        plugins=plugin,
        run=run,
        reference=reference,
        feed=[common.arrays(file) for file in feed] if feed else None,
        budget=budget,
        save_inputs=save_inputs,
        min_cosine=min_cosine,
        min_snr=min_snr,
        min_top1=min_top1,
        expect=common.arrays(expect),
        atol=atol,
        rtol=rtol,
        timeout=timeout,
        device_id=device_id,
        custom_op_libraries=custom_op_library,
    )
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
    targets = destinations(
        format or (), output or (), [*protected, *set(filter(None, [*baselines, write_baseline]))]
    )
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

    raise typer.Exit({"passed": 0, "failed": 1, "incomplete": 2}[status(reports, threshold)])


def _refuse_without_run(**flags: object) -> None:
    for name, value in flags.items():
        if value is not None:
            raise UsageError(f"--{name.replace('_', '-')} has no effect without --run")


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
