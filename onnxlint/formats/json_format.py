"""The JSON report. docs/reports.md lists its keys, which are a promise."""

from collections.abc import Sequence

from onnxlint.diagnostics.reports import Report
from onnxlint.formats import Presentation
from onnxlint.formats.escaping import json_text
from onnxlint.formats.outcome import status

SCHEMA_VERSION = 1


def render(reports: Sequence[Report], presentation: Presentation) -> str:
    return json_text(
        {
            "schema_version": SCHEMA_VERSION,
            "status": status(reports, presentation.fail_on),
            "models": [report.to_dict() for report in reports],
        }
    )
