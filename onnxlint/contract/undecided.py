"""Finds the nodes whose needs inference left open: it lost a size or a rank, or the data decides."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from onnxlint import limits
from onnxlint.dataflow.flow import DataFlow
from onnxlint.graph import ValueKind, dtypes
from onnxlint.inference import Inference
from onnxlint.inference.conditions import Condition
from onnxlint.inference.dims import Symbol, SymbolKind
from onnxlint.inference.facts import FAILED, DoubtKind, Facts, Scaled, Step
from onnxlint.inference.requirements import Requirement
from onnxlint.inference.traits import Trait


class Undecided(NamedTuple):
    step: Step
    cause: Step
    """Where the size or the rank was lost."""
    axes: frozenset[str]
    """The dynamic axes that may have a hand in it."""
    by_data: bool = False


def undecided_in(inference: Inference) -> list[Undecided]:
    """What an unknown operator hides is left out, since its gap is listed already."""
    stated = [(item.step, item.guarded) for item in inference.requirements if not item.advisory]
    # The contract cannot infer again at the sizes that these leave out, as it does for other assumptions.
    assumed = [(item.step, item.condition) for item in inference.assumptions]
    vague = [
        (step, names)
        for step, condition in (*stated, *assumed)
        if (names := [s.text for s in _foreign_in(condition)])
    ]
    blind = [
        facts
        for step in inference.steps
        for facts in step.outputs
        if facts.shape is None and _lost_rank(facts)
    ]
    if not vague and not blind:
        return []
    sizes = _Sizes(inference)
    found: dict[object, Undecided] = {}
    for vague_step, names in vague:
        if vague_step.runs and _is_clear(vague_step) and all(name in sizes.lost for name in names):
            found.setdefault(vague_step.node, sizes.hidden_by(names, vague_step))
    for facts in blind:
        readers = (s for s in inference.consumers(facts) if s.runs and not s.is_a(Trait.READS_ONLY_SHAPE))
        step = facts.step
        assert step is not None
        unchecked = next(readers, step if step.runs and step in inference.ledger.cut_short else None)
        if unchecked is not None:
            found.setdefault(unchecked.node, sizes.without_rank(step, unchecked))
    return list(found.values())


def left_to_the_data(inference: Inference) -> list[Requirement]:
    """The requirements that some data meets and other data breaks, whatever the input sizes are."""
    sizes, switches = _Sizes(inference), inference.ledger.switches

    def is_left(item: Requirement) -> bool:
        # The contract has a line for what an input may hold as an index.
        is_lookup = item.kind == "index-out-of-range"
        return any(
            s.text not in sizes.lost
            and s not in switches
            and (inference.symbol_sources.get(s.text) or not is_lookup)
            for s in _foreign_in(item.guarded)
        )

    sure = (item for item in inference.requirements if not item.advisory and _is_clear(item.step))
    return [item for item in sure if item.step.runs and is_left(item)]


class _Sizes:
    """Tells the sizes that follow from the input sizes, in a way that was lost, from those that the data sets."""

    def __init__(self, inference: Inference) -> None:
        self._flow, self._sources = DataFlow(inference), inference.symbol_sources
        self.lost: dict[str, frozenset[str]] = {}
        """The axes behind each lost size."""
        searched = {str(count.size): [count.searched] for count in inference.counts}
        for name, step in inference.symbol_sources.items():
            if step is None or not _is_clear(step):
                continue
            held = any(name == str(value) for facts in step.outputs for value in facts.values or ())
            is_read = any(
                map(self._flow.depends_on_data, searched.get(name, step.value_inputs if held else ()))
            )
            if not is_read and not self._is_steered_by_data(step):
                self.lost[name] = self.axes_at(step)

    def hidden_by(self, names: list[str], step: Step) -> Undecided:
        axes = self.axes_at(step).union(*(self.lost[name] for name in names))
        return Undecided(step, self._sources[min(names)] or step, axes)

    def without_rank(self, cause: Step, step: Step) -> Undecided:
        if self._is_steered_by_data(cause):
            return Undecided(step, cause, frozenset(), by_data=True)
        lost = [s.text for s in _symbols_in(cause.all_inputs) if s.text in self.lost]
        return (
            self.hidden_by(lost, step)
            if lost and step is cause
            else Undecided(step, cause, self.axes_at(cause))
        )

    def _is_steered_by_data(self, step: Step) -> bool:
        inputs = [facts for facts in step.inputs if facts is not None]
        if any(s.kind != SymbolKind.INPUT and s.text not in self.lost for s in _symbols_in(inputs)):
            return True
        steering = inputs[:2] if step.node.subgraphs else inputs if step.is_a("Range") else inputs[1:]
        return any(_could_steer(facts) and self._flow.depends_on_data(facts) for facts in steering) or any(
            facts.dtype == "string" or step.is_a("ImageDecoder") for facts in inputs
        )

    def axes_at(self, step: Step) -> frozenset[str]:
        symbols = _symbols_in(step.all_inputs)
        own = (self.lost.get(s.text, ()) if s.kind != SymbolKind.INPUT else (s.text,) for s in symbols)
        return frozenset[str]().union(*own)


def _foreign_in(condition: Condition) -> list[Symbol]:
    return [s for s in getattr(condition, "symbols", ()) if s.kind != SymbolKind.INPUT]


def _could_steer(facts: Facts) -> bool:
    size = facts.static_size
    return facts.dtype not in dtypes.FLOATS or (size is not None and size <= limits.FOLDED_ELEMENTS)


def _symbols_in(tensors: Iterable[Facts]) -> Iterator[Symbol]:
    for facts in tensors:
        for value in (*(facts.shape or ()), *(facts.values or ()), facts.length):
            yield from getattr(value.size if isinstance(value, Scaled) else value, "symbols", ())


def _is_clear(step: Step) -> bool:
    """Whether nothing that is reported elsewhere casts doubt on it. Its own failure may rest on what was lost."""
    doubts = [doubt for facts in step.inputs if facts for doubt in facts.doubts]
    doubts += [doubt for facts in step.outputs for doubt in facts.doubts if doubt != FAILED]
    return all(doubt.kind == DoubtKind.ASSUMED for doubt in doubts)


def _lost_rank(facts: Facts) -> bool:
    """Whether this is where the rank was lost."""
    step = facts.step
    if step is None or facts.kind != ValueKind.TENSOR or FAILED in facts.doubts or not _is_clear(step):
        return False
    return all(
        item is None or item.shape is not None or item.kind != ValueKind.TENSOR for item in step.inputs
    )
