from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, ProblemKind, Rule, Severity, fold_many

from .._breaches import error_if
from ._external import bad_files


class TruncatedExternalData(Rule):
    """A file of external weights ends before the tensors that it should hold.

    The copy or download was cut short, the file is still a Git LFS pointer, or another export has
    overwritten it. Fetch the file again (`git lfs pull`), or export the model and its data together.

    A data file may be longer than the model needs. If only unused tensors are cut off, this is a warning.
    """

    name = "truncated-external-data"
    category = "files"
    severity = Severity.ERROR
    per_scenario = False

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(
            self.finding(
                f"the external data of `{file.first.name}` is cut short: {file.reason}",
                file.first.node,
                tensor=file.first.name,
                notes=file.notes,
                help="fetch the data file again (`git lfs pull` if it is a pointer); "
                "it must come from the same export as the model",
                severity=error_if(file.is_needed),
            )
            for file in bad_files(context, ProblemKind.SHORT)
        )
