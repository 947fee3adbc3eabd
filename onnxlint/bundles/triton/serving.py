"""A configuration as the server completes it from one version of the model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from onnxlint.bundles.bundle import Spot
from onnxlint.bundles.triton.blocks import Block
from onnxlint.bundles.triton.ports import DYNAMIC, Port, input_port, output_port
from onnxlint.bundles.triton.tokens import literal
from onnxlint.inference import Inference, Scenario
from onnxlint.inference.scenario import SizeRange

_COMPLETED_BATCH_SIZE = 4
_LARGEST_SIZE = 1 << 62
# Before it, initializers had to be listed as inputs, and so cannot be overridden.
_FIRST_IR_WITH_DEFAULTS = 4


class Configured(NamedTuple):
    """An `input` or an `output`. Neither of its shapes has the batch axis."""

    name: str
    data_type: str | None
    """None if it is left out, or newer than the schema table."""
    dims: tuple[int, ...]
    """What clients see."""
    shape: tuple[int, ...]
    """What the model sees, after any `reshape`."""
    block: Block
    is_written: bool = True
    """False for one that the server filled in."""

    @classmethod
    def of(cls, block: Block) -> Configured:
        dims, data_type = block.values("dims"), block.choice("data_type", "TYPE_INVALID")
        shape = block.block("reshape").values("shape") if "reshape" in block else dims
        return cls(block.text("name"), None if data_type == "TYPE_INVALID" else data_type, dims, shape, block)

    @classmethod
    def completed(cls, port: Port, is_batched: bool, spot: Spot) -> Configured:
        shape = port.sizes[is_batched:]
        dims = shape or (1,)
        return cls(
            port.name, port.data_type, dims, shape if is_batched else dims, Block(spot), is_written=False
        )

    @property
    def shape_text(self) -> str:
        return f"dims: {list(self.dims)}" + f" reshape {{ shape: {list(self.shape)} }}" * (
            self.shape != self.dims
        )

    @property
    def text(self) -> str:
        """Its fields as a configuration spells them."""
        return f"name: {literal(self.name)} data_type: {self.data_type} {self.shape_text}"

    @property
    def is_optional(self) -> bool:
        return self.block.flag("optional")

    @property
    def is_ragged(self) -> bool:
        return self.block.flag("allow_ragged_batch")

    def shape_at(self, axis: int = 0) -> Spot:
        return (
            self.block.block("reshape").at("shape", axis)
            if "reshape" in self.block
            else self.block.at("dims", axis)
        )


class Interface:
    """What a configuration says of itself."""

    def __init__(self, config: Block) -> None:
        self.config = config
        self.max_batch_size = config.number("max_batch_size")
        self.inputs = [Configured.of(block) for block in config.blocks("input")]
        self.outputs = [Configured.of(block) for block in config.blocks("output")]

    @property
    def is_batched(self) -> bool:
        return self.max_batch_size > 0

    def whole(self, dims: Sequence[int]) -> tuple[int, ...]:
        """A shape with the batch axis that the configuration leaves out."""
        return (DYNAMIC,) * self.is_batched + tuple(dims)


class Serving(Interface):
    """With what the onnxruntime backend fills in, as it does unless the server is told not to."""

    def __init__(self, config: Block, inference: Inference) -> None:
        super().__init__(config)
        graph = inference.model.graph
        self._axes = inference.inputs.axes
        self.required = {info.name: input_port(info) for info in graph.required_inputs}
        has_defaults = inference.model.ir_version >= _FIRST_IR_WITH_DEFAULTS
        self.input_ports = {
            info.name: input_port(info) for info in graph.inputs if has_defaults
        } | self.required
        """Also those that an initializer backs."""
        self.output_ports = {info.name: output_port(inference, info) for info in graph.outputs}
        self.ports = [*self.required.values(), *self.output_ports.values()]
        self.states = config.block("sequence_batching").blocks("state")
        self.controls = [
            item for item in config.block("sequence_batching").blocks("control_input") if "control" in item
        ]
        has_inputs = "input" in config or "batch_input" in config
        self.is_completed = not (has_inputs and self.outputs)
        self.is_batch_completed = (
            self.is_completed and not self.max_batch_size and all(port.is_batchable for port in self.ports)
        )
        if self.is_batch_completed:
            self.max_batch_size = _COMPLETED_BATCH_SIZE
        if not has_inputs:
            self.inputs = self._completed(self.required)
        self.outputs = self.outputs or self._completed(self.output_ports)

    @property
    def is_batch_in_doubt(self) -> bool:
        return self.is_batch_completed and any(
            port.may_be_fixed_at_load for port in self.output_ports.values()
        )

    @property
    def joins_requests(self) -> bool:
        """Whether one batch may hold the requests of several clients."""
        has_batcher = "dynamic_batching" in self.config or "sequence_batching" in self.config
        return self.max_batch_size > 1 and (has_batcher or self.is_completed)

    @property
    def supplied(self) -> Iterator[tuple[str, Spot]]:
        """Each input that the server always feeds, and where that is said."""
        yield from ((item.name, item.block.at("name")) for item in self.inputs if not item.is_optional)
        for block in self.config.blocks("batch_input"):
            yield from ((name, block.at("target_name")) for name in block.values("target_name"))
        yield from ((block.text("name"), block.at("name")) for block in self.controls)
        yield from ((block.text("input_name"), block.at("input_name")) for block in self.states)

    @property
    def scattered(self) -> set[str]:
        """The outputs that are split by the shapes of an input, and not by rows."""
        return {name for block in self.config.blocks("batch_output") for name in block.values("target_name")}

    @property
    def batch_axes(self) -> list[str]:
        """The model's names for the axes along which the server stacks samples."""
        stacked = {item.name for item in self.inputs if not item.is_ragged}
        stacked |= {block.text("name") for block in self.controls} | {
            s.text("input_name") for s in self.states
        }
        return [
            name
            for name, axis in self._axes.items()
            if self.is_batched and any(place.axis == 0 and place.input in stacked for place in axis.places)
        ]

    @property
    def fixed_axes(self) -> dict[str, dict[int, Spot]]:
        """For each dynamic axis of the model, the sizes that the configuration fixes it at, and where."""
        fitting = self._fitting
        fixed: dict[str, dict[int, Spot]] = {}
        for name, axis in self._axes.items():
            for place in axis.places:
                item, index = fitting.get(place.input), place.axis - self.is_batched
                if item and index >= 0 and 0 < item.shape[index] <= _LARGEST_SIZE:
                    fixed.setdefault(name, {}).setdefault(item.shape[index], item.shape_at(index))
        return fixed

    @property
    def fixed_sizes(self) -> dict[str, int]:
        """Of those, the axes that have one size wherever their name occurs."""
        batch_axes, fixed = self.batch_axes, self.fixed_axes.items()
        return {name: min(sizes) for name, sizes in fixed if len(sizes) == 1 and name not in batch_axes}

    @property
    def has_namesakes(self) -> bool:
        """Whether axes that share a name are sure to get different sizes. onnxruntime does not mind that."""
        beside_batch = any(place.axis for name in self.batch_axes for place in self._axes[name].places)
        return beside_batch or any(len(sizes) > 1 for sizes in self.fixed_axes.values())

    def is_fixed_everywhere(self, name: str) -> bool:
        """Whether the configuration leaves no axis of this name open."""
        fitting, places = self._fitting, self._axes[name].places
        return all(
            place.input in fitting and self.whole(fitting[place.input].shape)[place.axis] > 0
            for place in places
        )

    @property
    def warmups(self) -> Iterator[tuple[Spot, dict[str, tuple[int, ...]]]]:
        """The shapes that each warm-up gives the inputs whose sizes are open."""
        plain = {
            name for name, item in self._fitting.items() if DYNAMIC in item.dims and item.dims == item.shape
        }
        for sample in self.config.blocks("model_warmup"):
            batch = (sample.number("batch_size"),) * self.is_batched
            given = {
                name: batch + entry.block("value").values("dims")
                for name, entry in sample.mapping("inputs").items()
            }
            shapes = {
                name: shape for name, shape in given.items() if name in plain and self._takes(name, shape)
            }
            if shapes and sample.number("batch_size"):
                yield sample.spot, shapes

    def shapes_at(self, batch: int) -> dict[str, tuple[int, ...]] | None:
        """The shape of every input, unless the configuration leaves a size open."""
        shapes = {name: (batch,) * self.is_batched + item.shape for name, item in self._fitting.items()}
        return shapes if all(self._takes(name, shape) for name, shape in shapes.items()) else None

    def sizes(self, fixed: Mapping[str, int], largest_batch: int) -> Scenario:
        return batched_sizes(self.batch_axes, fixed, largest_batch)

    @property
    def _fitting(self) -> dict[str, Configured]:
        """The inputs and states that have the rank of the model's."""
        states = [Configured.of(block)._replace(name=block.text("input_name")) for block in self.states]
        return {
            item.name: item
            for item in (*self.inputs, *states)
            if item.name in self.required
            and len(self.whole(item.shape)) == len(self.required[item.name].sizes)
            and not item.is_ragged
        }

    def _takes(self, name: str, shape: Sequence[int]) -> bool:
        sizes = self.required[name].sizes
        pairs = zip(shape, sizes, strict=True)
        return len(shape) == len(sizes) and all(
            0 < a <= _LARGEST_SIZE and b in (a, DYNAMIC) for a, b in pairs
        )

    def _completed(self, ports: Mapping[str, Port]) -> list[Configured]:
        return [Configured.completed(port, self.is_batched, self.config.spot) for port in ports.values()]


def first_dims(state: Block) -> tuple[int, ...]:
    """Those that a state has on the first request of a sequence."""
    dims, initial = state.values("dims"), state.block("initial_state").values("dims")
    initial = initial if len(initial) == len(dims) else (1,) * len(dims)
    return tuple(first if size == DYNAMIC else size for size, first in zip(dims, initial, strict=True))


def batched_sizes(batch_axes: Sequence[str], fixed: Mapping[str, int], largest_batch: int) -> Scenario:
    """All batch axes have one size, whatever the model calls them."""
    dims: dict[str, int | SizeRange] = {**fixed, **dict.fromkeys(batch_axes, (1, largest_batch))}
    ties = [f"`{name}` == `{batch_axes[0]}`" for name in batch_axes[1:] if largest_batch > 1]
    return Scenario(dims=dims, assume=ties)
