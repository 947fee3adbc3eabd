"""The keyword arguments of the library's entry points, and how they become `Settings`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from onnxlint.config.configuration import read_configuration
from onnxlint.config.settings import Exemption, Settings
from onnxlint.diagnostics.findings import Severity
from onnxlint.errors import UsageError
from onnxlint.execution.options import RunOptions
from onnxlint.inference import Scenario
from onnxlint.text import unknown_name

PathLike = str | os.PathLike[str]


class SizeArguments(TypedDict, total=False):
    shapes: Mapping[str, Sequence[int]] | None
    dims: Mapping[str, int | tuple[int, int | None]] | None
    values: Mapping[str, Any] | None
    assume: Sequence[str] | None
    plugins: Sequence[PathLike] | None


class LintArguments(SizeArguments, total=False):
    config: PathLike | None
    scenarios: Mapping[str, Scenario | Mapping[str, Any]] | None
    select: Sequence[str] | None
    ignore: Sequence[str] | None
    ignores: Sequence[Mapping[str, Any]] | None
    severities: Mapping[str, str] | None
    options: Mapping[str, Mapping[str, Any]] | None
    target: str | None
    runtime_version: str | None
    custom_domains: Sequence[str] | None
    weights: bool | None
    run: str | None
    reference: Any
    feed: Mapping[str, Any] | Sequence[Any] | None
    budget: float | None
    save_inputs: PathLike | None
    min_cosine: float | None
    min_snr: float | None
    min_top1: float | None
    expect: Mapping[str, Any] | None
    atol: float | None
    rtol: float | None
    timeout: float | None
    device_id: int | None
    custom_op_libraries: Sequence[PathLike] | None


def path_of(model: object) -> str | None:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else None


def settings_from(
    arguments: Mapping[str, Any], accepted: type = LintArguments, model: object = None
) -> Settings:
    """`model` picks the overrides of a configuration file."""
    for name in arguments:
        if name not in accepted.__annotations__:
            raise TypeError(unknown_name("argument", name, accepted.__annotations__))
    given = {name: value for name, value in arguments.items() if value is not None}
    if "config" in given:
        given = read_configuration(Path(given.pop("config"))).arguments_for(path_of(model), given)
    for severity in given.get("severities", {}).values():
        if severity not in tuple(Severity):
            raise UsageError(unknown_name("severity", str(severity), Severity))
    for name in ("select", "ignore", "custom_domains", "plugins", "custom_op_libraries"):
        if name in given:
            items = [given[name]] if isinstance(given[name], str | os.PathLike) else given[name]
            given[name] = tuple(map(os.fspath, items))
    sizes = _scenario({name: given.pop(name) for name in Scenario.__annotations__ if name in given})
    scenarios = {name: _scenario(scenario) for name, scenario in given.pop("scenarios", {}).items()}
    run = {name: given.pop(name) for name in RunOptions.__annotations__ if name in given}
    if given.get("run") == "tensorrt":
        given.setdefault("target", "tensorrt")
        for name in (name for name in run if name not in ("timeout", "device_id", "custom_op_libraries")):
            raise UsageError(
                f"`{name}` needs the model to be executed, and TensorRT only builds it; run on cpu or cuda"
            )
    if "reference" in run:
        given.setdefault("run", "cpu")
    for name in ("budget", "save_inputs"):
        if name in run and "reference" not in run:
            raise UsageError(f"`{name}` has no effect without a reference")
    if run and "run" not in given:
        raise UsageError(f"`{next(iter(run))}` has no effect unless the model is run; also pass `run`")
    options = RunOptions(provider=given.pop("run"), **run) if "run" in given else None
    exemptions = tuple(map(_exemption, given.pop("ignores", ())))
    return Settings(sizes=sizes, scenarios=scenarios, exemptions=exemptions, run=options, **given)


def _exemption(entry: Mapping[str, Any]) -> Exemption:
    rules, nodes = (
        [item] if isinstance(item, str) else item for item in (entry.get("rules", ()), entry.get("nodes", ()))
    )
    if not nodes:
        raise UsageError("each of `ignores` needs `nodes`, a list of globs; to turn a rule off, use `ignore`")
    return Exemption(tuple(rules), tuple(nodes))


def _scenario(scenario: Scenario | Mapping[str, Any]) -> Scenario:
    if isinstance(scenario, Scenario):
        return scenario
    for key, value in scenario.items():
        if key not in Scenario.__annotations__:
            raise UsageError(unknown_name("key of a scenario", key, Scenario.__annotations__))
        if key != "assume" and not isinstance(value, Mapping):
            raise UsageError(f"`{key}` must map names to {key}, not be {value!r}")
    return Scenario(**scenario)
