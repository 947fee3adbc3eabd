"""Compares two releases of a model, for what would break the callers of the old one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from onnxlint.api import analyse
from onnxlint.config.settings import Settings
from onnxlint.contract import Analysis
from onnxlint.diagnostics.findings import Finding, Severity, Skipped, finding_text, skipped_text
from onnxlint.diagnostics.reports import Report
from onnxlint.diagnostics.witnesses import witness_dims
from onnxlint.engine.catalog import Catalog, load_catalog
from onnxlint.engine.linter import lint_model
from onnxlint.errors import UnreadableModelError, UsageError
from onnxlint.execution.options import RunOptions
from onnxlint.graph import Model
from onnxlint.graph.loader import load_named
from onnxlint.inference import Scenario
from onnxlint.text import counted, format_bytes, listed, printable, quoted
from onnxlint.workflows import interface
from onnxlint.workflows.changes import Change
from onnxlint.workflows.fingerprints import count_findings, unknown_findings
from onnxlint.workflows.narrowing import Narrowing

if TYPE_CHECKING:
    from onnxlint.execution.comparison.models import ModelComparison
    from onnxlint.execution.comparison.signal import Signal

_MOST_SIGNALS = 3
# After one of these no call that worked gets as far as the first node.
_NO_SHAPE_IN_COMMON = frozenset({"input-rank", "input-resized", "input-retyped"})
# Their errors mean that a runtime refuses the file.
_FATAL_CATEGORIES = frozenset({"files", "interface", "kernels", "opsets", "structure", "tensorrt", "types"})


class Summary(NamedTuple):
    path: str
    bytes: int
    """The file and its external data."""
    nodes: int
    operators: Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class Diff:
    old: Summary
    new: Summary
    changes: tuple[Change, ...]
    """The breaking ones first."""
    new_findings: tuple[Finding, ...]
    gone_findings: int
    runs: int | None
    """At how many input shapes the outputs were compared; None if they were not."""
    skipped: tuple[Skipped, ...]
    signals: Mapping[str, Signal] = field(default_factory=dict)
    """For a lossy conversion, the least that each output keeps."""
    is_fed: bool = False

    @property
    def breaking(self) -> bool:
        return any(change.breaking for change in self.changes)

    @property
    def complete(self) -> bool:
        return not any(item.blocking for item in self.skipped)

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": 1,
            "breaking": self.breaking,
            "changes": [change.to_dict() for change in self.changes],
            "old": self.old._asdict(),
            "new": self.new._asdict(),
            "new_findings": [finding.to_dict() for finding in self.new_findings],
            "gone_findings": self.gone_findings,
            "runs": self.runs,
            "skipped": list(map(asdict, self.skipped)),
            **(
                {"signals": {name: kept._asdict() for name, kept in self.signals.items()}}
                if self.signals
                else {}
            ),
        }

    @property
    def verdict(self) -> str:
        return verdict_of(self.changes, self.complete)

    def __str__(self) -> str:
        blocks = [change_text(change) for change in self.changes]
        blocks += [
            f"new {finding_text(finding, self.new.path)}"
            for finding in self.new_findings
            if finding.severity != Severity.INFO
        ]
        lines = [
            *self.summary_lines(),
            *map(skipped_text, self.skipped),
            f"{self.old.path} -> {self.new.path}: {self.verdict}",
        ]
        return "\n\n".join([*blocks, "\n".join(map(printable, lines))])

    def summary_lines(self) -> Iterator[str]:
        old, new = self.old, self.new
        yield f"size: {format_bytes(old.bytes)} -> {format_bytes(new.bytes)}; nodes: {old.nodes:,} -> {new.nodes:,}"
        gains = Counter(new.operators)
        gains.subtract(old.operators)
        moved = sorted((item for item in gains.items() if item[1]), key=lambda item: (-abs(item[1]), item[0]))
        yield "operators: " + (listed([f"{name} {gain:+,}" for name, gain in moved], limit=12) or "the same")
        rules = quoted(dict.fromkeys(finding.rule for finding in self.new_findings), limit=8)
        yield f"findings: {len(self.new_findings)} new{f' ({rules})' if rules else ''}, {self.gone_findings} gone"
        inputs = "your inputs" if self.is_fed else "made-up inputs"
        if self.runs is not None:
            yield f"results: {self._likeness()} in {counted(self.runs, 'run')}, on {inputs}"
        worst_first = sorted(self.signals.items(), key=lambda item: item[1].snr)
        for name, kept in worst_first[:_MOST_SIGNALS]:
            yield f"signal: `{name}` keeps {kept}" + (f", on {inputs}" if self.runs is None else "")

    def _likeness(self) -> str:
        if any(change.kind == "results-differ" for change in self.changes):
            return "different"
        if any(item.check == "run" for item in self.skipped):
            return "partly compared"
        return "close enough" if self.signals else "the same"


def diff_models(old_path: str, new_path: str, settings: Settings, sizes: Scenario | None = None) -> Diff:
    """`sizes` are those that callers use, by the old model's names. Without them every size counts."""
    old_model, new_model = load_released(old_path), load_named(new_path)
    old = analyse(old_model, replace(settings, sizes=sizes or Scenario()))
    new = Analysis(new_model, old.registry, Scenario())
    changes, skipped = _static_changes(old, new)
    changes = [_by_axes(change, new_model) for change in changes]
    run = None
    if settings.run is not None:
        run, left_out = _run_both(old, new, settings.run, any(change.breaking for change in changes))
        changes += [Change("results-differ", difference.text) for difference in run.differences]
        skipped += left_out
    static = replace(settings, run=None)
    before, after = (lint_model(model, static.fitted(model)) for model in (old_model, new_model))
    skipped += [item for report in (before, after) for item in report.skipped if item.blocking]
    new_findings = unknown_findings(after, count_findings(before))
    if not any(change.kind == "contract-narrowed" for change in changes):
        changes += _load_failures(before, after, load_catalog(settings.plugins))
    return Diff(
        old=_summary(old_path, old_model),
        new=_summary(new_path, new_model),
        changes=tuple(sorted(changes, key=lambda change: not change.breaking)),
        new_findings=new_findings,
        gone_findings=len(unknown_findings(before, count_findings(after))),
        runs=len(run.shapes) if run and run.compared else None,
        signals=run.signals if run else {},
        is_fed=bool(run and run.is_real),
        skipped=tuple(dict.fromkeys(skipped)),
    )


