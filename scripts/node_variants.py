"""onnx's cases of one node, each changed in one way: an attribute, a type, a shape, an arity or the opset."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, helper, numpy_helper

from onnxlint.targets.onnxruntime.releases import Runtime
from scripts.operator_cases import collected_cases

_TYPES = ("float16", "float64", "int8", "uint8", "int32", "int64", "bool")
GATE = "gate"
_STANDARD_OPSET = 21
_LARGEST = 20_000
_NUMBERS: Mapping[str, tuple[Any, ...]] = {"INT": (-1, 0, 1, 2, 3), "FLOAT": (-1.0, 0.0, 2.0)}


@dataclass(frozen=True)
class Sample:
    name: str
    op_type: str
    opset: int
    attributes: Mapping[str, Any]
    inputs: tuple[np.ndarray | None, ...]
    outputs: tuple[bool, ...]
    domain: str = ""

    def schema(self, opset: int | None = None) -> onnx.defs.OpSchema:
        return onnx.defs.get_schema(self.op_type, opset or self.opset, self.domain)

    def but(self, change: str, **fields: Any) -> "Sample":
        return replace(self, name=f"{self.name}: {change}", **fields)

    def feed(self, *, stored: bool, untaken: bool = False) -> dict[str, np.ndarray]:
        """The inputs of the graph: all of the node's, or only its first if the others are `stored`."""
        fed = self.inputs[:1] if stored else self.inputs
        gate = {GATE: np.ones(1, np.float32)} if untaken else {}
        return {f"x{index}": array for index, array in enumerate(fed) if array is not None} | gate

    def model(self, *, stored: bool, declared: bool, untaken: bool = False) -> ModelProto:
        """Unless shapes are `declared`, the loader checks nothing. In an `untaken` branch, the kernel never runs."""
        inputs = [f"x{index}" if array is not None else "" for index, array in enumerate(self.inputs)]
        outputs = [f"y{index}" if wanted else "" for index, wanted in enumerate(self.outputs)]
        node = helper.make_node(self.op_type, inputs, outputs, domain=self.domain)
        for name, value in self.attributes.items():
            kind = onnx.AttributeProto.INTS if isinstance(value, list) and not value else None
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        graph, feed = onnx.GraphProto(name="g", node=[node]), self.feed(stored=stored)
        for name, array in zip(inputs, self.inputs, strict=True):
            if array is not None and name in feed:
                dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
                graph.input.append(
                    helper.make_tensor_value_info(name, dtype, array.shape if declared else None)
                )
            elif array is not None:
                graph.initializer.append(numpy_helper.from_array(array, name))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs if name)
        if untaken:
            _move_into_branch(graph)
        opsets = {"": _STANDARD_OPSET, self.domain: self.opset}
        return helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid(*item) for item in opsets.items()]
        )


