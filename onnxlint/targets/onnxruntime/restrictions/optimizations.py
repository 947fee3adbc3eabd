"""Valid nodes that the default graph optimizations turn into something that does not load."""

from collections.abc import Iterator
from typing import Any

from onnxlint.graph import Node, Tensor
from onnxlint.inference.call import Call
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._contrib import since
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CPU, unsupported

_ESCAPE = "it loads with graph optimizations off"
_UNSIGNED = "quantize activations to uint8, or at opset 20 or below, or quantize that node's result too"
_REST_OF_LAYER_NORM = ("Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul", "Add")
_CARRY_QUANTIZATION = ("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
_LONGEST_CHAIN = 16


@operator("ReduceMean")
def fused_with_a_cast(op: Call) -> None:
    """The fusion of a spelled-out LayerNormalization swallows a Cast before it, from whatever type."""
    cast, graph = op.input(0).step, op.node.graph
    source = cast.input(0).dtype if cast is not None and cast.is_a("Cast") else None
    if cast is None or source in (None, "float32", "float16", "bfloat16") or op.input(0).dtype != "float32":
        return
    name = op.node.inputs[0]
    if len(graph.consumers.get(name, ())) != 2 or name in graph.interface or cast.node.graph is not graph:
        return
    node: Node | None = op.node
    for op_type in _REST_OF_LAYER_NORM:
        readers = graph.consumers.get(node.outputs[0], ()) if node else ()
        node = next((reader for reader in readers if reader.operator == op_type), None)
    if node is not None:
        feature = "that begins a layer norm right after a Cast from {dtype}, since it fuses the Cast in"
        remedy = "export at opset 17 or later, which has LayerNormalization, or feed float32"
        _breaks(op, BOTH, feature, remedy, dtype=source)


@operator("Clip", since=11)
def fused_with_a_relu(op: Call) -> None:
    dtype, relu = op.input(0).dtype, op.input(0).step
    if dtype in (None, "float32", "float16", "bfloat16") or relu is None or not relu.is_a("Relu"):
        return
    if _only_reader(relu.node) is op.node and op.has(1) and op.loader_knows_value(1):
        feature = "on {dtype} right after a Relu, since it fuses the two as if they were float32"
        _breaks(op, BOTH, feature, "remove the Relu, and give the Clip a minimum of at least 0", dtype=dtype)


@operator("DequantizeLinear")
def carried_onwards(op: Call) -> None:
    """It puts a pair of quantizers behind the nodes that only move what was dequantized."""
    dtype, is_recent = op.input(0).dtype, op.opset >= 21 and since(op, 27)
    if dtype == "int8":
        is_broken = is_recent and op.has(2)
    else:
        is_broken = dtype == "int32" and (is_recent or (op.has(2) and since(op, 20)))
    if not is_broken or op.loader_knows_value(0) or not _has_one_fixed_scale(op):
        return
    # In int8, the fault is that of `turned_unsigned`, so it needs a pair with one use.
    faulty = (node for node, uses in _given_a_pair(op.node) if uses == 1 or dtype == "int32")
    if (last := next(faulty, None)) is not None:
        feature = "from {dtype} before a {moved} that no QuantizeLinear follows, since it adds a faulty one"
        remedy = _UNSIGNED if dtype == "int8" else "dequantize after that node"
        _breaks(op, CPU if dtype == "int8" else BOTH, feature, remedy, dtype=dtype, moved=last.op_type)


@operator("QuantizeLinear", since=21)
def turned_unsigned(op: Call) -> None:
    """On x86-64, it rewrites a pair of int8 quantizers to uint8, and forgets the attribute."""
    if not op.attribute("output_dtype") or op.input(2).dtype != "int8" or not _has_one_fixed_scale(op):
        return
    if _is_turned_unsigned(op.node):
        feature = "with both `output_dtype` and an int8 zero point, since it turns only the latter into uint8"
        _breaks(op, CPU, feature, "leave `output_dtype` out; the zero point gives the type")


@operator("AveragePool", since=19)
def fused_with_quantizers(op: Call) -> None:
    before = op.input(0).step
    if not op.attribute("dilations") or before is None or not before.is_a("DequantizeLinear"):
        return
    after, codes = _only_reader(op.node), before.input(0)
    if after is None or after.operator != "QuantizeLinear":
        return
    is_turned = codes.step is not None and all(map(_is_turned_unsigned, (codes.step.node, after)))
    if codes.dtype == "uint8" or (codes.dtype == "int8" and is_turned):
        feature = "with `dilations` between quantizers, since the operator that they fuse into has none"
        _breaks(
            op, CPU, feature, "leave `dilations` out if they are all 1, or else keep this node in float32"
        )


def _breaks(op: Call, providers: tuple[str, ...], feature: str, remedy: str, **operands: Any) -> None:
    unsupported(op, providers, feature, remedy, at_load=True, escape=_ESCAPE, **operands)


def _reads(node: Node) -> list[Node]:
    """The readers of a node's result, each as often as it takes it."""
    name = node.outputs[0]
    readers = dict.fromkeys(node.graph.consumers.get(name, ()))
    return [reader for reader in readers for item in reader.reads if item == name]


def _only_reader(node: Node) -> Node | None:
    readers = _reads(node)
    return readers[0] if len(readers) == 1 and node.outputs[0] not in node.graph.interface else None


def _given_a_pair(dequantizer: Node) -> Iterator[tuple[Node, int]]:
    """The nodes that a dequantizer's scale is carried past, and how many uses the new pair gets."""
    pending, seen = [dequantizer], set[Node]()
    for source in pending:
        for node in dict.fromkeys(_reads(source)):
            if node in seen or not _carries(node, source) or _ends_in_quantizer(node):
                continue
            seen.add(node)
            readers = _reads(node)
            if node.outputs[0] not in node.graph.interface:
                pending.append(node)
                if any(reader.operator != "QuantizeLinear" for reader in readers):
                    yield node, len(readers)
            elif not readers:
                yield node, 1


def _carries(node: Node, source: Node) -> bool:
    is_data = node.inputs[:1] == source.outputs[:1]
    return node.operator in _CARRY_QUANTIZATION and is_data and len(node.outputs) == 1


def _ends_in_quantizer(node: Node) -> bool:
    """That one's scale is carried backwards first, without the fault."""
    for _ in range(_LONGEST_CHAIN):
        if (reader := _only_reader(node)) is None or not _carries(reader, node):
            return reader is not None and reader.operator == "QuantizeLinear"
        node = reader
    return True


def _is_turned_unsigned(node: Node) -> bool:
    """Whether an int8 quantizer begins a pair that x86-64 gets as uint8: one that has a single use."""
    partner = _only_reader(node) if node.operator == "QuantizeLinear" else None
    if partner is None or partner.operator != "DequantizeLinear" or partner.inputs[2:] != node.inputs[2:]:
        return False
    zero_point = node.graph.stored_value(node.inputs[2]) if node.inputs[2:] else None
    return isinstance(zero_point, Tensor) and zero_point.size == 1 and len(_reads(partner)) <= 1


def _has_one_fixed_scale(op: Call) -> bool:
    given = (index for index in (1, 2) if op.has(index))
    return all(op.input(index).static_size == 1 and op.loader_knows_value(index) for index in given)
