"""Compares two releases of a folder of models, which are paired by their paths within it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

from onnxlint.config.settings import Settings
from onnxlint.diagnostics.findings import Skipped, skipped_text
from onnxlint.engine.batches import check_settings
from onnxlint.engine.files import models_below
from onnxlint.engine.linter import crash_text
from onnxlint.errors import NewerFormatError, OnnxlintError, UnreadableModelError, UsageError
from onnxlint.graph import Model
from onnxlint.graph.loader import load_named
from onnxlint.inference import Scenario
from onnxlint.text import counted, printable, quoted
from onnxlint.workflows.changes import Change
from onnxlint.workflows.diff import Diff, change_text, diff_models, load_released, verdict_of


class Presence(StrEnum):
    BOTH = auto()
    REMOVED = auto()
    ADDED = auto()


@dataclass(frozen=True)
class Entry:
    """One model of the release."""

    path: str
    """Within either folder."""
    presence: Presence
    changes: tuple[Change, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    diff: Diff | None = None
    """None unless both sides could be read."""

    @property
    def breaking(self) -> bool:
        return any(change.breaking for change in self.changes)

    @property
    def complete(self) -> bool:
        return not any(item.blocking for item in self.skipped)

    @property
    def verdict(self) -> str:
        words = {Presence.REMOVED: "removed, which breaks its callers", Presence.ADDED: "new"}
        return words.get(self.presence) or verdict_of(self.changes, self.complete)

    def to_dict(self) -> dict[str, Any]:
        own = {
            "path": self.path,
            "presence": str(self.presence),
            "breaking": self.breaking,
            "changes": [change.to_dict() for change in self.changes],
            "skipped": list(map(asdict, self.skipped)),
        }
        details = self.diff.to_dict() if self.diff else {}
        return own | {key: value for key, value in details.items() if key != "schema_version"}

    def __str__(self) -> str:
        lines = [*map(change_text, self.changes), *map(skipped_text, self.skipped)]
        body = str(self.diff) if self.diff else "\n".join(lines)
        return f"== {printable(self.path)}\n{body}"


@dataclass(frozen=True)
class FolderDiff:
    old: str
    new: str
    entries: tuple[Entry, ...]

    @property
    def breaking(self) -> bool:
        return any(entry.breaking for entry in self.entries)

    @property
    def complete(self) -> bool:
        return all(entry.complete for entry in self.entries)

    @property
    def verdict(self) -> str:
        broken = sum(entry.breaking for entry in self.entries)
        unchecked = sum(not entry.complete for entry in self.entries)
        total = counted(len(self.entries), "model")
        words = f"breaking changes in {broken:,} of {total}" if broken else f"no breaking change in {total}"
        return words + (f", but a check could not run in {unchecked:,}" if unchecked else "")

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": 1,
            "breaking": self.breaking,
            "complete": self.complete,
            "old": {"path": self.old},
            "new": {"path": self.new},
            "models": [entry.to_dict() for entry in self.entries],
        }

    def __str__(self) -> str:
        notable = (entry for entry in self.entries if entry.breaking or not entry.complete)
        lines = [f"{entry.path}: {entry.verdict}" for entry in notable]
        lines.append(f"{self.old} -> {self.new}: {self.verdict}")
        return "\n\n".join([*map(str, self.entries), "\n".join(map(printable, lines))])


def diff_folders(
    old: str, new: str, settings_for: Callable[[str], Settings | None], sizes: Scenario | None = None
) -> FolderDiff:
    """`settings_for` takes a path in the new folder, and gives None for a model that is to be left out.

    Each model takes those sizes and feeds whose names it has.
    """
    before, after = _models_in(old), _models_in(new)
    settings = {path: item for path in sorted(before | after) if (item := settings_for(str(Path(new, path))))}
    if not before & settings.keys():
        why = "the configuration excludes every model" if before else "no model found"
        raise UsageError(f"there is nothing to compare with: {why} in {old}")
    check_settings(settings.items())
    sizes = sizes or Scenario()
    _refuse_unused([str(Path(old, path)) for path in sorted(before)], sizes, next(iter(settings.values())))
    entries = []
    for path, own in settings.items():
        if path not in after:
            entries.append(Entry(path, Presence.REMOVED, (Change("model-removed", f"`{path}` is gone"),)))
        elif path not in before:
            change = Change("model-added", f"`{path}` is new, and was not checked", breaking=False)
            entries.append(Entry(path, Presence.ADDED, (change,)))
        else:
            entries.append(_compared(path, str(Path(old, path)), str(Path(new, path)), own, sizes))
    return FolderDiff(old, new, tuple(entries))


def _models_in(folder: str) -> set[str]:
    return {Path(os.path.relpath(model, folder)).as_posix() for model in models_below(folder)}


def _compared(path: str, old: str, new: str, settings: Settings, sizes: Scenario) -> Entry:
    """What goes wrong with one pair fails only its own entry."""
    try:
        diff = _fitted_diff(old, new, settings, sizes)
    except NewerFormatError as error:
        reason = str(error)
    except UnreadableModelError as error:
        change = Change("no-longer-loads", "the new file cannot be read", notes=(str(error),))
        return Entry(path, Presence.BOTH, (change,))
    except OnnxlintError as error:
        reason = str(error)
    except Exception as error:
        reason = crash_text(error)
    else:
        return Entry(path, Presence.BOTH, diff.changes, diff.skipped, diff)
    return Entry(path, Presence.BOTH, skipped=(Skipped("model", reason, blocking=True),))


def _fitted_diff(old: str, new: str, settings: Settings, sizes: Scenario) -> Diff:
    if sizes == Scenario() and not _feeds(settings):
        return diff_models(old, new, settings)
    model = load_released(old)
    fitting = [feed for feed in _feeds(settings) if _takes(model, feed)]
    run = settings.run and replace(settings.run, feed=fitting or {})
    diff = diff_models(old, new, replace(settings, run=run), _fitted(sizes, model))
    if fitting or not _feeds(settings):
        return diff
    note = Skipped("feed", "no feed has only this model's inputs, so they were made up")
    return replace(diff, skipped=(*diff.skipped, note))


def _refuse_unused(paths: Sequence[str], sizes: Scenario, settings: Settings) -> None:
    """A name that no model has is a slip."""
    names, feeds = set(_names_in(sizes)), _feeds(settings)
    for path in paths:
        if not names and not feeds:
            return
        try:
            model = load_named(path)
        except OnnxlintError:
            # It may be the one that has them, and its own entry says that it cannot be read.
            return
        names -= set(_names_in(_fitted(sizes, model)))
        feeds = [feed for feed in feeds if not _takes(model, feed)]
    if names:
        raise UsageError(f"no old model has an input or axis for {quoted(sorted(names))}")
    if feeds:
        raise UsageError(f"feed: no old model has the inputs {quoted(feeds[0], limit=8)}")


def _names_in(sizes: Scenario) -> Iterator[str]:
    yield from (*sizes.shapes, *sizes.dims, *sizes.values, *sizes.assume)


def _fitted(sizes: Scenario, model: Model) -> Scenario:
    return Settings(sizes=sizes).fitted(model).sizes


def _feeds(settings: Settings) -> list[Mapping[str, Any]]:
    given = settings.run.feed if settings.run else {}
    return [feed for feed in ([given] if isinstance(given, Mapping) else given) if feed]


def _takes(model: Model, feed: Mapping[str, Any]) -> bool:
    return feed.keys() <= {info.name for info in model.graph.inputs}
