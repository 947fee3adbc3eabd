"""What differs between two releases of a model."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from onnxlint.contract import Witness
from onnxlint.diagnostics.findings import size_flags


@dataclass(frozen=True)
class Change:
    kind: str
    """A public name, as a rule's is. docs/diff.md lists them."""
    message: str
    breaking: bool = True
    notes: tuple[str, ...] = ()
    witness: Witness | None = None
    """Inputs, by their new names, that the old model took and at which the change shows."""
    witness_dims: Mapping[str, int] = field(default_factory=dict)
    """The same shapes by their axes, where that is shorter."""

    @property
    def witness_flags(self) -> str | None:
        if self.witness is None:
            return None
        shapes = {} if self.witness_dims else self.witness.shapes
        return shlex.join(size_flags(shapes, self.witness_dims, self.witness.values))

    @property
    def label(self) -> str:
        return "breaking" if self.breaking else "changed"

    def details(self) -> Iterator[tuple[str, str]]:
        yield from (("note", note) for note in self.notes)
        if flags := self.witness_flags:
            yield "shows with" if self.kind == "output-resized" else "worked before, fails now", flags

    def to_dict(self) -> dict[str, Any]:
        witness = self.witness
        return {
            "kind": self.kind,
            "breaking": self.breaking,
            "message": self.message,
            "notes": list(self.notes),
            "witness": witness and {name: list(shape) for name, shape in witness.shapes.items()},
            "witness_values": dict(witness.values) if witness else {},
        }
