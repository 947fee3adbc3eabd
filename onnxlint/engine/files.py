"""Finding model files, and writing files without ever leaving half of one."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from onnxlint.bundles.bundle import Bundle
from onnxlint.errors import UsageError
from onnxlint.surgery.files import descriptor_of, inherit_access, is_stream

MODEL_SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext", ".onnxjson")

_PACKAGE_FOLDERS = frozenset({"node_modules", "site-packages", "__pycache__"})


class Found(NamedTuple):
    models: list[str]
    bundles: list[Bundle]


def find(paths: Iterable[str]) -> Found:
    """The files themselves, and the models and bundles in the folders, in a stable order and each once."""
    found: dict[str, str] = {}
    bundles: dict[tuple[str, ...], Bundle] = {}
    for path in paths:
        if not os.path.lexists(path):
            raise UsageError(f"no such file or folder: {path}")
        models = [path]
        if os.path.isdir(path):
            below = sorted(files_below(path))
            own = bundles_among(below)
            models = sorted({*filter(is_model_name, below), *(m for bundle in own for m in bundle.models)})
            if not models and not own:
                raise UsageError(f"no model found in {path}")
            bundles |= {tuple(map(os.path.abspath, item.files + item.models)): item for item in own}
        for model in models:
            found.setdefault(os.path.abspath(model), model)
    return Found(list(found.values()), list(bundles.values()))


def bundles_among(paths: Sequence[str]) -> list[Bundle]:
    # The command line imports this module before it knows whether it needs numpy and onnx.
    from onnxlint.bundles.kinds import KINDS

    return [bundle for kind in KINDS for bundle in kind.among(paths)]


def is_model_name(path: str) -> bool:
    # macOS leaves `._name` metadata beside each file on foreign disks.
    return path.lower().endswith(MODEL_SUFFIXES) and not os.path.basename(path).startswith("._")


def models_below(folder: str, *, strict: bool = True) -> Iterator[str]:
    return filter(is_model_name, files_below(folder, strict=strict))


def files_below(folder: str, *, strict: bool = True) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot list {error.filename}: {error.strerror}")

    visited = set()
    for parent, folders, files in os.walk(folder, onerror=refuse if strict else None, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        # Installed packages ship broken models as test data, onnx among them.
        folders[:] = [
            name for name in sorted(folders) if not name.startswith(".") and name not in _PACKAGE_FOLDERS
        ]
        yield from (str(Path(parent, name)) for name in files)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write that takes the place of `path` only once it is complete."""
    try:
        if is_stream(path):
            descriptor = descriptor_of(path)
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
        try:
            with temporary.open("xb") as stream:
                inherit_access(temporary, target)
                yield stream
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
