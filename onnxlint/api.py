"""The library's entry points."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from onnxlint import plain_text
from onnxlint.batches import lint_all
from onnxlint.contract import Analysis
from onnxlint.errors import UsageError
from onnxlint.graph import ModelSource, load
from onnxlint.inference import Scenario
from onnxlint.linter import lint_model
from onnxlint.plugins import load_catalog
from onnxlint.results import Report
from onnxlint.runtime.options import RunOptions
from onnxlint.settings import Settings
from onnxlint.text import unknown_name

if TYPE_CHECKING:
    from concurrent.futures import Executor

PathLike = str | os.PathLike[str]


class SizeArguments(TypedDict, total=False):
    shapes: Mapping[str, Sequence[int]] | None
    dims: Mapping[str, int | tuple[int, int | None]] | None
    values: Mapping[str, Any] | None
    plugins: Sequence[PathLike] | None


class LintArguments(SizeArguments, total=False):
    scenarios: Mapping[str, Scenario | Mapping[str, Any]] | None
    select: Sequence[str] | None
    ignore: Sequence[str] | None
    options: Mapping[str, Mapping[str, Any]] | None
    target: str | None
    runtime_version: str | None
    custom_domains: Sequence[str] | None
    weights: bool | None
    run: str | None
    feed: Mapping[str, Any] | None
    expect: Mapping[str, Any] | None
    atol: float | None
    rtol: float | None
    timeout: float | None
    device_id: int | None
    custom_op_libraries: Sequence[PathLike] | None


def lint(model: ModelSource, **arguments: Unpack[LintArguments]) -> Report:
    """Check a model: a path, bytes, a `ModelProto` or a graphsurgeon `Graph`. It is never changed.

    A model that cannot be read gives a report that says so; a bad argument raises `UsageError`.
    docs/library.md describes the arguments.
    """
    return lint_model(model, settings_from(arguments))


def lint_many(
    models: Iterable[ModelSource], *, executor: Executor | None = None, **arguments: Unpack[LintArguments]
) -> list[Report]:
    """Check many models, on any `concurrent.futures.Executor`. The reports keep their order."""
    if isinstance(models, str | bytes | os.PathLike):
        raise UsageError("`lint_many` takes a list of models; for one, call `lint`")
    settings = settings_from(arguments)
    return list(lint_all([(model, settings) for model in models], executor))


class Shapes:
    """The type and shape of every tensor in the main graph."""

    def __init__(self, analysis: Analysis) -> None:
        self._inference = analysis.inference

    def to_dict(self) -> dict[str, Any]:
        return self._inference.to_dict()

    def __str__(self) -> str:
        return plain_text.shapes_text(self.to_dict())


class InputContract:
    """The input sizes at which a model works."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis

    def valid_shapes(self, near: int | Mapping[str, int] | None = None) -> dict[str, tuple[int, ...]] | None:
        """A working shape for every input of known rank, or None if none is found.

        Each dynamic axis gets the first working size from `near` on: one size for all, or sizes by name.
        """
        contract = self._analysis.contract
        for name in near if isinstance(near, Mapping) else ():
            if name not in contract.axes:
                raise UsageError(unknown_name("dynamic axis", name, contract.axes))
        return None if self._analysis.always_fails else contract.valid_shapes(near)

    def accepts(self, shapes: Mapping[str, Sequence[int]]) -> bool:
        """Whether nothing is known to fail at these input shapes."""
        return not self._analysis.under(Scenario(shapes, values=self._analysis.scenario.values)).always_fails

    def to_dict(self) -> dict[str, Any]:
        return self._analysis.contract.to_dict()

    def __str__(self) -> str:
        return plain_text.contract_text(self.to_dict())


def infer(model: ModelSource, **arguments: Unpack[SizeArguments]) -> Shapes:
    """Infer a model's shapes. Raises `UnreadableModelError` if it is no model."""
    return Shapes(analyse(model, settings_from(arguments, SizeArguments)))


def input_contract(model: ModelSource, **arguments: Unpack[SizeArguments]) -> InputContract:
    """Work out which input sizes a model accepts. Raises `UnreadableModelError` if it is no model."""
    return InputContract(analyse(model, settings_from(arguments, SizeArguments)))


def analyse(model: ModelSource, settings: Settings) -> Analysis:
    catalog = load_catalog(settings.plugins)
    if catalog.failures:
        raise UsageError(catalog.failures[0].reason)
    analysis = Analysis(load(model), catalog.registry, settings.sizes)
    if contradictions := analysis.inference.inputs.contradictions:
        raise UsageError(contradictions[0].message)
    return analysis


def settings_from(arguments: Mapping[str, Any], accepted: type = LintArguments) -> Settings:
    for name in arguments:
        if name not in accepted.__annotations__:
            raise TypeError(unknown_name("argument", name, accepted.__annotations__))
    given = {name: value for name, value in arguments.items() if value is not None}
    for name in ("select", "ignore", "custom_domains", "plugins", "custom_op_libraries"):
        if name in given:
            items = [given[name]] if isinstance(given[name], str | os.PathLike) else given[name]
            given[name] = tuple(map(os.fspath, items))
    sizes = _scenario({name: given.pop(name) for name in ("shapes", "dims", "values") if name in given})
    scenarios = {name: _scenario(scenario) for name, scenario in given.pop("scenarios", {}).items()}
    run = {name: given.pop(name) for name in RunOptions.__annotations__ if name in given}
    if run and "run" not in given:
        raise UsageError(f"`{next(iter(run))}` has no effect unless the model is run; also pass `run`")
    options = RunOptions(provider=given.pop("run"), **run) if "run" in given else None
    return Settings(sizes=sizes, scenarios=scenarios, run=options, **given)


def _scenario(scenario: Scenario | Mapping[str, Any]) -> Scenario:
    if isinstance(scenario, Scenario):
        return scenario
    for key, value in scenario.items():
        if key not in Scenario.__annotations__:
            raise UsageError(unknown_name("key of a scenario", key, Scenario.__annotations__))
        if not isinstance(value, Mapping):
            raise UsageError(f"`{key}` must map names to {key}, not be {value!r}")
    return Scenario(**scenario)
