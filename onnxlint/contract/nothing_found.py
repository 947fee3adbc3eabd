"""Faults that a model escapes where its data gives no detection, since kernels pass over empty tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from onnxlint.graph import Node
from onnxlint.inference import Inference
from onnxlint.inference.dims import Symbol, symbols_of
from onnxlint.inference.facts import Facts
from onnxlint.text import quoted


def escape_from(inference: Inference, infer_with: Callable[[Mapping[Node, int]], Inference]) -> str | None:
    """A note, if a model that fails runs once the counts in the failing tensors are 0."""
    failing = [item for item in inference.violations if not item.advisory]
    mentioned = {s for item in failing for facts in item.step.all_inputs for s in _symbols_in(facts)}
    nothing = {
        count.step.node: 0
        for count in inference.counts
        if not count.fewest and not mentioned.isdisjoint(symbols_of(count.size))
    }
    if not nothing or inference.fails_at_load(failing) or infer_with(nothing).failure is not None:
        return None
    return f"the model gets past this only where {quoted(node.label for node in nothing)} finds nothing"


def _symbols_in(facts: Facts) -> Iterator[Symbol]:
    for tensor in (facts, facts.element, *(facts.items or ())):
        for dim in (tensor and tensor.shape) or ():
            yield from symbols_of(dim)
