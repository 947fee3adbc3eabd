from collections import Counter
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from onnxlint.plugin import Example, Finding, FolderExample, Spot, closest, quoted, triton

from . import _ensembles
from ._base import Folder, TritonRule, choices, dims, is_checked, unproven
from ._examples import BATCHED, RELU
from ._settings import fits

_ENSEMBLE = """platform: "ensemble"
max_batch_size: 8
input { name: "features" data_type: TYPE_FP32 dims: [4] }
output { name: "scores" data_type: TYPE_FP32 dims: [4] }
ensemble_scheduling { step {
  model_name: "m" model_version: -1
  input_map { key: "x" value: "features" }
  output_map { key: "y" value: "scores" }
} }"""


def _example(
    old: str = "", new: str = "", line: int = 0, config: str = BATCHED, **arguments: Any
) -> FolderExample:
    files: dict[str, str | Example] = {"e/config.pbtxt": _ENSEMBLE.replace(old, new, 1), "e/1/.keep": ""}
    files |= {"m/config.pbtxt": config, "m/1/model.onnx": Example(RELU)}
    return FolderExample(files, at=f"e/config.pbtxt:{line}", **arguments)


class _Use(NamedTuple):
    """What one model takes an ensemble's tensor to be."""

    model: str
    data_type: str | None
    dims: tuple[int, ...]
    whole: tuple[int, ...]


