"""The JSON report. docs/reports.md lists its keys, which are a promise."""

from collections.abc import Sequence

from onnxlint.report import Presentation
from onnxlint.report.escaping import json_text
from onnxlint.report.outcome import status
from onnxlint.results import Report

SCHEMA_VERSION = 1


def render(reports: Sequence[Report], presentation: Presentation) -> str:
    return json_text(
        {
            "schema_version": SCHEMA_VERSION,
            "status": status(reports, presentation.fail_on),
            "models": [report.to_dict() for report in reports],
        }
    )
