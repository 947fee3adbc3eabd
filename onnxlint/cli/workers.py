"""The processes behind `--jobs`. Each has one model at a time, so that its death costs only that one."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING

from onnxlint.cli.signals import leave_to_parent
from onnxlint.engine.batches import Job, lint_job, unchecked
from onnxlint.errors import OnnxlintError

if TYPE_CHECKING:
    from onnxlint.diagnostics.reports import Report


def lint_in_workers(jobs: Sequence[Job], count: int, on_report: Callable[[Report], object]) -> list[Report]:
    reports: dict[int, Report] = {}
    workers: dict[Connection, _Worker] = {}
    busy: dict[Connection, int] = {}
    try:
        handed_out = 0
        while len(reports) < len(jobs):
            while handed_out < len(jobs) and len(busy) < count:
                worker = next((workers[line] for line in workers if line not in busy), None) or _Worker(jobs)
                workers[worker.line], busy[worker.line] = worker, handed_out
                # If it has died, the wait below says so.
                with suppress(OSError):
                    worker.line.send(handed_out)
                handed_out += 1
            ready = wait(busy)
            for line in [line for line in busy if line in ready]:
                index = busy.pop(line)
                try:
                    reports[index] = line.recv()
                except (EOFError, OSError):
                    reports[index] = unchecked(
                        jobs[index], _cause_of_death(workers.pop(line).stop(patience=5))
                    )
                on_report(reports[index])
    finally:
        for worker in workers.values():
            worker.stop()
    return [reports[index] for index in range(len(jobs))]


class _Worker:
    def __init__(self, jobs: Sequence[Job]) -> None:
        # Forked workers inherit what is already imported, so start-up is paid once.
        if sys.platform == "linux":
            context = multiprocessing.get_context("fork")
        else:
            context = multiprocessing.get_context("spawn")
        try:
            self.line, theirs = context.Pipe()
            with theirs:
                self._process = context.Process(target=_serve, args=(theirs, jobs))
                self._process.start()
        except OSError as error:
            raise OnnxlintError(f"cannot start a worker: {error.strerror}; try fewer --jobs") from error

    def stop(self, patience: float = 0) -> int:
        """Returns its exit status. It writes no file, and a runtime that it started dies with it."""
        self._process.join(patience)
        self._process.kill()
        self._process.join()
        self.line.close()
        return self._process.exitcode or 0


def _cause_of_death(status: int) -> str:
    name = next((item.name for item in signal.Signals if item == -status), None)
    if name == "SIGKILL":
        return "its worker was killed, as the system does when memory runs out; try fewer --jobs"
    return f"its worker died of {name}" if name else f"its worker ended with status {status}"


def _serve(line: Connection, jobs: Sequence[Job]) -> None:
    leave_to_parent()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            line.send(lint_job(jobs[line.recv()]))


def _exit_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)
