"""One HTML page that needs nothing else. Its script only filters; all text is written, and escaped, here."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from onnxlint import __version__
from onnxlint.diagnostics.findings import Finding, Severity, details, location, skipped_label
from onnxlint.diagnostics.plain_text import contract_text
from onnxlint.diagnostics.reports import Report
from onnxlint.formats import Presentation, outcome, signal_plot
from onnxlint.formats.escaping import defused, log_text, split_quoted
from onnxlint.formats.excerpt_picture import picture
from onnxlint.text import counted, format_shape, printable

# A picture takes a few kilobytes, and a browser must still be able to open the page.
MOST_PICTURES = 1000


def render(reports: Sequence[Report], presentation: Presentation) -> str:
    style, script = _asset("page.css"), _asset("page.js")
    status = outcome.status(reports, presentation.fail_on)
    rules = Counter(finding.rule for report in reports for finding in report.findings)
    drawable = [finding for _, finding in outcome.alerts(reports) if finding.excerpt]
    drawn = {id(finding) for finding in drawable[:MOST_PICTURES]}
    models = (_model(r, presentation, drawn, alone=len(reports) == 1) for r in outcome.worst_first(reports))
    page = Template(_asset("page.html")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        status=status,
        summary=_text(outcome.summary(reports, named=False)),
        title=_text(outcome.summary(reports)),
        severities="".join(_severity_switches(reports)),
        rules="".join(
            f'<option value="{_text(rule)}">{_text(rule)} ({rules[rule]:,})</option>'
            for rule in sorted(rules)
        ),
        models="\n".join(models),
        documentation="\n".join(_documentation(rules, presentation)),
        version=__version__,
    )
    return _ascii(page)


def plain_page(title: str, body: str) -> str:
    """A page in the report's style, without a script. Both arguments are HTML."""
    style = _asset("page.css")
    page = Template(_asset("plain_page.html"))
    return _ascii(
        page.substitute(style=style, style_hash=_hash(style), title=title, body=body, version=__version__)
    )


def _ascii(page: str) -> str:
    # Like the other formats it is ASCII, so the encoding of stdout cannot contradict the page's own.
    return defused(page, "&#91;").encode("ascii", "xmlcharrefreplace").decode()


def _severity_switches(reports: Sequence[Report]) -> Iterator[str]:
    for severity in Severity:
        if count := sum(report.count(severity) for report in reports):
            switch = f'<input type="checkbox" name="severity" value="{severity}" checked>'
            yield f'<label class="{severity}">{switch}{counted(count, severity)}</label>'


def _model(report: Report, presentation: Presentation, drawn: set[int], alone: bool) -> str:
    status = outcome.status([report], presentation.fail_on)
    is_open = alone or status != "passed" or report.count(Severity.WARNING) + report.count(Severity.ERROR)
    summary = outcome.summary([report], named=False)
    if skipped := sum(not item.blocking for item in report.skipped):
        summary += f"; {counted(skipped, 'check')} skipped"
    parts = [
        f'<details class="model"{" open" if is_open else ""}><summary>',
        f'<h2>{_text(outcome.model_name(report))}</h2><span class="badge {status}">{status}</span>',
        f'<span class="muted">{_text(summary)}</span></summary>',
    ]
    for item in sorted(report.skipped, key=lambda item: not item.blocking):
        tone = "error" if item.blocking else "warning"
        parts.append(
            f'<p class="skipped {tone}"><b>{skipped_label(item)}</b> '
            f"<code>{_text(item.check)}</code> {prose(item.reason)}</p>"
        )
    parts += [_contract(scenario, contract) for scenario, contract in report.contracts.items()]
    if lines := list(outcome.run_lines(report)):
        parts.append(
            f'<section class="panel"><div><h3>What was run</h3>{_preformatted(lines)}</div></section>'
        )
    parts += [
        _finding(finding, finding.rule in presentation.rules, id(finding) in drawn)
        for finding in report.findings
    ]
    return "\n".join([*parts, "</details>"])


