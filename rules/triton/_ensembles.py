"""How the tensors of an ensemble flow from step to step."""

from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.plugin import triton

from ._base import choices
from ._settings import Breach

_IMPLY_A_BACKEND = ("model.onnx", "model.plan", "model.pt", "model.py", "model.xml")


class Link(NamedTuple):
    """An entry of a step's `input_map` or `output_map`."""

    port: str
    """The name in the step's model."""
    tensor: str
    """The name in the ensemble."""
    block: triton.Block


def links(step: triton.Block, field: str) -> list[Link]:
    return [Link(key, entry.text("value"), entry) for key, entry in step.mapping(field).items()]


def setting_breaches(folder: triton.ModelFolder) -> Iterator[Breach]:
    config = folder.config
    if config.text("platform") != "ensemble" or config.text("backend"):
        at = config.at("backend" if config.text("backend") else "platform")
        yield Breach(
            "an ensemble has a platform of its own, and no backend",
            at,
            "platform",
            'write only `platform: "ensemble"`',
        )
    for field in ("instance_group", "optimization", "model_warmup"):
        if field in config:
            yield Breach(
                f"an ensemble cannot have `{field}`",
                config.at(field),
                field,
                "set it in the models of its steps",
            )
    if (name := config.text("default_model_filename")) in _IMPLY_A_BACKEND:
        message = f"an ensemble has no backend, but `{name}` gives it one"
        yield Breach(
            message, config.at("default_model_filename"), "filename", "remove `default_model_filename`"
        )
    if not folder.steps:
        yield Breach(
            "the ensemble has no step",
            config.at("ensemble_scheduling"),
            "step",
            "add `ensemble_scheduling { step { ... } }`",
        )
    for step in folder.steps:
        for field in (
            field for field in ("model_name", "input_map", "output_map") if not any(step.values(field))
        ):
            yield Breach(f"a step has no `{field}`", step.spot, field, "add it")


def wiring_breaches(folder: triton.ModelFolder, interface: triton.Interface) -> Iterator[Breach]:
    """Of a broken chain, only the break is reported."""
    inputs, outputs = ({item.name: item for item in side} for side in (interface.inputs, interface.outputs))
    reads = [link for step in folder.steps for link in links(step, "input_map")]
    read, written, breaks = {link.tensor for link in reads}, dict[str, Link](), []
    for link in (link for step in folder.steps for link in links(step, "output_map")):
        if written.setdefault(link.tensor, link) is not link:
            message = f"`{link.tensor}` is written twice"
            breaks.append(
                Breach(
                    message,
                    link.block.at("value"),
                    "twice",
                    "give each output a name of its own",
                    link.tensor,
                )
            )
    spare = [name for name in (*inputs, *written) if name not in read and name not in outputs]
    for link in reads:
        if link.tensor not in inputs and link.tensor not in written:
            message = f"no input and no step gives `{link.tensor}`"
            help = choices(link.tensor, spare or [*inputs, *written])
            breaks.append(Breach(message, link.block.at("value"), "unwritten", help, link.tensor))
    for name, item in outputs.items():
        if name not in written and name not in inputs:
            help = "name it as a `value` in a step's `output_map`, or remove it"
            breaks.append(
                Breach(f"no step writes the output `{name}`", item.block.at("name"), "unwritten", help, name)
            )
    yield from breaks
    if breaks:
        return
    for name, item in inputs.items():
        if name not in read and name not in written:
            help = "name it as a `value` in a step's `input_map`, or remove it"
            yield Breach(f"no step reads the input `{name}`", item.block.at("name"), "unread", help, name)
    for name in (name for name in spare if name in written):
        help = "remove this `output_map`, or list it as an `output`"
        yield Breach(f"nothing reads `{name}`", written[name].block.at("value"), "unread", help, name)
    runnable = set(running_order(folder, interface))
    if stuck := next((step for step in folder.steps if step not in runnable), None):
        message = f"the step of `{stuck.text('model_name')}` waits for a circle of steps"
        yield Breach(
            message, stuck.at("input_map"), "circle", "let no step read what is made from its own output"
        )


def running_order(folder: triton.ModelFolder, interface: triton.Interface) -> Iterator[triton.Block]:
    """The steps that get all their inputs, each after those that it reads from."""
    waiting = {step: {link.tensor for link in links(step, "input_map")} for step in folder.steps}
    readers: dict[str, list[triton.Block]] = {}
    for step, names in waiting.items():
        for name in names:
            readers.setdefault(name, []).append(step)
    ready = [item.name for item in interface.inputs]
    for name in ready:
        for step in readers.pop(name, ()):
            waiting[step].remove(name)
            if not waiting[step]:
                yield step
                ready += [link.tensor for link in links(step, "output_map")]


def stream_breaches(folder: triton.ModelFolder, interface: triton.Interface) -> Iterator[Breach]:
    """A decoupled model answers any number of times, so its responses cannot be paired with others."""
    streams: dict[str, triton.Block | None] = {item.name: None for item in interface.inputs}
    help = "pass all of them through the same decoupled model"
    for step in running_order(folder, interface):
        name, sources = step.text("model_name"), {streams[link.tensor] for link in links(step, "input_map")}
        if len(sources) > 1:
            yield Breach(
                f"the step of `{name}` joins a decoupled model's stream with other tensors",
                step.spot,
                "stream",
                help,
            )
            return
        model = folder.neighbour(name)
        is_decoupled = model and model.config.block("model_transaction_policy").flag("decoupled")
        streams |= dict.fromkeys(
            (link.tensor for link in links(step, "output_map")), step if is_decoupled else sources.pop()
        )
    if len({streams[item.name] for item in interface.outputs if item.name in streams}) > 1:
        yield Breach(
            "the outputs join a decoupled model's stream with other tensors",
            folder.config.at("output"),
            "streams",
            help,
        )


def contains(model: triton.ModelFolder, name: str) -> bool:
    """Whether a model is the ensemble of this name, or runs it as a step at any depth."""
    queue, seen = [model], {model.name}
    for item in queue:
        fresh = {step.text("model_name") for step in item.steps} - seen
        seen |= fresh
        queue += filter(None, map(model.neighbour, fresh))
    return name in seen
