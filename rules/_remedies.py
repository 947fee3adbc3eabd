"""Remedies that hold whether a node fails at every size or only at some."""

from collections.abc import Iterator

from onnxlint.plugin import Context, Origin, Requirement, Step, format_shape, is_batch, origin_of

from ._trails import changes_of


def own_remedy(context: Context, requirement: Requirement) -> str | None:
    """What to do, where the node or one before it tells more than the kind of the requirement does."""
    step, operands = requirement.step, requirement.operands
    if requirement.remedy:
        return requirement.remedy
    if step.is_a("If") and requirement.kind == "invalid-argument":
        return (
            f"an If decides once for the whole batch: reduce `{step.input(0).name}` to one value "
            "(`[0]`, `any()`), or choose for each sample with `torch.where`"
        )
    if (
        requirement.kind == "index-shape-mismatch"
        and step.is_a("GatherElements")
        and operands.get("right") == 1
    ):
        return f"expand `{step.input(0).name}` to the size of the indices on that axis first"
    if step.is_a("Split") and {"size", "count"} <= operands.keys() and "num_outputs" not in step.attributes:
        return (
            "give Split the sizes of its pieces, or `num_outputs` (opset 18), which allows a shorter last one"
        )
    if requirement.kind == "topk-exceeds-axis":
        return "limit k to the size of the axis with a tensor operation, not with Python's `min`"
    return next(_misordered_pads(context, requirement), None)


def _misordered_pads(context: Context, requirement: Requirement) -> Iterator[str]:
    """NumPy, TensorFlow and PyTorch list pads pair by pair. Copied like that, they land on the wrong axes."""
    left, right = (requirement.operands.get(side) for side in ("left", "right"))
    for size, wanted in ((left, right), (right, left)):
        changes = changes_of(size)
        for change in changes[1:]:
            pad = context.step_of(change.node) if change.node else None
            if pad is None or not pad.is_a("Pad"):
                continue
            is_last = change is changes[-1] and isinstance(size, int) and isinstance(wanted, int)
            if meant := _meant_pads(pad, change, wanted if is_last else None):
                yield (
                    f"`{pad.node.label}` lists its pads pair by pair, and so pads the batch axis; "
                    f"ONNX takes all starts, then all ends: {format_shape(meant)}"
                )


def _meant_pads(pad: Step, change: Origin, wanted: object) -> list[int] | None:
    """The pads in ONNX's order, if reading them as pairs spares the batch and gives the axis its wanted size."""
    source, origins = pad.input(0).shape or (), list(map(origin_of, pad.output().shape or ()))
    pads = [n for n in pad.attributes.get("pads") or pad.input(1).values or () if isinstance(n, int)]
    rank = len(source)
    if rank < 3 or len(pads) != 2 * rank or change not in origins or not is_batch(source[0]):
        return None
    padded = [axis for axis in range(rank) if pads[axis] or pads[rank + axis]]
    if len(padded) < 2 or padded[0] != 0:
        return None
    axis, pairs = origins.index(change), list(zip(pads[::2], pads[1::2], strict=True))
    for order in (pairs, pairs[::-1]):
        size = source[axis] + sum(order[axis])
        if order[0] == (0, 0) and size != change.size and wanted in (None, size):
            return [pair[side] for side in (0, 1) for pair in order]
    return None
