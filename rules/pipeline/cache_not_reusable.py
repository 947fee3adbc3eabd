from collections.abc import Iterator

from onnxlint.plugin import FolderExample, grouped
from onnxlint.plugin import hugging_face as hf

from ._caches import PROMPT, STEP, Break, breaks, folded
from ._examples import CONFIG, cached
from ._folder import FolderContext, FolderRule, Found, models_of, once_for_each_fault


class CacheNotReusable(FolderRule):
    """A decoder's `present` cannot be fed back as its `past`.

    The first token works, and the second fails. A conversion to float16 changed the type of one side only, an output
    was left out, or the two have different layouts. Names pair by what follows `past`, `past_key_values` and `present`.

    It is a warning where a caller could make up for it: where a cache of fixed length comes back longer or shorter,
    and where `present` holds only the new tokens.
    """

    name = "cache-not-reusable"
    failing = (
        FolderExample(
            {"config.json": CONFIG, "model.onnx": cached("Cast<to = 10>(keys)", "float16")}, at="model.onnx"
        ),
        FolderExample(
            {"config.json": CONFIG, "model.onnx": cached("Identity(new)")},
            at="model.onnx",
            severity="warning",
        ),
    )
    passing = (FolderExample({"config.json": CONFIG, "model.onnx": cached()}),)

    @once_for_each_fault
    def check_bundle(self, context: FolderContext) -> Iterator[Found]:
        for model in models_of(context):
            signature = model.signature
            if not signature.pasts:
                continue
            if not signature.presents and {*model.output_names} != {"logits"}:
                reason = "no output is named `present`, so it is not known which ones hold the cache"
                context.skip(self.name, model.part.path, reason)
                continue
            if model.works and model.call(STEP) is None:
                reason = "a step with one new token could not be inferred, so only fixed sizes were compared"
                context.skip(self.name, model.part.path, reason)
            found = list(breaks(model, STEP, model, signature.named(hf.Purpose.CACHE)))
            if signature.named(hf.Purpose.SWITCH):
                found += breaks(model, PROMPT, model, signature.pasts)
            found = [group[0] for group in grouped(found, lambda item: item.past)] or list(_stunted(model))
            help = (
                "export or convert the model so that each `present` is its `past` with the new tokens added"
            )
            yield from (Found(model, finding) for finding in folded(self, model, found, help))


def _stunted(model: hf.Fitting) -> Iterator[Break]:
    """The caches that do not grow by the new tokens."""
    call, signature = model.call(STEP), model.signature
    if call is None or signature.text is None:
        return
    text = call.inputs.shapes[signature.text] or ()
    if len(text) < 2 or not isinstance(new := text[1], int):
        return
    for past in signature.named(hf.Purpose.CACHE):
        axis, present = signature.length_axis(past), signature.present_for(past)
        shape = model.output(present, call).shape if present else None
        if (
            axis is not None
            and shape
            and isinstance(length := shape[axis], int)
            and length != STEP.past + new
        ):
            message = f"`{present}` has length {length} after {new} is added to the {STEP.past} of `{past}`"
            yield Break(past, message, f"{length} {new} {STEP.past}", False)
