"""Reads `onnxlint.toml`, or `[tool.onnxlint]` in `pyproject.toml`, into the arguments of `lint`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onnxlint.config import lookalikes
from onnxlint.config.notation import parse_shape, parse_size
from onnxlint.diagnostics.findings import Severity
from onnxlint.errors import UsageError
from onnxlint.text import printable, quoted, read_text, unknown_name

Arguments = dict[str, Any]

_FILE_NAMES = ("onnxlint.toml", ".onnxlint.toml", "pyproject.toml")
_OTHER_PROJECT_FILES = ("setup.cfg", "tox.ini")
_OWN_KEYS = ("overrides", "exclude", "fail-on", "baseline")
_EXTENDED = ("assume", "ignore", "ignores", "plugins", "custom_domains")
_MERGED = ("shapes", "dims", "values", "scenarios", "severities")


@dataclass(frozen=True)
class Configuration:
    path: Path | None = None
    arguments: Arguments = field(default_factory=dict)
    overrides: tuple[tuple[tuple[str, ...], Arguments], ...] = ()
    exclude: tuple[str, ...] = ()
    fail_on: Severity | None = None
    baseline: Path | None = None

    def arguments_for(self, model: str | None, flags: Arguments) -> Arguments:
        """The file's arguments, then those of each override that matches the model, then the flags."""
        arguments = self.arguments
        for globs, override in self.overrides:
            if model is not None and self.matches(model, globs):
                arguments = _overlaid(arguments, override)
        if flags.get("shapes") or flags.get("scenarios"):
            # A pasted witness must be checked as it stands.
            arguments = {
                key: value
                for key, value in arguments.items()
                if key not in ("dims", "shapes", "assume", "scenarios")
            }
        elif "scenarios" in arguments:
            sizes = {key: flags[key] for key in ("dims", "values") if flags.get(key)}
            scenarios = {
                name: _overlaid(scenario, sizes) for name, scenario in arguments["scenarios"].items()
            }
            arguments = arguments | {"scenarios": scenarios}
        return _overlaid(arguments, flags)

    def excludes(self, model: str) -> bool:
        return self.matches(model, self.exclude)

    def matches(self, model: str, globs: tuple[str, ...]) -> bool:
        if self.path is None or not globs:
            return False
        relative = Path(os.path.relpath(os.path.abspath(model), self.path.parent)).as_posix()
        return any(re.fullmatch(_glob_pattern(glob), relative, re.DOTALL) for glob in globs)


class Finder:
    """Finds the nearest configuration above each model, and failing that above the working directory."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, Configuration | None] = {}

    def for_model(self, model: str) -> Configuration:
        found = self._above(Path(os.path.abspath(model)).parent)
        if found is None or found.path is None:
            return self.for_working_directory()
        has_plugins = any(
            part.get("plugins") for part in (found.arguments, *(item[1] for item in found.overrides))
        )
        if has_plugins and not Path.cwd().is_relative_to(found.path.parent.resolve()):
            # It may have come with a downloaded model, and plugins are code.
            raise UsageError(f"{found.path} names plugins; if you trust them, pass `--config {found.path}`")
        return found

    def for_working_directory(self) -> Configuration:
        return self._above(Path.cwd()) or Configuration()

    def _above(self, folder: Path) -> Configuration | None:
        if folder not in self._by_folder:
            self._by_folder[folder] = _found_in(folder) or (
                self._above(folder.parent) if folder.parent != folder else None
            )
        return self._by_folder[folder]


def _found_in(folder: Path) -> Configuration | None:
    try:
        names = os.listdir(folder)
    except OSError:
        # A folder may let us open what it does not let us list.
        names = [name for name in _FILE_NAMES if os.path.lexists(folder / name)]
    found = next(filter(None, (_read(folder / name) for name in _FILE_NAMES if name in names)), None)
    for name in sorted(filter(lookalikes.has_a_settings_suffix, set(names).difference(_FILE_NAMES))):
        # Beside a true configuration, onnxlint.yml is more likely the CI job.
        if lookalikes.is_like_our_toml(name) or (found is None and _is_meant_for_us(folder / name)):
            raise UsageError(
                f"{folder / name} is not read: settings belong in onnxlint.toml, or under [tool.onnxlint] in "
                "pyproject.toml; to search for neither, pass --config or --isolated"
            )
    return found


def _is_meant_for_us(path: Path) -> bool:
    if path.name.lower() in ("pyproject.toml", *_OTHER_PROJECT_FILES):
        return path.is_file() and lookalikes.has_our_section(_peek(path))
    return lookalikes.is_ours_in_another_format(path.name) and path.is_file()


def _peek(path: Path) -> str:
    """Another tool's file, which need not be in an encoding that we accept."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    # Without its zeros, UTF-16 spells our name as the others do.
    return data.replace(b"\0", b"").decode("ascii", "ignore")


