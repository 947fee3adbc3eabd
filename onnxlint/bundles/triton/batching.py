"""Whether row i of an output belongs to sample i alone, as a server that splits a batch takes for granted."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from onnxlint.contract import Contract, Witness
from onnxlint.dataflow.axes import normalised_axes
from onnxlint.dataflow.flow import DataFlow
from onnxlint.graph import dtypes
from onnxlint.inference.conditions import unequal
from onnxlint.inference.dims import Dim, Shape, depends_on_inputs_only, product, symbols_of
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.traits import Trait


class StrayRows(NamedTuple):
    rows: Dim
    witness: Witness | None
    """None where the data decides how many there are."""


class MixingKind(StrEnum):
    NORMALISES = "normalises across the batch"
    COMBINES = "combines the samples of the batch"
    PAIRS = "pairs each sample with every other"
    RECURS = "takes the batch for the steps of one sequence"
    PICKS = "picks some samples out of the batch"
    SCRAMBLES = "reshapes the values of one sample into the row of another"


class Mixing(NamedTuple):
    step: Step
    kind: MixingKind


def has_known_rows(flow: DataFlow, output: Facts) -> bool:
    """Whether its first axis follows from the inputs' sizes, or from how much a node finds in the data."""
    if not output.is_trusted or not output.shape:
        return output.is_trusted
    counted = {symbol for count in flow.inference.counts for symbol in symbols_of(count.size)}
    return depends_on_inputs_only(output.shape[0]) or not counted.isdisjoint(symbols_of(output.shape[0]))


def stray_rows(contract: Contract, batch: Dim, output: Facts) -> StrayRows | None:
    """The known first axis of an output, if at some size that works it is not the batch."""
    rows = output.shape[0] if output.shape else 1
    if not depends_on_inputs_only(rows):
        return StrayRows(rows, None)
    point = None if rows == batch else contract.find(unequal(rows, batch))
    return None if point is None else StrayRows(rows, contract.witness_at(point))


def mixings(flow: DataFlow, batch: Dim) -> Mapping[Facts, Mixing]:
    """For each tensor that other samples reach, the first node at which they do."""
    found = (Mixing(step, kind) for step in flow.running() if (kind := _mixing(flow, step, batch)))
    order = {mixing: -index for index, mixing in enumerate(found)}
    marks = {facts: mixing for mixing in order for facts in mixing.step.outputs}
    return flow.propagate(marks, _carried, order.__getitem__) if marks else {}


def _carried(step: Step, facts: Facts, mixing: Mixing) -> Mixing | None:
    # What the whole batch decides, such as whether any value overflowed, is a guard more often than a result.
    is_verdict = step.is_a(Trait.COMPARES) and step.output().static_size == 1
    return None if is_verdict else mixing


def _mixing(flow: DataFlow, step: Step, batch: Dim) -> MixingKind | None:
    output = step.output()
    if step.is_a(Trait.RESHAPES):
        return MixingKind.SCRAMBLES if _scrambles(flow, step, batch) else None
    samples = [
        facts
        for facts in step.value_inputs
        if facts.dtype in dtypes.FLOATS and _axes(facts, batch) and flow.depends_on_data(facts)
    ]
    if not samples or not output.is_trusted:
        return None
    axes = _axes(step.input(0), batch) if step.input(0) in samples else []
    if step.is_a(Trait.RECURRENT):
        return MixingKind.RECURS if axes == [1 if step.attributes.get("layout") else 0] else None
    if not set(axes).isdisjoint(_normalised(step)):
        return MixingKind.NORMALISES
    if step.is_a(Trait.REDUCES, Trait.PRODUCT) and _is_free_of(output.shape or (), batch):
        return MixingKind.COMBINES
    if axes and step.is_a(Trait.PICKS) and _is_free_of(output.shape or (), batch):
        return MixingKind.PICKS
    if axes and step.operator == "CumSum":
        given = step.input(1).values or ()
        is_along = any(isinstance(axis, int) and axis % len(output.shape or (0,)) in axes for axis in given)
        return MixingKind.COMBINES if is_along else None
    if step.is_a(Trait.PRODUCT) and len(samples) > 1 and len(_axes(output, batch)) > 1:
        return MixingKind.PAIRS
    return None


def _scrambles(flow: DataFlow, step: Step, batch: Dim) -> bool:
    """In row-major order, a reshape keeps the samples apart only if as many blocks precede the batch as before."""
    source = flow.source_of(step.output(), Trait.RESHAPES, Trait.COPIES, Trait.UNARY)
    before, after = _axes(source, batch), _axes(step.output(), batch)
    if len(before) != 1 or len(after) != 1 or not flow.depends_on_data(source):
        return False
    blocks = product((source.shape or ())[: before[0]]), product((step.output().shape or ())[: after[0]])
    return blocks[0] != blocks[1] and all(map(depends_on_inputs_only, blocks))


def _normalised(step: Step) -> range:
    if step.is_a(Trait.SOFTMAX):
        return normalised_axes(step)
    rank = len(step.input(0).shape or ())
    if step.operator == "BatchNormalization":
        return range(1 if step.attributes.get("training_mode") or any(step.node.outputs[3:]) else 0)
    axis = step.attributes.get("axis", -1)
    if not rank or not isinstance(axis, int):
        return range(0)
    if step.is_a("LayerNormalization", "RMSNormalization"):
        return range(axis % rank, rank)
    return range(axis % rank, axis % rank + 1) if step.operator == "LpNormalization" else range(0)


def _axes(facts: Facts, batch: Dim) -> list[int]:
    return [axis for axis, size in enumerate(facts.shape or ()) if size == batch] if facts.is_trusted else []


def _is_free_of(shape: Shape, batch: Dim) -> bool:
    return all(
        depends_on_inputs_only(size) and symbols_of(size).isdisjoint(symbols_of(batch)) for size in shape
    )
