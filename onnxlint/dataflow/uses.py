"""What a model does with an input, as far as that says which values suit it."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum, auto
from typing import Any, NamedTuple

from onnxlint.dataflow.solver import Solver
from onnxlint.inference import Inference
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.traits import Trait

LOOKUPS = (
    *("Gather", "GatherElements", "RotaryEmbedding", "com.microsoft.RotaryEmbedding"),
    *("com.microsoft.EmbedLayerNormalization", "com.microsoft.GatherBlockQuantized"),
)

_VOCABULARIES = ("cats_strings", "keys_strings", "pool_strings", "string_vocabulary")


class UseKind(StrEnum):
    INDEX = auto()  # below `bound`
    SLOT = auto()  # an index that should not repeat
    LENGTH = auto()  # exactly `bound`
    WORDS = auto()
    CATEGORIES = auto()  # whole numbers
    MARKER = auto()  # `bound` is a token that the model looks for, such as padding


class Use(NamedTuple):
    kind: UseKind
    bound: int = 0
    words: tuple[Any, ...] = ()


def uses_of(inference: Inference, name: str) -> list[Use]:
    """`inference` must be at concrete sizes."""
    if name not in inference.main.facts:
        return []
    readers = Solver(inference).follow(inference.main.facts[name], _carriers)
    return [
        use
        for facts, step in readers
        for at, item in enumerate(step.inputs)
        if item is facts
        for use in _uses_at(step, at)
    ]


def table_of(step: Step, position: int) -> Facts:
    """The input that the indices at a position point into."""
    if step.node.op_type == "EmbedLayerNormalization":
        return step.input({0: 2, 1: 4, 8: 3}[position])
    if step.node.op_type == "RotaryEmbedding":
        return step.input(2 if step.node.domain else 1)
    return step.input(0)


def rows_at(step: Step, position: int) -> int | None:
    """How many rows there are to pick from, if an input is an index and that is a number."""
    uses = list(_uses_at(step, position)) if step.is_a(*LOOKUPS) else []
    return uses[0].bound if len(uses) == 1 and uses[0].kind == UseKind.INDEX else None


def _carriers(facts: Facts, step: Step) -> list[Facts]:
    keeps_first = step.input(0) is facts and step.is_a(
        Trait.MOVES, Trait.PICKS, "Pad", "Sub", "ai.onnx.ml.ArrayFeatureExtractor"
    )
    return step.outputs if keeps_first or step.is_a("Concat") else []


def _uses_at(step: Step, position: int) -> Iterator[Use]:
    axis = step.attributes.get("axis", 0)
    match step.node.op_type, position:
        case ("Gather" | "GatherElements", 1):
            yield from _along(UseKind.INDEX, step.input(0), axis)
        case ("GatherBlockQuantized", 1):
            yield from _along(UseKind.INDEX, step.input(0), step.attributes.get("gather_axis", 0))
        case ("Scatter" | "ScatterElements", 1):
            yield from _along(UseKind.SLOT, step.input(0), axis)
        case ("GatherND" | "ScatterND", 1):
            first, depth = step.attributes.get("batch_dims", 0), (step.input(1).static_shape or (1,))[-1]
            for offset in range(min(depth, len(step.input(0).shape or ()))):
                kind = UseKind.INDEX if step.node.op_type == "GatherND" else UseKind.SLOT
                yield from _along(kind, step.input(0), first + offset if isinstance(first, int) else 0)
        case ("SoftmaxCrossEntropyLoss" | "NegativeLogLikelihoodLoss", 1):
            yield from _along(UseKind.INDEX, step.input(0), 1)
        case ("RoiAlign", 2):
            yield from _along(UseKind.INDEX, step.input(0), 0)
        case ("ArrayFeatureExtractor", 1):
            yield from _along(UseKind.INDEX, step.input(0), -1)
        case ("EmbedLayerNormalization", 0 | 1 | 8):
            yield from _along(UseKind.INDEX, table_of(step, position), 0)
        case ("RotaryEmbedding", _) if position == (1 if step.node.domain else 3):
            yield from _along(UseKind.INDEX, table_of(step, position), 0)
        case ("Equal", 0 | 1) if (tokens := step.input(1 - position).values) and isinstance(tokens[0], int):
            yield Use(UseKind.MARKER, tokens[0])
        case ("OneHot", 0) if (depth_values := step.input(1).values) and isinstance(depth_values[0], int):
            yield Use(UseKind.INDEX, depth_values[0])
        case ("LSTM" | "GRU" | "RNN", 4):
            yield from _along(UseKind.LENGTH, step.input(0), step.attributes.get("layout", 0))
        case ("ReverseSequence", 1):
            yield from _along(UseKind.LENGTH, step.input(0), step.attributes.get("time_axis", 0))
        case ("GroupQueryAttention", 5 | 6):
            sizes = [*_along(UseKind.LENGTH, step.input(0), 1), *_along(UseKind.LENGTH, step.input(3), 2)]
            yield Use(UseKind.LENGTH, sum(use.bound for use in sizes) - (position == 5))
        case (_, 0):
            for words in map(step.attributes.get, _VOCABULARIES):
                if isinstance(words, tuple) and words and isinstance(words[0], str):
                    yield Use(UseKind.WORDS, words=words)
            if numbers := step.attributes.get(
                "cats_int64s" if step.is_a("ai.onnx.ml.OneHotEncoder") else "keys_int64s"
            ):
                yield Use(UseKind.CATEGORIES, words=tuple(numbers))


def _along(kind: UseKind, facts: Facts, axis: object) -> Iterator[Use]:
    shape = facts.shape or ()
    if isinstance(axis, int) and -len(shape) <= axis < len(shape) and isinstance(size := shape[axis], int):
        yield Use(kind, int(size))
