"""What the user asks of `--run`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    provider: str
    """One of `providers.NAMES`, or auto."""
    feed: Any = field(default_factory=dict)
    """Real inputs, all or some: arrays by name, a list of such mappings, or a tuple of arrays in order."""
    reference: Any = None
    """What the model should compute: another model, a callable, or `FILE.py:NAME`."""
    budget: float = 20.0
    """Seconds for trying further inputs against the reference, and as many again for shrinking a difference."""
    save_inputs: Any = None
    """An .npz file for the inputs at which the model and its reference differ."""
    min_cosine: float | None = None
    min_snr: float | None = None
    """In decibels."""
    min_top1: float | None = None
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

    @property
    def first_choice(self) -> str:
        return "cuda" if self.provider == "auto" else self.provider
