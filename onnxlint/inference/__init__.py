"""Symbolic shape inference: facts for each tensor, requirements for each node."""

from onnxlint.inference.engine import infer
from onnxlint.inference.registry import Registry
from onnxlint.inference.result import Inference
from onnxlint.inference.scenario import Scenario

__all__ = ["Inference", "Registry", "Scenario", "infer"]
