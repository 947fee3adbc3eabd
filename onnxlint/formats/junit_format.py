"""JUnit XML: a suite for each model, and a case for each finding and each skipped check."""

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from onnxlint.diagnostics.findings import Finding, Severity, finding_text, skipped_label
from onnxlint.diagnostics.reports import Report
from onnxlint.formats import Presentation, outcome
from onnxlint.formats.escaping import defused, log_text
from onnxlint.text import printable

_COUNTED_TAGS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(reports: Sequence[Report], presentation: Presentation) -> str:
    root = Element("testsuites", name="onnxlint")
    root.extend([_Suite(report, report.fail_on or presentation.fail_on).element for report in reports])
    _count(root, ("tests", "failures", "errors"))
    indent(root)
    # ASCII is valid UTF-8 whatever the encoding of the stream that it goes to.
    body = tostring(root, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{defused(body, "&#91;")}\n'


class _Suite:
    """XML 1.0 cannot hold most control characters even as references, so all text is made printable."""

    def __init__(self, report: Report, fail_on: Severity) -> None:
        self._model = printable(outcome.model_name(report))
        self._names: Counter[str] = Counter()
        self.element = Element("testsuite", name=self._model)
        if outcome.status([report], fail_on) == "passed":
            self._case("onnxlint")
        for finding in report.findings:
            case = self._case(_title(finding))
            if finding.line:
                case.set("line", str(finding.line))
            if finding.severity.at_least(fail_on):
                body = SubElement(case, "failure", message=printable(finding.message), type=finding.severity)
            else:
                body = SubElement(case, "system-out")
            body.text = finding_text(finding, report.path)
        for item in report.skipped:
            case = self._case(f"{item.check} ({skipped_label(item)})")
            SubElement(case, "error" if item.blocking else "skipped", message=printable(item.reason))
        lines = [outcome.summary([report], named=False), *outcome.run_lines(report)]
        SubElement(self.element, "system-out").text = log_text("\n".join(map(printable, lines)))
        _count(self.element, tuple(_COUNTED_TAGS))

    def _case(self, title: str) -> Element:
        # GitLab drops a case that has the name of an earlier one.
        self._names[title] += 1
        name = title if self._names[title] == 1 else f"{title} ({self._names[title]})"
        return SubElement(
            self.element, "testcase", classname=self._model, name=printable(name), file=self._model, time="0"
        )


def _title(finding: Finding) -> str:
    name = finding.place.label if finding.place else finding.tensor
    return f"{finding.rule} at {name}" if name else finding.rule


def _count(element: Element, attributes: Sequence[str]) -> None:
    for attribute in attributes:
        element.set(attribute, str(sum(1 for _ in element.iter(_COUNTED_TAGS[attribute]))))
