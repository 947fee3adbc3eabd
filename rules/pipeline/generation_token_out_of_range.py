import re
from collections.abc import Iterator

from onnxlint.plugin import FolderExample
from onnxlint.plugin import hugging_face as hf

from ._examples import decoder
from ._folder import (
    FolderContext,
    FolderRule,
    Found,
    is_one_of_many,
    models_of,
    once_for_each_fault,
    partner,
    severity_of,
)

_GENERATES = re.compile(r"CausalLM|LMHead|Generation")
_USUAL_LABELS = 2
_HELP = "ship the configuration of this checkpoint, or correct the id"


class GenerationTokenOutOfRange(FolderRule):
    """A token that steers generation lies beyond the logits or the embedding.

    A stop token that the logits lack is never chosen, so generation runs on to its length limit. A start or padding
    token that the embedding lacks fails when it is fed. The ids come from `generation_config.json`, or else from
    `config.json`, where a new vocabulary often leaves GPT-2's 50256 behind.

    It is an error if no stop token is left, or if the decoder cannot start. Classifiers are passed over.
    """

    name = "generation-token-out-of-range"
    failing = (
        FolderExample(
            {"generation_config.json": '{"eos_token_id": 4}', "decoder_model.onnx": decoder(tokens=4)},
            at="generation_config.json:1",
        ),
        FolderExample(
            {"config.json": '{"eos_token_id": [\n1,\n9\n]}', "decoder_model.onnx": decoder()},
            at="config.json:3",
            severity="warning",
        ),
        FolderExample(
            {"config.json": '{"decoder_start_token_id": 7}', "decoder_model.onnx": decoder()},
            at="config.json:1",
        ),
    )
    passing = (
        FolderExample(
            {"config.json": '{"eos_token_id": 3, "pad_token_id": -1}', "decoder_model.onnx": decoder()}
        ),
    )

    @once_for_each_fault
    def check_bundle(self, context: FolderContext) -> Iterator[Found]:
        for model in models_of(context):
            if model.signature.logits and model.signature.text and _generates(context.bundle, model):
                is_its_own = not is_one_of_many(context, model, model.signature.text)
                yield from self._stops(context, model, is_its_own)
                reader = model if model.tokens else partner(context, model, hf.PartKind.EMBEDDER)
                if reader is not None:
                    yield from self._fed(context.bundle, reader, model, is_its_own)

    def _stops(self, context: FolderContext, model: hf.Fitting, is_its_own: bool) -> Iterator[Found]:
        folder, logits = context.bundle, model.output("logits")
        stops = folder.token_ids("eos_token_id")
        if not stops and not folder.has_two_vocabularies and (own := folder.tokenizer.id_of("eos_token")):
            stops, is_its_own = [own], False
        if logits.width is None:
            if stops:
                context.skip(self.name, model.part.path, "the width of `logits` is unknown")
            return
        is_endless = all(token.value >= logits.width for token in stops)
        for token in (
            *stops,
            *folder.token_ids("forced_eos_token_id"),
            *folder.token_ids("forced_bos_token_id"),
        ):
            if token.value >= logits.width:
                is_fatal = is_endless and token in stops
                effect = "generation never stops by itself" if is_fatal else "that token is never generated"
                finding = self.finding(
                    f"`{token.entry.name}` is {token.value:,}, and the logits cover the ids below {logits.width:,}",
                    token.entry.spot,
                    key=f"`{token.entry.name}` {token.value} {logits.width}",
                    notes=[f"with `{model.part.name}`, {effect}"],
                    help=_HELP,
                    severity=severity_of(is_fatal and is_its_own and logits.is_certain),
                )
                yield Found(model, finding)

    def _fed(
        self, folder: hf.Folder, reader: hf.Fitting, model: hf.Fitting, is_its_own: bool
    ) -> Iterator[Found]:
        names = ["bos_token_id", "pad_token_id"]
        if model.signature.named(hf.Purpose.SOURCE, hf.Purpose.SOURCE_CACHE, hf.Purpose.SOURCE_MASK):
            names.append("decoder_start_token_id")
        for name in names:
            for token in folder.token_ids(name):
                if reader.rows is not None and token.value >= reader.rows:
                    finding = self.finding(
                        f"`{name}` is {token.value:,}, and the embedding takes ids below {reader.rows:,}",
                        token.entry.spot,
                        key=f"`{name}` {token.value} {reader.rows}",
                        notes=[f"`{reader.part.name}` has no row for it"],
                        help=_HELP,
                        severity=severity_of(is_its_own and name == "decoder_start_token_id"),
                    )
                    yield Found(reader, finding)


def _generates(folder: hf.Folder, model: hf.Fitting) -> bool:
    """Whether its logits choose the next token, and not a class."""
    logits, config = model.output("logits"), folder.config
    classes = [name for entry in config["architectures"] if (name := entry.of(str))]
    if model.part.is_decoder or model.signature.pasts:
        return not any(name.endswith("Classification") for name in classes)
    if classes and not any(map(_GENERATES.search, classes)):
        return False
    # Any checkpoint can be exported with the head of another task, so the logits must look like tokens too.
    if logits.width is not None and logits.width in (model.rows, config["vocab_size"].of(int)):
        return True
    is_labelled = logits.width == (len(config["id2label"].of(dict) or ()) or _USUAL_LABELS)
    return len(logits.shape or ()) == 3 and not is_labelled and bool(classes or folder.generation_config)
