"""What a run came to, in the same words for every format."""

from collections.abc import Iterator, Sequence
from typing import Literal

from onnxlint.diagnostics.findings import Finding, Severity, Skipped
from onnxlint.diagnostics.reports import Report, counted_files, tally
from onnxlint.text import counted, listed

Status = Literal["passed", "failed", "incomplete"]

NOT_RUN = "check-not-run"


def status(reports: Sequence[Report], fail_on: Severity) -> Status:
    """What exit status 0, 1 or 2 says."""
    if not all(report.complete for report in reports):
        return "incomplete"
    failed = any(
        finding.severity.at_least(report.fail_on or fail_on)
        for report in reports
        for finding in report.findings
    )
    return "failed" if failed else "passed"


def model_name(report: Report) -> str:
    return report.path or "model"


def summary(reports: Sequence[Report], *, named: bool = True) -> str:
    """`1 error in 1 of 3 models; 2 checks could not run`; not yet made printable."""
    text = tally(reports)
    affected = sum(bool(report.findings) for report in reports)
    if len(reports) != 1:
        share = f"{affected:,} of " if 0 < affected < len(reports) else ""
        text += f" in {share}{counted_files(reports)}"
    elif named:
        text += f" in {model_name(reports[0])}"
    if blocked := sum(item.blocking for report in reports for item in report.skipped):
        text += f"; {counted(blocked, 'check')} could not run"
    if baselined := sum(report.baselined for report in reports):
        text += f"; {counted(baselined, 'finding')} hidden by the baseline"
    return text


def worst_first(reports: Sequence[Report]) -> list[Report]:
    def gravity(report: Report) -> tuple[bool, int, bool]:
        least = min((finding.severity.rank for finding in report.findings), default=len(Severity))
        return report.complete, least, not report.skipped

    return sorted(reports, key=gravity)


def alerts(reports: Sequence[Report]) -> list[tuple[Report, Finding]]:
    """All findings, the gravest first. A check that could not run counts as an error, so that it is seen."""
    pairs = [(report, finding) for report in reports for finding in _not_run(report)]
    pairs += [(report, finding) for report in reports for finding in report.findings]
    return sorted(pairs, key=lambda pair: pair[1].severity.rank)


def skipped_checks(reports: Sequence[Report]) -> dict[Skipped, list[Report]]:
    """Each skipped check once, with the models that it concerns; those that block come first."""
    models: dict[Skipped, list[Report]] = {}
    for report in reports:
        for item in report.skipped:
            models.setdefault(item, []).append(report)
    return dict(sorted(models.items(), key=lambda entry: not entry[0].blocking))


def model_names(reports: Sequence[Report]) -> str:
    return listed([model_name(report) for report in reports])


def run_lines(report: Report) -> Iterator[str]:
    """What `--run` did; not yet made printable."""
    for run in report.runs:
        if run.get("scenario") and run["summary"]:
            yield f"scenario `{run['scenario']}`:"
        yield from run["summary"]


def _not_run(report: Report) -> Iterator[Finding]:
    for item in report.skipped:
        if item.blocking:
            message = f"could not check `{item.check}`: {item.reason}"
            yield Finding(rule=NOT_RUN, severity=Severity.ERROR, message=message)
