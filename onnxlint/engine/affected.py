"""Which models are concerned by a change to some files, or by a glob of the configuration."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, takewhile
from pathlib import Path

from onnxlint.bundles.bundle import Bundle
from onnxlint.config.configuration import Configuration
from onnxlint.diagnostics.findings import Skipped
from onnxlint.engine.files import bundles_among, files_below, is_model_name, models_below
from onnxlint.errors import UnreadableModelError
from onnxlint.graph import load

_BUNDLED = (".json", ".pbtxt", "vocab.txt")
# repository/model/1/model.onnx/model.onnx
_DEEPEST_IN_A_BUNDLE = 4


def affected_models(
    changed: Iterable[str], configuration_of: Callable[[str | None], Configuration]
) -> list[str]:
    """The models among the files, and those whose weights, configuration or baseline are."""
    weight_files, below = cache(_weight_files), cache(lambda folder: sorted(models_below(folder)))
    found: dict[str, str] = {}
    for path in changed:
        if os.path.isdir(path):
            models = below(path)
        elif is_model_name(path):
            models = [path] if os.path.lexists(path) else []
        elif _decides_verdicts(path, configuration := configuration_of(path)):
            # That of the working directory, as one passed to --config, may also serve models elsewhere.
            is_default = configuration.path == configuration_of(None).path
            folder = configuration.path.parent if configuration.path and not is_default else os.curdir
            models = below(os.path.relpath(folder))
        else:
            models = [model for model in _models_above(path) if os.path.realpath(path) in weight_files(model)]
        for model in models:
            found.setdefault(os.path.abspath(model), model)
    return list(found.values())


def affected_bundles(changed: Iterable[str]) -> list[Bundle]:
    """Those within the working directory that one of these files belongs to."""
    paths = {os.path.abspath(path) for path in changed if is_model_name(path) or path.endswith(_BUNDLED)}
    roots = set()
    for path in paths:
        inside = [folder for folder in Path(path).parents if folder.is_relative_to(Path.cwd())]
        roots.update(inside[:_DEEPEST_IN_A_BUNDLE][-1:])
    below = {
        file
        for root in roots
        if roots.isdisjoint(root.parents)
        for file in files_below(os.path.relpath(root), strict=False)
    }
    bundles = bundles_among(sorted(below))
    return [
        item
        for item in bundles
        if not paths.isdisjoint(map(os.path.abspath, (*item.files, *item.models, *item.depends_on)))
    ]


def idle_overrides(configuration: Configuration, models: Sequence[str]) -> tuple[Skipped, ...]:
    """The globs of overrides that match no file. `models` only spare the search: another run may have others."""
    if configuration.path is None:
        return ()
    folder, name = configuration.path.parent, configuration.path.name
    return tuple(
        Skipped("overrides", f"`{glob}` in {name} matches no model, so its settings apply to none")
        for glob in dict.fromkeys(glob for globs, _ in configuration.overrides for glob in globs)
        if not any(
            configuration.matches(model, (glob,)) for model in chain(models, _within_reach(folder, glob))
        )
    )


def _within_reach(folder: Path, glob: str) -> Iterator[str]:
    """The models below the part of a glob that has no wildcard."""
    parts = glob.replace("\\", "/").rstrip("/").split("/")
    plain = takewhile(lambda part: "*" not in part and "?" not in part, parts)
    start = folder.joinpath(*plain)
    if os.path.isfile(start):
        yield str(start)
    # A bare name matches at any depth.
    yield from models_below(str(start if len(parts) > 1 else folder), strict=False)


def _decides_verdicts(path: str, configuration: Configuration) -> bool:
    files = filter(None, (configuration.path, configuration.baseline))
    return os.path.realpath(path) in map(os.path.realpath, files)


def _models_above(path: str) -> Iterator[str]:
    """External data lies in its model's folder or below it."""
    start = Path(os.path.abspath(path)).parent
    for folder in (start, *(parent for parent in start.parents if parent.is_relative_to(Path.cwd()))):
        yield from sorted(os.path.relpath(file) for file in folder.glob("*") if is_model_name(file.name))


def _weight_files(model: str) -> set[str]:
    try:
        tensors = load(model).tensors() if os.path.isfile(model) else ()
    except UnreadableModelError:
        # It names no weights, and is reported when it changes itself.
        return set()
    locations = {tensor.location for _, tensor, _ in tensors}
    folder = os.path.dirname(model)
    return {os.path.realpath(os.path.join(folder, name)) for name in locations if name and "\0" not in name}
