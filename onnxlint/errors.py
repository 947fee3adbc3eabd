"""The exceptions that callers of the library can meet."""


class OnnxlintError(Exception):
    """The base of every exception that onnxlint raises on purpose."""


class UsageError(OnnxlintError, ValueError):
    """The request cannot be carried out: an unknown name, a malformed option, a missing path."""


class UnreadableModelError(OnnxlintError):
    """The input is not an ONNX model. `lint` reports this as a finding instead of raising it."""

    def __init__(self, reason: str, remedy: str | None = None) -> None:
        super().__init__(reason)
        self.remedy = remedy


class NewerFormatError(UnreadableModelError):
    """The input may be a sound model that the installed onnx is too old to read. `lint` lists it as skipped."""


class LintError(OnnxlintError):
    """Raised by `Report.raise_for_errors` when a model has errors or a check could not run."""