def read_configuration(path: Path) -> Configuration:
    configuration = _read(Path(os.path.abspath(path)))
    if configuration is None:
        raise UsageError(f"{path} has no [tool.onnxlint] table")
    return configuration


def _read(path: Path) -> Configuration | None:
    import tomllib

    if path.name == "pyproject.toml" and not lookalikes.mentions_us(_peek(path)):
        return None
    text = re.sub(r"\r\n?", "\n", read_text(path))
    try:
        table = tomllib.loads(text)
        for name in lookalikes.tables_like_ours(table):
            remedy = "write [tool.onnxlint]" if path.name == "pyproject.toml" else "remove that line"
            raise UsageError(f"the table [{name}] is not read; {remedy}")
        nested = table["tool"].get("onnxlint") if isinstance(table.get("tool"), dict) else None
        if nested is None and path.name == "pyproject.toml":
            return None
        if nested is not None:
            _refuse_strays(table, path)
        return _configuration(_table(table if nested is None else nested, "tool.onnxlint"), path)
    except tomllib.TOMLDecodeError as error:
        # Such as a no-break space, which no editor shows.
        odd = dict.fromkeys(c for c in text if not c.isprintable() and c not in "\n\t")
        hint = f"; the file holds the invisible {quoted(map(printable, odd))}" if odd else ""
        raise UsageError(f"{path}: this is not valid TOML: {error}{hint}") from error
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _refuse_strays(document: Mapping[str, Any], path: Path) -> None:
    """As `[[overrides]]` is, when it is copied from an onnxlint.toml."""
    for key in document:
        if key in _OWN_KEYS or key in _readers(path.parent):
            raise UsageError(
                f"`{key}` stands outside [tool.onnxlint] and is not read; write `tool.onnxlint.{key}`"
            )


def _configuration(table: Mapping[str, Any], path: Path) -> Configuration:
    overrides = []
    for entry in _tables(table.get("overrides", []), "overrides"):
        arguments = _arguments(entry, path.parent, ("models",))
        if "models" not in entry:
            raise UsageError("each of `overrides` needs `models`, a list of globs")
        overrides.append((_strings(entry["models"], "models"), arguments))
    return Configuration(
        path,
        _arguments(table, path.parent, _OWN_KEYS),
        tuple(overrides),
        _strings(table.get("exclude", []), "exclude"),
        _severity(table["fail-on"], "fail-on") if "fail-on" in table else None,
        path.parent / _string(table["baseline"], "baseline") if "baseline" in table else None,
    )


def _arguments(table: Mapping[str, Any], folder: Path, others: tuple[str, ...]) -> Arguments:
    return _read_keys(table, _readers(folder), others)


