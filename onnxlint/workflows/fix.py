"""Applies the fixes that findings offer, and writes the result only once it has been checked."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onnxlint.config.settings import Settings
from onnxlint.diagnostics.findings import Finding, Severity, finding_text, location, skipped_text
from onnxlint.diagnostics.places import node_at
from onnxlint.diagnostics.reports import Report, tally
from onnxlint.engine.absent_names import MISSING_AXIS_RULE
from onnxlint.engine.linter import lint_fully
from onnxlint.errors import OnnxlintError
from onnxlint.graph import Model, load
from onnxlint.graph.loader import load_named
from onnxlint.surgery.draft import Draft
from onnxlint.surgery.edits import UNSAFE_ACTIONS, Edit, apply_edits
from onnxlint.surgery.saving import Output
from onnxlint.text import counted, listed, printable
from onnxlint.workflows.equivalence import compare_fixed, uncovered_by
from onnxlint.workflows.fix_chains import check_fix, graph_meant, with_chains
from onnxlint.workflows.fix_types import type_repairs
from onnxlint.workflows.mixed_precision import Mending, mend_overflow

# One fix can uncover the next: each layer of a transformer may have baked Reshapes of its own.
_MOST_ROUNDS = 1000


@dataclass(frozen=True)
class FixResult:
    applied: tuple[Finding, ...]
    """The findings whose fixes were made, in that order."""
    report: Report
    """On the model that was written."""
    comparison: tuple[str, ...]
    """How it compared with the original, or why it was not compared."""
    files: tuple[Path, ...]
    unsafe: bool
    observed: Mending
    """What came of running it on a feed."""

    def __str__(self) -> str:
        blocks = [
            finding_text(finding, self.report.path)
            for finding in self.report.findings
            if finding.severity == Severity.ERROR
        ]
        return "\n\n".join([*blocks, "\n".join(map(printable, self._lines()))])

    def _lines(self) -> Iterator[str]:
        alike: dict[tuple[str, str], list[Finding]] = {}
        for finding in self.applied:
            if finding.fix:
                label = "fixed" if _is_safe(finding) else "fixed, unsafely"
                alike.setdefault((f"{label}[{finding.rule}]", finding.fix.description), []).append(finding)
        for (label, description), (first, *others) in alike.items():
            where = location(replace(first, source=None)) + (f" and {len(others)} more" if others else "")
            yield f"{label}: {description}" + (f"; at {where}" if where else "")
        yield from self.observed.lines
        offered = [finding for finding in self.report.findings if finding.fix]
        withheld = [finding for finding in offered if not (self.unsafe or _is_safe(finding))]
        for rule in dict.fromkeys(finding.rule for finding in offered if self.unsafe or _is_safe(finding)):
            yield f"not fixed[{rule}]: its fix does not apply here, or not while errors remain"
        if withheld:
            rules = listed(list(dict.fromkeys(finding.rule for finding in withheld)))
            yield f"--unsafe would fix {counted(len(withheld), 'more finding')}: {rules}"
        yield from self.comparison
        yield from map(skipped_text, self.report.skipped)
        count = len(self.applied) + self.observed.is_changed
        fixes = counted(count, "fix", "fixes") if count else "nothing to fix"
        yield f"wrote {listed([str(file) for file in self.files])}: {fixes}; {tally([self.report])} left"


def fix_model(path: str, destination: Path, settings: Settings, *, unsafe: bool = False) -> FixResult:
    """Write a mended copy. Raises, and writes nothing, if that is worse than the original."""
    original = load_named(path)
    output = Output(destination, original)
    static = replace(settings, run=None)
    before = lint_fully(original, static)
    draft = Draft.of(original)
    applied = _fix_until_settled(draft, before, static, unsafe)
    observed = Mending(draft)
    if settings.run is not None and settings.run.feed:
        observed = mend_overflow(draft, static, settings.run, unsafe=unsafe)
    with output.staged(observed.draft) as staged:
        fixed = load(staged)
        after = lint_fully(fixed, static.fitted(fixed))
        uncovered = uncovered_by(applied, original, static)
        _refuse_new_errors(before, after, uncovered)
        # Fitting forgets these along with the inputs that were removed, and no fix frees an axis.
        missing = [finding for finding in before.findings if finding.rule == MISSING_AXIS_RULE]
        after = replace(after, findings=(*missing, *after.findings))
        # Choosing what to fix must not blind the check of the result.
        if (
            applied
            and (usual := replace(static, select=None, ignore=(), exemptions=(), severities={})) != static
        ):
            _refuse_new_errors(lint_fully(original, usual), lint_fully(fixed, usual.fitted(fixed)), uncovered)
        changing = list(filter(_may_change_results, applied))
        # Widening is meant to change the results, and has been checked by itself.
        compared = draft.view() if observed.is_changed else fixed
        comparison = compare_fixed(original, compared, settings, changing) if applied else ()
        files = output.publish(staged)
    return FixResult(
        tuple(applied), replace(after, path=str(destination)), comparison, tuple(files), unsafe, observed
    )


def _fix_until_settled(draft: Draft, report: Report, settings: Settings, unsafe: bool) -> list[Finding]:
    def is_allowed(finding: Finding) -> bool:
        return finding.fix is not None and (unsafe or _is_safe(finding))

    applied: list[Finding] = []
    states = {_state(draft)}
    view, is_full_report = draft.view(), True
    for _ in range(_MOST_ROUNDS):
        if is_full_report:
            # While the graph has an error, a declaration that it contradicts may be what its author meant.
            is_broken = any(f.severity == Severity.ERROR and not _declares(f) for f in report.findings)
        offers = list(filter(is_allowed, report.findings))
        # These take a round of their own, since they count on the rest of the graph to stay as it is.
        done = _apply(draft, view, type_repairs(offers, applied, view, settings, is_allowed))
        if not done:
            chained = with_chains(offers, {finding.rule for finding in applied}, view, settings)
            offers = list(filter(is_allowed, chained))
            repairs = [finding for finding in offers if not _declares(finding)]
            # Outputs are declared anew only once the graph has settled.
            declarations = [f for f in offers if _declares(f) and (_is_safe(f) or not is_broken)]
            done = _apply(draft, view, repairs) or _apply(draft, view, declarations)
        if not done and is_full_report:
            return applied
        if done and (state := _state(draft)) in states:
            break
        if done:
            states.add(state)
            view = draft.view()
        applied += done
        # While some rules go on finding more, the others, which may scan every weight, can wait.
        is_full_report = not done
        busy = replace(settings, select=tuple({finding.rule for finding in done})) if done else settings
        report = lint_fully(view, busy.fitted(view))
    rules = listed(sorted({finding.rule for finding in (*applied[-2:], *done)}))
    raise OnnxlintError(
        f"nothing was written: the fixes of {rules} never settle; leave them out with --ignore"
    )


def _declares(finding: Finding) -> bool:
    return finding.fix is not None and finding.fix.action == "declare-output"


def _apply(draft: Draft, view: Model, offers: Sequence[Finding]) -> list[Finding]:
    if not offers:
        return []
    edits = []
    for finding in offers:
        assert finding.fix is not None
        check_fix(finding)
        node = node_at(view, finding.place)
        edits.append(
            Edit(finding.fix.action, finding.fix.arguments, graph_meant(finding.fix, node) if node else None)
        )
    changes = apply_edits(draft, view, edits)
    return [finding for finding, changed in zip(offers, changes, strict=True) if changed]


def _state(draft: Draft) -> bytes:
    return hashlib.sha256(draft.proto.SerializeToString(deterministic=True)).digest()


def _is_safe(finding: Finding) -> bool:
    return finding.fix is not None and finding.fix.safe and finding.fix.action not in UNSAFE_ACTIONS


def _may_change_results(finding: Finding) -> bool:
    return finding.fix is not None and not _is_safe(finding) and finding.fix.action != "remove-input"


def _refuse_new_errors(before: Report, after: Report, uncovered: set[str]) -> None:
    errors = [finding for finding in before.findings if finding.severity == Severity.ERROR]
    # The same fault may now show at a later node, or at the same node in other words.
    sites, messages = (
        {finding.site for finding in errors},
        {(finding.rule, finding.message) for finding in errors},
    )
    for finding in after.findings:
        is_known = finding.site in sites or (finding.rule, finding.message) in messages
        is_known |= (finding.node or finding.tensor) in uncovered
        if finding.severity == Severity.ERROR and not is_known:
            where = f", at {location(finding)}" if location(finding) else ""
            raise OnnxlintError(
                "nothing was written: the fixed model has an error that the original lacks: "
                f"[{finding.rule}] {finding.message}{where}"
            )
