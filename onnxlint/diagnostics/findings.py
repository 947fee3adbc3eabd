"""What a rule reports. All of it is plain data that can be pickled."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from onnxlint.text import printable, quoted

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


@dataclass(frozen=True)
class Repeats:
    """A note that folds more places into a finding. Baselines count them, so that a new one cannot hide."""

    text: str
    places: int = 0

    def __str__(self) -> str:
        return self.text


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
    address: tuple[int, int] = (0, 0)
    """Its graph's position in `Model.graphs`, and its own in that graph."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    key: str | None = None
    """The sizes, types, counts and names that tell it from another fault at its place, however it is worded."""
    notes: tuple[str, ...] = ()
    help: str | None = None
    node: str | None = None
    """The node's name as it stands in the file; None also for an unnamed node."""
    tensor: str | None = None
    file: str | None = None
    """The file of a bundle that it is about."""
    line: int | None = None
    source: Source | None = None
    witness: Mapping[str, tuple[int, ...]] | None = None
    """A shape for every input, at which the finding shows."""
    witness_values: Mapping[str, Any] = field(default_factory=dict)
    witness_dims: Mapping[str, int] = field(default_factory=dict)
    """The same shapes as sizes of the dynamic axes, where that is the shorter way to say them."""
    witness_fails: bool = True
    """False where the model runs at the witness, only not as meant."""
    confirmed: bool = False
    """The runtime was seen to fail on the witness."""
    scenarios: tuple[str, ...] = ()
    """The named scenarios in which it was found."""
    place: Place | None = None
    excerpt: tuple[ExcerptNode, ...] = ()
    layer_signals: tuple[tuple[str, float], ...] = ()
    """For a lossy conversion, each node's signal-to-noise ratio in decibels."""
    fix: Fix | None = None
    repeats: int = 0
    """How many more places it stands for."""
    folded: tuple[Finding, ...] = field(default=(), repr=False, compare=False)
    """The findings at those places, for as long as each offers a fix."""

    def __post_init__(self) -> None:
        notes: tuple[object, ...] = self.notes
        folded = sum(note.places for note in notes if isinstance(note, Repeats))
        object.__setattr__(self, "repeats", self.repeats + folded)
        object.__setattr__(self, "notes", tuple(map(str, notes)))

    def noting(self, *notes: str | Repeats) -> Finding:
        """This finding with more notes."""
        return replace(self, notes=(*self.notes, *notes))  # type: ignore[arg-type]

    @property
    def witness_flags(self) -> str | None:
        """The witness as flags to paste into a shell."""
        if self.witness is None:
            return None
        shapes = {} if self.witness_dims else self.witness
        return shlex.join(size_flags(shapes, self.witness_dims, self.witness_values))

    @property
    def site(self) -> tuple[str, str | None, str | None]:
        """The rule and where it struck, in terms that outlast an edit, as a node's index does not."""
        return self.rule, self.node, self.tensor

    def to_dict(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "severity": str(self.severity),
            "message": self.message,
            "notes": list(self.notes),
            "help": self.help,
            "node": self.node,
            "tensor": self.tensor,
            "line": self.line,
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
        return finding_text(self)


@dataclass(frozen=True)
class Skipped:
    """A check that did not run, or not on all of the model."""

    check: str
    reason: str
    blocking: bool = False
    """It was asked for and should have run, so the gate must not pass."""


def skipped_label(item: Skipped) -> str:
    return "not run" if item.blocking else "skipped"


def skipped_text(item: Skipped) -> str:
    return printable(f"{skipped_label(item)}[{item.check}]: {item.reason}")


def location(finding: Finding, path: str | None = None) -> str:
    """`model.onnx, node `pool1` (MaxPool), from model.py:41`; not yet made printable."""
    path = path or finding.file
    parts = [f"{path}:{finding.line}" if finding.line else path] if path else []
    if finding.place:
        parts += [
            " > ".join([*finding.place.path, f"node `{finding.place.label}` ({finding.place.op_type})"])
        ]
    elif finding.tensor is not None:
        parts.append(f"tensor `{finding.tensor}`")
    if finding.source:
        parts.append(f"from {finding.source}")
    return ", ".join(parts)


def details(finding: Finding) -> Iterator[tuple[str, str]]:
    """The labelled lines below a finding's location; not yet made printable."""
    if finding.scenarios:
        yield "note", f"in scenario {quoted(finding.scenarios)}"
    for note in finding.notes:
        yield "note", note
    if flags := finding.witness_flags:
        verb = "fails" if finding.witness_fails else "shows"
        yield f"{verb} with" + (" (confirmed by running it)" if finding.confirmed else ""), flags
    if finding.help:
        yield "help", finding.help
    if finding.fix:
        yield "fix", f"`onnxlint fix{'' if finding.fix.safe else ' --unsafe'}` can {finding.fix.description}"


def finding_text(finding: Finding, path: str | None = None) -> str:
    lines = [f"{finding.severity}[{finding.rule}]: {finding.message}"]
    if where := location(finding, path):
        lines.append(f"  --> {where}")
    lines += [f"  {label}: {text}" for label, text in details(finding)]
    return "\n".join(map(printable, lines))


def size_flags(
    shapes: Mapping[str, Sequence[int]], dims: Mapping[str, Any], values: Mapping[str, Any]
) -> list[str]:
    """Sizes and values as the words of a command line."""
    flags = []
    for name, shape in shapes.items():
        flags += ["--shape", f"{name}={'x'.join(map(str, shape)) or '[]'}"]
    for name, size in dims.items():
        text = str(size) if isinstance(size, int) else f"{size[0]}..{'' if size[1] is None else size[1]}"
        flags += ["--dim", f"{name}={text}"]
    for name, value in values.items():
        text = value if isinstance(value, str) else str(value).lower().replace(" ", "")
        flags += ["--value", f"{name}={text}"]
    return flags
