"""What a comparison with a reference found, as plain data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, NamedTuple

from onnxlint.execution.comparison.signal import Signal
from onnxlint.execution.observations import Observation
from onnxlint.graph import Source
from onnxlint.text import counted, listed


class Cause(StrEnum):
    """What the evidence points to."""

    SIZE = auto()
    VALUES = auto()
    WEIGHTS = auto()
    PRECISION = auto()
    INPUT_ORDER = auto()
    REFUSAL = auto()  # only the reference takes the input
    OPERATION = auto()  # it differs everywhere, at a node without weights


class Along(NamedTuple):
    """What was seen along the one axis whose size brings the difference about."""

    axis: str
    example: int
    agreeing: Sequence[int]
    differing: Sequence[int]

    @property
    def threshold(self) -> int | None:
        """The size from which on all that were tried differ, where the one before it agrees."""
        is_cut = (
            bool(self.agreeing) and max(self.agreeing) + 1 == min(self.differing) and len(self.differing) > 1
        )
        return min(self.differing) if is_cut else None


@dataclass(frozen=True, kw_only=True)
class Infidelity(Observation):
    """`node` is the first of the model that departs, where that can be known."""

    noun: str
    """What the reference is called."""
    outputs: Mapping[str, str]
    """For each output that differs, words that complete "`name` ..."."""
    cause: Cause
    refusal: str | None = None
    along: Along | None = None
    variation: str | None = None
    """The kind of values that it takes, as in "`mask` is padded on the left"."""
    is_on_example: bool = False
    source: Source | None = None
    """With the module to blame."""
    layers: Sequence[tuple[str, float]] = ()
    """For a lossy conversion, each node's signal-to-noise ratio in decibels."""
    saved_to: str | None = None


@dataclass
class Fidelity:
    mismatch: Infidelity | None = None
    compared: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    limitations: list[str] = field(default_factory=list)
    agreed: int = 0
    refused: int = 0
    """Inputs that the reference did not take."""
    sizes: dict[str, set[int]] = field(default_factory=dict)
    """By axis, those at which the two agreed."""
    variations: list[str] = field(default_factory=list)
    signals: dict[str, Signal] = field(default_factory=dict)
    """For a lossy conversion, each output's lowest cosine and signal-to-noise ratio."""

    def summary(self) -> Iterator[str]:
        refused = f", and the reference refused {self.refused:,} more" if self.refused else ""
        if self.agreed or refused:
            yield f"they agree on {counted(self.agreed, 'input')}{refused}"
        if spans := [
            f"{name} = {min(sizes)} to {max(sizes)}" for name, sizes in self.sizes.items() if len(sizes) > 1
        ]:
            yield f"at sizes from {listed(spans, limit=8)}"
        if self.variations:
            yield f"and where {'; where '.join(self.variations)}"
        for name, kept in list(self.signals.items())[:3]:
            yield f"`{name}` keeps {kept}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "agreed": self.agreed,
            "refused": self.refused,
            "sizes": {name: sorted(sizes) for name, sizes in self.sizes.items()},
            "variations": self.variations,
            "signals": {name: kept.to_dict() for name, kept in self.signals.items()},
        }
