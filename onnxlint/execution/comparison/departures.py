"""Finds where one computation first departs from another. Tensors match by value, whatever their names."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnxlint.execution.comparison.differences import is_float, scale_of
from onnxlint.execution.comparison.signal import signal_of
from onnxlint.graph import Node, Source
from onnxlint.graph.tensors import Array

_SKETCHED_ELEMENTS = 1 << 14
_GLANCED_ELEMENTS = 64
_NEAREST = 3
_LARGEST = 1e8
# A mask's value lies below the first, with nothing between the two. It is replaced by the third.
_MASKING, _LOWEST_SCORE, _MASKED = -9e3, -1e3, -16


@dataclass(eq=False)
class Event:
    """One tensor that a computation gave."""

    key: Hashable
    """The same in two runs."""
    size: int
    sketch: Array | None
    """None for what is not a tensor of numbers."""
    parents: Sequence[Event] = ()
    is_float: bool = False
    from_input: bool = False
    from_floats: bool = False
    """Weights or float inputs have a hand in it, unlike a mask or a position."""
    reads_weight: bool = False
    node: Node | None = None
    source: Source | None = None
    snr: float = -math.inf
    """Against the closest tensor of the other side, in decibels."""
    agrees: bool = False

    @property
    def is_activation(self) -> bool:
        return self.is_float and self.from_input and self.from_floats

    @property
    def is_telling(self) -> bool:
        """Agreement on a mask or a fill says nothing about what came before."""
        return self.is_activation and self.sketch is not None and len(np.unique(self.sketch[:256])) > 2


@dataclass
class Trace:
    events: list[Event] = field(default_factory=list)
    """In the order of computing, the inputs first."""
    outputs: dict[str, Event] = field(default_factory=dict)
    module_ends: dict[str, int] = field(default_factory=dict)
    """For a PyTorch module, how many events there were when each submodule first returned."""


def event_for(key: Hashable, value: Any, parents: Sequence[Event], **more: Any) -> Event:
    is_numeric = isinstance(value, np.ndarray) and (value.dtype.kind in "biu" or is_float(value))
    event = Event(
        key, value.size if is_numeric else 0, _sketch(value) if is_numeric else None, parents, **more
    )
    event.is_float = is_numeric and is_float(value)
    event.from_input |= any(parent.from_input for parent in parents)
    event.from_floats |= event.reads_weight or any(parent.from_floats for parent in parents)
    return event


def match(left: Trace, right: Trace, relative: float, least_snr: float | None) -> None:
    """Marks the events of both sides that agree with one of the other: by `least_snr`, or else in each element."""
    by_size: dict[int, list[Event]] = {}
    for event in right.events:
        if event.sketch is not None and event.size:
            by_size.setdefault(event.size, []).append(event)
    glances = {size: np.stack([_glance(event) for event in events]) for size, events in by_size.items()}
    for event in (event for event in left.events if event.sketch is not None and event.size in by_size):
        glance = _glance(event)
        errors = np.linalg.norm(glances[event.size] - glance, axis=1)
        is_close = errors <= (0.3 if least_snr else 100 * relative) * np.linalg.norm(glance)
        # Of those that are far off, only the nearest few can set the ratio. All would make this quadratic.
        close = np.union1d(np.flatnonzero(is_close), np.argsort(errors)[:_NEAREST])
        for other in (by_size[event.size][index] for index in close):
            assert event.sketch is not None and other.sketch is not None
            # An offset that all elements share, as logits may, would hide the loss of all else.
            offset = other.sketch.mean() if least_snr and other.size > 1 else 0
            snr = signal_of(event.sketch - offset, other.sketch - offset).snr
            if least_snr is None:
                agrees = np.allclose(event.sketch, other.sketch, relative, relative * scale_of(other.sketch))
            else:
                agrees = snr >= least_snr
            for side in (event, other):
                side.snr, side.agrees = max(side.snr, snr), side.agrees or bool(agrees)


def unmatched(trace: Trace) -> set[Hashable]:
    """Of a run in which both sides agree: what the other side merely computes in another way."""
    return {event.key for event in trace.events if not event.agrees}


def first_departures(
    trace: Trace, outputs: Sequence[str], benign: Collection[Hashable] | None
) -> list[Event]:
    """The events behind these outputs that do not agree, though all before them do.

    One that has no counterpart, as a Conv that was fused with its norm, is excused by anything that agrees after it.
    `benign` are those that have none in a run that agrees; without such a run, only activations count.
    """
    excused: set[Event] = set()
    behind = {trace.outputs[name] for name in outputs if name in trace.outputs}
    for event in reversed(trace.events):
        if event in excused or (event.agrees and event.is_telling):
            excused.update(event.parents)
        if event in behind and not (event.agrees and event.is_telling):
            behind.update(event.parents)
    spoilt: set[Event] = set()
    found = []
    for event in trace.events:
        counts = (
            event.is_activation if benign is None else event.key not in benign and event.sketch is not None
        )
        # A lone constant is no result; what reads it departs.
        counts = counts and (
            event.from_input or (event.size > 1 and (event.node is None or bool(event.node.inputs)))
        )
        if any(parent in spoilt for parent in event.parents):
            spoilt.add(event)
        elif counts and event in behind and not event.agrees and event not in excused:
            spoilt.add(event)
            found.append(event)
    return found or [_first_with_its_values(trace.outputs[name]) for name in outputs if name in trace.outputs]


def _first_with_its_values(event: Event) -> Event:
    """For an output that is wrong, but happens to equal some other tensor of the other side."""
    while same := [
        p
        for p in event.parents
        if p.parents and p.sketch is not None and np.array_equal(p.sketch, np.asarray(event.sketch))
    ]:
        event = same[0]
    return event


def _sketch(value: Array) -> Array:
    """A large tensor is folded into sums with alternating signs, which keeps memory bounded and every element felt."""
    with np.errstate(all="ignore"):
        flat = value.astype(np.float32, copy=False).reshape(-1)
    if flat.size and not (flat.min() >= _MASKING and flat.max() <= _LARGEST):
        flat = _tamed(flat)
    if flat.size <= _SKETCHED_ELEMENTS:
        return np.array(flat)
    whole = flat.size - flat.size % _SKETCHED_ELEMENTS
    rows = flat[:whole].reshape(-1, _SKETCHED_ELEMENTS)
    sketch: Array = rows[::2].sum(0) - rows[1::2].sum(0)
    sketch[: flat.size - whole] += flat[whole:] * (-1) ** len(rows)
    return sketch


def _tamed(flat: Array) -> Array:
    flat = np.clip(np.nan_to_num(flat, nan=0), -_LARGEST, _LARGEST)
    is_masked = flat < _MASKING
    if not (flat[~is_masked] < _LOWEST_SCORE).any():
        # At its own size a mask would drown the scores beside it, which would then always agree.
        flat[is_masked] = _MASKED
    return np.asarray(flat)


def _glance(event: Event) -> Array:
    assert event.sketch is not None
    return event.sketch[:: max(1, event.sketch.size // _GLANCED_ELEMENTS) | 1].astype(np.float64)
