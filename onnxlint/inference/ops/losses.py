"""Classification losses."""

from typing import Any

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import at_most, equal
from onnxlint.inference.dialect import Departure
from onnxlint.inference.facts import Facts
from onnxlint.inference.ops._parameters import MISMATCH
from onnxlint.inference.ops.indexing import require_in_range
from onnxlint.inference.registry import Outputs, operator
from onnxlint.inference.traits import Trait


@operator("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", traits=Trait.LOSS)
def loss(op: Call) -> Outputs:
    is_reduced = op.attribute("reduction") != "none"
    if op.input(0).shape is None:
        return Facts(() if is_reduced else op.input(1).shape)
    batch, classes, *space = scores = op.shape_of_rank_at_least(0, 2)
    target = op.shape(1, rank=len(scores) - 1)
    fits = at_most if op.departs(Departure.LOSS_TAKES_SHORT_TARGET) else equal
    template = "the target of {op} is {found}, but its scores call for {expected}"
    for left, right in zip(target, (batch, *space), strict=True):
        operands: dict[str, Any] = {
            "found": target,
            "expected": (batch, *space),
            "left": left,
            "right": right,
        }
        op.require(fits(left, right), "shape-mismatch", template, **operands)
        op.require(equal(left, right), "shape-mismatch", template, advisory=True, **operands)
    require_in_range(op, op.input(1), classes, 1, ignored=op.attribute("ignore_index"))
    if weights := op.input(2).shape:
        template = "{op} has {left} weights for {right} classes"
        op.require(
            equal(weights[0], classes), MISMATCH, template, advisory=True, left=weights[0], right=classes
        )
    if weights is not None and len(weights) != 1 and not is_reduced:
        # The function body broadcasts the target's weights against the losses.
        return [Facts(), Facts(scores)]
    return [() if is_reduced else target, scores]
