"""All that was seen while a model was run."""

from __future__ import annotations

from collections.abc import Mapping

from onnxlint.contract import Witness
from onnxlint.execution.comparison.signal import Signal
from onnxlint.execution.fidelity.results import Fidelity
from onnxlint.execution.observations import (
    BatchDependence,
    Build,
    Failure,
    Mismatch,
    NonFinite,
    Overflow,
    WrongShape,
)
from onnxlint.graph import Node


class Record:
    def __init__(self) -> None:
        self.provider: str | None = None
        """None if the runtime never got to see the model."""
        self.runtime_version: str | None = None
        self.placement: Mapping[Node, str] | None = None
        """The provider of each node. Beside the CPU, those that were folded or expanded are left out."""
        self.node_counts: dict[str, int] | None = None
        """The runtime's own nodes on each provider, after its first optimizations."""
        self.runs: list[tuple[str, Witness, bool]] = []
        """Each run's label, its inputs, and whether it completed."""
        self.compared: dict[str, dict[str, None]] = {}
        """The outputs that were held against the `cpu` and against what was `expected`."""
        self.failures: list[Failure] = []
        self.wrong_shapes: list[WrongShape] = []
        self.non_finite: list[NonFinite] = []
        self.true_floats = False
        """The CPU also ran it with each float16 and bfloat16 tensor rounded."""
        self.overflow: Overflow | None = None
        self.awkward: list[str] = []
        """The unusual inputs that were tried."""
        self.provider_mismatch: Mismatch | None = None
        self.provider_signals: dict[str, Signal] = {}
        """The least that each output keeps of the CPU's."""
        self.expectation_mismatch: Mismatch | None = None
        self.fidelity: Fidelity | None = None
        """How it compared with its reference."""
        self.batch_dependence: BatchDependence | None = None
        self.build: Build | None = None
        """What TensorRT made of it. Nothing is run then."""
        self.skipped: list[tuple[str, str, bool]] = []
        """A check, why it did not run, and whether that must fail the gate."""

    def skip(self, check: str, reason: str, blocking: bool = False) -> None:
        self.skipped.append((check, reason, blocking))
