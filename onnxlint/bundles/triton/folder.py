"""One model of a repository: its configuration, its backend, and the versions that are served."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, Self

from onnxlint import limits
from onnxlint.bundles.bundle import Bundle, Spot, Unread
from onnxlint.bundles.triton.blocks import Block
from onnxlint.bundles.triton.text_format import Parsed, Problem, ProblemKind, parse
from onnxlint.bundles.triton.tokens import TokenKind, tokens

CONFIG = "config.pbtxt"
MODEL = "model.onnx"
_VARIANTS = "configs"
_VERSION = r"0|[1-9][0-9]{0,17}"
_OTHER_MODELS = {"model.py", "model.pt", "model.pt2", "model.xml"}
# Triton looks for these before it looks for `model.onnx`.
_PREFERRED_MODELS = {"model.plan", "model.savedmodel", "model.graphdef"}


class Backend(StrEnum):
    ONNXRUNTIME = auto()
    ENSEMBLE = auto()
    OTHER = auto()


_TELLING_WORDS = {
    b"ensemble_scheduling": Backend.ENSEMBLE,
    b"onnxruntime": Backend.ONNXRUNTIME,
    b"onnxruntime_onnx": Backend.ONNXRUNTIME,
}


class Version(NamedTuple):
    number: int
    path: str
    """Where Triton looks for its model."""
    is_served: bool


class ModelFolder(Bundle):
    """The folder under one configuration: `config.pbtxt`, none, or a `variant` in `configs/`."""

    def __init__(self, path: str, variant: str | None = None) -> None:
        self.path = path
        self.name = os.path.basename(os.path.abspath(path))
        self._variant = variant
        self._neighbours: dict[str, ModelFolder] = {}
        file = Path(path, _VARIANTS, variant) if variant else Path(path, CONFIG)
        if variant and not os.path.lexists(file):
            file = Path(path, CONFIG)
        self.has_config = os.path.lexists(file)
        self.numbers = _numbers(path)
        """Those of its version folders."""
        self.config, self.problems = _read(str(file)) if self.has_config else (Block(Spot(path)), [])
        self.backend = self._backend()
        self.versions = list(self._versions()) if self.backend == Backend.ONNXRUNTIME else []
        models = [item.path for item in self.versions if self.holds(item.path) and not _is_ort(item.path)]
        if not self.has_config and models:
            self.config.spot = Spot(models[-1])
        super().__init__(list(dict.fromkeys(models)), [str(file)] if self.has_config else [])

    @classmethod
    def among(cls, paths: Sequence[str]) -> Iterator[Self]:
        variants: dict[Path, list[str | None]] = {}
        for path in (Path(item) for item in paths if item.endswith((".pbtxt", MODEL))):
            if path.name == CONFIG and _is_version(path.parent):
                continue
            if path.name == CONFIG and path.parent.name != _VARIANTS:
                variants.setdefault(path.parent, []).append(None)
            elif path.suffix == ".pbtxt" and path.parent.name == _VARIANTS:
                variants.setdefault(path.parent.parent, []).append(path.name)
            elif path.name == MODEL:
                version = path.parent.parent if path.parent.name == MODEL else path.parent
                # Where the folder that was given is itself the version, its configuration is not among the paths.
                if re.fullmatch(_VERSION, version.name) and not os.path.lexists(version.parent / CONFIG):
                    variants.setdefault(version.parent, [])
        found = [cls(str(path), name) for path, names in variants.items() for name in names or [None]]
        found = [item for item in found if (item.files or item.models) and not item._is_foreign]
        # Other backends are named as passed over only beside something that is checked.
        checked = {item._repository for item in found if item.backend != Backend.OTHER}
        return (item for item in found if item._repository in checked)

    @property
    def unread(self) -> Sequence[Unread]:
        file = self.config.spot.file
        beyond = [problem.message for problem in self.problems if problem.kind == ProblemKind.UNREAD]
        if self.backend == Backend.OTHER:
            return [Unread(file, "passed over, since it is not known to be served with onnxruntime")]
        if not self.is_readable:
            reason = beyond[0] if beyond else "Triton cannot parse it"
            return [Unread(file, f"the configuration was not checked further, since {reason}", bool(beyond))]
        left = [item.path for item in self.versions if not self._is_inside(item.path) or _is_ort(item.path)]
        reasons = [f"`{self.relative(path)}` is no ONNX file inside the model's folder" for path in left]
        stray = (number for number in self.numbers if CONFIG in self.contents(number))
        reasons += [
            f"Triton does not read `{number}/{CONFIG}`; it belongs beside the versions" for number in stray
        ]
        return [Unread(file, reason) for reason in reasons]

    @property
    def depends_on(self) -> Sequence[str]:
        steps = filter(None, (self.neighbour(step.text("model_name")) for step in self.steps))
        return [path for step in steps for path in (*step.files, *step.models)]

    @property
    def is_readable(self) -> bool:
        """Whether all that the configuration says is known, newer fields aside."""
        return all(problem.kind == ProblemKind.UNKNOWN for problem in self.problems)

    @cached_property
    def is_in_repository(self) -> bool:
        """False where only its numbered folders speak of Triton: neither it nor a neighbour is configured."""
        configs = (Path(self._repository, name, CONFIG) for name in self._beside)
        return self.has_config or any(map(os.path.lexists, configs))

    @property
    def steps(self) -> Sequence[Block]:
        return self.config.block("ensemble_scheduling").blocks("step")

    @cached_property
    def served(self) -> list[int]:
        """The versions that the policy picks."""
        policy = self.config.block("version_policy")
        if "specific" in policy:
            return sorted({*self.numbers} & {*policy.block("specific").values("versions")})
        if "version_policy" in self.config and "latest" not in policy:
            return self.numbers
        count = policy.block("latest").number("num_versions") if "latest" in policy else 1
        return self.numbers[max(len(self.numbers) - count, 0) :]

    @cached_property
    def neighbours(self) -> list[str]:
        """The names of the other models in its repository."""
        return [name for name in self._beside if name != self.name and _is_model(self._repository / name)]

    def neighbour(self, name: str) -> ModelFolder | None:
        """A model of the same repository, even if only this folder is being checked."""
        if name not in self._neighbours and name in self._beside:
            path = os.path.normpath(os.path.join(self.path, os.pardir, name))
            self._neighbours[name] = ModelFolder(path, self._variant)
        return self._neighbours.get(name)

    @cached_property
    def may_complete_itself(self) -> bool:
        """Whether another backend may add tensors to the configuration. Python's does so by a hook."""
        if self.backend != Backend.OTHER:
            return False
        name = self.config.text("default_model_filename") or "model.py"
        scripts = [path for number in self.served if self.holds(path := Path(self.path, str(number), name))]
        if self.config.text("backend") != "python" and not (scripts and name == "model.py"):
            return True
        return any((text := _head(path)) is None or b"auto_complete_config" in text for path in scripts)

    def holds(self, path: str | Path) -> bool:
        """Whether this is a regular file, and its path does not lead out of the folder."""
        return self._is_inside(path) and os.path.isfile(path)

    def contents(self, number: int) -> list[str]:
        """The names in a version's folder."""
        return _listing(Path(self.path, str(number)))

    def relative(self, path: str) -> str:
        return Path(os.path.relpath(path, self.path)).as_posix()

    @property
    def _is_foreign(self) -> bool:
        """Other programs keep text protobuf in a folder `configs/` too, such as maps of labels."""
        is_alone = not os.path.lexists(Path(self.path, CONFIG))
        return bool(self._variant and self.problems) and is_alone and not self.config.entries

    @cached_property
    def _repository(self) -> Path:
        return Path(os.path.abspath(self.path)).parent

    @cached_property
    def _beside(self) -> dict[str, None]:
        return dict.fromkeys(_folders(self._repository))

    def _is_inside(self, path: str | Path) -> bool:
        return Path(os.path.abspath(path)).is_relative_to(os.path.abspath(self.path))

    def _backend(self) -> Backend:
        backend, platform = self.config.text("backend"), self.config.text("platform")
        if platform == "ensemble" or "ensemble_scheduling" in self.config:
            return Backend.ENSEMBLE
        # What is merely close to the right name counts, so that a rule can say what that is.
        if "onnx" in backend.lower() or "onnx" in platform.lower():
            return Backend.ONNXRUNTIME if "onnx" in backend.lower() or not backend else Backend.OTHER
        if backend or platform:
            return Backend.OTHER
        if self.problems and (named := _backend_among_words(self.config.spot.file)):
            return named
        if name := self.config.text("default_model_filename"):
            return Backend.ONNXRUNTIME if name.endswith(".onnx") else Backend.OTHER
        files = {name for number in self.numbers for name in self.contents(number)}
        is_onnx = MODEL in files or (
            any(name.endswith(".onnx") for name in files) and not files & _OTHER_MODELS
        )
        return Backend.ONNXRUNTIME if is_onnx and not files & _PREFERRED_MODELS else Backend.OTHER

    def _versions(self) -> Iterator[Version]:
        default = self.config.text("default_model_filename") or MODEL
        for_some_gpus = [entry.text("value") for entry in self.config.blocks("cc_model_filenames")]
        for number in self.numbers:
            for name in dict.fromkeys([default, *filter(None, for_some_gpus)]):
                path = Path(self.path, str(number), name)
                yield Version(
                    number, str(path / MODEL if os.path.isdir(path) else path), number in self.served
                )


