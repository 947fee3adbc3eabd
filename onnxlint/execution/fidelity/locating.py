"""Names the first node, and for PyTorch the first module, whose input agrees and whose output does not."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

from onnxlint.dataflow.flow import DataFlow
from onnxlint.execution.comparison.departures import Event, Trace, first_departures, match, unmatched
from onnxlint.execution.comparison.onnx_traces import trace_of
from onnxlint.execution.fidelity.duel import Duel
from onnxlint.execution.inputs.exploration import Case
from onnxlint.execution.session import Run
from onnxlint.graph import Node, Source
from onnxlint.inference.traits import Trait

# A departure is smaller where it begins than where it is noticed.
_STRICTER = 5
_STRICTER_DECIBELS = 7


class Location(NamedTuple):
    node: Node | None = None
    source: Source | None = None
    reads_weight: bool = False
    layers: tuple[tuple[str, float], ...] = ()


def locate(duel: Duel, case: Case, outputs: list[str], agreeing: Case | None) -> Location:
    """A case that agrees shows which tensors have no counterpart in any case."""
    traces = _matched(duel, case, outputs)
    if traces is None:
        return Location(_maker_of(duel, outputs[0]))
    sound = _matched(duel, agreeing, outputs) if agreeing is not None else None
    benign: list[set[Hashable] | None] = [unmatched(trace) for trace in sound] if sound else [None, None]
    ours, theirs = (
        first_departures(trace, outputs, keys) for trace, keys in zip(traces, benign, strict=True)
    )
    own = _likeliest(ours)
    blamed = _likeliest(theirs) if duel.reference.inference is None else None
    own = _start_of(own) if own and blamed is None else own
    source = own.source if own else None
    if blamed is not None and not _adds_operations(own, blamed, traces[1]):
        blamed = _table_behind(blamed) or blamed
        source = blamed.source
        own = next((event for event in ours if _is_within(event, blamed)), None) or _nearest(
            traces[0], blamed, own
        )
    layers = tuple(
        (event.node.label, event.snr)
        for event in traces[0].events
        if event.node and (event is own or (event.is_telling and event.snr > -math.inf))
    )
    reads_weight = (first := blamed or own) is not None and first.reads_weight
    node = own.node if own else _maker_of(duel, outputs[0])
    return Location(node, source, reads_weight, layers if duel.standard.floors else ())


def _maker_of(duel: Duel, output: str) -> Node | None:
    """The last node that computes an output, and does not merely hand it on."""
    inference = duel.session.analysis.inference
    facts = inference.main.facts.get(output)
    step = facts and DataFlow(inference).source_of(facts, Trait.COPIES, "Cast", "ai.onnx.ml.ZipMap").step
    return (
        step.node if step and step.scope is inference.main else duel.session.model.graph.producers.get(output)
    )


def _matched(duel: Duel, case: Case, outputs: list[str]) -> tuple[Trace, Trace] | None:
    theirs = duel.reference.trace(case.inputs)
    if theirs is None:
        return None
    ours = trace_of(duel.session, Run(case.trial, duel.provider, duel.own_inputs(case), {}), outputs)
    floors = duel.standard.floors
    match(
        ours, theirs, duel.standard.tolerance.relative / _STRICTER, floors and floors.snr + _STRICTER_DECIBELS
    )
    return ours, theirs


def _likeliest(departures: list[Event]) -> Event | None:
    """An operation without weights may lack a counterpart merely because the other side spells it otherwise."""
    return min(departures, key=lambda event: not (event.is_activation and event.reads_weight), default=None)


def _start_of(event: Event) -> Event:
    """Of a run of nodes that the reference spells otherwise, only the first is known to have inputs that agree."""
    while unknown := [
        parent for parent in event.parents if parent.is_activation and not parent.agrees and parent.node
    ]:
        event = unknown[0]
    return event


def _table_behind(event: Event) -> Event | None:
    """What another module made of its weights alone, as position embeddings are, if that has no counterpart."""
    module = event.source and event.source.module
    while not event.reads_weight:
        unmatched_tables = (p for p in event.parents if p.from_floats and not p.from_input and not p.agrees)
        if (earlier := next(unmatched_tables, None)) is None:
            return None
        event = earlier
    return event if event.source and event.source.module != module else None


def _adds_operations(own: Event | None, blamed: Event, trace: Trace) -> bool:
    """Whether the model departs within a module that had returned before the reference shows any departure."""
    module = own.source.module if own and own.source else None
    return module is not None and trace.module_ends.get(module, math.inf) <= trace.events.index(blamed)


def _is_within(event: Event, blamed: Event) -> bool:
    return (
        event.source is not None
        and blamed.source is not None
        and (event.source.module or "") == blamed.source.module
    )


def _nearest(trace: Trace, blamed: Event, otherwise: Event | None) -> Event | None:
    within = [
        event
        for event in trace.events
        if event.node
        and (event.is_activation if blamed.from_input else event.from_floats)
        and _is_within(event, blamed)
    ]
    return next((event for event in within if not event.agrees), None) or otherwise
