"""Symbolic shape inference: facts for each tensor, requirements for each node."""

from onnxlint.inference.engine import infer
from onnxlint.inference.inputs import Scenario
from onnxlint.inference.registry import Registry
from onnxlint.inference.result import Inference

__all__ = ["Inference", "Registry", "Scenario", "infer"]