def load_released(path: str) -> Model:
    try:
        return load_named(path)
    except UnreadableModelError as error:
        raise UsageError(f"there is nothing to compare with: {error}") from error


def _static_changes(old: Analysis, new: Analysis) -> tuple[list[Change], list[Skipped]]:
    inputs, outputs = (
        interface.pair_inputs(old.model, new.model),
        interface.pair_outputs(old.model, new.model),
    )
    changes = list(interface.input_changes(old.model, new.model, inputs))
    comparable = not any(change.kind in _NO_SHAPE_IN_COMMON for change in changes)
    narrowing = Narrowing(old, new, inputs, outputs)
    changes += narrowing.fixed_axes()
    changes += narrowing.narrowings() if comparable else ()
    changes += interface.output_changes(old, new, outputs)
    changes += interface.version_changes(old.model, new.model)
    reasons = list(narrowing.limitations)
    if not comparable:
        reasons.append("sizes were not compared, since no input that worked fits the new signature")
    elif old.always_fails:
        reasons.append("the old model fails at every size, so nothing can have narrowed")
    if operators := sorted({gap.step.operator for item in (old, new) for gap in item.inference.gaps}):
        reasons.append(f"what {quoted(operators)} and later nodes need is unknown")
    reasons += new.contract.limitations()
    return changes, [Skipped("contract", reason) for reason in reasons]


def _by_axes(change: Change, new: Model) -> Change:
    if change.witness is None:
        return change
    return replace(change, witness_dims=witness_dims(change.witness.shapes, new.graph))


def _load_failures(before: Report, after: Report, catalog: Catalog) -> list[Change]:
    """A model that does not load takes no size at all, whatever its contract says."""
    earlier = {finding.rule for finding in before.findings if finding.severity == Severity.ERROR}
    for finding in after.findings:
        rule = catalog.rules.get(finding.rule)
        is_fatal = (
            rule
            and rule.category in _FATAL_CATEGORIES
            and rule.severity == finding.severity == Severity.ERROR
        )
        if is_fatal and finding.rule not in earlier | {"input-shape-mismatch"}:
            note = f"[{finding.rule}] {finding.message}"
            return [Change("no-longer-loads", "the new model does not load", notes=(note,))]
    return []


def _run_both(
    old: Analysis, new: Analysis, options: RunOptions, is_broken: bool
) -> tuple[ModelComparison, list[Skipped]]:
    from onnxlint.execution.comparison.models import compare_models

    result = compare_models(old, new, options)
    # A changed signature is reason enough why the same inputs cannot be fed, and already fails the gate.
    is_decided = result.compared and not result.needs_real_inputs
    blocking = result.environment_problem or not (is_decided or result.differences or is_broken)
    return result, [Skipped("run", result.reason, blocking)] if result.reason else []


def _summary(path: str, model: Model) -> Summary:
    external = sum(t.nbytes for _, t, _ in model.tensors() if t.location is not None and not t.problem)
    operators = Counter(node.operator for node in model.nodes)
    size = model.path.stat().st_size if model.path else 0
    return Summary(path, size + external, len(model.nodes), dict(sorted(operators.items())))


def verdict_of(changes: Sequence[Change], complete: bool) -> str:
    if count := sum(change.breaking for change in changes):
        return counted(count, "breaking change")
    return "no breaking change" if complete else "no breaking change found, but a check could not run"


def change_text(change: Change) -> str:
    lines = [f"{change.label}[{change.kind}]: {change.message}"]
    lines += [f"  {label}: {text}" for label, text in change.details()]
    return "\n".join(map(printable, lines))
