"""The arithmetic of a window that slides over the spatial axes: convolutions and pools."""

from typing import Any, NamedTuple

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import Condition, all_of, any_of, at_least, at_most
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, Shape, ceil_div
from onnxlint.inference.ops._parameters import loader_overlooks


class Window(NamedTuple):
    """The window along one axis."""

    kernel: Dim
    stride: int
    dilation: int
    before: int
    after: int
    same: bool
    """Padding is chosen so that the output is the input divided by the stride, rounded up."""

    @property
    def extent(self) -> Dim:
        return (self.kernel - 1) * self.dilation + 1

    def room(self, size: Dim) -> Dim:
        """How much longer the padded input is than the window."""
        return size + self.before + self.after - self.extent


def read_windows(op: Call, kernel: Shape) -> list[Window]:
    rank = len(kernel)
    mode = op.attribute("auto_pad") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        op.fail("invalid-attribute", "`auto_pad` of {op} is `{mode}`", at_load=True, mode=mode)
    strides, dilations = per_axis(op, "strides", rank, 1), per_axis(op, "dilations", rank, 1)
    pads = op.ints_attribute("pads", ())
    if mode != "NOTSET":
        pads = (0,) * 2 * rank
    elif len(pads) != 2 * rank or (pads and min(pads) < 0 and not _may_crop(op)):
        pads = per_axis(op, "pads", 2 * rank, 0)
    same = mode.startswith("SAME")
    return [Window(kernel[i], strides[i], dilations[i], pads[i], pads[rank + i], same) for i in range(rank)]


def _may_crop(op: Call) -> bool:
    return ("Conv" in op.node.op_type and op.departs(Departure.CONV_CHECKS_LESS)) or _escapes_loader(op)


def _escapes_loader(op: Call) -> bool:
    """Whether a convolution may go unchecked. Its kernel takes negative and surplus entries."""
    if "Conv" not in op.node.op_type or (op.loader_knows_value(1) and op.loader_knows_rank(0)):
        return False
    return loader_overlooks(op)


def per_axis(op: Call, name: str, count: int, least: int) -> tuple[int, ...]:
    """An attribute with `count` entries that are at least `least`, which is also their default."""
    values = op.ints_attribute(name, ()) or (least,) * count
    if len(values) != count or any(value < least for value in values):
        template = "`{name}` of {op} is {values}, but needs {count} entries of at least {least}"
        operands: dict[str, Any] = {"name": name, "values": values, "count": count, "least": least}
        takes_surplus = name != "kernel_shape" and op.node.op_type not in ("ConvTranspose", "DeformConv")
        may_run = len(values) > count and takes_surplus and _escapes_loader(op)
        op.require(False, "invalid-attribute", template, advisory=may_run, **operands)
        raise Unknown
    return values


def slide(op: Call, space: Shape, kernel: Shape, what: str) -> Shape:
    """The spatial sizes after a "convolution" or "pooling" window has slid over them."""
    windows = read_windows(op, kernel)
    kind = "pool-kernel-exceeds-input" if what == "pooling" else "conv-kernel-exceeds-input"
    ceil_mode = bool(op.attribute("ceil_mode"))
    if op.attribute("auto_pad", "NOTSET") != "NOTSET" and (ceil_mode or any(op.ints_attribute("pads", ()))):
        op.part_from_loader("replace `auto_pad` with the `pads` that are meant")
    result = []
    for axis, (size, window) in enumerate(zip(space, windows, strict=True)):
        if window.same:
            result.append(op.resized(size, _same_size(op, size, window, what)))
            continue
        room = window.room(size)
        overhang = window.stride - 1 if ceil_mode else 0
        if not op.bounds.is_at_least(room, 0):
            template = "{window} {what} window does not fit its {input} input"
            if len(space) == 1:
                template = "{what} window of length {window} does not fit its input of length {input}"
            operands: dict[str, Any] = {"what": what, "size": size, "axis": axis + 2, "windows": windows}
            operands |= {"window": _times([w.extent for w in windows]), "input": _times(list(space))}
            is_pool_clipped = what == "pooling" and op.departs(Departure.POOL_CLIPS_WINDOW)
            operands["is_clipped"] = is_pool_clipped and _is_clipped(space, windows)
            is_deformed = op.node.op_type == "DeformConv" and op.departs(Departure.DEFORM_CONV_CLIPS_WINDOW)
            if is_deformed or (what == "pooling" and op.departs(Departure.POOL_MAY_OVERHANG)):
                op.require(_is_clipped(space, windows), kind, template, **operands)
                op.require(not is_deformed or at_least(room, 0), kind, template, advisory=True, **operands)
                clipped = op.bounds.minimum(ceil_div(room, window.stride) + 1, 1)
                result.append(op.resized(size, op.bounds.maximum(_count(op, size, window), clipped)))
                continue
            op.require(at_least(room, -overhang), kind, template, advisory=False, **operands)
            if ceil_mode:
                op.require(at_least(room, 0), kind, template, advisory=True, **operands)
        count = _count(op, size, window)
        if not ceil_mode:
            _require_full_coverage(op, size, window, axis + 2, (count - 1) * window.stride)
        result.append(op.resized(size, count))
    return tuple(result)


def _count(op: Call, size: Dim, window: Window) -> Dim:
    if not op.attribute("ceil_mode"):
        return window.room(size) // window.stride + 1
    # A last window that would start in the end padding is dropped.
    count, started = (
        ceil_div(window.room(size), window.stride) + 1,
        ceil_div(size + window.before, window.stride),
    )
    if op.opset < 22 and isinstance(dropped := count - started, int) and dropped > 0:
        op.part_from_loader(
            "`ceil_mode` counts a last window that the kernel drops; export at opset 22 or later"
        )
    return op.bounds.minimum(count, started)


def _is_clipped(space: Shape, windows: list[Window]) -> Condition:
    """The sizes at which a kernel that clips its window runs."""
    return all_of(*(at_least(w.room(size), 1 - 2 * w.stride) for size, w in zip(space, windows, strict=True)))


def _same_size(op: Call, size: Dim, window: Window, what: str) -> Dim:
    if window.dilation > 1 and what == "pooling" and op.departs(Departure.SAME_POOL_IGNORES_DILATION):
        return op.unknown_size()
    return ceil_div(size, window.stride)


def _require_full_coverage(op: Call, size: Dim, window: Window, axis: int, last_start: Dim) -> None:
    """Advise against windows that end before the input does. Gaps between windows are by design."""
    if isinstance(size, int) and window.stride > 1:
        unread = size + window.before - last_start - window.extent
        by_design = at_least(window.stride - window.extent, unread)
        template = "stride {stride} leaves the last {unread} of {size} positions on axis {axis} unread"
        operands = {"stride": window.stride, "unread": unread, "size": size, "axis": axis, "window": window}
        op.require(
            any_of(at_most(unread, 0), by_design), "stride-drops-input", template, advisory=True, **operands
        )


def _times(sizes: list[Dim]) -> str:
    return (
        "x".join(map(str, sizes))
        if all(isinstance(size, int) for size in sizes)
        else " x ".join(map(str, sizes))
    )
