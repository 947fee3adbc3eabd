"""Finds rules and shape functions: in installed packages, and in local files and folders."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from onnxlint.config.settings import Settings
from onnxlint.diagnostics.findings import Severity, Skipped
from onnxlint.engine.context import Claim
from onnxlint.engine.plugin_modules import import_path, modules_in, version_of
from onnxlint.engine.rule import RequirementRule, Rule, UnreadableModel
from onnxlint.errors import UsageError
from onnxlint.inference import Registry
from onnxlint.inference.ops import builtin_operators
from onnxlint.inference.registry import Operator, operators_in
from onnxlint.text import unknown_name

ENTRY_POINT_GROUP = "onnxlint.rules"

_KEBAB_CASE = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")

_CATALOGS: dict[tuple[str, ...], Catalog] = {}


class Catalog:
    """Every rule and shape function there is. A plugin that fails to load is listed in `failures`."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths = tuple(map(str, paths))
        """The local plugins."""
        self.rules: dict[str, type[Rule]] = {UnreadableModel.name: UnreadableModel}
        self.failures: list[Skipped] = []
        self._operators: list[Operator] = []

    def registry(self, settings: Settings) -> Registry:
        return Registry([*builtin_operators(), *self._operators], settings.deployment.dialect)

    @cached_property
    def wording(self) -> list[Claim]:
        """For each rule but the catch-all, its test of whether it words a requirement."""
        rules = [rule for rule in self.rules.values() if issubclass(rule, RequirementRule)]
        return [rule().accepts for rule in rules if rule.name != "unmet-requirement"]

    def rule(self, name: str) -> type[Rule]:
        if name not in self.rules:
            raise UsageError(unknown_name("rule", name, self.rules))
        return self.rules[name]

    def expand(self, names: Iterable[str]) -> set[str]:
        """The rules that these rule names and categories stand for."""
        found: set[str] = set()
        for name in names:
            matches = {key for key, rule in self.rules.items() if name in (key, rule.category)}
            # The plugin that failed may be the one that has it, and its failure is reported already.
            if not matches and not self.failures:
                categories = sorted({rule.category for rule in self.rules.values()})
                raise UsageError(unknown_name("rule or category", name, [*categories, *self.rules]))
            found |= matches
        return found

    def selected(self, settings: Settings) -> list[Rule]:
        """The rules to run, with their options. A rule's own name beats its category."""
        self.expand([*settings.severities, *(name for item in settings.exemptions for name in item.rules)])
        for name, options in settings.options.items():
            if name in self.rules or not self.failures:
                _check_options(self.rule(name), options)
        if settings.select is None:
            names = {name for name, rule in self.rules.items() if rule.enabled or name in settings.options}
        else:
            names = self.expand(settings.select)
            categories = {self.rules[name].category for name in names}
            if settings.run is None and categories == {"runtime"}:
                raise UsageError("the selected rules check nothing unless the model is run; add --run")
            if categories == {"tensorrt"} and settings.deployment.is_onnxruntime:
                raise UsageError("the selected rules check nothing for this target; add --target tensorrt")
            # What was asked for must be reported on, or it would pass whatever happened.
            if settings.run is not None and "runtime" not in categories:
                names |= self.expand(["runtime"])
            scenarios = settings.effective_scenarios().values()
            if {"shapes", "sizes"} & {*settings.select} and any(
                item.shapes or item.dims for item in scenarios
            ):
                names |= self.expand(["shapes", "sizes"])
        names -= self.expand(settings.ignore) - (set(settings.select or ()) - set(settings.ignore))
        if not names and not self.failures:
            raise UsageError("no rule is left to run; check what is selected and ignored")
        ordered = sorted(names, key=lambda name: (self.rules[name].category == "runtime", name))
        return [self.rules[name](settings.options.get(name)) for name in ordered]

    def load(self, label: str, load: Callable[[], Any]) -> None:
        try:
            loaded = load()
            found = sum(map(self._add, modules_in(loaded) if isinstance(loaded, ModuleType) else [loaded]))
            if not found:
                raise ValueError("it defines no rule and no shape function")
        except (Exception, SystemExit) as error:
            reason = f"plugin `{label}` failed to load: {type(error).__name__}: {error}"
            self.failures.append(Skipped("plugin", reason, blocking=True))

    def _add(self, item: Any) -> int:
        if isinstance(item, ModuleType):
            classes = [
                value for value in vars(item).values() if getattr(value, "__module__", "") == item.__name__
            ]
            return sum(map(self._add, [*filter(_is_rule, classes), *operators_in(item)]))
        if isinstance(item, Operator):
            self._operators.append(item)
            return 1
        if not _is_rule(item):
            raise TypeError(f"{item!r} is neither a module nor a rule")
        _check_definition(item)
        if self.rules.setdefault(item.name, item) is not item:
            raise ValueError(
                f"the rule `{item.name}` is already defined in {self.rules[item.name].__module__}"
            )
        return 1


def load_catalog(paths: Iterable[str] = ()) -> Catalog:
    """A local plugin that has changed is loaded afresh, and so is any that failed."""
    versions = {version_of(path): path for path in (Path(path).absolute() for path in paths)}
    key = tuple(versions)
    if key not in _CATALOGS or _CATALOGS[key].failures:
        _CATALOGS[key] = _load_catalog(versions)
    return _CATALOGS[key]


def _load_catalog(paths: Mapping[str, Path]) -> Catalog:
    from importlib.metadata import entry_points

    catalog = Catalog(paths.values())
    points = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.value != "onnxlint_rules")
    if not points or points[0].value != "onnxlint_rules":
        reason = "the built-in rules are not installed; install onnxlint with pip"
        catalog.failures.append(Skipped("plugin", reason, blocking=True))
    for point in points:
        catalog.load(point.value, point.load)
    for name, path in paths.items():
        catalog.load(str(path), partial(import_path, path, name))
    return catalog


def _is_rule(value: Any) -> bool:
    """A class without a name of its own is a base for others, if it leaves `check` to them or is private."""
    if not isinstance(value, type) or not issubclass(value, Rule):
        return False
    return "name" in vars(value) or not (
        value.__name__.startswith("_")
        or value.__subclasses__()
        or vars(value).keys().isdisjoint(("check", "check_bundle"))
    )


def _check_definition(rule: type[Rule]) -> None:
    for field in ("name", "category"):
        if not _KEBAB_CASE.fullmatch(str(getattr(rule, field, ""))):
            raise ValueError(f"{rule.__name__}.{field} must be set, in kebab-case")
    if getattr(rule, "severity", None) not in tuple(Severity):
        raise ValueError(f"{rule.__name__}.severity must be error, warning or info")


def _check_options(rule: type[Rule], options: Mapping[str, Any]) -> None:
    for key, value in options.items():
        if key not in rule.default_options:
            raise UsageError(f"rule `{rule.name}`: " + unknown_name("option", key, rule.default_options))
        default = rule.default_options[key]
        if default is not None and _kind_of(value) != _kind_of(default):
            raise UsageError(
                f"option `{key}` of rule `{rule.name}` must be {_kind_of(default)}, not {value!r}"
            )


def _kind_of(value: Any) -> str:
    kinds: tuple[tuple[Any, str], ...] = (
        (bool, "true or false"),
        (int | float, "a number"),
        (str, "a string"),
        (list | tuple | set | frozenset, "a list"),
        (Mapping, "a table"),
    )
    return next((name for kind, name in kinds if isinstance(value, kind)), type(value).__name__)
