"""Workflow commands, which GitHub Actions turns into annotations."""

from collections.abc import Sequence

from onnxlint.diagnostics.findings import Severity, details, location
from onnxlint.diagnostics.reports import Report
from onnxlint.formats import Presentation, outcome
from onnxlint.formats.escaping import defused
from onnxlint.formats.working_tree import WorkingTree
from onnxlint.text import printable

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}
_PROPERTY_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def render(reports: Sequence[Report], presentation: Presentation) -> str:
    tree = WorkingTree()
    lines = []
    # GitHub annotates only the first few commands of a step, so the gravest go first.
    for report, finding in outcome.alerts(reports):
        spot = tree.source(finding) or tree.own(report, finding)
        body = [finding.message, f"in {location(finding, outcome.model_name(report))}"]
        body += [f"{label}: {text}" for label, text in details(finding)]
        properties = {"file": str(spot.file), "line": str(spot.line), "title": f"onnxlint ({finding.rule})"}
        lines.append(_command(_COMMANDS[finding.severity], properties, body))
    for item, models in outcome.skipped_checks(reports).items():
        if not item.blocking:
            body = [f"skipped `{item.check}`: {item.reason}", f"in {outcome.model_names(models)}"]
            lines.append(_command("notice", {"title": "onnxlint (skipped)"}, body))
    lines.append(f"{outcome.status(reports, presentation.fail_on)}: {printable(outcome.summary(reports))}")
    return defused("\n".join(lines)) + "\n"


def _command(name: str, properties: dict[str, str], body: Sequence[str]) -> str:
    pairs = (f"{key}={printable(value).translate(_PROPERTY_ESCAPES)}" for key, value in properties.items())
    message = "%0A".join(printable(line).replace("%", "%25") for line in body)
    return f"::{name} {','.join(pairs)}::{message}"
