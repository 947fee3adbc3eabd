"""The edits that change how one graph's nodes are connected. Each says whether it could be made."""

from __future__ import annotations

import numpy as np
from onnx import helper

from onnxlint.graph import Tensor
from onnxlint.graph.strings import decoded
from onnxlint.surgery.draft import remove_where
from onnxlint.surgery.wiring import Operation, Wiring

_TO_THE_END = np.iinfo(np.int64).max
_JUST_BEFORE = 0.5
_LONGEST_SHAPE = 64


def bypass_node(wiring: Wiring, output: str) -> bool:
    node = wiring.producer(output)
    source = decoded(node.proto.input[0]) if node and node.proto.input else ""
    if node is None or source in ("", output):
        return False
    had_readers = bool(wiring.readers(output))
    wiring.redirect(output, source)
    if output not in wiring.held or node.op == "Identity" or len(node.outputs) > 1:
        return had_readers
    # Callers know an output by its name, so something must go on writing it.
    node.op = node.proto.op_type = "Identity"
    for field in ("domain", "overload", "attribute"):
        node.proto.ClearField(field)
    del node.proto.input[1:]
    wiring.reconnect(node)
    return True


def tie_weight(wiring: Wiring, keep: str, drop: str, transposed: bool) -> bool:
    kept, dropped = wiring.producer(keep), wiring.producer(drop)
    if keep == drop or any(node and node.op != "Constant" for node in (kept, dropped)):
        return False
    if not wiring.readers(drop) and drop not in wiring.held:
        return False
    if kept is not None:
        kept.position = -2
    if not transposed and drop not in wiring.held:
        wiring.redirect(drop, keep)
        return True
    if dropped is not None:
        dropped.outputs.clear()
    wiring.remove_initializers({drop})
    wiring.add("Transpose" if transposed else "Identity", [keep], drop, position=-1)
    return True


def set_reshape_size(wiring: Wiring, output: str, axis: int, value: int) -> bool:
    node = wiring.producer(output)
    if node is None or node.op != "Reshape" or len(node.proto.input) != 2:
        return False
    shape, position = decoded(node.proto.input[1]), node.position - _JUST_BEFORE
    sizes = _constant_sizes(wiring, shape)
    if sizes is None:
        node.proto.input[1] = _with_size(wiring, shape, axis, value, position)
    elif -len(sizes) <= axis < len(sizes) and (sizes[axis] != value or (not value and _allows_zero(node))):
        sizes[axis] = value
        # Exporters share equal constants among nodes, so this one gets its own.
        node.proto.input[1] = wiring.add_constant(f"{output}_shape", np.array(sizes, np.int64), position)
    else:
        return False
    if not value:
        remove_where(node.proto.attribute, lambda attribute: attribute.name == "allowzero")
    wiring.reconnect(node)
    return True


def set_inference_mode(wiring: Wiring, output: str) -> bool:
    node = wiring.producer(output)
    if node is None or node.op not in ("Dropout", "BatchNormalization"):
        return False
    before = node.proto.SerializeToString()
    remove_where(node.proto.attribute, lambda attribute: attribute.name in ("training_mode", "is_test"))
    if wiring.opset < 7:
        node.proto.attribute.append(helper.make_attribute("is_test", 1))
    if node.op == "Dropout":
        del node.proto.input[2:]
    elif len(node.proto.input) == 5:
        # Outside training the statistics stay as they are, so whoever reads the updated ones gets those.
        for index, name in enumerate(node.proto.output[1:]):
            if wiring.readers(decoded(name)) or decoded(name) in wiring.held:
                wiring.add("Identity", [node.proto.input[3 + index % 2]], name, node.position)
        del node.proto.output[1:]
    wiring.reconnect(node)
    return bool(node.proto.SerializeToString() != before)


def _allows_zero(node: Operation) -> bool:
    return any(attribute.name == "allowzero" and attribute.i for attribute in node.proto.attribute)


def _constant_sizes(wiring: Wiring, name: str) -> list[int] | None:
    value = wiring.constant(name)
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, Tensor) and not value.problem and len(value.shape) == 1:
        return [int(size) for size in value.array()] if value.size <= _LONGEST_SHAPE else None
    return None


def _with_size(wiring: Wiring, shape: str, axis: int, value: int, position: float) -> str:
    """A shape that is computed while the model runs, with one of its sizes replaced."""

    def constant(number: int) -> str:
        return wiring.add_constant(f"{shape}_size", np.array([number], np.int64), position)

    def part(start: int, end: int) -> str:
        name = wiring.fresh_name(f"{shape}_part")
        if wiring.opset < 10:
            return wiring.add("Slice", [shape], name, position, starts=[start], ends=[end])
        return wiring.add("Slice", [shape, constant(start), constant(end)], name, position)

    before = [part(0, axis)] if axis else []
    after = [part(axis + 1, _TO_THE_END)] if axis != -1 else []
    parts = [*before, constant(value), *after]
    return wiring.add("Concat", parts, wiring.fresh_name(f"{shape}_freed"), position, axis=0)
