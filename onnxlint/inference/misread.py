"""For models in which a kernel gives another size than the loader works out for it."""

from onnxlint.inference.call import Call
from onnxlint.inference.dims import Shape


def require_loader_agrees(op: Call) -> None:
    """The loader goes on with its own size, and may refuse a later node that would have run."""
    loader, node = op.ledger.loader, op.node
    if loader.model.annotates_inner_tensors:
        # Where an annotation and its own size differ, it forgets both.
        op.ledger.misreading = None
        return
    for index, name in enumerate(node.inputs):
        real, believed = op.input(index).shape, loader.sizes(node.graph, name)
        if real is not None and believed is not None and _differ(real, believed) and loader.refuses(node):
            op.fail(
                "misread-by-loader",
                "onnxruntime refuses {op} on loading, since it takes `{name}` for {believed} and not {real}",
                at_load=True,
                name=name,
                believed=believed,
                real=real,
                remedy=op.ledger.misreading,
            )


def _differ(real: Shape, believed: tuple[int | None, ...]) -> bool:
    return len(real) != len(believed) or any(
        isinstance(size, int) and other not in (None, size)
        for size, other in zip(real, believed, strict=True)
    )
