"""The processes behind `--jobs`."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from onnxlint.cli.startup import prepare
from onnxlint.errors import OnnxlintError

if TYPE_CHECKING:
    from concurrent.futures import Executor


@contextmanager
def workers(count: int) -> Iterator[Executor | None]:
    if count <= 1:
        yield None
        return
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # Forked workers inherit what is already imported, so start-up is paid once.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    executor = ProcessPoolExecutor(count, context, initializer=_start_worker)
    try:
        yield executor
    except BrokenProcessPool as error:
        raise OnnxlintError("a worker process died, perhaps for lack of memory; try fewer --jobs") from error
    except KeyboardInterrupt:
        for child in multiprocessing.active_children():
            child.terminate()
        raise
    finally:
        executor.shutdown(cancel_futures=True)


def _start_worker() -> None:
    # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    prepare()
