"""Report formats. They only format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING

from onnxlint.diagnostics.findings import Severity
from onnxlint.diagnostics.reports import Report

if TYPE_CHECKING:
    from onnxlint.engine.rule import Rule

FORMATS = ("text", "json", "sarif", "junit", "github", "markdown", "html")


@dataclass(frozen=True, kw_only=True)
class Presentation:
    fail_on: Severity = Severity.ERROR
    verbose: bool = False
    """Show infos in full, and repeats unfolded."""
    color: bool = False
    rules: "Mapping[str, type[Rule]]" = field(default_factory=dict)


def render(name: str, reports: Sequence[Report], presentation: Presentation) -> str:
    """The reports in one of `FORMATS`, ending in a newline."""
    text: str = import_module(f"onnxlint.formats.{name}_format").render(reports, presentation)
    return text
