from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, Rule, Severity, counted, quoted

from .._stored_tensors import Stored, stored_tensors

_DEFAULT_THRESHOLD = 1024
# Scales of Resize and the like. Longer vectors that steer a node hold int64.
_FEW = 8


class ExternalShapeTensor(Rule):
    """A tensor that sets a node's output shape lies in external data, where onnxruntime cannot read it in time.

    The runtime infers shapes before it opens any data file, and fails with "Cannot parse data from external
    tensors" at the target of a Reshape, the bounds of a Slice, axes, pads or scales. `size_threshold=0` moves all of
    these out, and the default of 1,024 bytes moves out the sizes of a Split into many pieces.

    A node that reads such a tensor only when it runs is left alone. A node that needs it only once the optimizer has
    removed an Identity, folded its other inputs or inlined a function fails too, and is not found.
    """

    name = "external-shape-tensor"
    category = "files"
    severity = Severity.ERROR
    per_scenario = False

    def check(self, context: Context) -> Iterator[Finding]:
        vectors = {stored.name: stored for stored in context.shared(stored_tensors) if _could_steer(stored)}
        readers = (node for node in context.model.nodes if not vectors.keys().isdisjoint(node.inputs))
        unread = [
            (node, name)
            for node in (readers if vectors else ())
            for name in dict.fromkeys(node.inputs)
            if name in vectors and context.loader.cannot_read(node, name)
        ]
        if not unread:
            return
        (node, name), names = unread[0], list(dict.fromkeys(name for _, name in unread))
        # onnx measures a tensor with the overhead of a Python object.
        threshold = max(_DEFAULT_THRESHOLD, *(2 * vectors[item].tensor.nbytes for item in names))
        yield self.finding(
            f"{node.op_type} needs `{name}` while the model loads, but it is stored as external data",
            node,
            key="",
            notes=[
                f"this affects at least {counted(len(names), 'tensor')}: {quoted(names)}",
                'onnxruntime says "Cannot parse data from external tensors"',
            ],
            help=f"load the model with `onnx.load`, and save it again with `size_threshold={threshold}`",
        )


def _could_steer(stored: Stored) -> bool:
    tensor = stored.tensor
    is_vector = tensor.location is not None and len(tensor.shape) <= 1
    return is_vector and (tensor.dtype == "int64" or tensor.size <= _FEW) and not tensor.problem
