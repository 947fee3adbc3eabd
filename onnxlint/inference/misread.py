"""For models in which a kernel gives another size than the loader works out for it."""

from collections.abc import Sequence

from onnxlint.graph import Graph
from onnxlint.inference.call import Call
from onnxlint.inference.conditions import Condition, all_of, any_of, equal, negate
from onnxlint.inference.dims import Shape
from onnxlint.inference.facts import Facts


def require_loader_agrees(op: Call) -> None:
    """The loader goes on with its own size, and may refuse a later node that would have run."""
    loader, node = op.ledger.loader, op.node
    if loader.model.annotates_inner_tensors:
        # It then goes by the annotations or forgets both, and a rule on declared shapes tells which.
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


def require_room_for_results(op: Call, branch: Graph, results: Sequence[Facts], when: Condition) -> None:
    """Where the loader has a number for every size of a branch's result, the If sets that much aside for it."""
    if not op.ledger.misreading or op.ledger.loader.model.annotates_inner_tensors:
        return
    for info, facts in zip(branch.outputs, results, strict=True):
        believed, real = op.ledger.loader.sizes(branch, info.name), facts.shape
        if real is not None and believed is not None and None not in believed:
            sizes = [size for size in believed if size is not None]
            fits = len(real) == len(sizes) and all_of(*map(equal, real, sizes))
            op.require(
                any_of(negate(when), fits),
                "misread-by-loader",
                "onnxruntime fails in {op}, since it takes `{name}` for {believed} and not {real}",
                name=info.name,
                believed=believed,
                real=real,
                remedy=op.ledger.misreading,
            )


def _differ(real: Shape, believed: tuple[int | None, ...]) -> bool:
    return len(real) != len(believed) or any(
        isinstance(size, int) and other not in (None, size)
        for size, other in zip(real, believed, strict=True)
    )
