"""Shapes that the loader wants to agree, though no kernel would mind."""

from itertools import combinations

from onnxlint.graph import Graph
from onnxlint.inference.call import Call
from onnxlint.inference.registry import operator

Known = tuple[int | None, ...]


@operator("Concat")
def empty_operands(op: Call) -> None:
    """The kernel passes over an empty tensor, but the loader holds its other sizes against the rest."""
    shapes = [shape for index in range(len(op.inputs)) if (shape := op.input(index).shape)]
    if any(0 in shape for shape in shapes) and op.node.graph.root is op.ledger.loader.model.graph:
        axis = op.int_attribute("axis", 1)
        if _surely_agree(op, axis):
            # Asking the loader takes onnx's inference of the whole model.
            return
        known = [sizes for name in op.node.inputs if (sizes := op.ledger.loader.sizes(op.node.graph, name))]
        others = [(*sizes[: axis % len(sizes)], None, *sizes[axis % len(sizes) + 1 :]) for sizes in known]
        for (left, first), (right, second) in combinations(zip(known, others, strict=True), 2):
            if _clash(first, second):
                template = "{op} cannot join {left_shape} with {right_shape}: on loading, an empty tensor must fit too"
                op.fail("concat-mismatch", template, at_load=True, left_shape=left, right_shape=right)


@operator("If")
def branches_before_opset_11(op: Call) -> None:
    first, second = op.attribute("then_branch"), op.attribute("else_branch")
    if op.opset >= 11 or not (isinstance(first, Graph) and isinstance(second, Graph)):
        return
    for index, pair in enumerate(zip(first.outputs, second.outputs, strict=False)):
        left, right = (
            op.ledger.loader.sizes(g, info.name) for g, info in zip((first, second), pair, strict=True)
        )
        remedy = "export at opset 11 or later, where the branches may give different shapes"
        if left is None or right is None or None in (*left, *right):
            # What it knows of one branch, it takes for both.
            op.part_from_loader(remedy)
        if left is not None and right is not None and _clash(left, right):
            template = "output {index} of {op} is {first} in one branch and {second} in the other"
            op.fail(
                "branch-shape-mismatch",
                template,
                at_load=True,
                index=index,
                first=left,
                second=right,
                remedy=remedy,
            )


def _surely_agree(op: Call, axis: int) -> bool:
    """Whether our own sizes agree beside the axis."""
    shapes = [
        op.input(index).shape if op.input(index).is_trusted else None for index in range(len(op.inputs))
    ]
    others = {shape and (shape[: axis % len(shape)], shape[axis % len(shape) + 1 :]) for shape in shapes}
    return len(others) == 1 and None not in others


def _clash(left: Known, right: Known) -> bool:
    return len(left) != len(right) or any(
        None not in pair and pair[0] != pair[1] for pair in zip(left, right, strict=True)
    )
