"""The report for a terminal."""

from collections.abc import Sequence

from onnxlint.report import Presentation
from onnxlint.results import Report


def render(reports: Sequence[Report], presentation: Presentation) -> str:
    return "\n\n".join(map(str, reports)) + "\n"
