from collections.abc import Iterator
from itertools import chain

from onnxlint.plugin import Finding, triton

from . import _settings
from ._base import Folder, Loaded, TritonRule, in_each_version, is_checked, unproven
from ._examples import BATCHED, served

_PLATFORM = "onnxruntime_onnx"
_WARMUP = 'model_warmup { batch_size: 2 inputs { key: "x" value { data_type: TYPE_FP32 dims: %s zero_data: true } } }'


class TritonInvalidSetting(TritonRule):
    """A `config.pbtxt` contradicts itself or its folder, so Triton does not load the model.

    `name` must be the folder's, and `backend` and `platform` must go together. Each tensor needs a type
    and sizes from 1 on or -1; a `reshape` keeps the volume, and a `format` takes three sizes. Preferred
    batch sizes and priorities lie within their limits. A warm-up feeds every input as a client would.
    """

    name = "triton-invalid-setting"
    failing = (
        served(BATCHED + "dynamic_batching { preferred_batch_size: [4, 16] }", line=5),
        served('name: "other"\n' + BATCHED, line=1),
        served('platform: "onnxruntime"', line=1),
        served('backend: "onnx"', line=1, severity="warning"),
        served(BATCHED.replace("[4]", "[]", 1), line=3),
        served(BATCHED.replace("[4]", "[5] reshape { shape: [4] }", 1), line=3),
        served(BATCHED.replace("[4]", "[4] format: FORMAT_NCHW", 1), line=3),
        served(BATCHED + "instance_group { kind: KIND_CPU gpus: [0] }", line=5),
        served(BATCHED + _WARMUP % "[2, 4]", line=5),
    )
    passing = (
        served('name: "m"\nplatform: "onnxruntime_onnx"'),
        served(BATCHED.replace("[4]", "[2, 2] reshape { shape: [4] }") + _WARMUP % "[2, 2]"),
        served('backend: "openvino"\nname: "other"'),
    )

    def check_bundle(self, context: Folder) -> Iterator[Finding]:
        folder, config = context.bundle, context.bundle.config
        if not is_checked(folder):
            return
        if config.text("name") not in ("", folder.name):
            message = f"the model is named `{config.text('name')}`, but its folder `{folder.name}`"
            help = "remove `name`, which the folder gives, or rename the folder"
            yield self.fault(message, config.at("name"), f"`{config.text('name')}`", help)
        if folder.backend == triton.Backend.ONNXRUNTIME:
            yield from self._backend(folder)
        interface = triton.Interface(config)
        # The backend may still turn batching on, and the server checks the tensors only after that.
        is_open = folder.backend == triton.Backend.ONNXRUNTIME and not (
            interface.inputs and interface.outputs
        )
        breaches = chain(
            () if is_open else _settings.tensor_breaches(interface),
            _settings.ragged_breaches(interface),
            _settings.batcher_breaches(config),
            _settings.other_breaches(config),
        )
        yield from (self.fault(*breach) for breach in breaches)
        yield from in_each_version(context, self._once_completed)

    def _once_completed(self, loaded: Loaded) -> Iterator[Finding]:
        serving = loaded.serving
        tensors = _settings.tensor_breaches(serving) if serving.is_completed else ()
        return (self.fault(*breach) for breach in chain(tensors, _settings.warmup_breaches(serving)))

    def _backend(self, folder: triton.ModelFolder) -> Iterator[Finding]:
        config, help = folder.config, 'write `backend: "onnxruntime"`'
        backend, platform = config.text("backend"), config.text("platform")
        if backend not in ("", "onnxruntime"):
            finding = self.fault(f"Triton has no backend `{backend}`", config.at("backend"), "backend", help)
            yield unproven(finding, "unless you have installed one of that name")
        elif platform not in ("", _PLATFORM):
            help = f'write `platform: "{_PLATFORM}"`, or only `backend: "onnxruntime"`'
            yield self.fault(
                f"`{platform}` is not the platform of ONNX models", config.at("platform"), "platform", help
            )
        elif not (backend or platform or self._is_named_by_files(folder)):
            at = config.at("default_model_filename")
            yield self.fault("Triton cannot tell which backend this model needs", at, "no backend", help)

    def _is_named_by_files(self, folder: triton.ModelFolder) -> bool:
        if name := folder.config.text("default_model_filename"):
            return name == "model.onnx"
        return any("model.onnx" in folder.contents(number) for number in folder.numbers)
