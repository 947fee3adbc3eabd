"""The outcome of linting one model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from onnxlint.diagnostics.findings import Finding, Severity, Skipped, finding_text, skipped_text
from onnxlint.errors import LintError
from onnxlint.text import counted, printable


@dataclass(frozen=True, kw_only=True)
class Report:
    path: str | None
    """As it was given; None for a model in memory."""
    findings: tuple[Finding, ...] = ()
    """The gravest first, then in the order of their nodes."""
    skipped: tuple[Skipped, ...] = ()
    contracts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The input contract of each scenario, as JSON data. Without named scenarios its key is empty."""
    runs: tuple[Mapping[str, Any], ...] = ()
    """What was executed, as JSON data: one entry for each scenario, with a `summary` in lines of text."""
    baselined: int = 0
    """How many findings a baseline took out."""
    is_model: bool = True
    """False for another file of a bundle, such as a `config.pbtxt`."""
    fail_on: Severity | None = None
    """The least severity that fails the command, where this model's configuration decides that."""

    @property
    def complete(self) -> bool:
        """Whether every check that was asked for could run."""
        return not any(item.blocking for item in self.skipped)

    @property
    def ok(self) -> bool:
        """No errors, and no check that failed to run."""
        return self.complete and not self.count(Severity.ERROR)

    def count(self, severity: Severity) -> int:
        return sum(finding.severity == severity for finding in self.findings)

    def raise_for_errors(self) -> None:
        if not self.ok:
            raise LintError(str(self))

    def to_dict(self) -> dict[str, Any]:
        """One entry of `models` in the JSON report."""
        return {
            "path": self.path,
            "is_model": self.is_model,
            "findings": [finding.to_dict() for finding in self.findings],
            "skipped": list(map(asdict, self.skipped)),
            "runs": [dict(run) for run in self.runs],
            "baselined": self.baselined,
        }

    def __str__(self) -> str:
        blocks = [finding_text(finding, self.path) for finding in self.findings]
        lines = [line for run in self.runs for line in run["summary"]]
        lines += map(skipped_text, self.skipped)
        lines.append(f"{self.path or 'model'}: {tally([self])}")
        return "\n\n".join([*blocks, "\n".join(map(printable, lines))])


def tally(reports: Sequence[Report]) -> str:
    """`1 error, 2 warnings`, or `no findings`."""
    severities = [str(finding.severity) for report in reports for finding in report.findings]
    counts = [
        counted(severities.count(name), name) for name in ("error", "warning", "info") if name in severities
    ]
    return ", ".join(counts) or "no findings"


def counted_files(reports: Sequence[Report]) -> str:
    """`3 models`, or `5 files` if some are no models."""
    return counted(len(reports), "model" if all(report.is_model for report in reports) else "file")
