"""What differs between two releases of a model."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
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

    @property
    def witness_flags(self) -> str | None:
        if self.witness is None:
            return None
        return shlex.join(size_flags(self.witness.shapes, {}, self.witness.values))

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
