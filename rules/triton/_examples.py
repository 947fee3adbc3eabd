"""The parts of the examples."""

import inspect
from collections.abc import Mapping
from typing import Any

from onnxlint.plugin import Example, FolderExample

RELU = "g (float[batch, 4] x) => (float[batch, 4] y) { y = Relu(x) }"
BATCHED = """backend: "onnxruntime"
max_batch_size: 8
input { name: "x" data_type: TYPE_FP32 dims: [4] }
output { name: "y" data_type: TYPE_FP32 dims: [4] }
"""


def served(
    config: str,
    model: str | Example = RELU,
    more: Mapping[str, str | Example] | None = None,
    **arguments: Any,
) -> FolderExample:
    """A repository with the model `m`. A `line` is one of its configuration."""
    if "line" in arguments:
        arguments["at"] = f"m/config.pbtxt:{arguments.pop('line')}"
    first = Example(model) if isinstance(model, str) else model
    files = {"m/config.pbtxt": inspect.cleandoc(config), "m/1/model.onnx": first, **(more or {})}
    return FolderExample(files, **arguments)
