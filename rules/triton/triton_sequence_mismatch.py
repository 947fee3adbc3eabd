from collections.abc import Iterator

from onnxlint.plugin import Finding, triton

from ._base import Folder, Loaded, TritonRule, choices, dims, in_each_version, is_checked, unproven, whole
from ._examples import BATCHED, served
from ._settings import fits

_CORRELATION = "CONTROL_SEQUENCE_CORRID"
_CORRELATION_TYPES = ("TYPE_UINT64", "TYPE_INT64", "TYPE_UINT32", "TYPE_INT32", "TYPE_STRING", None)
_SIGNALS = {"int32_false_true": "TYPE_INT32", "fp32_false_true": "TYPE_FP32", "bool_false_true": "TYPE_BOOL"}
_LATE = "Triton loads the model all the same, and then fails its requests"

_STATEFUL = """
    g (float[batch, 4] x, float[batch, 4] h) => (float[batch, 4] y, float[batch, 4] next) {
        next = Add(x, h)
        y = Relu(next)
    }"""
_STATE = (
    BATCHED
    + 'sequence_batching {\n  state { input_name: "h" output_name: "next" data_type: TYPE_FP32 dims: [4] }\n}'
)
_STARTED = "g (float[batch, 4] x, float[batch, 1] start) => (float[batch, 4] y) { y = Mul(x, start) }"
_CONTROL = (
    BATCHED + 'sequence_batching {\n  control_input { name: "start" control { fp32_false_true: [0, 1] } }\n}'
)