class TritonEnsembleMismatch(TritonRule):
    """The steps of an ensemble do not fit together, so Triton does not load it.

    Each step names a model of the repository and a version that is served, with a batch limit no smaller
    than the ensemble's. The `key` of a map is a tensor of that model, and the `value` one of the
    ensemble. All required inputs are mapped, every tensor is written once and read, and types and shapes
    agree from step to step. Steps of other backends are judged by their configurations.

    If the server is given several repositories, list the models of the others in the option `elsewhere`.
    """

    name = "triton-ensemble-mismatch"
    default_options: ClassVar = {"elsewhere": []}
    failing = (
        _example("[4]", "[5]", 7),
        _example("FP32", "FP16", 7),
        _example('key: "x"', 'key: "input"', 7),
        _example('value: "features"', 'value: "feature"', 7),
        _example('value: "scores"', 'value: "score"', 4),
        _example("size: 8", "size: 16", 2),
        _example('name: "m"', 'name: "model"', 6),
        _example(" model_version: -1", "", 5),
        _example('name: "m"', 'name: "e"', 6),
        _example(line=2, config='backend: "onnxruntime"'),
    )
    passing = (
        _example(),
        _example("[4]", "[-1]"),
        _example(config=BATCHED.replace("size: 8", "size: 0").replace("[4]", "[-1, 4]")),
        _example(config='backend: "tensorrt"'),
        _example('name: "m"', 'name: "other"', lint={"options": {name: {"elsewhere": ["other"]}}}),
    )

    def check_bundle(self, context: Folder) -> Iterator[Finding]:
        folder = context.bundle
        if folder.backend != triton.Backend.ENSEMBLE or not is_checked(folder):
            return
        own = triton.Interface(folder.config)
        breaches = list(_ensembles.setting_breaches(folder)) or list(_ensembles.wiring_breaches(folder, own))
        yield from (self.fault(*breach) for breach in breaches or _ensembles.stream_breaches(folder, own))
        uses = {
            item.name: _Use("the ensemble", item.data_type, item.shape, own.whole(item.shape))
            for item in (*own.outputs, *own.inputs)
            if item.dims
        }
        for step in folder.steps:
            name = step.text("model_name")
            model = folder.neighbour(name)
            if model is None or step.text("model_namespace"):
                yield from self._absent(context, step)
            elif _ensembles.contains(model, folder.name):
                message = "the ensemble is a step of itself" + f", through `{name}`" * (name != folder.name)
                yield self.fault(message, step.at("model_name"), f"circle `{name}`", "name another model")
            elif interface := self._interface(context, model):
                yield from self._version(step, model)
                yield from self._step(own, step, model, interface, uses)

    def _absent(self, context: Folder, step: triton.Block) -> Iterator[Finding]:
        folder, name = context.bundle, step.text("model_name")
        if (
            not name
            or name in self.options["elsewhere"]
            or step.text("model_namespace")
            or not folder.neighbours
        ):
            context.skip(
                self.name,
                step.spot.file,
                f"the step of `{name}` was not checked, since that model is not here",
            )
            return
        help = "add it, or if another repository has it, list it in this rule's option `elsewhere`"
        help = f"write `{match}`" if (match := closest(name, folder.neighbours)) else help
        yield self.fault(
            f"the repository has no model `{name}`", step.at("model_name"), f"model `{name}`", help
        )

    def _interface(self, context: Folder, model: triton.ModelFolder) -> triton.Interface | None:
        """The server asks the newest version, whichever the step runs."""
        written = triton.Interface(model.config)
        newest = [item.path for item in model.versions if item.is_served and item.path in model.models][-1:]
        if model.is_readable and (
            model.backend == triton.Backend.ENSEMBLE or (written.inputs and written.outputs)
        ):
            return written
        if model.is_readable and newest and (loaded := context.model(newest[0])):
            return triton.Serving(model.config, loaded.inference)
        reason = f"the step of `{model.name}` was not checked, since its inputs and outputs are not known"
        context.skip(self.name, context.bundle.config.spot.file, reason)
        return None

    def _version(self, step: triton.Block, model: triton.ModelFolder) -> Iterator[Finding]:
        number = step.number("model_version")
        if model.served and number not in (-1, *model.served):
            finding = self.fault(
                f"version {number} of `{model.name}` is not served",
                step.at("model_version"),
                f"{number} `{model.name}`",
                f"write `model_version: -1` for the newest, or choose from {quoted(map(str, model.served))}",
            )
            yield (
                finding
                if "model_version" in step
                else finding.noting("a step without `model_version` asks for 0")
            )

    def _step(
        self,
        own: triton.Interface,
        step: triton.Block,
        model: triton.ModelFolder,
        interface: triton.Interface,
        uses: dict[str, _Use],
    ) -> Iterator[Finding]:
        name, limit = model.name, interface.max_batch_size
        if 0 < limit < own.max_batch_size:
            message = f"the ensemble takes batches of {own.max_batch_size}, but `{name}` only of {limit}"
            help = f"write `max_batch_size: {limit}`, or set a larger one for `{name}`"
            yield self.fault(
                message, own.config.at("max_batch_size"), f"{own.max_batch_size} `{name}` {limit}", help
            )
        for side, items in (("input", interface.inputs), ("output", interface.outputs)):
            ports, links = {item.name: item for item in items}, _ensembles.links(step, f"{side}_map")
            mapped = {link.port for link in links}
            counts = Counter(item.name for item in items if side == "output")
            for link in (link for link in links if counts[link.port] > 1):
                message, key = f"`{name}` lists its output `{link.port}` twice", f"`{name}` twice"
                yield self.fault(message, link.block.at("key"), key, "list it once there", link.port)
            for link in links:
                if item := ports.get(link.port):
                    use = _Use(f"`{name}`", item.data_type, item.dims, interface.whole(item.dims))
                    yield from self._agreement(
                        link.tensor, uses.setdefault(link.tensor, use), use, link.block.at("value")
                    )
                    continue
                help = choices(link.port, (port for port in ports if port not in mapped))
                help = (
                    "swap `key` and `value`: the key is the model's name for it"
                    if link.tensor in ports
                    else help
                )
                finding = self.fault(
                    f"`{name}` has no {side} `{link.port}`",
                    link.block.at("key"),
                    f"`{name}` {side}",
                    help,
                    link.port,
                )
                yield (
                    unproven(finding, "unless its backend adds it while loading")
                    if model.may_complete_itself
                    else finding
                )
            unfed = [
                item.name
                for item in items
                if side == "input" and not item.is_optional and item.name not in mapped
            ]
            if len(unfed) > len(mapped - ports.keys()) and links:
                help = f'add `input_map {{ key: "{unfed[0]}" value: ... }}`'
                yield self.fault(
                    f"the step does not feed {quoted(unfed)} of `{name}`",
                    step.spot,
                    f"{quoted(unfed)} `{name}`",
                    help,
                )

    def _agreement(self, tensor: str, first: _Use, use: _Use, at: Spot) -> Iterator[Finding]:
        if first.data_type and use.data_type and first.data_type != use.data_type:
            message = (
                f"`{tensor}` is `{first.data_type}` for {first.model}, but `{use.data_type}` for {use.model}"
            )
            help = "give it one `data_type` in both, or cast it in a step between them"
            yield self.fault(message, at, f"{first.data_type} {use.data_type}", help, tensor)
        if first.dims and use.dims and not fits(first.dims, use.dims) and not fits(first.whole, use.whole):
            message = (
                f"`{tensor}` is {dims(first.whole)} for {first.model}, but {dims(use.whole)} for {use.model}"
            )
            help = "give it the same `dims` in both; `reshape` lets a model see other ones"
            yield self.fault(message, at, f"{dims(first.whole)} {dims(use.whole)}", help, tensor)
