from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, ProblemKind, Rule, Severity, fold_many

from .._breaches import error_if
from ._external import bad_files


class MissingExternalData(Rule):
    """A file that holds the model's weights is not beside the model.

    Models over 2 GB, and by default those of PyTorch's dynamo exporter, keep their weights in a second
    file such as `model.onnx.data`. Its name is recorded inside the model, so it must be copied along and
    cannot be renamed. To get a single file, export with `external_data=False`, or load the model where its
    data is and save it again.

    A model that is given as bytes or as a proto has no folder to look in, and the check is listed as
    skipped. A missing file that holds only unused tensors is a warning.
    """

    name = "missing-external-data"
    category = "files"
    severity = Severity.ERROR
    per_scenario = False

    def check(self, context: Context) -> Iterator[Finding]:
        if unlocated := next(bad_files(context, ProblemKind.UNLOCATED), None):
            context.skip(self.name, unlocated.reason)
        return fold_many(
            self.finding(
                f"external data is missing: {file.reason}",
                file.first.node,
                tensor=file.first.name,
                notes=file.notes,
                help="copy the data file into the model's folder, under the name that it was exported with",
                severity=error_if(file.is_needed),
            )
            for file in bad_files(context, ProblemKind.MISSING)
        )
