"""The JSON report."""

import json
from collections.abc import Sequence

from onnxlint.report import Presentation
from onnxlint.results import Report

SCHEMA_VERSION = 1


def render(reports: Sequence[Report], presentation: Presentation) -> str:
    document = {"schema_version": SCHEMA_VERSION, "models": [report.to_dict() for report in reports]}
    return json.dumps(document, indent=2) + "\n"
