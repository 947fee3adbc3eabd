import os
from collections.abc import Iterator
from pathlib import Path

from onnxlint.plugin import Context, Finding, ProblemKind, Rule, Severity, fold_many

from .._breaches import error_if
from ._external import bad_files


class UnsafeExternalData(Rule):
    """External data lies outside the model's folder, or is no regular file.

    Through an absolute path, `..` or a link, a model could make its reader load any file on the machine as
    weights. onnxlint never opens such a file, and onnxruntime refuses it. Save the model again with a plain
    file name as its `location`, and keep that file beside it.

    Subfolders are fine, and so is the Hugging Face cache, where the model and its data are links into one
    folder. A path that goes through `..` and ends inside the folder is a warning: onnxruntime follows it,
    but the weights in it are not checked.
    """

    name = "unsafe-external-data"
    category = "files"
    severity = Severity.ERROR
    per_scenario = False

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(
            self.finding(
                f"external data must be a file in the model's folder, but {file.reason}",
                file.first.node,
                tensor=file.first.name,
                notes=[*file.notes, "the file was not opened"],
                help="save the model again with a plain file name as `location`, and keep that file beside it",
                severity=error_if(
                    file.is_needed and not _is_detour(context, file.first.tensor.location or "")
                ),
            )
            for file in bad_files(context, ProblemKind.OUTSIDE)
        )


def _is_detour(context: Context, location: str) -> bool:
    """Whether a path leads back into the model's folder, judged by its text alone."""
    folder = Path(os.path.normpath(context.model.path.parent)) if context.model.path else Path("/unknown")
    path = Path(location)
    return ".." in path.parts and not path.anchor and folder in Path(os.path.normpath(folder / path)).parents
