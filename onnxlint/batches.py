"""Lints many models, in this process or on any executor."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from onnxlint.errors import UsageError
from onnxlint.findings import Skipped
from onnxlint.graph import ModelSource
from onnxlint.linter import lint_model
from onnxlint.plugins import load_catalog
from onnxlint.results import Report
from onnxlint.settings import Settings

if TYPE_CHECKING:
    from concurrent.futures import Executor

Job = tuple[ModelSource, Settings]

# Sending a small model to another process costs about as much as linting it.
_CHUNKS = 64


def lint_all(jobs: Sequence[Job], executor: Executor | None = None) -> Iterator[Report]:
    """The reports in the order of the jobs. A request that one model cannot meet fails only its report."""
    for settings in {id(settings): settings for _, settings in jobs}.values():
        load_catalog(settings.plugins).selected(settings)
    if executor is None:
        yield from map(_lint_one, jobs)
        return
    size = max(1, min(len(jobs) // _CHUNKS, 16))
    futures = [
        executor.submit(_lint_chunk, jobs[start : start + size]) for start in range(0, len(jobs), size)
    ]
    for future in futures:
        yield from future.result()


def _lint_chunk(jobs: Sequence[Job]) -> list[Report]:
    return [_lint_one(job) for job in jobs]


def _lint_one(job: Job) -> Report:
    source, settings = job
    try:
        return lint_model(source, settings)
    except UsageError as error:
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        return Report(path=path, skipped=(Skipped("all", str(error), blocking=True),))
