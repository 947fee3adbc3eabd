"""Tells a size that the export baked in from one that a learned weight has."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from onnxlint.plugin import (
    Axis,
    Context,
    Dim,
    Node,
    Origin,
    OriginKind,
    Requirement,
    Step,
    dtypes,
    format_shape,
    is_batch,
    origin_of,
    source_of,
    symbols_of,
)

from ._learned import fixing_weight

LAYER_KINDS = ("conv-channel-mismatch", "matmul-inner-mismatch", "parameter-shape-mismatch")
# The names that exporters give to tensors that were computed while tracing.
_TRACED_NAME = re.compile(
    r"^(val_\d+|onnx::|/|const_fold|(expand|zeros|ones|full|new_\w+|clone)(_\d+)?$)|lifted_tensor"
)


class Culprit(NamedTuple):
    """What holds the fixed size."""

    is_baked: bool
    note: str | None = None
    tensor: str | None = None
    node: Node | None = None
    reshape: Step | None = None
    """The Reshape whose constant target it is."""
    is_traced_tensor: bool = False
    """The size is an axis of a whole tensor that the export stored, such as a mask."""


def culprit_of(context: Context, requirement: Requirement, axes: Sequence[Axis]) -> Culprit:
    step, operands = requirement.step, requirement.operands
    on_batch = any(axis.is_batch for axis in axes)
    if not on_batch and (weight := fixing_weight(context, requirement, axes)) is not None:
        return Culprit(
            False, f"the weight `{weight.name}` {format_shape(weight.shape)} sets this size", weight.name
        )
    if found := baked_target(requirement, context.shared(_batch_in_targets) if on_batch else ()):
        return found
    if step.operator == "Reshape" and not symbols_of(operands.get("right", 0)):
        sizes: list[Dim] = list(operands.get("target", ()))
    elif step.operator == "Reshape":
        sizes = list(operands.get("source", ()))
    else:
        sizes = [operands[name] for name in ("left", "right", "size", "count") if name in operands]
    roots = [root for size in sizes if isinstance(size, int) for root in _roots(size)]
    culprits = [_from_root(context, requirement, root, on_batch) for root in roots]
    if step.operator == "Split" and all(item.is_baked for item in culprits):
        # Its size is the sum of many constants, and none of them is the one to name.
        return Culprit(True)
    # A learned weight anywhere among them means that the architecture itself fixes the size.
    found = next((item for item in culprits if not item.is_baked), culprits[0] if culprits else None)
    return found or Culprit(step.operator in ("Split", "Squeeze", "Reshape"))


def _roots(size: Dim) -> list[Origin]:
    origin = origin_of(size)
    if origin is None:
        return []
    # A dynamic axis may have become fixed on the way, as at a Resize to a constant size.
    first = next(step for step in origin.trail() if isinstance(step.size, int))
    if first.kind != OriginKind.NODE:
        return [first]
    return [root for root in first.ancestors() if root.kind != OriginKind.NODE and isinstance(root.size, int)]


def _constant_target(reshape: Step) -> Culprit | None:
    target = reshape.input(1)
    entries = [value for value in target.values or () if isinstance(value, int) and value > 0]
    roots = [root for entry in entries for root in _roots(entry) if root.kind == OriginKind.CONTENTS]
    if not roots:
        return None
    shown = format_shape(target.values)
    if target.stored is None and not all(isinstance(value, int) for value in target.values or ()):
        root = max(roots, key=lambda root: (root.size != 1, -roots.index(root)))
        note = f"the target shape {shown} of `{reshape.node.label}` holds constants"
        return Culprit(True, note, root.tensor, root.node, reshape)
    note = f"the target shape {shown} of `{reshape.node.label}` is the constant `{target.name}`"
    return Culprit(True, note, target.name, target.step.node if target.step else reshape.node, reshape)


def baked_target(requirement: Requirement, suspects: Iterable[Step]) -> Culprit | None:
    """The Reshape to blame: the first suspect that the failing node trips on, or that node itself."""
    failing = requirement.step
    tripping = (step for step in suspects if _trips_on(failing, step) and _leads_to(step.node, failing.node))
    if (first := next(tripping, None)) and (found := _constant_target(first)):
        return found
    is_own = failing.operator == "Reshape" and not symbols_of(requirement.operands.get("right", 0))
    return _constant_target(failing) if is_own else None


def has_batch_in_target(reshape: Step) -> bool:
    """A target such as [1, -1] runs at any batch size, and a later node trips on what it made."""
    source, target = reshape.input(0).shape, reshape.input(1).values
    if not source or not target or not (is_batch(source[0]) and symbols_of(source[0])):
        return False
    # A target such as [1, batch * seq, hidden] moves the batch on purpose.
    return isinstance(target[0], int) and target[0] > 0 and not _holds(target, source[0])


def _batch_in_targets(context: Context) -> list[Step]:
    return list(filter(has_batch_in_target, context.steps("Reshape")))


def _leads_to(first: Node, last: Node) -> bool:
    reached, seen = [first], {first}
    for node in reached if first.graph is last.graph else ():
        if node is last:
            return True
        readers = {reader for name in node.outputs for reader in node.graph.consumers.get(name, ())}
        reached += readers - seen
        seen |= readers
    return False


def _holds(target: tuple[object, ...], batch: Dim) -> bool:
    return any(symbols_of(batch) & getattr(entry, "symbols", frozenset()) for entry in target)


def _trips_on(failing: Step, reshape: Step) -> bool:
    """Whether a size that reaches the failing node was made by the Reshape, or taken from its target."""
    made = {origin_of(size) for size in reshape.output().shape or ()}
    origins = (origin_of(size) for facts in failing.inputs if facts for size in facts.shape or ())
    return failing is reshape or any(not made.isdisjoint(origin.ancestors()) for origin in origins if origin)


def _from_root(context: Context, requirement: Requirement, root: Origin, on_batch: bool) -> Culprit:
    name, stored = root.tensor, root.stored
    if root.kind == OriginKind.INPUT:
        return Culprit(on_batch, f"axis {root.axis} of the input `{name}` is fixed at {root.size}", name)
    source = source_of(root.node) if root.node else None
    where = f", from {source}" if source and source.file else ""
    if stored is None:
        return Culprit(True, f"the size {root.size} is the constant `{name}`{where}", name, root.node)
    is_baked = requirement.kind not in LAYER_KINDS and _was_traced(context, root, on_batch)
    what = "constant" if is_baked else "weight"
    note = (
        f"the size {root.size} is axis {root.axis} of the {what} `{name}` {format_shape(stored.shape)}{where}"
    )
    return Culprit(is_baked, note, name, root.node, is_traced_tensor=is_baked)


def _was_traced(context: Context, root: Origin, on_batch: bool) -> bool:
    stored = root.stored
    assert stored is not None
    if stored.dtype in ("bool", "int32", "int64"):
        return True
    if stored.dtype not in dtypes.FLOATS:
        return False
    if root.node is not None and any(t.dtype in dtypes.FLOATS for t in context.model.graph.tensors):
        # This exporter stores what is learned as initializers, so a Constant node is something else.
        return True
    if stored.problem or stored.size <= 2 or not (root.node or _TRACED_NAME.search(root.tensor)):
        return False
    levels: set[float] = set()
    for chunk in stored.chunks():
        if len(levels := levels.union(np.unique(chunk)[:3].tolist())) > 2:
            return False
    # A mask has two values. One value may be an untrained scale, but nothing learned has a batch axis.
    return on_batch or len(levels) == 2
