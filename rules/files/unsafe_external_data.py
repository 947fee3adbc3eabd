import os
import shlex
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path, PureWindowsPath

from onnxlint.plugin import Context, Finding, ProblemKind, Rule, Severity, fold_many

from .._breaches import error_if
from ._external import BadFile, bad_files

_FIRST_TO_REFUSE_LINKS = 1, 24


class UnsafeExternalData(Rule):
    """External data lies outside the model's folder, or is no regular file.

    Through an absolute path, `..` or a link, a model could make its reader load any file on the machine as
    weights. onnxlint never opens such a file, and onnxruntime refuses it. Save the model again with a plain
    file name as its `location`, and keep that file beside it.

    Subfolders are fine, and so are a model and its data that are links into one folder. In current Hugging
    Face caches they link into different folders, which onnxruntime 1.24 and later refuse: download plain
    files with `hf download REPO --local-dir FOLDER`.

    It is a warning where onnxruntime follows the path, though the weights are not checked: for a link with a
    `--runtime-version` before 1.24, and for a path that goes through `..` and ends inside the folder.
    """

    name = "unsafe-external-data"
    category = "files"
    severity = Severity.ERROR
    per_scenario = False

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(self._finding(context, file) for file in bad_files(context, ProblemKind.OUTSIDE))

    def _finding(self, context: Context, file: BadFile) -> Finding:
        location, model = file.first.tensor.location or "", context.model.path
        is_followed, notes = _is_detour(context, location), [*file.notes, "the file was not opened"]
        help = "save the model again with a plain file name as `location`, and keep that file beside it"
        if model is not None and _is_link_to_file(model, location):
            is_followed = context.deployment.runtime.release < _FIRST_TO_REFUSE_LINKS
            notes.append("onnxruntime 1.24 and later refuse such a link; earlier releases follow it")
            help = "replace the link with the file itself, as `cp --dereference` does"
            if repository := _cached_repository(model):
                notes.append("in this Hugging Face cache, the model and its data link into different folders")
                help = f"download plain files: `hf download {shlex.quote(repository)} --local-dir FOLDER`"
        return self.finding(
            f"external data must be a file in the model's folder, but {file.reason}",
            file.first.node,
            tensor=file.first.name,
            notes=notes,
            help=help,
            severity=error_if(file.is_needed and not is_followed),
        )


def _is_link_to_file(model: Path, location: str) -> bool:
    """A plain name for a regular file can be out of bounds only through a link."""
    spelled = PureWindowsPath(location)
    return not spelled.anchor and ".." not in spelled.parts and os.path.isfile(model.parent / location)


def _cached_repository(model: Path) -> str | None:
    """`org/name`, for a model below `models--org--name/snapshots`."""
    for folder, below in pairwise(model.parent.resolve().parts):
        if folder.startswith("models--") and below == "snapshots":
            return folder.removeprefix("models--").replace("--", "/")
    return None


def _is_detour(context: Context, location: str) -> bool:
    """Whether a path leads back into the model's folder, judged by its text alone."""
    folder = Path(os.path.normpath(context.model.path.parent)) if context.model.path else Path("/unknown")
    path = Path(location)
    return ".." in path.parts and not path.anchor and folder in Path(os.path.normpath(folder / path)).parents
