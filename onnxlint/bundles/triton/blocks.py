"""A parsed configuration, in which each value knows its line."""

from __future__ import annotations

from typing import Any, NamedTuple

from onnxlint.bundles.bundle import Spot


class Entry(NamedTuple):
    value: Any
    line: int


class Block:
    """One message. As in protobuf, a field that is left out reads as zero or empty."""

    def __init__(self, spot: Spot) -> None:
        self.spot = spot
        self.entries: dict[str, list[Entry]] = {}

    def __contains__(self, name: str) -> bool:
        return bool(self.entries.get(name))

    def at(self, name: str, index: int = 0) -> Spot:
        """Where one of a field's values stands; without any, where this block does."""
        entries = self.entries.get(name, ())
        return Spot(self.spot.file, entries[index].line) if index < len(entries) else self.spot

    def values(self, name: str) -> tuple[Any, ...]:
        return tuple(entry.value for entry in self.entries.get(name, ()))

    def text(self, name: str) -> str:
        return str(self._last(name, ""))

    def number(self, name: str) -> int:
        return int(self._last(name, 0))

    def flag(self, name: str) -> bool:
        return bool(self._last(name, False))

    def choice(self, name: str, default: str) -> str | None:
        """An enum's value by its name; None for one that the schema table lacks."""
        value: str | None = self._last(name, default)
        return value

    def block(self, name: str) -> Block:
        value: Block = self._last(name, Block(self.spot))
        return value

    def blocks(self, name: str) -> tuple[Block, ...]:
        return self.values(name)

    def mapping(self, name: str) -> dict[str, Block]:
        """The blocks of a map, each with a `key` and a `value`. Of two with one key, the later counts."""
        return {entry.text("key"): entry for entry in self.blocks(name)}

    def _last(self, name: str, default: Any) -> Any:
        return self.entries[name][-1].value if name in self else default
