"""Times whole processes. A child inherits its parent's peak memory, so this imports nothing large."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | Path]


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    status: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mebibytes:.0f} MiB" + (
            f" (exit {self.status})" if self.status else ""
        )


def tool(name: str) -> Path:
    return Path(sys.executable).with_name(name)


def evict(file: Path) -> None:
    """Drop a file from the page cache, so that it is read from the disk again."""
    with file.open("rb") as stream:
        os.fsync(stream.fileno())
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(command: Command, uncached: Path | None) -> Cost:
    if uncached is not None:
        evict(uncached)
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(command, stdout=quiet, stderr=quiet, cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    unit = 1 << 20 if sys.platform == "darwin" else 1 << 10
    return Cost(time.perf_counter() - start, usage.ru_maxrss / unit, process.returncode)


def compare(commands: Mapping[str, Command], runs: int, uncached: Path | None = None) -> dict[str, Cost]:
    """Median time and peak memory. The commands take turns, after one round that warms the caches."""
    rounds = [
        {name: measure(command, uncached) for name, command in commands.items()} for _ in range(runs + 1)
    ][1:]
    return {
        name: Cost(
            statistics.median(costs[name].seconds for costs in rounds),
            max(costs[name].mebibytes for costs in rounds),
            rounds[-1][name].status,
        )
        for name in commands
    }
