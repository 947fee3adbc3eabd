"""Ties it all together: load, infer, run if asked, and let each rule have its say."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from onnxlint.config.arguments import path_of
from onnxlint.config.settings import Settings
from onnxlint.contract import Analysis
from onnxlint.dataflow.solver import BudgetSpent
from onnxlint.diagnostics.findings import Finding, Severity, Skipped
from onnxlint.diagnostics.gaps import contract_gaps, inference_gaps, ungated_assumptions
from onnxlint.diagnostics.reports import Report
from onnxlint.diagnostics.witnesses import with_witness_dims
from onnxlint.engine.absent_names import MISSING_AXIS_RULE, AbsentNames
from onnxlint.engine.catalog import Catalog, load_catalog
from onnxlint.engine.context import Context
from onnxlint.engine.rule import Rule, UnreadableModel
from onnxlint.errors import NewerFormatError, OnnxlintError, UnreadableModelError, UsageError
from onnxlint.graph import Model, ModelSource, load
from onnxlint.inference.inputs import ranges_first

if TYPE_CHECKING:
    from onnxlint.execution.execution import Execution


def lint_model(
    source: ModelSource,
    settings: Settings,
    on_finding: Callable[[Finding], object] | None = None,
    *,
    refuse_unknown_names: bool = True,
) -> Report:
    """`on_finding` sees each finding before equal ones are merged.

    Without `refuse_unknown_names`, a size for a misspelt input or axis makes the report incomplete.
    """
    catalog = load_catalog(settings.plugins)
    rules = catalog.selected(settings)
    path = path_of(source)
    try:
        model = load(source)
    except NewerFormatError as error:
        return Report(path=path, findings=(), skipped=(*catalog.failures, Skipped("model", str(error), True)))
    except UnreadableModelError as error:
        finding = UnreadableModel().finding(str(error), help=error.remedy)
        return Report(path=path, findings=(finding,), skipped=tuple(catalog.failures))
    return replace(_lint(model, settings, catalog, rules, on_finding, refuse_unknown_names), path=path)


def _lint(
    model: Model,
    settings: Settings,
    catalog: Catalog,
    rules: Sequence[Rule],
    on_finding: Callable[[Finding], object] | None,
    refuse_unknown_names: bool,
) -> Report:
    found: dict[tuple[Any, ...], Finding] = {}
    skipped, contracts, runs = list(catalog.failures), {}, []
    is_rule_on = any(rule.name == MISSING_AXIS_RULE for rule in rules)
    asked = settings.effective_scenarios()
    for position, (name, scenario) in enumerate(settings.fitted(model).effective_scenarios().items()):
        try:
            absent = AbsentNames(model.graph, asked[name], scenario, is_rule_on=is_rule_on)
            if refuse_unknown_names and (unknown := [item for item in absent.skipped if item.blocking]):
                raise UsageError(unknown[0].reason)
            analysis = Analysis(model, catalog.registry(settings), ranges_first(model.graph, scenario))
        except UsageError as error:
            raise UsageError(f"scenario `{name}`: {error}" if name else str(error)) from error
        execution = _execute(analysis, settings)
        context = Context(analysis, settings, catalog.wording, execution)
        context.missing_axes = absent.missing_axes
        context.skipped += absent.skipped
        context.reported += [finding for finding in found.values() if not finding.scenarios]
        for rule in rules:
            if rule.per_scenario or not position:
                label = (name,) if name and rule.per_scenario else ()
                for finding in adjusted(_check(rule, context), settings, catalog):
                    context.reported.append(finding)
                    finding = _confirmed(replace(finding, scenarios=label), execution)
                    finding = with_witness_dims(finding, model.graph)
                    _merge(found, finding)
                    if on_finding is not None:
                        on_finding(finding)
        with reporting_crashes("contract", context.skipped):
            contracts[name] = analysis.contract.to_dict()
            context.skipped += contract_gaps(analysis.contract)
            context.skipped += ungated_assumptions(analysis.inference, analysis.contract)
        skipped += [*inference_gaps(analysis.inference), *context.skipped]
        if execution is not None:
            skipped += [Skipped(*item) for item in execution.skipped]
            runs.append({"scenario": name or None, **execution.to_dict()})
    ordered = tuple(sorted(found.values(), key=_reading_order))
    return Report(
        path=None,
        findings=ordered,
        skipped=tuple(dict.fromkeys(skipped)),
        contracts=contracts,
        runs=tuple(runs),
    )


def _execute(analysis: Analysis, settings: Settings) -> Execution | None:
    if settings.run is None:
        return None
    from onnxlint.execution.execution import execute

    return execute(analysis, replace(settings.run, target_version=settings.runtime_version))


def _confirmed(finding: Finding, execution: Execution | None) -> Finding:
    if execution is None or finding.witness is None or not finding.witness_fails or finding.confirmed:
        return finding
    return replace(finding, confirmed=execution.fails_at(finding.witness, finding.witness_values))


def _check(rule: Rule, context: Context) -> list[Finding]:
    findings = []
    context.begin(rule.name)
    with reporting_crashes(rule.name, context.skipped):
        for finding in rule.check(context):
            if not isinstance(finding, Finding):
                raise TypeError(f"`check` must yield findings, not {type(finding).__name__}")
            findings.append(finding)
    return findings


@contextmanager
def reporting_crashes(check: str, skipped: list[Skipped]) -> Iterator[None]:
    """A check that raises fails the gate, and the other checks still run."""
    try:
        yield
    except UsageError:
        raise
    except BudgetSpent as error:
        skipped.append(Skipped(check, str(error), blocking=True))
    except (Exception, SystemExit) as error:
        skipped.append(Skipped(check, crash_text(error), blocking=True))


def crash_text(error: BaseException) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"it raised {type(error).__name__} at {os.path.basename(frame.filename)}:{frame.lineno}: {error}"


def adjusted(findings: Sequence[Finding], settings: Settings, catalog: Catalog) -> Iterator[Finding]:
    for finding in findings:
        category = catalog.rules[finding.rule].category if finding.rule in catalog.rules else ""
        if not any(exemption.covers(finding, category) for exemption in settings.exemptions):
            severity = settings.severities.get(finding.rule) or settings.severities.get(category)
            yield replace(finding, severity=Severity(severity)) if severity else finding


def _merge(found: dict[tuple[Any, ...], Finding], finding: Finding) -> None:
    """One finding stands for every scenario that shows it."""
    key = finding.rule, finding.severity, finding.message, finding.place, finding.tensor
    first = found.setdefault(key, finding)
    found[key] = replace(first, scenarios=tuple(dict.fromkeys(first.scenarios + finding.scenarios)))


def _reading_order(finding: Finding) -> tuple[int, int]:
    index = finding.place.main_index if finding.place else None
    return finding.severity.rank, -1 if index is None else index


def lint_fully(model: Model, settings: Settings) -> Report:
    """A report in which every check ran. Nothing can be concluded from another."""
    report = lint_model(model, settings)
    for item in report.skipped:
        if item.blocking:
            raise OnnxlintError(f"could not check {item.check}: {item.reason}")
    return report
