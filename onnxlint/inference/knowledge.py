"""What one scope has learnt about sizes."""

from __future__ import annotations

from onnxlint.inference.bounds import Bounds
from onnxlint.inference.facts import NO_DOUBTS, Doubt, DoubtKind


class Knowledge:
    """The bounds of one scope. What is learnt from a doubted tensor holds only under the same doubts."""

    def __init__(self, bounds: Bounds) -> None:
        self._layers = {NO_DOUBTS: bounds}

    def under(self, doubts: frozenset[Doubt]) -> Bounds:
        if doubts:
            doubts = frozenset(
                doubt for doubt in doubts if doubt.kind in (DoubtKind.ASSUMED, DoubtKind.DECLARED)
            )
        if doubts not in self._layers:
            nearest = max((known for known in self._layers if known <= doubts), key=len)
            self._layers[doubts] = layer = Bounds(self._layers[nearest])
            for doubt in sorted(doubts - nearest, key=str):
                if doubt.kind == DoubtKind.ASSUMED:
                    layer.learn(doubt.subject)
        return self._layers[doubts]

    def child(self) -> Knowledge:
        """It knows the same, and what it learns stays with it."""
        child = Knowledge(Bounds())
        child._layers = {doubts: Bounds(layer) for doubts, layer in self._layers.items()}
        return child
