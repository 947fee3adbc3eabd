"""The parts of a contract."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from onnxlint.contract.sizes import Sizes
from onnxlint.inference.facts import Choice
from onnxlint.inference.requirements import Assumption, Requirement


class Witness(NamedTuple):
    """Inputs that show a finding: a full shape for each, and the values of the switches that matter."""

    shapes: Mapping[str, tuple[int, ...]]
    values: Mapping[str, bool]


class ClauseKind(StrEnum):
    PINNED = auto()
    FOLLOWS = auto()  # from a size that the user gave
    MINIMUM = auto()
    MAXIMUM = auto()
    GAPS = auto()
    RELATION = auto()
    IMPOSSIBLE = auto()


@dataclass(frozen=True, eq=False)
class Clause:
    """Sizes that one node rules out and that no earlier node had."""

    kind: ClauseKind
    axes: tuple[str, ...]
    text: str
    """What must hold, such as `seq <= 512`."""
    requirement: Requirement
    failing: Mapping[str, int] | None
    """Sizes of all axes that get as far as this node and fail there."""
    sizes: Sizes | None = None
    """For a clause on one axis, the sizes that are left."""
    assumption: Assumption | None = None
    """Set where it fails only because a rank or a meaning changes at those sizes."""
    breaks_intent: bool = False
    """It rules out sizes that the user named."""

    gaps: str | None = None
    """For a relation under which ordinary sizes fail, those that work along one axis."""

    @property
    def choices(self) -> tuple[Choice, ...]:
        return self.requirement.choices


class Proof(NamedTuple):
    witness: Witness
    violation: Requirement
    """How the node fails there, in numbers."""
    is_certain: bool
    """No other branch takes these sizes, and nothing rests on an unchecked claim of the file."""
