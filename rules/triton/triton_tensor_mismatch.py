from collections import Counter
from collections.abc import Iterator

from onnxlint.plugin import Example, Finding, format_shape, quoted, triton

from ._base import (
    Folder,
    Loaded,
    TritonRule,
    choices,
    completion_notes,
    dims,
    in_each_version,
    unbatching,
    unproven,
    whole,
)
from ._examples import BATCHED, RELU, served
from ._settings import has_valid_shape

_OPEN = "g (float[batch, n] x) => (float[batch, n] y) { y = Relu(x) }"
_VECTOR = "g (float[batch] x) => (float[batch] y) { y = Relu(x) }"
_TWO = "g (float[batch, 4] x, float[batch, 4] mask) => (float[batch, 4] y) { y = Mul(x, mask) }"


class TritonTensorMismatch(TritonRule):
    """The inputs and outputs in a `config.pbtxt` are not those of the model, so Triton does not load it.

    Every input is listed, under its name and type; outputs may be left out, but all must be tensors.
    With `max_batch_size` above 0, each needs a dynamic first axis, which `dims` leaves out. An input's
    `dims` may fix a dynamic axis. An output's must equal the shape that onnxruntime infers while it
    loads, with -1 wherever that finds no number; where its optimiser may find one, this is a warning.

    Versions that the policy does not serve are checked too, and give an `info`.
    `onnxlint contract MODEL --format triton` writes a configuration that fits.
    """

    name = "triton-tensor-mismatch"
    failing = (
        served(BATCHED.replace("[4]", "[-1, 4]", 1), line=3),
        served(BATCHED.replace('"x"', '"input"'), line=3),
        served(BATCHED.replace("FP32", "FP16", 1), line=3),
        served(BATCHED, _TWO, line=3),
        served(BATCHED, RELU.replace("batch", "1"), line=2),
        served(BATCHED.replace("[4]", "[-1]", 1), line=3),
        served(BATCHED, _OPEN, line=4),
        served(BATCHED.replace("[4]", "[1] reshape { shape: [] }", 1).replace("[4]", "[1]"), _VECTOR, line=4),
        served(BATCHED.replace("[4]", "[4] optional: true", 1), line=3),
        served(
            'backend: "onnxruntime"',
            "g (float[n] x) => (seq(float[n]) y) { y = SequenceConstruct(x) }",
            line=1,
        ),
        served(BATCHED, _TWO, {"m/2/model.onnx": Example(RELU)}, line=3, severity="info"),
    )
    passing = (
        served(BATCHED),
        served(BATCHED, "g (float[batch, 4] x) => (float[batch, n] y) { y = Relu(x) }"),
        served(BATCHED.replace("[4]", "[1] reshape { shape: [] }"), _VECTOR),
        served(BATCHED.replace("size: 8", "size: 0").replace("[4]", "[1]"), RELU.replace("[batch, 4]", "")),
        served("", _TWO),
    )

    def check_bundle(self, context: Folder) -> Iterator[Finding]:
        return in_each_version(context, self._findings, also_unserved=True)

    def _findings(self, loaded: Loaded) -> Iterator[Finding]:
        serving = loaded.serving
        yield from self._unsupported(serving)
        yield from self._names(serving)
        inputs = [(item, port) for item in serving.inputs if (port := serving.input_ports.get(item.name))]
        outputs = [(item, port) for item in serving.outputs if (port := serving.output_ports.get(item.name))]
        for item, port in (*inputs, *outputs):
            if item.data_type and port.data_type and item.data_type != port.data_type:
                message = f"`{item.name}` is configured as `{item.data_type}`, but is {port.info.dtype} in the model"
                help = f"write `data_type: {port.data_type}`"
                key = f"{item.data_type} {port.data_type}"
                yield self.fault(message, item.block.at("data_type"), key, help, item.name)
        for item, port in inputs:
            yield from self._special_input(serving, item, port)
        stacked = [(item, port, True) for item, port in inputs if not item.is_ragged]
        stacked += [(item, port, False) for item, port in outputs if item.name not in serving.scattered]
        # The backend takes a scalar with any batch size, except while it completes a configuration.
        held = serving.ports if serving.is_completed else [port for _, port, _ in stacked if port.sizes]
        if unbatched := [
            port for port in held if serving.is_batched and port.is_tensor and not port.is_batchable
        ]:
            yield self._unbatched(serving, unbatched)
            return
        for item, port, is_input in stacked:
            if item.is_written and port.is_tensor and has_valid_shape(item, serving.is_batched):
                yield from self._shape(serving, item, port, is_input)

    def _unsupported(self, serving: triton.Serving) -> Iterator[Finding]:
        blocks = {item.name: item.block for item in (*serving.inputs, *serving.outputs)}
        for port in serving.ports:
            at = blocks.get(port.name, serving.config).at("name" if port.name in blocks else "output")
            if not port.is_tensor:
                message = (
                    f"`{port.name}` is a {port.info.type_name}, and Triton serves only models of tensors"
                )
                help = "export it as a tensor; for scikit-learn, with `options={'zipmap': False}`"
                yield self.fault(message, at, port.info.type_name, help, port.name)
            elif port.name in blocks and port.info.dtype and not port.data_type:
                message = f"`{port.name}` is {port.info.dtype}, for which Triton has no type"
                finding = self.fault(message, at, port.info.dtype, "cast it inside the model", port.name)
                is_newer = blocks[port.name].choice("data_type", "") is None
                yield unproven(finding, "a newer server may have one") if is_newer else finding

    def _names(self, serving: triton.Serving) -> Iterator[Finding]:
        supplied = Counter(name for name, _ in serving.supplied)
        named = {*supplied, *(item.name for item in serving.inputs)}
        missing = [name for name in serving.required if name not in named]
        # `triton-sequence-mismatch` speaks of states and controls.
        targets = [
            (n, b.at("target_name"))
            for b in serving.config.blocks("batch_input")
            for n in b.values("target_name")
        ]
        for name, at in (*((item.name, item.block.at("name")) for item in serving.inputs), *targets):
            if name and name not in serving.input_ports:
                yield self.fault(
                    f"the model has no input `{name}`", at, "input", choices(name, missing), name
                )
        listed = {item.name for item in serving.outputs}
        for item in serving.outputs:
            if item.name and item.name not in serving.output_ports:
                help = choices(item.name, (name for name in serving.output_ports if name not in listed))
                yield self.fault(
                    f"the model has no output `{item.name}`", item.block.at("name"), "output", help, item.name
                )
        if len(missing) > len(named - serving.input_ports.keys()):
            first = triton.Configured.completed(
                serving.required[missing[0]], serving.is_batched, serving.config.spot
            )
            help = f"add `input {{ {first.text} }}`" + " and the like" * (len(missing) > 1)
            message = f"the configuration lacks the model's input{'s' * (len(missing) > 1)} {quoted(missing)}"
            yield self.fault(message, serving.config.at("input"), quoted(missing), help)
        for name, at in dict(serving.supplied).items():
            if supplied[name] > 1 and name in serving.required:
                help = (
                    "name it once"
                    if "input" in serving.config
                    else "list the other inputs, or Triton lists them all"
                )
                yield self.fault(f"`{name}` is fed {supplied[name]} times", at, "twice", help, name)

    def _special_input(
        self, serving: triton.Serving, item: triton.Configured, port: triton.Port
    ) -> Iterator[Finding]:
        name, block, has_default = item.name, item.block, item.name not in serving.required
        if item.is_optional and not has_default:
            message = f"`{name}` is optional, but the model has no initializer to fall back on"
            yield self.fault(message, block.at("optional"), "optional", "remove `optional`", name)
        elif item.is_optional and (serving.is_batched or item.is_ragged):
            message = f"`{name}` is optional, which the backend does not allow with batching"
            yield self.fault(
                message, block.at("optional"), "batched", f"remove this input, or {unbatching(serving)}", name
            )
        elif has_default and not item.is_optional:
            help = "remove this input" + ", or add `optional: true`" * (not serving.is_batched)
            yield self.fault(
                f"`{name}` has an initializer, so it cannot be required",
                block.at("name"),
                "default",
                help,
                name,
            )
        if item.is_ragged and port.sizes != (-1,):
            message = f"`{name}` is ragged, so the model must take it as [-1], not {dims(port.sizes)}"
            yield self.fault(
                message, block.at("allow_ragged_batch"), "ragged", "remove `allow_ragged_batch`", name
            )

    def _unbatched(self, serving: triton.Serving, ports: list[triton.Port]) -> Finding:
        names = list(dict.fromkeys(port.name for port in ports))
        finding = self.finding(
            f"`max_batch_size` is {serving.max_batch_size}, but the first axis of {quoted(names)} is not dynamic",
            serving.config.at("max_batch_size"),
            key=quoted(names),
            notes=[f"onnxruntime sees `{ports[0].name}` as {dims(ports[0].sizes)}"],
            help=f"export the model with a dynamic batch axis, or {unbatching(serving)}",
        )
        is_unsure = all(port.is_contradicted or (port.inferred and not port.has_rank) for port in ports)
        return unproven(finding, "it may infer otherwise than the file declares") if is_unsure else finding

    def _shape(
        self, serving: triton.Serving, item: triton.Configured, port: triton.Port, is_input: bool
    ) -> Iterator[Finding]:
        given, seen = serving.whole(item.shape), port.sizes
        wrong = [
            axis
            for axis, (size, real) in enumerate(zip(given, seen, strict=False))
            if size != real and not (is_input and real == -1)
        ]
        if (not wrong and len(given) == len(seen)) if seen else set(item.shape) <= {1}:
            return
        notes, right = (
            completion_notes(serving),
            triton.Configured.completed(port, serving.is_batched, item.block.spot),
        )
        help = f"write `{right.shape_text}`"
        if "reshape" in item.block and right.shape:
            help = f"write `reshape {{ shape: {dims(right.shape)} }}`, and `dims` to match"
        if serving.is_batched and len(given) == len(seen) + 1 and len(seen) > 1:
            notes.append("with `max_batch_size` above 0, `dims` leaves out the batch axis")
        elif not serving.is_batched and len(given) + 1 == len(seen) and port.is_batchable:
            help += ", or set `max_batch_size` above 0"
        elif not is_input and len(given) == len(seen) and seen[wrong[0]] == -1:
            notes.append("an output's `dims` cannot fix an axis for which onnxruntime infers no number")
        if not port.has_rank:
            notes.append("onnxruntime does not know its rank, and Triton then takes it for a scalar")
            help = "declare its shape in the model"
        elif not is_input and port.info.shape is not None and triton.sizes_of(port.info) != seen:
            notes.append(f"the file declares {format_shape(port.info.shape)}")
        finding = self.finding(
            f"`{item.name}` is configured as {whole(serving, given)}, but is {dims(seen)} in the model",
            item.shape_at(wrong[0] - serving.is_batched if wrong and len(given) == len(seen) else 0),
            key=f"{dims(given)} {dims(seen)}",
            tensor=item.name,
            notes=notes,
            help=help,
        )
        if serving.is_batch_in_doubt or (not is_input and port.may_be_seen_as(given)):
            finding = unproven(
                finding, "onnxruntime may work out more of the shapes while it optimises the model"
            )
        yield finding
