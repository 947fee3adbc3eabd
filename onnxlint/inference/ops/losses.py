"""Classification losses."""

from onnxlint.inference.call import Call
from onnxlint.inference.ops._parameters import require_shape
from onnxlint.inference.registry import Outputs, operator


@operator("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(op: Call) -> Outputs:
    is_reduced = op.attribute("reduction") != "none"
    if op.input(0).shape is None:
        return [() if is_reduced else op.input(1).shape, None]
    batch, classes, *space = scores = op.shape_of_rank_at_least(0, 2)
    require_shape(op, 1, (batch, *space), "the target", "shape-mismatch")
    require_shape(op, 2, (classes,), "the class weight")
    return [() if is_reduced else (batch, *space), scores]
