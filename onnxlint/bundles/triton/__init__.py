"""The model repositories of Triton Inference Server. Each model's folder is one bundle."""

from onnxlint.bundles.triton.batching import Mixing, MixingKind, has_known_rows, mixings, stray_rows
from onnxlint.bundles.triton.blocks import Block
from onnxlint.bundles.triton.folder import Backend, ModelFolder, Version
from onnxlint.bundles.triton.ports import Port, sizes_of
from onnxlint.bundles.triton.serving import Configured, Interface, Serving, first_dims
from onnxlint.bundles.triton.text_format import Problem, ProblemKind

__all__ = [
    "Backend",
    "Block",
    "Configured",
    "Interface",
    "Mixing",
    "MixingKind",
    "ModelFolder",
    "Port",
    "Problem",
    "ProblemKind",
    "Serving",
    "Version",
    "first_dims",
    "has_known_rows",
    "mixings",
    "sizes_of",
    "stray_rows",
]
