"""Loads any file, however broken, into a read-only indexed graph."""

from onnxlint.graph.loader import ModelSource, load
from onnxlint.graph.model import Function, Model, Training
from onnxlint.graph.nodes import AttributeReference, Graph, GraphRole, Node
from onnxlint.graph.sources import Source, source_of
from onnxlint.graph.tensors import Tensor, UnreadableTensorError
from onnxlint.graph.value_types import ValueInfo, ValueKind, ValueType

__all__ = [
    "AttributeReference",
    "Function",
    "Graph",
    "GraphRole",
    "Model",
    "ModelSource",
    "Node",
    "Source",
    "Tensor",
    "TensorProblem",
    "Training",
    "UnreadableTensorError",
    "ValueInfo",
    "ValueKind",
    "ValueType",
    "load",
    "source_of",
]
