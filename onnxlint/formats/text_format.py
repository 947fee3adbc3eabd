"""The report for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from onnxlint.diagnostics.findings import Finding, Severity, details, finding_text, location, skipped_label
from onnxlint.diagnostics.reports import Report
from onnxlint.formats import Presentation, outcome
from onnxlint.formats.escaping import log_text
from onnxlint.text import counted, listed, printable, quoted

_REPEATS_SHOWN = 3
_MOST_INFO_LINES = 12
_MOST_RUNS = 10

_BOLD, _RED, _GREEN, _YELLOW, _BLUE, _CYAN = "1", "1;31", "1;32", "1;33", "1;34", "1;36"
_STYLES = {
    "error": _RED,
    "warning": _YELLOW,
    "info": _CYAN,
    "help": _GREEN,
    "fix": _GREEN,
    "not run": _RED,
    "skipped": _YELLOW,
    "passed": _GREEN,
    "failed": _RED,
    "incomplete": _RED,
}

Block = list[str]


def render(reports: Sequence[Report], presentation: Presentation) -> str:
    blocks = _Layout(reports, presentation).blocks()
    return log_text("\n\n".join("\n".join(block) for block in blocks if block)) + "\n"


class _Layout:
    def __init__(self, reports: Sequence[Report], presentation: Presentation) -> None:
        self._reports = reports
        self._presentation = presentation
        self._several = len(reports) > 1
        self._shortened = False

    def blocks(self) -> Iterator[Block]:
        yield from self._findings()
        yield list(self._infos())
        yield list(self._runs())
        yield list(self._skipped())
        yield list(self._not_passed())
        yield list(self._closing())

    def _findings(self) -> Iterator[Block]:
        """A rule's first few findings in each model, and once what several models have word for word."""
        alike: dict[tuple[object, ...], tuple[list[Finding], list[Report]]] = {}
        for index, report in enumerate(self._reports):
            for group in _by_rule([finding for finding in report.findings if self._in_full(finding)]):
                if self._presentation.verbose or not self._several:
                    key: tuple[object, ...] = (index, len(alike))
                else:
                    key = tuple(map(finding_text, group))
                alike.setdefault(key, (group, []))[1].append(report)
        for group, (report, *others) in alike.values():
            shown = self._first_few(group)
            blocks = [self._finding(finding, report) for finding in shown]
            if rest := group[len(shown) :]:
                blocks[-1].append(self._detail("repeats", _repeats(rest)))
            if others:
                self._shortened = True
                blocks[-1].append(self._detail("also in", outcome.model_names(others)))
            yield from blocks

    def _finding(self, finding: Finding, report: Report) -> Block:
        lines = [self._headline(finding.severity, finding.rule, finding.message, _BOLD)]
        if where := location(finding, report.path):
            lines.append(f"  {self._paint('-->', _BLUE)} {printable(where)}")
        return lines + [self._detail(label, text) for label, text in details(finding)]

    def _infos(self) -> Iterator[str]:
        """One line each; if that is too many, one line a rule."""
        infos = [(r, finding) for r in self._reports for finding in r.findings if not self._in_full(finding)]
        self._shortened |= bool(infos)
        if len(infos) <= _MOST_INFO_LINES:
            for report, finding in infos:
                scenarios = f" in scenario {quoted(finding.scenarios)}" if finding.scenarios else ""
                yield self._headline(
                    "info", finding.rule, finding.message + scenarios + self._where(report, finding)
                )
            return
        rules: dict[str, list[tuple[Report, Finding]]] = {}
        for report, finding in infos:
            rules.setdefault(finding.rule, []).append((report, finding))
        for rule, ((report, first), *rest) in rules.items():
            more = f", and {len(rest):,} more of this rule" if rest else ""
            yield self._headline("info", rule, first.message + self._where(report, first) + more)

    def _runs(self) -> Iterator[str]:
        executed = [(report, lines) for report in self._reports if (lines := list(outcome.run_lines(report)))]
        shown = executed if self._presentation.verbose else executed[:_MOST_RUNS]
        for report, lines in shown:
            if self._several:
                yield f"{self._paint('run', _BOLD)}: {printable(outcome.model_name(report))}"
            yield from (("  " if self._several else "") + printable(line) for line in lines)
        if left := len(executed) - len(shown):
            self._shortened = True
            yield f"{self._paint('run', _BOLD)}: {counted(left, 'more model')}"

    def _skipped(self) -> Iterator[str]:
        """Each reason once. What blocks the gate is never folded."""
        seen: Counter[str] = Counter()
        for item, reports in outcome.skipped_checks(self._reports).items():
            seen[item.check] += not item.blocking
            if item.blocking or self._presentation.verbose or seen[item.check] <= _REPEATS_SHOWN:
                reason = item.reason + self._suffix(reports)
                yield self._headline(skipped_label(item), item.check, reason)
        for check, count in seen.items():
            if count > _REPEATS_SHOWN and not self._presentation.verbose:
                self._shortened = True
                yield self._headline(
                    "skipped", check, f"for {counted(count - _REPEATS_SHOWN, 'more reason')}"
                )

    def _not_passed(self) -> Iterator[str]:
        """Whatever was folded above, each model that holds up the gate is named."""
        for report in self._reports if self._several else ():
            if (status := outcome.status([report], self._presentation.fail_on)) != "passed":
                yield f"{self._paint(status, _RED)}: {printable(outcome.summary([report]))}"

    def _closing(self) -> Iterator[str]:
        findings = [finding for report in self._reports for finding in report.findings]
        if findings:
            gravest = min(findings, key=lambda finding: finding.severity.rank)
            yield printable(f"for more on a rule, run `onnxlint explain {gravest.rule}`")
        if self._shortened:
            yield "to see everything in full, add `--verbose`"
        status = outcome.status(self._reports, self._presentation.fail_on)
        yield f"{self._paint(status, _STYLES[status])}: {self._paint(outcome.summary(self._reports), _BOLD)}"

    def _in_full(self, finding: Finding) -> bool:
        wanted = self._presentation.verbose or self._presentation.fail_on == Severity.INFO
        return wanted or finding.severity != Severity.INFO

    def _first_few(self, group: list[Finding]) -> list[Finding]:
        # A line about one more finding would save next to nothing.
        if self._presentation.verbose or len(group) <= _REPEATS_SHOWN + 1:
            return group
        self._shortened = True
        return group[:_REPEATS_SHOWN]

    def _where(self, report: Report, finding: Finding) -> str:
        return f" (in {report.path}:{finding.line})" if finding.line else self._suffix([report])

    def _suffix(self, reports: Sequence[Report]) -> str:
        return f" (in {outcome.model_names(reports)})" if self._several else ""

    def _headline(self, kind: str, name: str, text: str, style: str | None = None) -> str:
        return f"{self._paint(f'{kind}[{name}]', _STYLES[kind])}: {self._paint(text, style)}"

    def _detail(self, label: str, text: str) -> str:
        return f"  {self._paint(label, _STYLES.get(label, _BOLD))}: {printable(text)}"

    def _paint(self, text: str, style: str | None) -> str:
        text = printable(text)
        return f"\x1b[{style}m{text}\x1b[0m" if style and self._presentation.color else text


def _by_rule(findings: Sequence[Finding]) -> list[list[Finding]]:
    groups: dict[tuple[str, Severity], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.rule, finding.severity), []).append(finding)
    return list(groups.values())


def _repeats(findings: Sequence[Finding]) -> str:
    names = [finding.place.label if finding.place else finding.tensor for finding in findings]
    places = [name for name in dict.fromkeys(names) if name]
    text = f"{counted(len(findings), f'more {findings[0].severity}')} of this rule"
    if lines := [str(finding.line) for finding in findings if finding.line]:
        return f"{text}, at line {listed(list(dict.fromkeys(lines)))}"
    return f"{text}, at {quoted(places)}" if places else text
