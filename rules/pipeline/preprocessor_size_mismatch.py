from collections.abc import Iterator

from onnxlint.plugin import Example, FolderExample
from onnxlint.plugin import hugging_face as hf

from ._folder import (
    FolderContext,
    FolderRule,
    Found,
    explanation,
    is_one_of_many,
    models_of,
    once_for_each_fault,
    severity_of,
)

_CONFIG = "preprocessor_config.json"
_IMAGES = Example(
    "g (float[batch, 3, 32, 32] pixel_values) => (float[batch, 3, 32, 32] y) { y = Relu(pixel_values) }"
)
_AUDIO = Example(
    "g (float[n, bands, t] input_features) => (float[n, 4, t] y) { [conv] y = Conv(input_features, w) }",
    weights={"w": (4, 80, 1)},
)
_COLOURS = (1, 3, 4)


class PreprocessorSizeMismatch(FolderRule):
    """The preprocessor makes images or audio features of a size that the model does not take.

    A checkpoint for 384 pixels ships with the processor for 224, or Whisper's 128 mel bands meet an encoder for 80.
    An image's size is its `pad_size`, else its `crop_size`, else its `size`; `shortest_edge` alone makes images that
    are not square. Audio has `feature_size` bands and `nb_max_frames` frames.

    It is a warning where only some pictures fail, and where the channels are told by `image_mean` alone.
    """

    name = "preprocessor-size-mismatch"
    failing = (
        FolderExample(
            {_CONFIG: '{"size": {"height": 48, "width": 48}}', "model.onnx": _IMAGES}, at=f"{_CONFIG}:1"
        ),
        FolderExample(
            {_CONFIG: '{"size": {"shortest_edge": 32}}', "model.onnx": _IMAGES},
            at=f"{_CONFIG}:1",
            severity="warning",
        ),
        FolderExample({_CONFIG: '{"feature_size": 128}', "encoder_model.onnx": _AUDIO}, at=f"{_CONFIG}:1"),
    )
    passing = (
        FolderExample(
            {_CONFIG: '{"size": 40, "do_center_crop": true, "crop_size": 32}', "model.onnx": _IMAGES}
        ),
        FolderExample({_CONFIG: '{"feature_size": 80, "nb_max_frames": 3000}', "encoder_model.onnx": _AUDIO}),
    )

    @once_for_each_fault
    def check_bundle(self, context: FolderContext) -> Iterator[Found]:
        models = models_of(context)
        for made in context.bundle.preprocessed:
            if not any(made.input in model.signature.inputs for model in models):
                context.skip(
                    self.name, next(iter(made.sizes.values())).entry.file, f"no model takes `{made.input}`"
                )
        for model in models:
            failed: set[tuple[int, ...]] = set()
            for made in context.bundle.preprocessed:
                if made.input not in model.signature.inputs or tuple(made.sizes) in failed:
                    continue
                shape = model.input(made.input).shape
                if shape is None or len(shape) not in made.ranks:
                    reason = f"`{made.input}` is {model.input(made.input)}, a layout that is not known"
                    context.skip(self.name, model.part.path, reason)
                elif found := self._found(context, model, made, shape):
                    failed.add(tuple(made.sizes))
                    yield found

    def _found(
        self, context: FolderContext, model: hf.Fitting, made: hf.Made, shape: tuple[int | str | None, ...]
    ) -> Found | None:
        sizes = dict(made.sizes)
        if len(shape) > 3 and shape[-1] in _COLOURS and shape[-3] not in _COLOURS:
            sizes = {-1 if axis == -3 else axis - 1: size for axis, size in sizes.items()}
        refusal = model.refusal(made.input, {axis: size.value for axis, size in sizes.items()})
        if refusal is None:
            return None
        culprits = (size for axis, size in sizes.items() if model.refusal(made.input, {axis: size.value}))
        entry = next(culprits, next(iter(sizes.values()))).entry
        is_proven = made.is_certain and refusal.is_certain and not is_one_of_many(context, model, made.input)
        finding = self.finding(
            f"the preprocessor makes {made.wording}, which the model does not take",
            entry.spot,
            key=f"`{made.input}` {' '.join(str(size.value) for size in sizes.values())}",
            notes=[explanation(model, made.input, refusal)],
            help="ship the preprocessor of this checkpoint, or export the model for this size",
            severity=severity_of(is_proven),
        )
        return Found(model, finding)
