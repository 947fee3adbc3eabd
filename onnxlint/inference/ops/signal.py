"""Fourier transforms, windows and mel filters."""

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import any_of, at_least, at_most, equal
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, Shape
from onnxlint.inference.ops._parameters import require_count
from onnxlint.inference.ops.elementwise import dtype_attribute
from onnxlint.inference.ops.generators import nonnegative
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Trait


@operator("HannWindow", "HammingWindow", "BlackmanWindow")
def window(op: Call) -> Shape:
    op.dtypes[0] = dtype_attribute(op, "output_datatype", "float32")
    _require_numbers(op, 0)
    return nonnegative(op, (op.scalar(0),))


@operator("MelWeightMatrix", traits=Trait.STEERED)
def mel_weight_matrix(op: Call) -> Shape:
    op.dtypes[0] = dtype_attribute(op, "output_datatype", "float32")
    _require_numbers(op, *range(5))
    return nonnegative(op, (op.scalar(1) // 2 + 1, op.scalar(0)))


@operator("DFT")
def dft(op: Call) -> Shape:
    source = op.shape_of_rank_at_least(0, 2)
    if len(source) == 2 and op.departs(Departure.DFT_OF_REAL_MATRIX):
        raise Unknown
    _require_components(op, source[-1])
    one_sided, inverse = op.attribute("onesided"), op.attribute("inverse")
    components = 1 if one_sided and inverse else 2
    if components == 1:
        template = "the last axis of {op}'s input is {left}, but a one-sided inverse needs {right}"
        op.equal(source[-1], 2, "shape-mismatch", template)
    given = op.scalar(2) if op.has(2) else op.int_attribute("axis", 1 if op.opset < 20 else -2)
    if not isinstance(given, int):
        return *(op.data_size() if op.has(1) or one_sided else dim for dim in source[:-1]), components
    axis = op.axis(given, len(source))
    if axis == len(source) - 1:
        raise Unknown
    length = op.scalar(1) if op.has(1) else 2 * (source[axis] - 1) if components == 1 else source[axis]
    if op.has(1):
        op.require(at_least(length, 1), "invalid-argument", "the length of {op} is {size}", size=length)
    size = length // 2 + 1 if one_sided and not inverse else length
    return *source[:axis], op.resized(source[axis], size, length), *source[axis + 1 : -1], components


@operator("STFT")
def stft(op: Call) -> Shape:
    signal = op.input(0).shape
    is_real = signal is not None and len(signal) == 2 and op.departs(Departure.DFT_OF_REAL_MATRIX)
    batch, samples, components = (*op.shape(0), 1) if is_real else op.shape(0, rank=3)
    _require_components(op, components)
    _require_numbers(op, 1, 3)
    step, frame = op.scalar(1), op.scalar(3) if op.has(3) else samples
    if op.has(2):
        width = op.shape_of_rank_at_least(2, 1)[0]
        template = "the window of {op} has {left} entries for frames of {right}"
        frame = op.equal(width, frame, "parameter-shape-mismatch", template) if op.has(3) else width
    op.require(at_least(step, 1), "invalid-argument", "the frame step of {op} is {size}", size=step)
    template = "a frame of {left} samples does not fit the signal of {op}, which has {right}"
    op.require(at_most(frame, samples), "shape-mismatch", template, left=frame, right=samples)
    bins = frame // 2 + 1 if op.int_attribute("onesided", 1) else frame
    return batch, op.resized(samples, (samples - frame) // step + 1), op.derived(bins, frame), 2


def _require_numbers(op: Call, *indices: int) -> None:
    for index in indices:
        require_count(op, index, 1, f"input {index}", "invalid-argument")


def _require_components(op: Call, size: Dim) -> None:
    template = "the last axis of {op}'s input is {left}, but must be 1 (real) or 2 (complex)"
    op.require(any_of(equal(size, 1), equal(size, 2)), "shape-mismatch", template, left=size, right=2)
