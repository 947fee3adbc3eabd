"""RNN, GRU and LSTM, and the reversal that runs one backwards."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import all_of, at_least, at_most
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, Shape
from onnxlint.inference.ops._contents import whole_range
from onnxlint.inference.ops._parameters import positive_attribute, require_shape
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Trait

_KIND = "rnn-shape-mismatch"
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4, "DynamicQuantizeLSTM": 4}
_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


@operator("RNN", "GRU", "LSTM", traits=Trait.RECURRENT | Trait.LAYER)
def recurrent(op: Call) -> list[Shape]:
    return _recurrent(op, transposed_weights=False)


@operator("DynamicQuantizeLSTM", domain="com.microsoft")
def quantized_lstm(op: Call) -> list[Shape]:
    return _recurrent(op, transposed_weights=True)


def _recurrent(op: Call, *, transposed_weights: bool) -> list[Shape]:
    direction = op.attribute("direction", "forward")
    if direction not in _DIRECTIONS:
        op.fail(
            "invalid-attribute", "`direction` of {op} is `{direction}`", at_load=True, direction=direction
        )
    directions, gates = _DIRECTIONS[direction], _GATES[op.node.op_type]
    steps, batch, features = op.shape(0, rank=3)
    batch_first = bool(op.attribute("layout"))
    if batch_first:
        steps, batch = batch, steps
    if "hidden_size" in op.step.attributes:
        hidden: Dim = op.derived(positive_attribute(op, "hidden_size"))
    else:
        hidden = op.shape(2, rank=3, kind=_KIND)[1 if transposed_weights else 2]
    for index, what, width in ((1, "the input weight", features), (2, "the recurrence weight", hidden)):
        matrix = (width, gates * hidden) if transposed_weights else (gates * hidden, width)
        require_shape(op, index, (directions, *matrix), what, _KIND)
    state = (batch, directions, hidden) if batch_first else (directions, batch, hidden)
    require_shape(op, 3, (directions, 2 * gates * hidden), "the bias", _KIND)
    require_shape(op, 4, (batch,), "`sequence_lens`", _KIND)
    require_shape(op, 5, state, "the initial hidden state", _KIND)
    require_shape(op, 6, state, "the initial cell state", _KIND)
    require_shape(op, 7, (directions, 3 * hidden), "the peephole weight", _KIND)
    _require_lengths(op, 4, steps)
    return [(batch, steps, directions, hidden) if batch_first else (steps, *state), state, state]


@operator("ReverseSequence")
def reverse_sequence(op: Call) -> Shape:
    source = op.shape_of_rank_at_least(0, 2)
    batch, time = op.int_attribute("batch_axis", 1), op.int_attribute("time_axis", 0)
    if {batch, time} != {0, 1}:
        template = "the batch and time axes of {op} are {batch} and {time}, but must be 0 and 1"
        may_run = (
            batch != time and max(batch, time) < 2 and op.departs(Departure.REVERSE_SEQUENCE_READS_ONE_AXIS)
        )
        op.require(False, "invalid-attribute", template, advisory=may_run, batch=batch, time=time)
        return source
    require_shape(op, 1, (source[batch],), "`sequence_lens`")
    _require_lengths(op, 1, source[time])
    return source


def _require_lengths(op: Call, index: int, steps: Dim) -> None:
    """Require the sequence lengths in an input, where they are known, to fit the time axis."""
    if span := whole_range(op, op.input(index)):
        fits = all_of(at_least(span.lowest, 0), at_most(span.highest, steps))
        template = "{op} is given sequence lengths from {lowest} to {left} for {right} steps"
        op.require(fits, "invalid-argument", template, lowest=span.lowest, left=span.highest, right=steps)
