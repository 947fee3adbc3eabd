"""What a target that compiles the whole graph will not take, as plain data for the rules."""

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import NamedTuple, Protocol

from onnxlint.dataflow.constants import Constant
from onnxlint.inference import Inference
from onnxlint.inference.facts import Facts, Step


class UnsupportedKind(StrEnum):
    OPERATOR = auto()
    TYPE = auto()
    FORM = auto()  # attributes, ranks and outputs
    COMPUTED_INPUT = auto()
    CONTROL_FLOW = auto()
    QUANTIZATION = auto()
    PROFILE = auto()


class Unsupported(NamedTuple):
    step: Step | None
    """None for an input, an output or a weight."""
    message: str
    key: str
    remedy: str
    doubt: str | None = None
    """How it may be built all the same; None where it is refused for certain."""
    tensor: str | None = None
    note: str | None = None


class Questions(Protocol):
    """What a target asks about the model. A rule's context answers it."""

    inference: Inference
    custom_domains: Sequence[str]

    def constant(self, facts: Facts) -> Constant | None: ...

    def depends_on_data(self, facts: Facts) -> bool: ...

    def may_vary(self, facts: Facts) -> bool: ...
