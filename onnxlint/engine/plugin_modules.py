"""Imports plugins: local files and folders as they are now, and all the modules of a package."""

import importlib
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterator
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    SourceFileLoader,
)
from pathlib import Path
from types import ModuleType
from typing import NoReturn

_EXTENSIONS = ExtensionFileLoader, EXTENSION_SUFFIXES


class _SourceLoader(SourceFileLoader):
    def path_stats(self, path: str) -> NoReturn:
        # No bytecode then. It is matched by size and second, and would outlive a quick mend.
        raise OSError


def version_of(path: Path) -> str:
    """A module name that changes with a plugin's path and source, and cannot clash."""
    import hashlib

    digest = hashlib.sha256(bytes(path))
    for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
        if os.access(file, os.R_OK) and file.is_file():
            digest.update(bytes(file) + file.read_bytes())
    return f"onnxlint_local_{digest.hexdigest()[:12]}"


def import_path(path: Path, name: str) -> ModuleType:
    """A file as a module, or a folder as a package."""
    if not path.exists():
        raise FileNotFoundError("no such file or folder")
    for folder in {file.parent for file in path.rglob("*.py")} if path.is_dir() else ():
        sys.path_importer_cache[str(folder)] = FileFinder(str(folder), (_SourceLoader, [".py"]), _EXTENSIONS)
    file = path / "__init__.py" if path.is_dir() else path
    loader = _SourceLoader(name, str(file)) if file.is_file() else None
    spec = ModuleSpec(name, loader, origin=str(file))
    spec.has_location = loader is not None
    spec.submodule_search_locations = [str(path)] if path.is_dir() else None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if loader is not None:
        loader.exec_module(module)
    return module


def modules_in(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for info in pkgutil.iter_modules(getattr(module, "__path__", []), f"{module.__name__}."):
        if not info.name.endswith(".__main__"):
            yield from modules_in(importlib.import_module(info.name))
