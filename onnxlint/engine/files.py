"""Finding model files, and writing files without ever leaving half of one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from onnxlint.errors import UsageError
from onnxlint.surgery.files import descriptor_of, inherit_access, is_stream

MODEL_SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext", ".onnxjson")

_PACKAGE_FOLDERS = frozenset({"node_modules", "site-packages", "__pycache__"})


def find_models(paths: Iterable[str]) -> list[str]:
    """The files themselves, and the models in the folders, in a stable order and each once."""
    found: dict[str, str] = {}
    for path in paths:
        if not os.path.lexists(path):
            raise UsageError(f"no such file or folder: {path}")
        models = sorted(models_below(path)) if os.path.isdir(path) else [path]
        if not models:
            raise UsageError(f"no model found in {path}")
        for model in models:
            found.setdefault(os.path.abspath(model), model)
    return list(found.values())


def is_model_name(path: str) -> bool:
    # macOS leaves `._name` metadata beside each file on foreign disks.
    return path.lower().endswith(MODEL_SUFFIXES) and not os.path.basename(path).startswith("._")


def models_below(folder: str, *, strict: bool = True) -> Iterator[str]:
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
        yield from (str(Path(parent, name)) for name in files if is_model_name(name))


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
