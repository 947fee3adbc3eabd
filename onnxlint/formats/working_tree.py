"""Paths as a code host wants them: from the root of the checkout."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from onnxlint.diagnostics.findings import Finding
from onnxlint.diagnostics.reports import Report
from onnxlint.formats.outcome import model_name

_INSTALLED = frozenset({"site-packages", "dist-packages"})
_DEEPEST_PATH = 32


class Spot(NamedTuple):
    file: PurePosixPath
    """Absolute only for a model outside the checkout."""
    line: int = 1


class WorkingTree:
    """The git checkout around the working directory, or else that directory."""

    def __init__(self) -> None:
        here = Path.cwd().resolve()
        self._root = next(
            (folder for folder in (here, *here.parents) if os.path.exists(folder / ".git")), here
        )
        self._sources: dict[str, tuple[PurePosixPath, int] | None] = {}
        self._models: dict[str, Spot] = {}

    def own(self, report: Report, finding: Finding) -> Spot:
        """In the file that the report is about."""
        return self.model(report)._replace(line=finding.line or 1)

    def model(self, report: Report) -> Spot:
        name = model_name(report)
        if name not in self._models:
            # The name under which git knows a linked model is the link's own.
            given = Path(os.path.abspath(name))
            forms = (given, Path(os.path.realpath(given.parent), given.name))
            inside = (path.relative_to(self._root) for path in forms if path.is_relative_to(self._root))
            self._models[name] = Spot(PurePosixPath("/" + given.as_posix().lstrip("/")))
            if relative := next(inside, None):
                self._models[name] = Spot(PurePosixPath(relative.as_posix()))
        return self._models[name]

    def source(self, finding: Finding) -> Spot | None:
        """The line that made the finding's node, if this checkout has it."""
        source = finding.source
        if source is None or not source.file or not source.line:
            return None
        if source.file not in self._sources:
            self._sources[source.file] = self._find(source.file)
        found = self._sources[source.file]
        return Spot(found[0], source.line) if found and source.line <= found[1] else None

    def _find(self, recorded: str) -> tuple[PurePosixPath, int] | None:
        """The file and its number of lines."""
        parts = [part for part in re.split(r"[/\\]", recorded) if part][-_DEEPEST_PATH:]
        if not recorded.isprintable() or _INSTALLED.intersection(parts):
            return None
        # An export made elsewhere has another prefix. `model.py` could be anyone's: a folder must match too.
        candidates = [Path(recorded), self._root / recorded]
        candidates += [self._root.joinpath(*parts[start:]) for start in range(len(parts) - 1)]
        if parts[-2:-1] == [self._root.name]:
            candidates.append(self._root / parts[-1])
        for candidate in candidates:
            # Nothing outside the checkout is touched, such as a network share that a model names.
            if not Path(os.path.abspath(candidate)).is_relative_to(self._root):
                continue
            path = Path(os.path.realpath(candidate))
            if path.is_relative_to(self._root) and os.path.isfile(path) and os.access(path, os.R_OK):
                with path.open("rb") as stream:
                    return PurePosixPath(path.relative_to(self._root).as_posix()), sum(1 for _ in stream)
        return None
