"""What sets one execution provider apart from another."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, ClassVar


class Provider:
    title: ClassVar[str]
    """Completes "ran on ..."."""
    runtime_name: ClassVar[str]
    installation: ClassVar[str]
    """The command that installs it, in backticks."""
    machine_faults: ClassVar[Mapping[str, str]] = {}
    """For each pattern of an error that is never the model's fault, its cause and remedy."""
    coarsens_products: ClassVar[bool] = False
    """By default it multiplies float32 with 10 bits after the point."""
    strict_settings: ClassVar[str | None] = None
    """What `strict` changes, if anything."""
    synchronous: ClassVar[Mapping[str, str]] = {}
    """Environment variables under which an error surfaces at the node that caused it."""

    def machine_fault(self, error: str) -> str | None:
        return next((cause for sign, cause in self.machine_faults.items() if re.search(sign, error)), None)

    # The rest is called in the child process.

    def prepare(self) -> str | None:
        """Make it ready for sessions, or say what is missing and what to do."""
        return None

    def choose(self, options: Any, device_id: int, strict: bool) -> list[Any] | None:
        """Put it into the `SessionOptions`, or return the session's list of providers."""
        return [self.runtime_name]

    def did_not_start(self, output: str) -> str:
        """The cause and remedy, given the error or else what the runtime printed."""
        return f"it did not start ({output})"

    def memory(self, device_id: int) -> tuple[int, int] | None:
        """The bytes that are free on the device, and all that it has; None if it does not tell."""
        return None
