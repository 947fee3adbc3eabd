"""The library's entry points."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from onnxlint.config.arguments import LintArguments, PathLike, SizeArguments, settings_from
from onnxlint.config.configuration import read_configuration
from onnxlint.config.settings import Settings
from onnxlint.contract import Analysis
from onnxlint.diagnostics import plain_text
from onnxlint.diagnostics.reports import Report
from onnxlint.engine.affected import idle_overrides
from onnxlint.engine.batches import lint_all
from onnxlint.engine.bundle_linter import with_bundles
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.files import find
from onnxlint.engine.linter import lint_model
from onnxlint.errors import UsageError
from onnxlint.graph import ModelSource, load
from onnxlint.inference import Scenario
from onnxlint.inference.inputs import ranges_first
from onnxlint.text import unknown_name

if TYPE_CHECKING:
    from concurrent.futures import Executor


def lint(model: ModelSource, **arguments: Unpack[LintArguments]) -> Report:
    """Check a model: a path, bytes, a `ModelProto` or a graphsurgeon `Graph`. It is never changed.

    A model that cannot be read gives a report that says so; a bad argument raises `UsageError`.
    docs/library.md describes the arguments.
    """
    report = lint_model(model, settings_from(arguments, model=model))
    return _with_idle_overrides([report], arguments.get("config"))[0]


def lint_many(
    models: Iterable[ModelSource], *, executor: Executor | None = None, **arguments: Unpack[LintArguments]
) -> list[Report]:
    """Check many models, on any `concurrent.futures.Executor`. The reports keep their order."""
    if isinstance(models, str | bytes | os.PathLike):
        raise UsageError("`lint_many` takes a list of models; for one, call `lint`")
    reports = lint_all([(model, settings_from(arguments, model=model)) for model in models], executor)
    return _with_idle_overrides(reports, arguments.get("config"))


def lint_folder(
    folder: PathLike, *, executor: Executor | None = None, **arguments: Unpack[LintArguments]
) -> list[Report]:
    """Check the models below a folder, and the files that ship with them: a report for each."""
    models, bundles = find([os.fspath(folder)])
    settings_of = cache(lambda path: settings_from(arguments, model=path))
    reports = lint_all([(model, settings_of(model)) for model in models], executor)
    return _with_idle_overrides(with_bundles(reports, bundles, settings_of), arguments.get("config"))


def _with_idle_overrides(reports: list[Report], config: PathLike | None) -> list[Report]:
    if config is None:
        return reports
    models = [report.path for report in reports if report.path]
    idle = idle_overrides(read_configuration(Path(config)), models)
    return [replace(report, skipped=report.skipped + idle) for report in reports]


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
    analysis = Analysis(
        loaded := load(model), catalog.registry(settings), ranges_first(loaded.graph, settings.sizes)
    )
    if contradictions := analysis.inference.inputs.contradictions:
        raise UsageError(contradictions[0].message)
    return analysis
