"""The parent's end of the child process. Whatever the runtime does there, this process lives on."""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnxlint.execution.observations import FailureKind, Stage

_GREETING = "onnxlint worker"
_START_SECONDS = 120.0
_LOG_BYTES = 4000
_OUT_OF_MEMORY = re.compile(
    r"Failed to allocate memory|Available memory of|bad_alloc|bad allocation|MemoryError|[Oo]ut of memory"
    r"|CUDA failure 2:|STATUS_ALLOC_FAILED"
)


class RuntimeFailure(Exception):
    """The runtime raised, died or did not answer."""

    def __init__(self, kind: FailureKind, text: str, stage: Stage) -> None:
        super().__init__(text)
        self.kind = kind
        """error, crash, hang or memory."""
        self.text = re.sub(r"hostname=\S+ ; ", "", text).strip()
        self.stage = stage
        """The request that failed, such as load or run."""


class CannotRun(Exception):
    """Nothing can be learnt about the model by running it. The message says why, and what to do."""


class BrokenEnvironment(CannotRun):
    """The machine or the installation is at fault."""


class Child:
    """A fresh interpreter, so that neither the caller's script nor its working directory is imported."""

    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it has no name, and `close` closes it)
        self._timed_out = False
        worker = str(Path(__file__).with_name("worker.py"))
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", worker, _GREETING, str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                # The runtime's telemetry would leave a file behind, and a linter has no call to phone home.
                env={**os.environ, "ORT_DISABLE_TELEMETRY": "1", **(variables or {})},
                # Ctrl-C is for the parent, which then ends the child.
                start_new_session=True,
            )
        except OSError as error:
            self._log.close()
            raise BrokenEnvironment(f"Python cannot be started as a child process: {error}") from error
        self._greeted = False

    def prepare(self) -> None:
        """Let the child find what this process would, also in folders that a notebook has added."""
        own = {os.getcwd(), str(Path(sys.argv[0]).absolute().parent) if sys.argv else ""}
        folders = [item for item in map(str, sys.path) if os.path.isabs(item) and item not in own]
        self.request("extend_path", folders)

    def request(self, method: str, *arguments: Any, timeout: float = _START_SECONDS) -> Any:
        stage = Stage.RUN if method == "run" else Stage.LOAD
        timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), self._time_out)
        timer.daemon = True
        timer.start()
        try:
            succeeded, result = self._exchange((method, arguments))
        except (EOFError, OSError, pickle.UnpicklingError):
            self._process.wait()
            raise RuntimeFailure(*self._cause_of_death(timeout), stage) from None
        finally:
            timer.cancel()
        if not succeeded:
            kind = FailureKind.MEMORY if _OUT_OF_MEMORY.search(result) else FailureKind.ERROR
            raise RuntimeFailure(kind, result, stage)
        return result

    def log(self) -> str:
        """The end of what the child has printed."""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_BYTES))
        return re.sub(r"\x1b\[[\d;]*m", "", self._log.read().decode("utf-8", "replace")).strip()

    def close(self) -> None:
        # Tearing down a CUDA session can itself abort or hang, and there is nothing to save.
        self._process.kill()
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout, self._log):
            if stream is not None:
                with contextlib.suppress(OSError):
                    stream.close()

    def _exchange(self, request: object) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None and replies is not None
        # A start-up hook may print before the worker takes over stdout.
        if not self._greeted and not any(line.strip() == _GREETING.encode() for line in replies):
            raise EOFError
        self._greeted = True
        pickle.dump(request, requests, protocol=5)
        requests.flush()
        return pickle.load(replies)

    def _time_out(self) -> None:
        self._timed_out = True
        self._process.kill()

    def _cause_of_death(self, timeout: float) -> tuple[FailureKind, str]:
        if self._timed_out:
            return FailureKind.HANG, f"it was stopped after {timeout:g} s"
        status = self._process.returncode
        name = next((item.name for item in signal.Signals if item == -status), None)
        if name == "SIGKILL":
            return FailureKind.MEMORY, "its process was killed, as the system does when memory runs out"
        last_words = "".join(self.log().splitlines()[-1:])
        text = f"its process died of {name}" if name else f"its process ended with status {status}"
        kind = FailureKind.MEMORY if _OUT_OF_MEMORY.search(last_words) else FailureKind.CRASH
        return kind, f"{text}; it last printed: {last_words}" if last_words else text
