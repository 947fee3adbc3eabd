"""What the user asks of `--run`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    provider: str
    """cuda, cpu or auto."""
    feed: Mapping[str, Any] = field(default_factory=dict)
    """Real inputs, all or some, as arrays."""
    expect: Mapping[str, Any] = field(default_factory=dict)
    """The source framework's outputs for `feed`."""
    atol: float | None = None
    rtol: float | None = None
    timeout: float = 300.0
    """Seconds that one load or one run may take."""
    device_id: int = 0
    custom_op_libraries: tuple[str, ...] = ()
    target_version: str | None = None
    """The release that the model is meant for, which need not be the installed one; by default the newest."""
