"""The configuration that serves a model, batched wherever that is safe."""

from __future__ import annotations

from typing import NamedTuple

from onnxlint.bundles.bundle import Spot
from onnxlint.bundles.triton.batching import has_known_rows, mixings, stray_rows
from onnxlint.bundles.triton.ports import DYNAMIC, Port, input_port, output_port
from onnxlint.bundles.triton.serving import Configured, batched_sizes
from onnxlint.contract import Analysis
from onnxlint.dataflow.flow import DataFlow
from onnxlint.errors import UsageError
from onnxlint.inference.dims import Dim
from onnxlint.inference.inputs import Axis

_USUAL_BATCH_SIZE = 8


class Proposal(NamedTuple):
    max_batch_size: int
    inputs: list[Configured]
    outputs: list[Configured]
    remarks: list[str]
    """Why it does not batch, and what it leaves out or cannot say."""


def propose(analysis: Analysis) -> Proposal:
    """Sizes that the user named narrow the inputs, and the largest batch among them is the limit."""
    model = analysis.unrestricted
    inputs = [input_port(info) for info in model.model.graph.required_inputs]
    outputs = [output_port(model.inference, info) for info in model.model.graph.outputs]
    if analysis.always_fails:
        raise UsageError("the model fails at all of these sizes; `onnxlint check` says why")
    for port in (*inputs, *outputs):
        if not port.is_tensor or (port in inputs and not port.data_type):
            raise UsageError(f"Triton cannot serve this model, since `{port.name}` is {port.info.type_name}")
        if port in inputs and not port.has_rank:
            raise UsageError(
                f"Triton cannot serve this model, since the input `{port.name}` declares no shape"
            )
    left_out = [port for port in outputs if not (port.data_type and port.has_rank)]
    outputs = [port for port in outputs if port not in left_out]
    if not inputs or not outputs:
        raise UsageError("Triton needs an input, and an output of a known rank and of a type that it has")
    axes = model.inference.inputs.axes
    fixed = {name: size for name, axis in axes.items() if (size := _only_size(analysis, axis))}
    largest, obstacle = _largest_batch(analysis, inputs, outputs, fixed)
    remarks = [f"No batching, since {obstacle}."] if obstacle else []
    remarks += [
        f"`{port.name}` is left out: Triton lacks its type, or it has no known rank." for port in left_out
    ]
    sizes = {(place.input, place.axis): size for name, size in fixed.items() for place in axes[name].places}
    for name, shape in analysis.inference.inputs.shapes.items():
        sizes |= {
            (name, axis): int(size) for axis, size in enumerate(shape or ()) if isinstance(size, int) and size
        }
    inputs = [
        port._replace(sizes=tuple(sizes.get((port.name, axis), DYNAMIC) for axis in range(len(port.sizes))))
        for port in inputs
    ]
    if empty := [port.name for port in (*inputs, *outputs) if 0 in (port.info.shape or ()) + port.sizes]:
        raise UsageError(f"Triton cannot serve this model, since `{empty[0]}` has an axis of size 0")
    sides = (
        [Configured.completed(port, largest > 0, Spot("")) for port in side] for side in (inputs, outputs)
    )
    return Proposal(largest, next(sides), next(sides), remarks)


def _only_size(analysis: Analysis, axis: Axis) -> int | None:
    """The size that the user gave an axis, or the only one that works."""
    shapes = analysis.inference.inputs.shapes
    given = {(shapes[place.input] or ())[place.axis] for place in axis.places}
    if len(given) == 1 and isinstance(size := given.pop(), int):
        return int(size)
    working = analysis.contract.sizes(axis.name) if axis.name in analysis.contract.axes else None
    return int(working.values[0]) if working and len(working.values) == 1 else None


def _largest_batch(
    analysis: Analysis, inputs: list[Port], outputs: list[Port], fixed: dict[str, int]
) -> tuple[int, str | None]:
    """0 and the reason, if the model must not be batched."""
    if rigid := [port.name for port in (*inputs, *outputs) if not port.is_batchable]:
        return 0, f"`{rigid[0]}` has no dynamic first axis"
    axes = analysis.unrestricted.inference.inputs.axes
    leading = [name for name, axis in axes.items() if any(place.axis == 0 for place in axis.places)]
    for name in leading:
        if any(place.axis for place in axes[name].places) or not axes[name].is_batch:
            return 0, f"the first axis `{name}` is no batch"
    named = [
        axis.highest for name, axis in analysis.contract.axes.items() if name in leading and axis.highest
    ]
    given = [size for port in inputs if isinstance(size := _first_size(analysis, port), int)]
    largest = max(min([*named, *given], default=_USUAL_BATCH_SIZE), 1)
    others = {name: size for name, size in fixed.items() if name not in leading}
    batched = analysis.under(batched_sizes(leading, others, largest))
    if batched.always_fails or any(item.breaks_intent for item in batched.contract.clauses):
        return 0, f"not every batch from 1 to {largest} works"
    flow, batch = DataFlow(batched.inference), _first_size(batched, inputs[0])
    mixed = mixings(flow, batch) if largest > 1 else {}
    for port in outputs:
        facts = batched.inference.main.facts.get(port.name)
        if facts is None or not has_known_rows(flow, facts) or stray_rows(batched.contract, batch, facts):
            return 0, f"the first axis of `{port.name}` is not known to be the batch"
        if mixing := mixed.get(facts):
            return 0, f"node `{mixing.step.node.label}` {mixing.kind}"
    return largest, None


def _first_size(analysis: Analysis, port: Port) -> Dim:
    return (analysis.inference.inputs.shapes[port.name] or ())[0]
