"""Resize and Upsample."""

import math

import numpy as np

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import all_of, any_of, at_least, equal
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, Shape, SymbolKind, depends_on_inputs_only, has_symbols
from onnxlint.inference.facts import Value
from onnxlint.inference.ops._folding import scaled_size
from onnxlint.inference.ops._parameters import distinct_axes, loader_overlooks, require_choice
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Trait

_COORDINATE_MODES = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
    *("tf_half_pixel_for_nn", "tf_crop_and_resize"),
)


@operator("Resize", "Upsample", traits=Trait.GROWS | Trait.STEERED)
def resize(op: Call) -> Shape:
    require_choice(op, "mode", "nearest", "linear", "cubic")
    if op.attribute("mode", "nearest") == "nearest":
        require_choice(op, "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "")
    require_choice(op, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    require_choice(op, "coordinate_transformation_mode", *_COORDINATE_MODES)
    source = op.shape(0)
    axes = distinct_axes(op, op.ints_attribute("axes", ()), len(source)) or list(range(len(source)))
    old = [source[axis] for axis in axes]
    scales_index = 2 if op.node.op_type == "Resize" and op.opset >= 11 else 1
    if "scales" in op.step.attributes:
        new = _scaled(op, old, op.attribute("scales"), is_stored=True)
    elif _is_given(op, 3):
        if _is_given(op, scales_index):
            op.fail("invalid-resize", "{op} is given both scales and sizes")
        _require_constant_placeholder(op, scales_index, "scales")
        _require_count(op, 3, "sizes", len(axes))
        new = _sized(op, old, op.sizes(3))
    elif _is_given(op, scales_index):
        _require_constant_placeholder(op, 3, "sizes")
        _require_few_enough_scales(op, scales_index, old)
        _require_count(op, scales_index, "scales", len(axes))
        new = _scaled(op, old, op.values(scales_index), is_stored=op.loader_knows_value(scales_index))
    elif op.opset > 1 and all(not op.has(i) or op.input(i).static_size == 0 for i in (scales_index, 3)):
        op.fail("invalid-resize", "{op} is given neither scales nor sizes")
    else:
        new = [op.unknown_size() for _ in old]
    shape = list(source)
    for axis, size in zip(axes, new, strict=True):
        shape[axis] = source[axis] if size == source[axis] else op.resized(source[axis], size, size)
    return tuple(shape)


def _is_given(op: Call, index: int) -> bool:
    """An empty tensor stands for an omitted input."""
    return bool(op.input(index).static_size)


def _require_constant_placeholder(op: Call, index: int, name: str) -> None:
    if op.opset >= 13 and op.has(index) and not op.loader_knows_value(index) and op.loader_knows_rank(0):
        template = "{op} is given both scales and sizes: only a constant counts as an empty `{name}`"
        op.fail("invalid-resize", template, at_load=True, name=name, index=index)


def _require_few_enough_scales(op: Call, index: int, old: list[Dim]) -> None:
    """Before opset 18, the kernel counts constant scales only once it has something to compute."""
    scales = op.values(index) or ()
    is_surplus = len(scales) > len(old) and op.opset < 18 and op.loader_knows_value(index)
    if not is_surplus or not loader_overlooks(op):
        return
    sizes = (scaled_size(size, scale) for size, scale in zip(old, scales, strict=False))
    is_empty = any_of(
        *(equal(size, 0) for size in sizes if size is not None and depends_on_inputs_only(size))
    )
    template = "{op} has {found} {name} for {count} axes"
    op.require(is_empty, "invalid-resize", template, found=len(scales), name="scales", count=len(old))
    raise Unknown


def _require_count(op: Call, index: int, name: str, count: int) -> None:
    if (found := op.input(index).static_size) != count:
        op.fail(
            "invalid-resize", "{op} has {found} {name} for {count} axes", found=found, name=name, count=count
        )


def _scaled(op: Call, old: list[Dim], scales: tuple[Value, ...] | None, *, is_stored: bool) -> list[Dim]:
    if scales is None:
        return [op.data_size() for _ in old]
    if len(scales) != len(old):
        template = "{op} has {found} {name} for {count} axes"
        op.fail("invalid-resize", template, found=len(scales), name="scales", count=len(old))
    new = []
    for size, scale in zip(old, scales, strict=True):
        if isinstance(scale, float) and (scale <= 0 or (scale < 1 and op.node.op_type == "Upsample")):
            op.fail("invalid-resize", "{op} cannot scale by {scale}", at_load=is_stored, scale=scale)
        scaled = scaled_size(size, scale)
        new.append(op.unknown_size() if scaled is None else scaled)
    return new


def _sized(op: Call, old: list[Dim], sizes: Shape) -> list[Dim]:
    policy = op.attribute("keep_aspect_ratio_policy", "stretch")
    is_negative = any(axis < 0 for axis in op.ints_attribute("axes", ()))
    if policy != "stretch" and is_negative and op.departs(Departure.RESIZE_IGNORES_NEGATIVE_AXES):
        return [op.unknown_size() for _ in old]
    for size, before in zip(sizes, old, strict=True):
        if policy != "not_smaller" and size != before:
            is_empty = has_symbols(before, SymbolKind.UNKNOWN) or equal(before, 0)
            fits = any_of(at_least(size, 1), all_of(at_least(size, 0), is_empty))
            op.require(fits, "invalid-resize", "{op} cannot resize an axis to {size}", size=size)
    if policy == "stretch":
        return list(sizes)
    try:
        pairs = [(op.number(size), op.number(before)) for size, before in zip(sizes, old, strict=True)]
    except Unknown:
        return [op.unknown_size() for _ in old]
    ratios = [np.float32(size) / np.float32(before) if before else np.float32(1) for size, before in pairs]
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [math.floor(float(scale * np.float32(before)) + 0.5) for _, before in pairs]
