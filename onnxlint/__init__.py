"""A linter for ONNX models: where a model will fail, at which input sizes, and why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from onnxlint.errors import LintError, OnnxlintError, UnreadableModelError, UsageError

if TYPE_CHECKING:
    from onnxlint.api import InputContract, Shapes, infer, input_contract, lint, lint_folder, lint_many
    from onnxlint.diagnostics.findings import Finding, Severity
    from onnxlint.diagnostics.reports import Report
    from onnxlint.inference import Scenario

__version__ = "0.1.0"

# Loaded on first use, so that `onnxlint --help` imports neither onnx nor numpy.
_HOMES = {
    "Finding": "diagnostics.findings",
    "InputContract": "api",
    "Report": "diagnostics.reports",
    "Scenario": "inference",
    "Severity": "diagnostics.findings",
    "Shapes": "api",
    "infer": "api",
    "input_contract": "api",
    "lint": "api",
    "lint_folder": "api",
    "lint_many": "api",
}

__all__ = [
    "Finding",
    "InputContract",
    "LintError",
    "OnnxlintError",
    "Report",
    "Scenario",
    "Severity",
    "Shapes",
    "UnreadableModelError",
    "UsageError",
    "infer",
    "input_contract",
    "lint",
    "lint_folder",
    "lint_many",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'onnxlint' has no attribute {name!r}")
    return getattr(import_module(f"onnxlint.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
