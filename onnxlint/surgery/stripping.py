"""Takes out of a model what a bug report does not need: learned weights, metadata, spare declarations."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from onnx import helper, numpy_helper
from onnx.onnx_ml_pb2 import GraphProto, SparseTensorProto, TensorProto, ValueInfoProto

from onnxlint import limits
from onnxlint.graph import Tensor, dtypes, narrow_types
from onnxlint.graph.protos import Body, bodies_of, nested_in, tensors_of
from onnxlint.graph.strings import decoded
from onnxlint.surgery.draft import Draft, remove_where
from onnxlint.surgery.edits import Edit, apply_edits
from onnxlint.surgery.stored import span_of

_MOST_ODD_VALUES = 16
_MOST_SCALES = 5


class Weight(NamedTuple):
    """An initializer or a Constant node."""

    graph: int
    """Its graph's position in `Model.graphs`."""
    name: str
    tensor: Tensor


def is_weight(tensor: Tensor) -> bool:
    """Whether it is too large to be a mere shape, list of axes, scalar or set of scales."""
    return tensor.size > (_MOST_SCALES if tensor.dtype in dtypes.FLOATS else limits.FOLDED_ELEMENTS)


def weights_of(draft: Draft) -> list[Weight]:
    """The largest first."""
    weights = [
        Weight(position, name, Tensor(proto, draft.storage))
        for position, body in enumerate(bodies_of(draft.proto))
        for name, proto in _stored_in(body)
    ]
    large = [weight for weight in weights if is_weight(weight.tensor)]
    return sorted(large, key=lambda weight: -weight.tensor.nbytes)


def turn_into_inputs(draft: Draft, weights: Collection[Weight]) -> bool:
    """Replace weights with inputs of their type and shape. Nothing inside a function can see an input."""
    bodies, main = bodies_of(draft.proto), draft.proto.graph
    reach = len(list(nested_in(main)))
    names = {weight.name for weight in weights}
    if len(names) < len(weights) or any(w.graph >= reach or w.tensor.dtype is None for w in weights):
        return False
    for position in {weight.graph for weight in weights}:
        _remove(bodies[position], {weight.name for weight in weights if weight.graph == position})
    remove_where(main.input, lambda info: decoded(info.name) in names)
    for _, name, tensor in weights:
        main.input.append(helper.make_tensor_value_info(name, dtypes.CODES[tensor.dtype or ""], tensor.shape))
    return True


def blank_out(draft: Draft, weights: Collection[Weight]) -> bool:
    """Replace weights with sparse ones that are zero but for one 1, or a few of their non-finite values."""
    if any(weight.tensor.problem or weight.tensor.dtype == "string" for weight in weights):
        return False
    bodies = bodies_of(draft.proto)
    for position, name, tensor in weights:
        body, sparse = bodies[position], _blank(name, tensor)
        holder = next((n for n in body.node if n.op_type == "Constant" and name in n.output), None)
        if holder is not None:
            holder.ClearField("attribute")
            holder.attribute.append(helper.make_attribute("sparse_value", sparse))
        elif isinstance(body, GraphProto):
            _remove(body, {name})
            body.sparse_initializer.append(sparse)
    return True


def crop(draft: Draft, size: int, smaller: int) -> bool:
    """Cut every axis of one size short, in the weights and in all that is declared."""
    bodies = bodies_of(draft.proto)
    for proto in (proto for body in bodies for _, proto in _stored_in(body) if size in proto.dims):
        span, bits = span_of(proto, draft.storage), dtypes.bits(dtypes.NAMES.get(proto.data_type, ""))
        if span is None or not span.length or bits is None or bits % 8:
            return False
        if isinstance(span.source, bytes):
            data = np.frombuffer(span.source, np.uint8, span.length, span.offset)
        else:
            data = np.memmap(span.source, np.uint8, "r", span.offset, span.length)
        shape = [smaller if dim == size else dim for dim in proto.dims]
        proto.raw_data = data.reshape(*proto.dims, bits // 8)[tuple(map(slice, shape))].tobytes()
        proto.dims[:] = shape
        proto.ClearField("external_data")
        proto.ClearField("data_location")
    for dim in (dim for info in _declarations(bodies) for dim in info.type.tensor_type.shape.dim):
        if dim.dim_value == size:
            dim.dim_value = smaller
    return True


def strip_metadata(draft: Draft) -> bool:
    """Metadata and doc strings, in which exporters record paths and lines of the source code."""
    bodies = bodies_of(draft.proto)
    holders = [draft.proto, *bodies, *tensors_of(draft.proto), *(node for b in bodies for node in b.node)]
    for item in (*holders, *_declarations(bodies)):
        item.ClearField("doc_string")
        item.ClearField("metadata_props")
    return True


def strip_annotations(draft: Draft) -> bool:
    for body in bodies_of(draft.proto):
        body.ClearField("value_info")
    return True


def strip_functions(draft: Draft) -> bool:
    """The functions that nothing calls."""
    return apply_edits(draft, draft.view(), [Edit("remove-unused-functions", {})])[0]


def strip_opsets(draft: Draft) -> bool:
    """The imports of domains that no node is from."""
    view = draft.view()
    return apply_edits(draft, view, [Edit("remove-unused-opsets", {"domains": set(view.opsets) - {""}})])[0]


def _declarations(bodies: Iterable[Body]) -> Iterator[ValueInfoProto]:
    for body in bodies:
        yield from body.value_info
        yield from (*body.input, *body.output) if isinstance(body, GraphProto) else ()


def _stored_in(body: Body) -> Iterator[tuple[str, TensorProto]]:
    if isinstance(body, GraphProto):
        yield from ((decoded(tensor.name), tensor) for tensor in body.initializer)
    for node in body.node:
        if node.op_type == "Constant" and node.output and node.attribute and node.attribute[0].HasField("t"):
            yield decoded(node.output[0]), node.attribute[0].t


def _remove(body: Body, names: set[str]) -> None:
    remove_where(
        body.node, lambda n: n.op_type == "Constant" and not names.isdisjoint(map(decoded, n.output))
    )
    remove_where(body.value_info, lambda info: decoded(info.name) in names)
    if isinstance(body, GraphProto):
        remove_where(body.initializer, lambda tensor: decoded(tensor.name) in names)


def _blank(name: str, tensor: Tensor) -> SparseTensorProto:
    odd: dict[int, float] = {}
    start = 0
    for chunk in tensor.chunks() if tensor.dtype in dtypes.FLOATS else ():
        for index in np.flatnonzero(~np.isfinite(chunk))[: _MOST_ODD_VALUES - len(odd)]:
            odd[start + int(index)] = float(chunk[index])
        start += len(chunk)
    odd = odd or {0: 1}
    data = narrow_types.to_raw_data(np.array(list(odd.values())), tensor.dtype or "")
    values = TensorProto(
        name=name, data_type=dtypes.CODES[tensor.dtype or ""], dims=[len(odd)], raw_data=data
    )
    return helper.make_sparse_tensor(
        values, numpy_helper.from_array(np.array(list(odd), np.int64)), tensor.shape
    )
