"""Lints many models, in this process or on any executor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from onnxlint.arguments import path_of
from onnxlint.errors import UnreadableModelError, UsageError
from onnxlint.findings import Skipped
from onnxlint.graph import Model, ModelSource, load
from onnxlint.inference import Scenario
from onnxlint.inference.inputs import Inputs
from onnxlint.linter import lint_model
from onnxlint.plugins import load_catalog
from onnxlint.results import Report
from onnxlint.settings import Settings
from onnxlint.text import unknown_name

if TYPE_CHECKING:
    from concurrent.futures import Executor

Job = tuple[ModelSource, Settings]

# Sending a small model to another process costs about as much as linting it, so they go in chunks.
_FEWEST_CHUNKS = 64
_LARGEST_CHUNK = 16


class _Outcome(NamedTuple):
    report: Report
    used: frozenset[str] = frozenset()
    """The inputs and axes that were given a size and that this model has."""
    lacking: tuple[tuple[str, str], ...] = ()
    """Those that it does not have, each with a message."""


def lint_all(
    jobs: Sequence[Job], executor: Executor | None = None, on_report: Callable[[Report], object] | None = None
) -> list[Report]:
    """The reports in the order of the jobs. A request that one model cannot meet fails only its report.

    A size may name an input or axis that only some of the models have. If none has it, it is a mistake.
    """
    for _, settings in jobs:
        load_catalog(settings.plugins).selected(settings)
    outcomes = []
    for outcome in _outcomes(jobs, executor):
        outcomes.append(outcome)
        if on_report is not None:
            on_report(outcome.report)
    used = frozenset[str]().union(*(outcome.used for outcome in outcomes))
    return [
        replace(
            report,
            skipped=(*(Skipped("sizes", text, name not in used) for name, text in lacking), *report.skipped),
        )
        for report, _, lacking in outcomes
    ]


def _outcomes(jobs: Sequence[Job], executor: Executor | None) -> Iterator[_Outcome]:
    if executor is None:
        yield from map(_lint_one, jobs)
        return
    size = max(1, min(len(jobs) // _FEWEST_CHUNKS, _LARGEST_CHUNK))
    futures = [
        executor.submit(_lint_chunk, jobs[start : start + size]) for start in range(0, len(jobs), size)
    ]
    for future in futures:
        yield from future.result()


def _lint_chunk(jobs: Sequence[Job]) -> list[_Outcome]:
    return [_lint_one(job) for job in jobs]


def _lint_one(job: Job) -> _Outcome:
    source, settings = job
    try:
        if not settings.scenarios and not any(vars(settings.sizes).values()):
            return _Outcome(lint_model(source, settings))
        try:
            model = load(source)
        except UnreadableModelError:
            return _Outcome(lint_model(source, settings))
        names = _Names(model)
        scenarios = {name: names.restrict(scenario) for name, scenario in settings.scenarios.items()}
        report = lint_model(
            model, replace(settings, sizes=names.restrict(settings.sizes), scenarios=scenarios)
        )
        return _Outcome(
            replace(report, path=path_of(source)), frozenset(names.used), tuple(names.lacking.items())
        )
    except UsageError as error:
        return _Outcome(Report(path=path_of(source), skipped=(Skipped("model", str(error), blocking=True),)))


class _Names:
    """Keeps of a scenario what one model has names for."""

    def __init__(self, model: Model) -> None:
        axes = Inputs(model.graph, Scenario()).axes.values()
        self._inputs = [info.name for info in model.graph.inputs]
        self._axes = list(
            dict.fromkeys(name for axis in axes for name in (axis.declared_name, axis.name) if name)
        )
        self.used: set[str] = set()
        self.lacking: dict[str, str] = {}

    def restrict(self, scenario: Scenario) -> Scenario:
        return Scenario(
            {
                name: shape
                for name, shape in scenario.shapes.items()
                if self._has("input", name, self._inputs)
            },
            {
                name: size
                for name, size in scenario.dims.items()
                if self._has("dynamic axis", name, self._axes)
            },
            {
                name: value
                for name, value in scenario.values.items()
                if self._has("input", name, self._inputs)
            },
        )

    def _has(self, what: str, name: str, names: list[str]) -> bool:
        if name in names:
            self.used.add(f"{what} {name}")
        else:
            self.lacking[f"{what} {name}"] = unknown_name(what, name, names)
        return name in names
