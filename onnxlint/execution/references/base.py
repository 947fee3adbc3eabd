"""What all references have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod

from onnxlint.execution.comparison.departures import Trace
from onnxlint.execution.comparison.tracing import count_non_finite
from onnxlint.execution.runner import Values
from onnxlint.inference import Inference


class Refused(Exception):
    """The reference does not take these inputs, so they do not count."""


class Reference(ABC):
    """Inputs and outputs go by the names of the model that it is compared with."""

    noun = "reference"
    inference: Inference | None = None
    """Of a reference that is an ONNX model."""

    def pair_with(self, outputs: Values) -> None:  # noqa: B027
        """Before its first run, it is shown what the model gives for the same inputs."""

    @abstractmethod
    def run(self, inputs: Values) -> Values:
        """The outputs that it has. Raises `Refused`."""

    def trace(self, inputs: Values) -> Trace | None:
        """What it computes on the way, if that can be seen."""
        return None

    def run_in_order(self, inputs: Values) -> Values | None:
        """The outputs with the inputs passed by position, where passing them by name puts them in another order."""
        return None

    def gives_non_finite(self, output: str, inputs: Values) -> bool:
        try:
            return bool(count_non_finite(self.run(inputs).get(output)))
        except Refused:
            # The input is then no valid one, and what the model makes of it does not count.
            return True
