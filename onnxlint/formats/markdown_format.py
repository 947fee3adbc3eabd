"""Markdown for a job summary or a comment on a pull request."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from onnxlint.diagnostics.findings import Finding, Severity, Skipped, details, location, skipped_label
from onnxlint.diagnostics.reports import Report
from onnxlint.formats import Presentation, outcome
from onnxlint.formats.escaping import clipped, log_text, split_quoted
from onnxlint.text import counted, printable

# GitHub drops a job summary above 1 MiB.
MOST_BYTES = 1_000_000

_REPEATS_SHOWN = 5
_LONGEST_LINE = 8000

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
# No escape keeps GitHub from linking an address, a mention or an emoji; a code span does.
_LINKED = re.compile(r"([\w.+-]{0,64}@[\w.-]+|:[\w+-]{1,64}:)")


def render(reports: Sequence[Report], presentation: Presentation) -> str:
    status = outcome.status(reports, presentation.fail_on)
    blocks = [f"## onnxlint: {status}", f"{prose(outcome.summary(reports, named=False))}."]
    apology = "The rest does not fit in a job summary; the HTML and JSON reports have all."
    return document(blocks, _body(reports, presentation), MOST_BYTES, apology)


def document(heading: Sequence[str], body: Iterable[str], room: int, apology: str) -> str:
    """The heading, and as many blocks of the body as fit in `room` bytes."""
    blocks = list(heading)
    for block in map(log_text, body):
        room -= len(block.encode()) + 2
        if room < 0:
            blocks.append(apology)
            break
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _body(reports: Sequence[Report], presentation: Presentation) -> Iterator[str]:
    several = len(reports) > 1
    skipped = outcome.skipped_checks(reports)
    lines = {
        item: skipped_item(item) + (f" (in {code(outcome.model_names(models))})" if several else "")
        for item, models in skipped.items()
    }
    yield from (line for item, line in lines.items() if item.blocking)
    if several and any(report.findings for report in reports):
        yield _rule_table(reports)
    for report in outcome.worst_first(reports):
        if report.findings or report.runs or not several:
            yield from _model(report, presentation, several)
    if harmless := [line for item, line in lines.items() if not item.blocking]:
        yield "### Skipped checks"
        yield from harmless


def _rule_table(reports: Sequence[Report]) -> str:
    kinds = [[(finding.severity, finding.rule) for finding in report.findings] for report in reports]
    findings = Counter(kind for model in kinds for kind in model)
    models = Counter(kind for model in kinds for kind in set(model))
    rows = [
        f"| {severity} | {code(rule)} | {findings[severity, rule]:,} | {models[severity, rule]:,} |"
        for severity, rule in sorted(findings, key=lambda kind: (kind[0].rank, kind[1]))
    ]
    return "\n".join(["| Severity | Rule | Findings | Models |", "|---|---|--:|--:|", *rows])


def _model(report: Report, presentation: Presentation, several: bool) -> Iterator[str]:
    yield f"### {code(outcome.model_name(report))}"
    if several:
        status = outcome.status([report], presentation.fail_on)
        yield f"**{status}**: {prose(outcome.summary([report], named=False))}"
    tucked = not presentation.verbose and presentation.fail_on != Severity.INFO
    infos = [finding for finding in report.findings if tucked and finding.severity == Severity.INFO]
    graver = [finding for finding in report.findings if not tucked or finding.severity != Severity.INFO]
    yield from finding_items(graver, presentation.verbose)
    if infos:
        yield collapsed(counted(len(infos), "info"), "\n".join(finding_items(infos, verbose=False)))
    if lines := list(outcome.run_lines(report)):
        # Indented lines cannot close the fence.
        yield collapsed(
            "What was run", "\n".join(["```text", *(f"    {printable(x)}" for x in lines), "```"])
        )


def finding_items(findings: Sequence[Finding], verbose: bool) -> Iterator[str]:
    seen: Counter[tuple[Severity, str]] = Counter()
    for finding in findings:
        seen[finding.severity, finding.rule] += 1
        if verbose or seen[finding.severity, finding.rule] <= _REPEATS_SHOWN:
            yield _finding(finding)
    for (severity, rule), count in seen.items():
        if not verbose and count > _REPEATS_SHOWN:
            yield f"- and {counted(count - _REPEATS_SHOWN, f'more {severity}')} of {code(rule)}"


def _finding(finding: Finding) -> str:
    lines = [f"- **{finding.severity}** {code(finding.rule)}: {prose(finding.message)}"]
    if where := location(finding):
        lines.append(f"  - at {prose(where)}")
    lines += detail_items(details(finding), finding.witness_flags)
    return "\n".join(lines)


def detail_items(labelled: Iterable[tuple[str, str]], flags: str | None) -> Iterator[str]:
    return (f"  - {label}: {code(text) if text == flags else prose(text)}" for label, text in labelled)


def skipped_item(item: Skipped) -> str:
    return f"- **{skipped_label(item)}** {code(item.check)}: {prose(item.reason)}"


def collapsed(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def prose(text: str) -> str:
    """What stood in backticks becomes code, and all else is escaped."""
    pieces: list[tuple[str, bool]] = []
    for piece, is_code in split_quoted(clipped(text, _LONGEST_LINE)):
        parts = (
            [(piece, True)] if is_code else [(p, i % 2 == 1) for i, p in enumerate(_LINKED.split(piece)) if p]
        )
        for part, as_code in parts:
            # Two code spans side by side would read as one with backticks inside.
            joins = as_code and pieces and pieces[-1][1]
            pieces.append((pieces.pop()[0] + part if joins else part, as_code))
    return "".join(code(piece) if is_code else _MARKUP.sub(_escape, piece) for piece, is_code in pieces)


def _escape(match: re.Match[str]) -> str:
    # Parsers differ on whether an escaped backtick still counts towards the fence next to it.
    return "&#96;" if match[0] == "`" else "\\" + match[0]


def code(text: str) -> str:
    text = clipped(text, _LONGEST_LINE)
    if "`" not in text:
        return f"`{text}`"
    # GitHub knows no fence of more than 80 backticks, so long runs are broken up.
    text = text.replace("````", r"```\x60")
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"