def _move_into_branch(graph: onnx.GraphProto) -> None:
    """The branch is taken where `GATE` has more than one element, so no optimisation can drop it."""

    def branch(name: str, nodes: list[onnx.NodeProto], read: str) -> onnx.GraphProto:
        size = helper.make_tensor_value_info(name, onnx.TensorProto.INT64, None)
        return helper.make_graph([*nodes, helper.make_node("Size", [read], [name])], name, [], [size])

    then, otherwise = branch("a", list(graph.node), graph.output[0].name), branch("b", [], GATE)
    nodes = [
        helper.make_node("Size", [GATE], ["count"]),
        helper.make_node("Cast", ["count"], ["real"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Greater", ["real", "one"], ["taken"]),
        helper.make_node("If", ["taken"], ["size"], then_branch=then, else_branch=otherwise),
    ]
    del graph.node[:], graph.output[:]
    graph.node.extend(nodes)
    graph.output.add(name="size")
    graph.input.append(helper.make_tensor_value_info(GATE, onnx.TensorProto.FLOAT, ["G"]))
    graph.initializer.append(numpy_helper.from_array(np.array(1, np.float32), "one"))


def samples(runtime: Runtime) -> Iterator[Sample]:
    """The cases of one standard node on small tensors of numpy's own types."""
    for case in collected_cases():
        node, *others = case.model.graph.node
        if others or node.domain or any(item.HasField("g") for item in node.attribute):
            continue
        arrays = [
            np.asarray(item) for item in case.data_sets[0][0] if isinstance(item, np.ndarray | np.generic)
        ]
        given = dict(zip((item.name for item in case.model.graph.input), arrays, strict=False))
        is_plain = all(
            a.dtype.isbuiltin == 1 and a.dtype.kind in "biuf" and a.size <= _LARGEST for a in arrays
        )
        if (
            is_plain
            and len(arrays) == len(case.model.graph.input)
            and onnx.defs.has(node.op_type, runtime.max_opset)
        ):
            yield Sample(
                case.name,
                node.op_type,
                min(case.model.opset_import[0].version, runtime.max_opset),
                {item.name: helper.get_attribute_value(item) for item in node.attribute},
                tuple(given.get(name) for name in node.input),
                tuple(map(bool, node.output)),
            )


def varied(found: list[Sample], runtime: Runtime, per_operator: int) -> Iterator[Sample]:
    """Every sample, and the variants of a few that differ most in form."""
    by_operator = defaultdict(list)
    for sample in found:
        by_operator[sample.op_type].append(sample)
    for group in by_operator.values():
        yield from group
        forms = {(*sample.attributes, *(item is None for item in sample.inputs)): sample for sample in group}
        ranked = sorted(forms.values(), key=lambda sample: -len(sample.inputs) - len(sample.attributes))
        for sample in ranked[:: -(-len(ranked) // per_operator)]:
            # CUDA has kernels for more operators at 21 than at the newest opsets.
            is_older = sample.opset > 21 and onnx.defs.has(sample.op_type, 21)
            base = replace(sample, opset=21) if is_older and _fits(sample, 21) else sample
            for variants in (_attributes(base, group), _types(base), _shapes(base), _arities(base)):
                yield from variants
            yield from _opsets(sample, runtime)


def _fits(sample: Sample, opset: int) -> bool:
    schema = sample.schema(opset)
    return sample.attributes.keys() <= schema.attributes.keys() and len(sample.inputs) <= schema.max_input


def _attributes(sample: Sample, group: list[Sample]) -> Iterator[Sample]:
    for name, declared in sample.schema().attributes.items():
        own, kind = sample.attributes.get(name), declared.type.name
        seen = [other.attributes[name] for other in group if name in other.attributes]
        values = list(_NUMBERS.get(kind, ()))
        if kind == "STRING":
            words = re.findall(r"[\"'`](\w+)[\"'`]|\b([A-Z_]{3,})\b", declared.description)
            values = [*seen[:12], *("".join(word).encode() for word in words[:8]), b"other"]
        elif kind.endswith("S"):
            ones = [1] * max(np.ndim(sample.inputs[0]) - 2, 1) if sample.inputs else [1]
            start = own or next(iter(seen), {"INTS": ones, "FLOATS": [0.5], "STRINGS": [b"Tanh"]}[kind])
            values = [start, start * 2, [*start, start[-1]], *filter(None, [start[1:]])]
            if kind == "INTS":
                values += [[first, *start[1:]] for first in (-1, 0, 2, 5)]
        for text, value in {repr(value): value for value in values if value != own}.items():
            yield sample.but(f"{name} = {text}", attributes={**sample.attributes, name: value})
        if own is not None:
            rest = {key: value for key, value in sample.attributes.items() if key != name}
            yield sample.but(f"no {name}", attributes=rest)


def _types(sample: Sample) -> Iterator[Sample]:
    first = next((array.dtype for array in sample.inputs if array is not None), None)
    for dtype in _TYPES if first is not None else ():
        with np.errstate(invalid="ignore", over="ignore"):
            inputs = (a.astype(dtype) if a is not None and a.dtype == first else a for a in sample.inputs)
            yield sample.but(dtype, inputs=tuple(inputs))


def _reshaped(shape: tuple[int, ...]) -> set[tuple[int, ...]]:
    ranks = {(), (1,), (2,), (1, 1), (1, *shape), (*shape, 1), (*shape, 2), shape[1:], shape[:-1]}
    for axis, size in enumerate(shape):
        ranks |= {(*shape[:axis], other, *shape[axis + 1 :]) for other in (1, size + 1)}
    return ranks - {shape}


def _shapes(sample: Sample) -> Iterator[Sample]:
    for index, array in enumerate(sample.inputs):
        for shape in sorted(_reshaped(array.shape)) if array is not None else ():
            inputs = (*sample.inputs[:index], np.resize(array, shape), *sample.inputs[index + 1 :])
            yield sample.but(f"input {index} is {list(shape)}", inputs=inputs)


def _arities(sample: Sample) -> Iterator[Sample]:
    for index in range(1, len(sample.inputs)):
        yield sample.but(
            f"no input {index}", inputs=(*sample.inputs[:index], None, *sample.inputs[index + 1 :])
        )
    most = min(sample.schema().max_output, 4)
    for count in range(1, most + 1) if most > 1 else ():
        for outputs in {(True,) * count, (True, *[False] * (count - 1)), (*[False] * (count - 1), True)}:
            yield sample.but(f"outputs {outputs}", outputs=outputs)


def _opsets(sample: Sample, runtime: Runtime) -> Iterator[Sample]:
    opsets = [opset for opset in range(7, runtime.max_opset + 1) if onnx.defs.has(sample.op_type, opset)]
    for opset in {
        onnx.defs.get_schema(sample.op_type, opset).since_version: opset for opset in opsets
    }.values():
        if _fits(sample, opset):
            yield sample.but(f"opset {opset}", opset=opset)