class TritonSequenceMismatch(TritonRule):
    """The state or a control input of a sequence batcher does not fit the model.

    Triton feeds a state's output back as its input, and checks neither against the model while it loads:
    a wrong name, type or size fails only on a request. A dynamic axis of a state starts at 1, unless
    `initial_state` sizes it. A control is an input of one element, in the type of its two values.
    """

    name = "triton-sequence-mismatch"
    failing = (
        served(_STATE.replace("[4] }\n}", "[7] }\n}"), _STATEFUL, line=6),
        served(_STATE.replace('"h"', '"hidden"'), _STATEFUL, line=6),
        served(_STATE.replace('"next"', '"h_out"'), _STATEFUL, line=6),
        served(_STATE.replace("[4] }\n}", "[-1] }\n}"), _STATEFUL, line=6),
        served(_CONTROL.replace("fp32_false", "int32_false"), _STARTED, line=6),
        served(_CONTROL.replace("[0, 1]", "[1]"), _STARTED, line=6),
    )
    passing = (served(_STATE, _STATEFUL), served(_CONTROL, _STARTED))

    def check_bundle(self, context: Folder) -> Iterator[Finding]:
        batcher = context.bundle.config.block("sequence_batching")
        if is_checked(context.bundle) and "sequence_batching" in context.bundle.config:
            yield from self._settings(batcher)
            for state in batcher.blocks("state"):
                yield from self._initial_state(state)
            yield from in_each_version(context, self._against_model, also_unserved=True)

    def _settings(self, batcher: triton.Block) -> Iterator[Finding]:
        direct = batcher.block("direct")
        if any(not 0 <= share <= 1 for share in direct.values("minimum_slot_utilization")):
            at = direct.at("minimum_slot_utilization")
            yield self.fault(
                "`minimum_slot_utilization` is no fraction", at, "share", "write a number from 0 to 1"
            )
        kinds, names = set(), set()
        for block in batcher.blocks("control_input"):
            name = block.text("name")
            if not name or name in names:
                message = f"the control `{name}` is listed twice" if name else "a control has no `name`"
                yield self.fault(
                    message, block.at("name"), f"control `{name}`", "give each control an input of its own"
                )
            names.add(name)
            for control in block.blocks("control"):
                kind = control.choice("kind", "CONTROL_SEQUENCE_START")
                signals = [field for field in _SIGNALS if field in control]
                if kind in kinds:
                    yield self.fault(
                        f"there are two controls of `{kind}`", control.at("kind"), f"two {kind}", "keep one"
                    )
                elif kind == _CORRELATION and (
                    signals or control.choice("data_type", "") not in _CORRELATION_TYPES
                ):
                    help = "give it only a `data_type`: an integer of 32 or 64 bits, or `TYPE_STRING`"
                    yield self.fault(
                        f"`{name}` cannot hold a sequence's id", control.at("data_type"), "id", help, name
                    )
                elif kind not in (_CORRELATION, None) and [
                    len(control.values(field)) for field in signals
                ] != [2]:
                    help = "write one of `int32_false_true: [0, 1]`, `fp32_false_true` and `bool_false_true`"
                    at = control.at(signals[-1]) if signals else control.spot
                    yield self.fault(
                        f"`{name}` needs one value for false and one for true", at, "values", help, name
                    )
                kinds |= {kind} - {None}

    def _initial_state(self, state: triton.Block) -> Iterator[Finding]:
        name, own = state.text("input_name"), triton.Configured.of(state)
        if state.flag("use_growable_memory") and not state.flag("use_same_buffer_for_input_output"):
            help = "add `use_same_buffer_for_input_output: true`"
            finding = self.fault(
                "growable memory needs a single buffer",
                state.at("use_growable_memory"),
                "growable",
                help,
                name,
            )
            yield finding.noting(_LATE)
        for index, block in enumerate(state.blocks("initial_state")):
            initial, what = triton.Configured.of(block), f"the initial state of `{name}`"
            if index:
                yield self.fault(f"{what} is given twice", block.spot, "twice", "keep one", name)
            elif initial.data_type != own.data_type:
                help = "give both the same `data_type`"
                yield self.fault(
                    f"{what} has another type than the state",
                    block.at("data_type"),
                    "initial type",
                    help,
                    name,
                )
            elif -1 in initial.dims or not fits(initial.dims, own.dims):
                message = f"{what} is {dims(initial.dims)}, and the state {dims(own.dims)}"
                yield self.fault(
                    message,
                    block.at("dims"),
                    "initial dims",
                    "write the state's `dims`, with a number for each -1",
                    name,
                )
            elif not initial.name or not ("zero_data" in block or "data_file" in block):
                help = "give it a `name`, and `zero_data: true` or a `data_file`"
                yield self.fault(f"{what} is incomplete", block.spot, "incomplete", help, name)

    def _against_model(self, loaded: Loaded) -> Iterator[Finding]:
        serving = loaded.serving
        supplied = {name for name, _ in serving.supplied}
        free = [name for name in serving.required if name not in supplied]
        for block, field in (
            *((b, "name") for b in serving.controls),
            *((b, "input_name") for b in serving.states),
        ):
            name = block.text(field)
            if name not in serving.required:
                yield self.fault(
                    f"the model has no input `{name}`", block.at(field), "input", choices(name, free), name
                )
            elif field == "name":
                yield from self._control(serving, block, serving.required[name])
            else:
                yield from (
                    item.noting(_LATE) for item in self._state(serving, block, serving.required[name])
                )

    def _control(self, serving: triton.Serving, block: triton.Block, port: triton.Port) -> Iterator[Finding]:
        control, name = block.blocks("control")[0], port.name
        if port.sizes[serving.is_batched :] != (1,):
            message = f"the control `{name}` is {dims(port.sizes)} in the model, but must be {dims(serving.whole([1]))}"
            yield self.fault(
                message, block.at("name"), dims(port.sizes), "export the model with that shape", name
            )
        field = next((field for field in _SIGNALS if field in control), "data_type")
        given = _SIGNALS.get(field) or triton.Configured.of(control).data_type
        if given and port.data_type and given != port.data_type:
            fitting = [f"`{key}`" for key, value in _SIGNALS.items() if value == port.data_type]
            fitting = fitting if field in _SIGNALS else [f"`data_type: {port.data_type}`"]
            help = f"write {fitting[0]}" if fitting else "export it as int32, float32 or bool"
            message = (
                f"the control `{name}` is configured as `{given}`, but is {port.info.dtype} in the model"
            )
            yield self.fault(message, control.at(field), f"{given} {port.data_type}", help, name)

    def _state(self, serving: triton.Serving, block: triton.Block, port: triton.Port) -> Iterator[Finding]:
        state, name, result = triton.Configured.of(block), port.name, block.text("output_name")
        if port.data_type and block.choice("data_type", "") not in (port.data_type, None):
            message = f"the state `{name}` is {port.info.dtype} in the model, but is not configured so"
            yield self.fault(
                message, block.at("data_type"), "state type", f"write `data_type: {port.data_type}`", name
            )
        first = (1,) * serving.is_batched + triton.first_dims(block)
        if port.sizes and not fits(first, port.sizes):
            message = f"the state `{name}` starts as {whole(serving, first)}, but is {dims(port.sizes)} in the model"
            help = f"write `dims: {dims(port.sizes[serving.is_batched :])}`"
            yield self.fault(message, block.at("dims"), f"{dims(state.dims)} {dims(port.sizes)}", help, name)
        elif port.sizes and serving.max_batch_size > 1 and not port.is_batchable:
            message = f"the state `{name}` is {dims(port.sizes)} in the model, so it cannot be batched"
            yield self.fault(message, block.at("input_name"), "unbatched", "write `max_batch_size: 1`", name)
        at, output = block.at("output_name"), serving.output_ports.get(result)
        if output is None:
            yield self.fault(
                f"the model has no output `{result}`",
                at,
                "output",
                choices(result, serving.output_ports),
                result,
            )
        elif output.info.dtype != port.info.dtype or (
            port.sizes and output.sizes and not fits(output.sizes, port.sizes)
        ):
            both = f"{output.info.dtype}{dims(output.sizes)} and {port.info.dtype}{dims(port.sizes)}"
            message = f"`{result}` cannot be fed back as `{name}`: they are {both}"
            finding = self.fault(message, at, both, "name the output that holds the next state", result)
            yield (
                unproven(finding, "this rests on what the file declares")
                if output.is_contradicted
                else finding
            )
