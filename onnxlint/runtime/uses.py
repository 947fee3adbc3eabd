"""What a model does with an input, as far as that says which values suit it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.inference import Inference
from onnxlint.inference.facts import Facts, Step

_FOLLOWED_TENSORS = 200
_KEEPS_VALUES = frozenset(
    {"Cast", "CastLike", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze"}
    | {"Tile", "Transpose", "Unsqueeze", "Pad", "Sub"}
)
_VOCABULARIES = ("cats_strings", "keys_strings", "pool_strings", "string_vocabulary")


class Use(NamedTuple):
    kind: str
    """index (below `bound`), slot (an index that should not repeat), length (exactly `bound`), or words."""
    bound: int = 0
    words: tuple[str, ...] = ()


def uses_of(inference: Inference, name: str) -> list[Use]:
    """`inference` must be at concrete sizes."""
    queue = [inference.main.facts[name]] if name in inference.main.facts else []
    found: list[Use] = []
    for facts in queue:
        for step in inference.consumers(facts):
            for position in (index for index, item in enumerate(step.inputs) if item is facts):
                found += _uses_at(step, position)
                follows = step.operator == "Concat" or (position == 0 and step.operator in _KEEPS_VALUES)
                if follows and len(queue) < _FOLLOWED_TENSORS:
                    queue += step.outputs
    return found


def _uses_at(step: Step, position: int) -> Iterator[Use]:
    axis = step.attributes.get("axis", 0)
    match step.node.op_type, position:
        case ("Gather" | "GatherElements", 1):
            yield from _along("index", step.input(0), axis)
        case ("GatherBlockQuantized", 1):
            yield from _along("index", step.input(0), step.attributes.get("gather_axis", 0))
        case ("Scatter" | "ScatterElements", 1):
            yield from _along("slot", step.input(0), axis)
        case ("GatherND" | "ScatterND", 1):
            first, depth = step.attributes.get("batch_dims", 0), (step.input(1).static_shape or (1,))[-1]
            for offset in range(min(depth, len(step.input(0).shape or ()))):
                kind = "index" if step.node.op_type == "GatherND" else "slot"
                yield from _along(kind, step.input(0), first + offset if isinstance(first, int) else 0)
        case ("SoftmaxCrossEntropyLoss" | "NegativeLogLikelihoodLoss", 1):
            yield from _along("index", step.input(0), 1)
        case ("RoiAlign", 2):
            yield from _along("index", step.input(0), 0)
        case ("ArrayFeatureExtractor", 1):
            yield from _along("index", step.input(0), -1)
        case ("EmbedLayerNormalization", 0 | 1 | 8):
            yield from _along("index", step.input({0: 2, 1: 4, 8: 3}[position]), 0)
        case ("OneHot", 0) if (depth_values := step.input(1).values) and isinstance(depth_values[0], int):
            yield Use("index", depth_values[0])
        case ("LSTM" | "GRU" | "RNN", 4):
            yield from _along("length", step.input(0), step.attributes.get("layout", 0))
        case ("ReverseSequence", 1):
            yield from _along("length", step.input(0), step.attributes.get("time_axis", 0))
        case ("GroupQueryAttention", 5 | 6):
            sizes = [*_along("length", step.input(0), 1), *_along("length", step.input(3), 2)]
            yield Use("length", sum(use.bound for use in sizes) - (position == 5))
        case (_, 0):
            for words in map(step.attributes.get, _VOCABULARIES):
                if isinstance(words, tuple) and words and isinstance(words[0], str):
                    yield Use("words", words=words)


def _along(kind: str, facts: Facts, axis: object) -> Iterator[Use]:
    shape = facts.shape or ()
    if isinstance(axis, int) and -len(shape) <= axis < len(shape) and isinstance(size := shape[axis], int):
        yield Use(kind, int(size))
