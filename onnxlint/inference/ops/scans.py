"""Scan."""

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import at_least
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim
from onnxlint.inference.facts import Facts
from onnxlint.inference.ops._bodies import require_declared_types, stacked
from onnxlint.inference.ops.branches import subgraph
from onnxlint.inference.registry import operator


@operator("Scan", since=9)
def scan(op: Call) -> list[Facts]:
    scanned = op.int_attribute("num_scan_inputs")
    carried = len(op.inputs) - scanned
    if scanned < 1 or not 0 <= carried <= len(op.node.outputs):
        op.fail("invalid-attribute", "`num_scan_inputs` of {op} is {count}", at_load=True, count=scanned)
    body = subgraph(op, "body", len(op.inputs), len(op.node.outputs))
    initial = [op.input(index) for index in range(carried)]
    slices, trips = _slices(op, carried, _axes(op, "scan_input_axes", scanned))
    require_declared_types(op, body, [*initial, *slices], offset=0, ranks=True)
    if op.departs(Departure.SCAN_NEEDS_AN_ITERATION):
        op.require(at_least(trips, 1), "empty-input", "onnxruntime cannot {op} an empty sequence")

    # The state of a Scan keeps its shape, so only its contents have to be forgotten.
    state = [facts.copy(values=None, ranges=None, stored=None) for facts in initial]
    results = op.run(body, [*state, *slices])
    for index, (before, after) in enumerate(zip(state, results, strict=False)):
        _require_same_state(op, index, before, after)
    axes = _axes(op, "scan_output_axes", len(results) - carried)
    return [
        *state,
        *(stacked(op, facts, axis, trips) for facts, axis in zip(results[carried:], axes, strict=True)),
    ]


@operator("Scan", since=8)
def batched_scan(op: Call) -> list[Facts]:
    """At opset 8 every input and output has a batch axis first."""
    carried = len(op.inputs) - 1 - op.int_attribute("num_scan_inputs")
    if not 0 <= carried < len(op.inputs) - 1:
        raise Unknown
    body = subgraph(op, "body", len(op.inputs) - 1, len(op.node.outputs))
    batch, steps = op.shape_of_rank_at_least(1 + carried, 2)[:2]
    inputs = [
        Facts(op.shape(index)[1 if index <= carried else 2 :], op.input(index).dtype)
        for index in range(1, len(op.inputs))
    ]
    require_declared_types(op, body, inputs, offset=0, ranks=True)
    results = [
        stacked(op, facts, 0, steps) if i >= carried else facts
        for i, facts in enumerate(op.run(body, inputs))
    ]
    return [stacked(op, facts, 0, batch) for facts in results]


def _axes(op: Call, name: str, count: int) -> tuple[int, ...]:
    axes = op.ints_attribute(name, (0,) * count)
    if len(axes) != count:
        template = "`{name}` of {op} has {found} entries for {count} tensors"
        op.fail("invalid-attribute", template, at_load=True, name=name, found=len(axes), count=count)
    return axes


def _slices(op: Call, first: int, axes: tuple[int, ...]) -> tuple[list[Facts], Dim]:
    slices = []
    trips: Dim | None = None
    for index, axis in enumerate(axes, start=first):
        sequence = op.input(index)
        piece = sequence.copy(shape=None, values=None, ranges=None, stored=None)
        if sequence.shape is not None:
            axis = op.axis(axis, len(sequence.shape))
            piece.shape = sequence.shape[:axis] + sequence.shape[axis + 1 :]
            length = sequence.shape[axis]
            template = "{op} walks sequences of different lengths: {left} and {right}"
            trips = (
                length
                if trips is None
                else op.equal(trips, length, "scan-length-mismatch", template, index=index)
            )
        slices.append(piece)
    return slices, op.unknown_size() if trips is None else trips


def _require_same_state(op: Call, index: int, before: Facts, after: Facts) -> None:
    if before.shape is None or after.shape is None:
        return
    template = "state {index} of {op} enters the body as {before} and leaves it as {after}"
    operands = {"index": index, "before": before.shape, "after": after.shape}
    if len(before.shape) != len(after.shape):
        op.fail("scan-state-mismatch", template, at_load=False, **operands)
    for left, right in zip(before.shape, after.shape, strict=True):
        op.equal(left, right, "scan-state-mismatch", template, **operands)
