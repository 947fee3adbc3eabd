"""Progress of long work, on stderr."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 1.0
_FRAME_SECONDS = 0.1


@contextmanager
def progress(total: int) -> Iterator[Callable[[object], None]]:
    """Gives a function to call after each of `total` models. Only a terminal sees anything."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda report: None
        return
    display = _Display(total)
    try:
        yield display.advance
    finally:
        display.close()


class _Display:
    """Drawn by a thread, since one slow model gives the main thread no chance to."""

    def __init__(self, total: int) -> None:
        self._total, self._done = total, 0
        self._began = time.monotonic()
        self._bar: Progress | None = None
        self._open = True
        self._halt = threading.Event()
        self._resume()
        if hasattr(os, "register_at_fork"):
            # A forked worker would inherit the locks that the thread holds, without the thread.
            os.register_at_fork(before=self._pause, after_in_parent=self._resume, after_in_child=self._disown)

    def advance(self, report: object) -> None:
        self._done += 1

    def close(self) -> None:
        self._disown()
        self._pause()
        if self._bar is not None:
            self._bar.stop()

    def _disown(self) -> None:
        self._open = False

    def _pause(self) -> None:
        self._halt.set()
        self._thread.join()

    def _resume(self) -> None:
        if self._open:
            self._halt.clear()
            self._thread = threading.Thread(target=self._draw, name="progress", daemon=True)
            self._thread.start()

    def _draw(self) -> None:
        while not self._halt.wait(max(_FRAME_SECONDS, self._began + QUIET_SECONDS - time.monotonic())):
            self._bar = self._bar or _bar(self._total)
            seconds = int(time.monotonic() - self._began)
            self._bar.update(self._bar.task_ids[0], completed=self._done, seconds=seconds)
            self._bar.start()
            self._bar.refresh()


def _bar(total: int) -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, ProgressColumn, SpinnerColumn

    counter: list[str | ProgressColumn] = [BarColumn(), "{task.completed:,}/{task.total:,} models"]
    bar = Progress(
        SpinnerColumn("line"),
        "checking",
        *(counter if total > 1 else []),
        "{task.fields[seconds]} s",
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=total, seconds=0)
    return bar