def _contract(scenario: str, contract: Mapping[str, Any]) -> str:
    inputs = "".join(
        f"<tr><th>{_text(name)}</th><td>{_text(_input_type(entry))}</td></tr>"
        for name, entry in contract["inputs"].items()
    )
    hidden: dict[str, Any] = {"inputs": {}}
    if any(not failure["when"] for failure in contract["always_fails"]):
        # Under this heading, `batch any` would say that some size works.
        hidden |= {"axes": {}, "relations": [], "branches": []}
    conditions = contract_text({**contract, **hidden}).splitlines()
    if not conditions:
        conditions = ["no axis is declared dynamic"]
    elif conditions[0].startswith("  "):
        # The first clauses are indented below the inputs, which stand apart here.
        end = next((i for i, line in enumerate(conditions) if not line.startswith("  ")), len(conditions))
        conditions[:end] = [line[2:] for line in conditions[:end]]
    subject = "sizes and values" if contract["values"] else "sizes"
    suffix = f" in scenario <code>{_text(scenario)}</code>" if scenario else ""
    return (
        f'<section class="panel contract"><div><h3>Inputs{suffix}</h3>'
        f'<div class="scroll"><table>{inputs or "<tr><td>none</td></tr>"}</table></div></div>'
        f"<div><h3>Contract: the {subject} that work</h3>{_preformatted(conditions)}</div></section>"
    )


def _input_type(entry: Mapping[str, Any]) -> str:
    dtype: str = entry["dtype"] or "?"
    is_container = "(" in dtype
    return dtype if is_container else dtype + format_shape(entry["shape"])


def _finding(finding: Finding, documented: bool, drawn: bool) -> str:
    rule, flags = _text(finding.rule), finding.witness_flags
    rows = [("at", prose(where))] if (where := location(finding)) else []
    rows += [
        (label, f'<code class="flags">{_text(text)}</code>' if text == flags else prose(text))
        for label, text in details(finding)
    ]
    name = (
        f'<a class="rule" href="#rule-{rule}">{rule}</a>'
        if documented
        else f'<span class="rule">{rule}</span>'
    )
    figure = f"<figure>{picture(finding.excerpt)}</figure>" if drawn else ""
    if finding.layer_signals:
        figure += f'<figure class="wide">{signal_plot.plot(finding)}</figure>'
    if finding.excerpt and not drawn:
        rows.append(("picture", f"only the gravest {MOST_PICTURES:,} findings of a run get one"))
    return (
        f'<article class="finding {finding.severity}" data-severity="{finding.severity}" data-rule="{rule}">'
        f'<div><span class="badge">{finding.severity}</span> {name} <h3>{prose(finding.message)}</h3>'
        f"<dl>{''.join(f' <dt>{label}</dt> <dd>{body}</dd>' for label, body in rows)}</dl>"
        f"</div> {figure}</article>"
    )


def _documentation(names: Iterable[str], presentation: Presentation) -> Iterator[str]:
    rules = [presentation.rules[name] for name in sorted(names) if name in presentation.rules]
    if rules:
        yield "<h2>About these rules</h2>"
    for rule in rules:
        name = _text(rule.name)
        body = "".join(map(_paragraph, rule.documentation().split("\n\n")[1:]))
        yield (
            f'<details class="about" id="rule-{name}"><summary><span class="rule">{name}</span> '
            f"{prose(rule.summary())}</summary>{body}</details>"
        )


def _paragraph(text: str) -> str:
    """One paragraph of a rule's docstring."""
    lines = text.splitlines()
    if text.startswith(("    ", "```", "|")):
        return _preformatted([line for line in lines if not line.startswith("```")])
    lead, *items = f"\n{text}".split("\n- ")
    bullets = "".join(f"<li>{prose(' '.join(item.split()))}</li>" for item in items)
    return f"<p>{prose(' '.join(lead.split()))}</p>" + (f"<ul>{bullets}</ul>" if bullets else "")


def _preformatted(lines: Iterable[str]) -> str:
    return "<pre>{}</pre>".format(log_text("\n".join(map(_text, lines))))


def prose(text: str) -> str:
    pieces = split_quoted(text)
    return "".join(f"<code>{escape(piece)}</code>" if is_code else escape(piece) for piece, is_code in pieces)


def _text(text: str) -> str:
    return escape(printable(text))


def _asset(name: str) -> str:
    return files("onnxlint.formats").joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    """For the page's security policy, which allows no other style or script."""
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
