"""Chooses the input sizes, and the values of the switches, at which a model is run."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from onnxlint import limits
from onnxlint.contract import Analysis
from onnxlint.errors import UsageError
from onnxlint.execution.inputs.arrays import numpy_type, type_name
from onnxlint.graph import dtypes
from onnxlint.inference import Inference, Scenario
from onnxlint.inference.facts import Facts
from onnxlint.inference.inputs import Axis, fixed_at
from onnxlint.text import format_bytes, format_shape

Shapes = Mapping[str, tuple[int, ...]]

_FULLY_COMBINED_SWITCHES = 2
_STEERING_ELEMENTS = 8
# For each run, the size that a batch, a side of an image and any other axis would like to have.
_WANTED = {"typical": (2, 64, 16), "odd": (3, 37, 11), "smallest": (0, 0, 0)}


@dataclass(frozen=True, eq=False)
class Trial:
    """One run to make."""

    label: str
    """typical, odd, smallest, largest; or given, where the model and the user leave no choice."""
    shapes: Shapes
    switches: Mapping[str, bool]
    """The boolean inputs that were set to go down one side."""
    supplied: Mapping[str, Any]
    """The inputs that the user gave."""
    analysis: Analysis
    is_valid: bool = True
    """False where the contract knows of no sizes that work."""
    shortfall: str | None = None
    """Why it stays below the top of a named range."""

    @cached_property
    def inference(self) -> Inference:
        """The facts at these very sizes."""
        if not self.analysis.inference.inputs.axes and self.shapes == self.analysis.inference.inputs.shapes:
            return self.analysis.inference
        return self.analysis.under(Scenario(self.shapes, values=self.analysis.scenario.values)).inference


def supplied_inputs(analysis: Analysis, feed: Mapping[str, Any]) -> dict[str, Any]:
    """The feed, and the scenario's values as arrays of their inputs' types."""
    inputs = analysis.inference.inputs
    supplied = {
        name: value.astype(numpy_type(inputs.infos[name].dtype or type_name(value)))
        for name, value in inputs.values.items()
    }
    for name, value in feed.items():
        if name in supplied and not np.array_equal(value, supplied[name]):
            raise UsageError(f"feed: `{name}` contradicts the value that is also given for it")
        given = analysis.scenario.shapes.get(name)
        if given is not None and isinstance(value, np.ndarray) and tuple(given) != value.shape:
            shapes = f"{format_shape(value.shape)}, but the shape given for it is {format_shape(given)}"
            raise UsageError(f"feed: `{name}` is {shapes}")
    return {**supplied, **feed}


def plan(analysis: Analysis, feed: Mapping[str, Any]) -> list[Trial]:
    supplied = supplied_inputs(analysis, feed)
    fed = _narrowed_to(analysis, feed)
    sides = [(switches, _switched(fed, switches)) for switches in _switch_settings(fed.inference.switches)]
    if fed.inference.inputs.user_named_sizes:
        # Sizes need to suit only one branch; one that no size suits is run all the same.
        sides = [
            side for side in sides if not side[1].always_fails or side[1].unrestricted.always_fails
        ] or sides
    return [trial for switches, side in sides for trial in _trials(side, switches, supplied)]


def _narrowed_to(analysis: Analysis, feed: Mapping[str, Any]) -> Analysis:
    arrays = {name: value for name, value in feed.items() if isinstance(value, np.ndarray)}
    if not arrays:
        return analysis
    steering = {
        name: array
        for name, array in arrays.items()
        if array.size <= _STEERING_ELEMENTS and type_name(array) in {"bool", *dtypes.INTEGERS}
    }
    scenario = analysis.scenario
    shapes = {**scenario.shapes, **{name: array.shape for name, array in arrays.items()}}
    try:
        return analysis.under(replace(scenario, shapes=shapes, values={**scenario.values, **steering}))
    except UsageError as error:
        raise UsageError(f"feed: {error}") from error


def _switch_settings(switches: tuple[str, ...]) -> list[dict[str, bool]]:
    if len(switches) > _FULLY_COMBINED_SWITCHES:
        return [dict.fromkeys(switches, value) for value in (False, True)]
    settings = itertools.product((False, True), repeat=len(switches))
    return [dict(zip(switches, values, strict=True)) for values in settings]


def _switched(analysis: Analysis, switches: Mapping[str, bool]) -> Analysis:
    if not switches:
        return analysis
    scenario = analysis.scenario
    return analysis.under(replace(scenario, values={**scenario.values, **switches}))


def _trials(analysis: Analysis, switches: Mapping[str, bool], supplied: Mapping[str, Any]) -> Iterator[Trial]:
    contract = analysis.contract
    seen: list[Shapes] = []
    for label in _WANTED if not analysis.always_fails else ():
        shapes = contract.valid_shapes(_wanted(analysis, label))
        if shapes is not None and shapes not in seen:
            seen.append(shapes)
            yield Trial(label if contract.axes else "given", shapes, switches, supplied, analysis)
    for axis in contract.axes.values() if seen else ():
        top = _largest(analysis, axis, Trial("largest", {}, switches, supplied, analysis))
        if top is not None and (top.shapes not in seen or top.shortfall):
            seen.append(top.shapes)
            yield top
    if not seen:
        shapes = contract.shapes_at(contract.nearest_asked(_wanted(analysis, "typical")))
        yield Trial("typical" if contract.axes else "given", shapes, switches, supplied, analysis, False)


def _largest(analysis: Analysis, axis: Axis, blank: Trial) -> Trial | None:
    """One axis as near the top of its named range as memory allows; the batch and other named ones are small."""
    others = _wanted(analysis, "typical") | {
        a.name: a.lowest for a in analysis.contract.axes.values() if a.named_by_user or a.is_batch
    }
    size = axis.highest or 0
    while size > axis.lowest:
        shapes = _shapes_up_to(analysis, axis, others | {axis.name: size})
        if shapes is None:
            return None
        trial = replace(blank, shapes=shapes)
        if bytes_at_once(trial.inference) <= limits.RUN_BYTES:
            reached, sizes = axis.size_in(shapes), analysis.contract.sizes(axis.name)
            if size != axis.highest:
                why = f"its tensors would take more than {format_bytes(limits.RUN_BYTES)} at once"
            elif reached <= sizes.tried[-1] < size and not sizes.is_bounded:
                why = "no sizes were found for the other axes beyond that"
            else:
                return trial
            shortfall = f"`{axis.name}` was run up to {reached:,} of {axis.highest:,}: {why}"
            return replace(trial, shortfall=shortfall)
        size //= 2
    return None


def _shapes_up_to(analysis: Analysis, axis: Axis, wanted: Mapping[str, int]) -> Shapes | None:
    """The contract tries only as many sizes as show a pattern, so one beyond them gets a contract of its own."""
    shapes = analysis.contract.shapes_despite_positions(wanted)
    sizes, size = analysis.contract.sizes(axis.name), wanted[axis.name]
    if shapes is None or axis.size_in(shapes) >= size:
        return shapes
    size -= (size - axis.size_in(shapes)) % (sizes.pattern.modulus if sizes.pattern else 1)
    try:
        far = analysis.under(fixed_at(analysis.scenario, analysis.contract.axes, {axis.name: size}))
        rest = {name: wanted[name] for name in far.contract.axes if name in wanted}
        return (not far.always_fails and far.contract.shapes_despite_positions(rest)) or shapes
    except UsageError:
        # The assumptions rule that size out. They may allow more once the other axes are large too.
        tops = {name: item.highest or wanted[name] for name, item in analysis.contract.axes.items()}
        allowed = analysis.contract.nearest_asked(tops)[axis.name]
        is_further = axis.size_in(shapes) < allowed < size
        return _shapes_up_to(analysis, axis, {**wanted, axis.name: allowed}) if is_further else shapes


def bytes_at_once(inference: Inference) -> int:
    """The least that a run needs beside the weights: the inputs, the outputs, and what one node reads and writes."""
    held = {*inference.main.parameters, *inference.main.results}
    at_nodes = ({*step.all_inputs, *step.outputs} - held for step in inference.steps)
    return _bytes_of(held) + max(map(_bytes_of, at_nodes), default=0)


def _bytes_of(tensors: Iterable[Facts]) -> int:
    computed = (facts for facts in tensors if facts.stored is None)
    return sum((facts.static_size or 0) * (dtypes.bits(facts.dtype or "") or 64) // 8 for facts in computed)


def _wanted(analysis: Analysis, label: str) -> dict[str, int]:
    batch, side, other = _WANTED[label]
    wanted = {}
    # Odd sizes differ from axis to axis, so that two axes that were mixed up do not happen to fit.
    spread = itertools.cycle((0, 2, 6, 8) if label == "odd" else (0,))
    for name, axis in analysis.contract.axes.items():
        size = (
            batch
            if axis.is_batch
            else (side if analysis.inference.inputs.is_image_side(axis) else other) + next(spread)
        )
        wanted[name] = max(axis.lowest, size if axis.highest is None else min(size, axis.highest))
    return wanted
