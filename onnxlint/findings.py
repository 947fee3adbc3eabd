"""What a rule reports. All of it is plain data that can be pickled."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from onnxlint.graph import Source


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"

    def at_least(self, other: Severity) -> bool:
        return self.rank <= other.rank

    @property
    def rank(self) -> int:
        """0 for the gravest."""
        return ("error", "warning", "info").index(self)


@dataclass(frozen=True)
class Fix:
    """An edit that `onnxlint fix` can make. docs/fixing.md lists the actions and their arguments."""

    action: str
    description: str
    safe: bool
    """It changes neither the model's interface nor its results."""
    arguments: Mapping[str, Any] = field(default_factory=dict)


class Repeats(str):
    """A note that folds more places into a finding. Baselines count them, so that a new one cannot hide."""

    places: int

    def __new__(cls, text: str, places: int = 0) -> Repeats:
        note = super().__new__(cls, text)
        note.places = places
        return note


class ExcerptNode(NamedTuple):
    """One node on the way from a finding's cause to its failure. Tensors are (name, type and shape)."""

    label: str
    op_type: str
    inputs: tuple[tuple[str, str], ...]
    outputs: tuple[tuple[str, str], ...]


class Place(NamedTuple):
    """Where a node stands in its file."""

    label: str
    """Its name; for an unnamed node, its index and first output."""
    op_type: str
    path: tuple[str, ...]
    """The calls and subgraphs that lead to it, outermost first."""
    main_index: int | None
    """The index of the node of the main graph that is it, or that holds it."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    notes: tuple[str, ...] = ()
    help: str | None = None
    node: str | None = None
    """The node's name as it stands in the file; None also for an unnamed node."""
    tensor: str | None = None
    source: Source | None = None
    witness: Mapping[str, tuple[int, ...]] | None = None
    """A shape for every input, at which the finding shows."""
    witness_values: Mapping[str, Any] = field(default_factory=dict)
    witness_fails: bool = True
    """False where the model runs at the witness, only not as meant."""
    confirmed: bool = False
    """The runtime was seen to fail on the witness."""
    scenarios: tuple[str, ...] = ()
    """The named scenarios in which it was found."""
    place: Place | None = None
    excerpt: tuple[ExcerptNode, ...] = ()
    fix: Fix | None = None

    @property
    def witness_flags(self) -> str | None:
        """The witness as flags to paste into a shell."""
        if self.witness is None:
            return None
        shapes = (f"{name}={'x'.join(map(str, shape)) or '[]'}" for name, shape in self.witness.items())
        values = (
            f"{name}={str(value).lower().replace(' ', '')}" for name, value in self.witness_values.items()
        )
        flags = [f"--shape {shlex.quote(text)}" for text in shapes]
        return " ".join(flags + [f"--value {shlex.quote(text)}" for text in values])

    def to_dict(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "severity": str(self.severity),
            "message": self.message,
            "notes": [str(note) for note in self.notes],
            "help": self.help,
            "node": self.node,
            "tensor": self.tensor,
            "source": asdict(self.source) if self.source else None,
            "witness": None
            if self.witness is None
            else {name: list(shape) for name, shape in self.witness.items()},
            "witness_values": dict(self.witness_values),
            "confirmed": self.confirmed,
            "op_type": self.place.op_type if self.place else None,
            "path": list(self.place.path) if self.place else [],
            "scenarios": list(self.scenarios),
            "fix": {"description": self.fix.description, "safe": self.fix.safe} if self.fix else None,
        }

    def __str__(self) -> str:
        from onnxlint.plain_text import finding_text

        return finding_text(self)


@dataclass(frozen=True)
class Skipped:
    """A check that did not run, or not on all of the model."""

    check: str
    reason: str
    blocking: bool = False
    """It was asked for and should have run, so the gate must not pass."""