def _backend_among_words(file: str) -> Backend | None:
    """For a configuration that breaks off before it names its backend."""
    words = takewhile(lambda token: token.kind != TokenKind.END, tokens(_head(file) or b""))
    return next(filter(None, (_TELLING_WORDS.get(token.text.strip(b"\"'")) for token in words)), None)


def _is_ort(path: str) -> bool:
    return path.endswith(".ort")


def _is_version(path: Path) -> bool:
    """A model may have a number for its name too, but then it has versions of its own."""
    return bool(re.fullmatch(_VERSION, path.name)) and not _numbers(path)


def _numbers(folder: str | Path) -> list[int]:
    return sorted(int(name) for name in _folders(folder) if re.fullmatch(_VERSION, name))


def _is_model(path: Path) -> bool:
    return os.path.lexists(path / CONFIG) or bool(_numbers(path))


def _listing(folder: str | Path) -> list[str]:
    """Empty for a folder that may not be listed. Those that are being checked have been listed before."""
    return sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else []


def _folders(folder: str | Path) -> list[str]:
    return [name for name in _listing(folder) if os.path.isdir(os.path.join(folder, name))]


def _head(path: str | Path) -> bytes | None:
    """A file's contents, to one byte beyond the limit. None for a pipe, a broken link or a forbidden file."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with open(path, "rb") as stream:
        return stream.read(limits.PBTXT_BYTES + 1)


def _read(file: str) -> Parsed:
    if (data := _head(file)) is None:
        problem = Problem(ProblemKind.UNREAD, Spot(file), "it is no regular file that may be read")
        return Parsed(Block(Spot(file)), [problem])
    return parse(data, file)
