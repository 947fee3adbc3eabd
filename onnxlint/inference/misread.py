"""For models in which a kernel gives another size than the loader works out for it."""

from collections.abc import Sequence

from onnxlint.graph import Graph, Node
from onnxlint.inference.call import Call
from onnxlint.inference.conditions import Condition, all_of, any_of, equal, negate
from onnxlint.inference.dims import Shape
from onnxlint.inference.facts import Choice, Facts
from onnxlint.inference.origins import is_dynamic
from onnxlint.inference.traits import Trait

_UNDECLARE = (
    "declare that axis of the result dynamic; after making inputs dynamic, clear the shapes in subgraphs too"
)


def require_loader_agrees(op: Call) -> None:
    """The loader goes on with its own size, and may refuse a later node that would have run."""
    loader, node = op.ledger.loader, op.node
    if loader.model.annotates_inner_tensors:
        # It then goes by the annotations or forgets both, and a rule on declared shapes tells which.
        op.ledger.misreading = None
        return
    for index, name in enumerate(node.inputs):
        real, believed = op.input(index).shape, loader.sizes(node.graph, name)
        is_misread = real is not None and believed is not None and _differ(real, believed)
        if is_misread and loader.refuses_unrun(node, "misread-by-loader"):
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


def require_declared_results(
    op: Call, branch: Graph, results: Sequence[Facts], when: Condition, choice: Choice | None
) -> None:
    """The If also sets room aside by a number that a branch declares for a dynamic size."""
    for info, facts in zip(branch.outputs, results, strict=True):
        real = facts.shape
        if real is None or info.shape is None or len(real) != len(info.shape) or not facts.is_trusted:
            continue
        pairs = (pair for pair in zip(real, info.shape, strict=True) if is_dynamic(pair[0]))
        fits = all_of(*(equal(size, said) for size, said in pairs if isinstance(said, int)))
        fits = op.bounds.simplify(fits if choice else any_of(negate(when), fits))
        believed = None if fits is True else op.ledger.loader.sizes(branch, info.name)
        if believed is None or None in believed:
            continue
        if not _is_decided_on_loading(op) and not _is_read_for_its_shape(op.node):
            operands = {"name": info.name, "believed": believed, "real": real, "remedy": _UNDECLARE}
            template = "a branch of {op} declares `{name}` as {believed}, and fails since it is {real}"
            op.record(fits, "misread-by-loader", template, operands, choice=choice)


def _is_decided_on_loading(op: Call) -> bool:
    """The optimiser then puts one branch in the place of the If. Errs on the side of yes."""
    pending, seen = [op.input(0)], set[Facts]()
    for facts in pending:
        step = facts.step
        if step is None:
            if facts.stored is None:
                return False
        elif step.is_a(Trait.READS_ONLY_SHAPE):
            varies = any(map(is_dynamic, step.input(0).shape or ()))
            if varies and not op.ledger.loader.knows_shape(step.node.graph, step.node.inputs[0]):
                return False
        elif not step.node.subgraphs:
            pending += [item for item in step.all_inputs if item not in seen]
            seen.update(step.all_inputs)
    return True


def _is_read_for_its_shape(node: Node) -> bool:
    """The optimiser then takes the shape from the declaration, and drops the node."""
    graph, pending, seen = node.graph, [node], {node}
    for name in (name for item in pending for name in item.outputs):
        if name in graph.interface:
            return False
        readers = [r for r in graph.consumers.get(name, ()) if r.operator != "Shape" and r not in seen]
        pending += readers
        seen.update(readers)
    return True


def _differ(real: Shape, believed: tuple[int | None, ...]) -> bool:
    return len(real) != len(believed) or any(
        isinstance(size, int) and other not in (None, size)
        for size, other in zip(real, believed, strict=True)
    )