def _readers(folder: Path) -> dict[str, Callable[[Any, str], Any]]:
    return {
        **_SIZE_READERS,
        "select": _strings,
        "ignore": _strings,
        "custom-domains": _strings,
        "target": _string,
        "runtime-version": _string,
        "weights": _boolean,
        "plugins": lambda value, key: tuple(str(folder / item) for item in _strings(value, key)),
        "severities": _each(_severity),
        "options": _each(_table),
        "scenarios": _each(lambda value, key: _read_keys(_table(value, key), _SIZE_READERS)),
        "ignores": lambda value, key: tuple(
            _read_keys(item, _IGNORE_READERS) for item in _tables(value, key)
        ),
    }


def _read_keys(
    table: Mapping[str, Any], readers: Mapping[str, Callable[[Any, str], Any]], others: tuple[str, ...] = ()
) -> Arguments:
    for key in table:
        if key not in readers and key not in others:
            raise UsageError(unknown_name("key", key, [*readers, *others]))
    return {key.replace("-", "_"): readers[key](value, key) for key, value in table.items() if key in readers}


def _overlaid(base: Arguments, top: Arguments) -> Arguments:
    result = dict(base)
    if top.get("select") is not None:
        # A new selection starts afresh, as in ruff.
        result.pop("ignore", None)
    if top.get("dims"):
        # An earlier shape may fix the very axis that is meant.
        result.pop("shapes", None)
    for key, value in top.items():
        if value is None:
            continue
        if key in _EXTENDED:
            value = (*result.get(key, ()), *([value] if isinstance(value, str | os.PathLike) else value))
        elif key in _MERGED:
            value = {**result.get(key, {}), **value}
        elif key == "options":
            old = result.get(key, {})
            value = old | {rule: {**old.get(rule, {}), **options} for rule, options in value.items()}
        result[key] = value
    return result


def _glob_pattern(glob: str) -> str:
    """As in .gitignore: `*` stays within a folder, `**` crosses them, and a bare name matches anywhere."""
    glob = glob.replace("\\", "/").rstrip("/")
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", glob.removeprefix("./").removeprefix("/"))
    body = "".join(wildcards.get(piece) or re.escape(piece) for piece in pieces)
    return ("" if "/" in glob else "(?:.*/)?") + body + "(?:/.*)?"


def _expect(value: Any, kind: type, key: str, wanted: str) -> Any:
    if not isinstance(value, kind):
        raise UsageError(f"`{key}` must be {wanted}, not {value!r}")
    return value


def _string(value: Any, key: str) -> str:
    return str(_expect(value, str, key, "a string in quotes"))


def _boolean(value: Any, key: str) -> bool:
    return bool(_expect(value, bool, key, "true or false"))


def _strings(value: Any, key: str) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else _expect(value, list, key, "a list of strings")
    return tuple(_expect(item, str, key, "a list of strings") for item in items)


def _table(value: Any, key: str) -> dict[str, Any]:
    return dict(_expect(value, dict, key, "a table"))


def _tables(value: Any, key: str) -> list[dict[str, Any]]:
    return [_table(item, key) for item in _expect(value, list, key, f"a list of tables, written [[{key}]]")]


def _severity(value: Any, key: str) -> Severity:
    if _string(value, key) not in tuple(Severity):
        raise UsageError(f"`{key}`: " + unknown_name("severity", value, Severity))
    return Severity(value)


def _each(read: Callable[[Any, str], Any]) -> Callable[[Any, str], dict[str, Any]]:
    return lambda table, key: {
        name: read(value, f"{key}.{name}") for name, value in _table(table, key).items()
    }


def _sizes(parse: Callable[[str], Any]) -> Callable[[Any, str], dict[str, Any]]:
    def read(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            raise UsageError(f"`{key}` is a table; put a name that holds dots in quotes")
        return parse(value) if isinstance(value, str) else value

    return _each(read)


_SIZE_READERS = {
    "shapes": _sizes(parse_shape),
    "dims": _sizes(parse_size),
    "values": _sizes(str),
    "assume": _strings,
}
_IGNORE_READERS: dict[str, Callable[[Any, str], Any]] = {
    "rules": _strings,
    "nodes": _strings,
    "reason": _string,
}
