"""Lints many models, in this process or on any executor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from onnxlint.config.arguments import path_of
from onnxlint.config.settings import Settings
from onnxlint.diagnostics.findings import Skipped
from onnxlint.diagnostics.reports import Report
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.linter import lint_model
from onnxlint.errors import UnreadableModelError, UsageError
from onnxlint.graph import ModelSource, load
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
        used, lacking = set(), {}

        def note(what: str, name: str, known: list[str]) -> None:
            if name in known:
                used.add(f"{what} {name}")
            else:
                lacking[f"{what} {name}"] = unknown_name(what, name, known)

        report = lint_model(model, settings.fitted(model, note))
        return _Outcome(replace(report, path=path_of(source)), frozenset(used), tuple(lacking.items()))
    except UsageError as error:
        return _Outcome(Report(path=path_of(source), skipped=(Skipped("model", str(error), blocking=True),)))
