"""Lints many models, in this process or on any executor. No report depends on the other models."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from onnxlint.config.arguments import path_of
from onnxlint.config.settings import Settings
from onnxlint.diagnostics.findings import Skipped
from onnxlint.diagnostics.reports import Report
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.linter import crash_text, lint_model
from onnxlint.errors import OnnxlintError
from onnxlint.graph import ModelSource

if TYPE_CHECKING:
    from concurrent.futures import Executor

Job = tuple[ModelSource, Settings]

# Sending a small model to another process costs about as much as linting it, so they go in chunks.
_FEWEST_CHUNKS = 64
_LARGEST_CHUNK = 16


def lint_all(jobs: Sequence[Job], executor: Executor | None = None) -> list[Report]:
    """The reports in the order of the jobs."""
    check_settings(jobs)
    if executor is None:
        return _lint_chunk(jobs)
    size = max(1, min(len(jobs) // _FEWEST_CHUNKS, _LARGEST_CHUNK))
    futures = [
        executor.submit(_lint_chunk, jobs[start : start + size]) for start in range(0, len(jobs), size)
    ]
    return [report for future in futures for report in future.result()]


def check_settings(jobs: Iterable[Job]) -> None:
    """Raises for what is wrong whatever the model, such as an unknown rule."""
    for _, settings in jobs:
        load_catalog(settings.plugins).selected(settings)


def lint_job(job: Job) -> Report:
    """What goes wrong with one model fails only its own report."""
    try:
        return lint_model(*job, refuse_unknown_names=False)
    except OnnxlintError as error:
        return unchecked(job, str(error))
    except (Exception, SystemExit) as error:
        return unchecked(job, crash_text(error))


def unchecked(job: Job, reason: str) -> Report:
    return Report(path=path_of(job[0]), skipped=(Skipped("model", reason, blocking=True),))


def _lint_chunk(jobs: Sequence[Job]) -> list[Report]:
    return list(map(lint_job, jobs))
