"""A served version at all of its batch sizes at once, for the rules about the rows of its outputs."""

from typing import NamedTuple

from onnxlint.plugin import Context, Dim, Facts, Spot, triton

from ._base import Folder, Loaded


class Batched(NamedTuple):
    model: Context
    batch: Dim
    outputs: list[tuple[str, Facts, Spot]]
    """Those that the server splits by rows."""


def batched(context: Folder, loaded: Loaded) -> Batched | None:
    known, path = context.shared(_known), loaded.version.path
    if path not in known:
        known[path] = _batched(context, loaded)
    return known[path]


def _known(context: Folder) -> dict[str, Batched | None]:
    return {}


def _batched(context: Folder, loaded: Loaded) -> Batched | None:
    serving, axes = loaded.serving, loaded.serving.batch_axes
    if not axes or loaded.model.inference.failure is not None:
        return None
    is_ragged = any(item.is_ragged for item in serving.inputs)
    if is_ragged or any(
        place.axis for name in axes for place in loaded.model.inference.inputs.axes[name].places
    ):
        reason = "an input is ragged" if is_ragged else "the batch shares its name with another axis"
        context.skip(
            "triton", serving.config.spot.file, f"the rows of the outputs were not checked, since {reason}"
        )
        return None
    model = context.model_at(loaded.version.path, serving.sizes(serving.fixed_sizes, serving.max_batch_size))
    if model is None:
        return None
    place = loaded.model.inference.inputs.axes[axes[0]].places[0]
    named = {state.text("output_name"): state.at("output_name") for state in serving.states}
    named |= {
        item.name: item.block.at("name") for item in serving.outputs if item.name not in serving.scattered
    }
    ports, facts = serving.output_ports, model.inference.main.facts
    # Triton refuses an output whose first axis is fixed, which another rule says.
    split = [name for name in named if name in ports and name in facts and _is_loaded(ports[name])]
    batch = (model.inference.inputs.shapes[place.input] or ())[place.axis]
    return Batched(model, batch, [(name, facts[name], named[name]) for name in split])


def _is_loaded(port: triton.Port) -> bool:
    return port.is_tensor and (port.is_batchable or not port.sizes)
