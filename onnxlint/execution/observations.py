"""What was seen while running a model, as plain data for the rules."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, Literal

from onnxlint.contract import Witness
from onnxlint.execution.providers import provider_named
from onnxlint.graph import Node
from onnxlint.text import format_shape, listed


@dataclass(frozen=True, kw_only=True)
class Observation:
    provider: str
    node: Node | None = None
    inputs: Witness | None = None
    """The shapes and switches of the run; None while loading."""

    @property
    def setting(self) -> str:
        """`on the CPU with x [2, 3]`."""
        place = f"on {provider_name(self.provider)}"
        return f"{place} with {inputs_text(self.inputs)}" if self.inputs and self.inputs.shapes else place


class Stage(StrEnum):
    LOAD = auto()
    RUN = auto()


class FailureKind(StrEnum):
    ERROR = auto()
    CRASH = auto()
    HANG = auto()
    MEMORY = auto()


class Excuse(StrEnum):
    """Why the model need not be at fault."""

    VALUES = auto()  # they were made up
    SIZES = auto()  # they were chosen for it
    PROVIDER = auto()


class Refusal(StrEnum):
    """Why the runtime would not load a model, where its words are known."""

    UNKNOWN_OPERATOR = auto()
    NO_KERNEL = auto()
    NEW_OPSET = auto()
    NEW_IR_VERSION = auto()


@dataclass(frozen=True, kw_only=True)
class Failure(Observation):
    stage: Stage
    kind: FailureKind
    reason: str
    """The gist of what the runtime said."""
    text: str
    """All that it said."""
    key: str | None = None
    """What baselines know it by, if not by `reason`."""
    refusal: Refusal | None = None
    doubt: Excuse | None = None
    avoided: bool = False
    """Plainer values ran at the same sizes."""
    only_optimized: bool = False
    """It does not happen with graph optimizations turned off."""
    runs_on_the_cpu: bool = False
    """The CPU was seen to take the inputs that another provider fails on."""


@dataclass(frozen=True, kw_only=True)
class WrongShape(Observation):
    output: str
    actual: tuple[int, ...]
    expected: tuple[int | str | None, ...]
    source: Literal["declared", "inferred"]
    foreseen: bool
    """Inference gives the actual shape as well, so it takes no run to see this."""
    made_up: bool
    """A generated parameter may have set the shape."""


@dataclass(frozen=True, kw_only=True)
class NonFinite(Observation):
    """`node` is where the values first appear."""

    output: str
    value: str
    """NaN or Inf."""
    count: int
    size: int
    overflow: Node | None = None
    """Where the Inf came from that `node` turned into NaN."""
    stored_in: str | None = None
    """The input, weight or constant that held such values from the start."""
    made_up: bool = False
    """Generated values reach `node`."""
    avoided: bool = False
    """Plainer values gave finite outputs."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """The inputs of that run."""
    awkward: str | None = None
    """The unusual input that it took, as in "`audio` is silent"; ordinary ones gave no NaN."""


@dataclass(frozen=True, kw_only=True)
class Overflow(Observation):
    """`node` is the first whose float16 result overflows so that an output changes."""

    tensor: str
    value: float
    others: int
    """How many other tensors overflow."""
    effects: Mapping[str, str]
    """For each output that changes, words that complete "`name` ..."."""
    made_up: bool
    """Generated floats reach it, and plainer ones do not make it overflow."""
    is_fused: bool
    """onnxruntime's optimizer computes it in float32."""


@dataclass(frozen=True, kw_only=True)
class Mismatch(Observation):
    """`node` is the first that diverges, where that can be known."""

    outputs: Mapping[str, str]
    """For each output that differs, words that complete "`name` ..."."""
    at_node: str | None = None
    """The same for the node's own output, its name included."""
    is_certain: bool = True
    """It breaks the user's own tolerance, or is far beyond what rounding could do."""
    is_rounding: bool = False
    """Rounding each tensor as the provider does, without any overflow, makes it differ on the CPU too."""
    mended_by: str | None = None
    """The provider's strict settings, if it agrees under them."""


@dataclass(frozen=True, kw_only=True)
class BatchDependence(Observation):
    output: str
    difference: str
    input: str
    axis: int


@dataclass(frozen=True, kw_only=True)
class Build:
    """What came of handing a model to TensorRT."""

    edition: str
    """Such as `TensorRT-RTX 1.7.1`."""
    is_parsed: bool
    is_built: bool
    failures: tuple[Failure, ...]
    profile: Mapping[str, Mapping[str, tuple[int, ...]]]
    """The shapes of the dynamic inputs, under `minimum`, `optimum` and `maximum`."""

    def summary(self) -> list[str]:
        verb = (
            "built" if self.is_built else "parsed, but did not build," if self.is_parsed else "did not parse"
        )
        ends = self.profile.items() if self.is_parsed else ()
        lines = [f"  {end}: {inputs_text(Witness(shapes, {}))}" for end, shapes in ends if shapes]
        return [f"{verb} with {self.edition}; no engine was executed", *lines]

    def to_dict(self) -> dict[str, Any]:
        profile = {end: {name: list(shape) for name, shape in at.items()} for end, at in self.profile.items()}
        return {"edition": self.edition, "parsed": self.is_parsed, "built": self.is_built, "profile": profile}


def provider_name(provider: str) -> str:
    return provider_named(provider).title


def inputs_text(inputs: Witness) -> str:
    switches = [f"`{name}` {str(value).lower()}" for name, value in inputs.values.items()]
    shapes = [f"`{n}` {format_shape(shape)}" for n, shape in inputs.shapes.items() if n not in inputs.values]
    return listed([*switches, *shapes])
