from collections.abc import Iterator
from dataclasses import replace

from onnxlint.plugin import (
    Context,
    Example,
    Fault,
    Finding,
    Node,
    Requirement,
    Severity,
    Step,
    Trait,
    Wording,
    origin_of,
)

from .._trails import cause_of, trail
from ._base import ShapeRule, axis_name


class StrideDropsInput(ShapeRule):
    """A stride does not divide its input, so the last rows or columns are never read.

    Kernel 4 with stride 4 on 11 pixels ignores three of them. Pick an input size that the windows tile,
    pad the layer, or set `ceil_mode` on a pool. It is a warning where at least two positions and a tenth
    of the axis are lost, and otherwise an info. It is also only an info where padded layers before it
    have carried the edge into the positions that it does read.

    Left alone: the ordinary padded stride-2 layer, a 1x1 shortcut that skips positions on purpose, the
    single odd row that a halving layer drops, and dynamic axes.
    """

    name = "stride-drops-input"
    severity = Severity.WARNING
    failing = (
        Example(
            "g (float[N, 3, 11, 11] x) => (float[N, 4, 2, 2] y) { y = Conv<strides = [4, 4]>(x, w) }",
            at="y",
            weights={"w": (4, 3, 4, 4)},
        ),
        Example(
            """
            g (float[N, 3, 102] x) => (float[N, 3, 20] y) {
                y = MaxPool<kernel_shape = [5], strides = [5]>(x)
            }
            """,
            at="y",
            severity="info",
        ),
        Example(
            """
            g (float[N, 1, 14] x) => (float[N, 4, 4] y) {
                features = Conv<auto_pad = "SAME_UPPER">(x, w)
                y = MaxPool<kernel_shape = [3], strides = [3]>(features)
            }
            """,
            at="y",
            severity="info",
            weights={"w": (4, 1, 5)},
        ),
        Example(
            """
            g (float[N, 1, 14] x) => (float[N, 4, 2] y) {
                features = Conv<pads = [1, 1]>(x, w)
                y = MaxPool<kernel_shape = [5], strides = [5]>(features)
            }
            """,
            at="y",
            weights={"w": (4, 1, 3)},
        ),
    )
    passing = (
        Example(
            """
            g (float[N, 4, 16, 16] x) => (float[N, 4, 8, 8] y) {
                y = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)
            }
            """,
            weights={"w": (4, 4, 3, 3)},
        ),
        Example(
            "g (float[N, 4, 16] x) => (float[N, 4, 8] y) { y = Conv<strides = [2]>(x, w) }",
            weights={"w": (4, 4, 1)},
        ),
        Example("""
            g (float[N, 3, 25] x) => (float[N, 3, 12] y) {
                y = MaxPool<kernel_shape = [2], strides = [2]>(x)
            }
            """),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        worst: dict[Node, Fault] = {}
        for fault in context.faults:
            if self.accepts(context, fault.requirement) and _lost_share(fault):
                node = fault.requirement.step.node
                worst[node] = max(worst.get(node, fault), fault, key=_lost_share)
        for fault in worst.values():
            finding = self.report(context, fault)
            is_much = fault.requirement.operands["unread"] >= 2 and _lost_share(fault) >= 0.1
            if _is_seen_anyway(context, fault.requirement):
                is_much, finding = (
                    False,
                    finding.noting("the windows before it overlap that edge, so no input is lost"),
                )
            yield finding if is_much else replace(finding, severity=Severity.INFO)

    def word(self, context: Context, requirement: Requirement) -> Wording:
        size, unread, stride = (requirement.operands[name] for name in ("size", "unread", "stride"))
        name = axis_name(requirement)
        fitting = f"{size - unread} or {size - unread + stride}"
        return Wording(
            f"stride {stride} never reads the last {unread} of the {size} positions of its input's {name}",
            filter(None, [trail(context, size, name)]),
            f"give this layer a {name} of {fitting}, or pad it",
            key=f"{stride} {unread} {size} {name}",
            cause=cause_of(size),
        )


def _lost_share(fault: Fault) -> float:
    """How much of the axis goes unread; 0 for the odd row that any halving of a real map drops."""
    unread, size, stride = (fault.requirement.operands[name] for name in ("unread", "size", "stride"))
    return 0 if not isinstance(unread, int) or (stride == 2 and size > 5) else float(unread / size)


def _is_seen_anyway(context: Context, requirement: Requirement) -> bool:
    """Whether padded windows before it carry the edge into the positions that are read."""
    size, unread, axis = (requirement.operands[name] for name in ("size", "unread", "axis"))
    last_read, origin = size - unread - 1, origin_of(size)
    for change in reversed(origin.trail()[1:] if origin else []):
        step = context.step_of(change.node) if change.node else None
        if step is None or change.continues is None or not isinstance(before := change.continues.size, int):
            return False
        reach = _last_position_read(step, axis - 2, last_read, before)
        if reach is None or reach >= before - 1:
            return reach is not None
        last_read = reach
    return False


def _last_position_read(step: Step, axis: int, window: int, size: int) -> int | None:
    """Where one window of a convolution or pool ends, on a spatial axis of this size."""
    if not step.is_a(Trait.CONVOLVES, Trait.POOLS) or step.is_a("ConvTranspose"):
        return None
    weight = step.input(step.roles.weights[0]).static_shape if step.roles.weights else None
    kernel = step.attributes.get("kernel_shape") or (weight or ())[2:]
    if axis >= len(kernel):
        return None
    stride, dilation, padding = (
        (step.attributes.get(name) or (default,) * len(kernel))[axis]
        for name, default in (("strides", 1), ("dilations", 1), ("pads", 0))
    )
    extent, mode = (kernel[axis] - 1) * dilation + 1, step.attributes.get("auto_pad")
    if mode in ("SAME_UPPER", "SAME_LOWER"):
        padding = (max(0, extent - 1 - (size - 1) % stride) + (mode == "SAME_LOWER")) // 2
    return int(window * stride - padding + extent - 1)
