"""What the server asks of a configuration before it opens the model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnxlint.plugin import Spot, triton

from ._base import choices, dims


class Breach(NamedTuple):
    message: str
    at: Spot
    key: str
    help: str
    tensor: str | None = None


def tensor_breaches(interface: triton.Interface) -> Iterator[Breach]:
    for item in (item for item in (*interface.inputs, *interface.outputs) if item.is_written):
        if breach := _shape_breach(item, interface.is_batched):
            yield breach._replace(tensor=item.name or None)
        block, name = item.block, item.name
        if block.choice("data_type", "TYPE_INVALID") == "TYPE_INVALID":
            yield Breach(
                f"`{name}` has no `data_type`",
                block.spot,
                "type",
                "add `data_type: TYPE_FP32` or the like",
                name,
            )
        if not name:
            yield Breach("a tensor has no `name`", block.spot, "name", "add its name in the model")
        if (layout := block.choice("format", "")) in ("FORMAT_NCHW", "FORMAT_NHWC") and len(item.dims) != 3:
            message = f"`{layout}` needs three `dims`, but `{name}` has {dims(item.dims)}"
            yield Breach(message, block.at("format"), "format", "remove `format`", name)
        for field in filter(block.flag, ("is_shape_tensor", "is_non_linear_format_io")):
            yield Breach(f"`{field}` is for TensorRT plans only", block.at(field), field, "remove it", name)


def has_valid_shape(item: triton.Configured, is_batched: bool) -> bool:
    return not item.is_written or _shape_breach(item, is_batched) is None


def _shape_breach(item: triton.Configured, is_batched: bool) -> Breach | None:
    name, block = item.name, item.block
    if not item.dims:
        help = (
            "write `dims: [1] reshape { shape: [] }` for one value a sample"
            if is_batched
            else "write `dims: [1]` for a scalar"
        )
        return Breach(f"`{name}` has no `dims`", block.at("dims"), "dims", f"list its sizes, or {help}")
    for holder, field in ((block, "dims"), (block.block("reshape"), "shape")):
        for axis, size in enumerate(holder.values(field)):
            if size < 1 and size != -1:
                help = "write a size from 1 on, or -1 for a dynamic axis"
                return Breach(
                    f"`{name}` has the size {size}", holder.at(field, axis), f"{field} {size}", help
                )
    if not item.shape and not is_batched:
        message = f"`{name}` is reshaped to a scalar, which needs `max_batch_size` above 0"
        return Breach(message, block.at("reshape"), "scalar", "remove `reshape`; `dims: [1]` serves a scalar")
    if _volumes(item.dims) != _volumes(item.shape):
        both = f"{dims(item.dims)} to {dims(item.shape)}"
        help = "give both as many -1, and as many elements before, between and after those"
        help = (
            help if -1 in item.dims + item.shape else "give `dims` and `reshape` the same number of elements"
        )
        return Breach(f"`{name}` cannot be reshaped from {both}", item.shape_at(), both, help)
    return None


def _volumes(shape: Sequence[int]) -> list[int]:
    """The elements between one dynamic axis and the next. Beyond 64 bits the server has no number for them."""
    volumes = [1]
    for size in shape:
        volumes[-1:] = [volumes[-1], 1] if size == -1 else [min(volumes[-1] * size, 1 << 63)]
    return volumes


def ragged_breaches(interface: triton.Interface) -> Iterator[Breach]:
    inputs, outputs = ({item.name: None for item in side} for side in (interface.inputs, interface.outputs))
    for field in ("batch_input", "batch_output"):
        for block in interface.config.blocks(field):
            sources, at = block.values("source_input"), block.at("source_input")
            if len(sources) != 1 and block.choice("kind", "") is not None:
                yield Breach(
                    f"`{field}` has {len(sources)} source inputs", at, field, "name one `source_input`"
                )
            for name in (name for name in sources if name not in inputs and inputs):
                yield Breach(f"there is no input `{name}`", at, f"{field} `{name}`", choices(name, inputs))
            if field == "batch_output":
                for name in (name for name in block.values("target_name") if name not in outputs and outputs):
                    yield Breach(
                        f"there is no output `{name}`",
                        block.at("target_name"),
                        f"`{name}`",
                        choices(name, outputs),
                    )
            elif block.choice("data_type", "") not in ("TYPE_INT32", "TYPE_FP32", None):
                help = "write `data_type: TYPE_INT32` or `TYPE_FP32`"
                yield Breach(
                    "a `batch_input` cannot have this type", block.at("data_type"), "batch type", help
                )


def batcher_breaches(config: triton.Block) -> Iterator[Breach]:
    largest, batcher = config.number("max_batch_size"), config.block("dynamic_batching")
    if largest < 0:
        yield Breach(
            "`max_batch_size` is negative", config.at("max_batch_size"), "negative", "write 0 for no batching"
        )
    for block in (batcher, config.block("sequence_batching").block("oldest")):
        for index, size in enumerate(block.values("preferred_batch_size")):
            if not 0 < size <= largest:
                yield Breach(
                    f"the preferred batch size {size} is not between 1 and `max_batch_size`, which is {largest}",
                    block.at("preferred_batch_size", index),
                    f"preferred {size} {largest}",
                    f"remove it, or write `max_batch_size: {size}`" if size > 0 else "remove it",
                )
    levels, policies = batcher.number("priority_levels"), batcher.blocks("priority_queue_policy")
    places = [(batcher, "default_priority_level"), *((entry, "key") for entry in policies)]
    for block, field in places if levels else ():
        if not 0 < (level := block.number(field)) <= levels:
            message = f"the priority level {level} is not between 1 and `priority_levels`, which is {levels}"
            yield Breach(message, block.at(field), f"{field} {level}", f"write `{field}: {levels}` or less")
    if batcher.flag("preserve_ordering"):
        queues = (batcher.block("default_queue_policy"), *(entry.block("value") for entry in policies))
        delays = any(
            q.number("default_timeout_microseconds") and q.choice("timeout_action", "") == "DELAY"
            for q in queues
        )
        if levels > 1 or delays:
            rival = "several priority levels" if levels > 1 else "`timeout_action: DELAY`"
            message = f"`preserve_ordering` cannot go with {rival}"
            yield Breach(message, batcher.at("preserve_ordering"), "ordering", "remove one of the two")


def other_breaches(config: triton.Block) -> Iterator[Breach]:
    for group in config.blocks("instance_group"):
        if "gpus" in group and (kind := group.choice("kind", "")) in ("KIND_CPU", "KIND_MODEL"):
            yield Breach(
                f"a group of `{kind}` lists GPUs",
                group.at("gpus"),
                "gpus",
                "remove `gpus`, or write `kind: KIND_GPU`",
            )
        if "profile" in group:
            yield Breach("`profile` is for TensorRT plans only", group.at("profile"), "profile", "remove it")
    is_decoupled = config.block("model_transaction_policy").flag("decoupled")
    if config.block("response_cache").flag("enable") and (is_decoupled or "sequence_batching" in config):
        message = f"the responses of a {'decoupled' if is_decoupled else 'sequence'} model cannot be cached"
        yield Breach(message, config.at("response_cache"), "cache", "remove `response_cache`")
    for control in config.block("model_metrics").blocks("metric_control"):
        if not control.block("metric_identifier").text("family") or "buckets" not in control.block(
            "histogram_options"
        ):
            help = "give it `metric_identifier { family: ... }` and `histogram_options { buckets: [...] }`"
            yield Breach("a `metric_control` is incomplete", control.spot, "metric", help)


def warmup_breaches(serving: triton.Serving) -> Iterator[Breach]:
    configured = {item.name: item for item in serving.inputs}
    needed = {name: None for name, _ in serving.supplied if name in serving.required}
    for block in serving.config.blocks("batch_input"):
        needed = {name: None for name in needed if name not in block.values("target_name")}
    for sample in (item for item in serving.config.blocks("model_warmup") if item.number("batch_size")):
        entries, size = sample.mapping("inputs"), sample.number("batch_size")
        if size > max(serving.max_batch_size, 1):
            message = (
                f"the warm-up batch of {size} exceeds `max_batch_size`, which is {serving.max_batch_size}"
            )
            yield Breach(
                message,
                sample.at("batch_size"),
                f"warm-up {size}",
                f"write `batch_size: {max(serving.max_batch_size, 1)}`",
            )
        unknown = [name for name in entries if name not in serving.input_ports and name not in configured]
        for name in unknown:
            help = choices(name, (item for item in needed if item not in entries))
            yield Breach(
                f"the warm-up feeds `{name}`, which is no input",
                entries[name].at("key"),
                "warm-up name",
                help,
                name,
            )
        for name in (name for name in needed if name not in entries and not unknown):
            yield Breach(
                f"the warm-up does not feed `{name}`",
                sample.spot,
                "warm-up lacks",
                "add it to `inputs`",
                name,
            )
        for name, entry in entries.items():
            yield from _warmup_input_breaches(name, entry.block("value"), configured.get(name))


def _warmup_input_breaches(
    name: str, value: triton.Block, item: triton.Configured | None
) -> Iterator[Breach]:
    given = triton.Configured.of(value)
    if not any(field in value for field in ("zero_data", "random_data", "input_data_file")):
        yield Breach(
            f"the warm-up has no data for `{name}`", value.spot, "warm-up data", "add `zero_data: true`", name
        )
    if item and item.data_type and value.choice("data_type", "") not in (item.data_type, None):
        help = f"write `data_type: {item.data_type}`"
        yield Breach(
            f"the warm-up feeds `{name}` another type", value.at("data_type"), "warm-up type", help, name
        )
    if -1 in given.dims:
        yield Breach(
            f"the warm-up leaves a size of `{name}` open",
            value.at("dims"),
            "warm-up open",
            "write a number for each -1",
            name,
        )
    elif item and item.dims and not fits(given.dims, item.dims):
        message = f"the warm-up feeds `{name}` {dims(given.dims)}, but it takes {dims(item.dims)}"
        help = "write the input's `dims`, without the batch and with a number for each -1"
        yield Breach(message, value.at("dims"), f"warm-up {dims(given.dims)}", help, name)


def fits(one: Sequence[int], other: Sequence[int]) -> bool:
    """Whether some tensor has both shapes."""
    return len(one) == len(other) and all(a == b or -1 in (a, b) for a, b in zip(one, other, strict=True))
