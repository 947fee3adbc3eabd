"""Tells a model that is meant to be trained from one that is meant to be served."""

from onnxlint.plugin import Context


def is_for_training(context: Context) -> bool:
    model = context.model
    return bool(model.training) or any(
        node.domain == "ai.onnx.preview.training" or (node.domain and node.op_type.endswith("Grad"))
        for node in model.nodes
    )
