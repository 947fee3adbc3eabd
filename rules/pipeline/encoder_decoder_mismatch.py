from collections.abc import Iterator

from onnxlint.plugin import FolderExample, Spot, quoted
from onnxlint.plugin import hugging_face as hf

from ._examples import decoder, encoder
from ._folder import (
    FolderContext,
    FolderRule,
    Found,
    explanation,
    models_of,
    once_for_each_fault,
    partner,
    severity_of,
)

_HELP = "export both parts from one checkpoint, and convert them alike"
_STATES = "encoder_hidden_states"


class EncoderDecoderMismatch(FolderRule):
    """A decoder does not take what the encoder beside it gives.

    The two are of different checkpoints, or only one was converted to float16. The encoder's `last_hidden_state` is
    held against the decoder's `encoder_hidden_states`, and any other output against the input of its name, as is
    `inputs_embeds` of `embed_tokens.onnx`. Each precision pairs with its like: `decoder_model_fp16.onnx` with
    `encoder_model_fp16.onnx`, or else with `encoder_model.onnx`.
    """

    name = "encoder-decoder-mismatch"
    failing = (
        FolderExample(
            {"encoder_model.onnx": encoder(width=12), "decoder_model.onnx": decoder()},
            at="decoder_model.onnx",
        ),
    )
    passing = (FolderExample({"encoder_model.onnx": encoder(width=8), "decoder_model.onnx": decoder()}),)

    @once_for_each_fault
    def check_bundle(self, context: FolderContext) -> Iterator[Found]:
        for taker in models_of(context):
            if not taker.part.is_decoder:
                continue
            encoder = partner(context, taker, hf.PartKind.ENCODER)
            if _STATES in taker.signature.inputs and (encoder is None or _states_of(encoder) is None):
                reason = f"no encoder beside it gives `last_hidden_state` for `{_STATES}`"
                context.skip(self.name, taker.part.path, reason)
            for giver in filter(None, (encoder, partner(context, taker, hf.PartKind.EMBEDDER))):
                for name in taker.signature.inputs:
                    output = _states_of(giver) if name == _STATES else name
                    if output is not None and output in giver.output_names:
                        yield from self._misfit(giver, giver.output(output), taker, name)

    def _misfit(self, giver: hf.Fitting, given: hf.Tensor, taker: hf.Fitting, name: str) -> Iterator[Found]:
        misfit = taker.misfit(name, given)
        if misfit is None:
            return
        taken, refusal = taker.input(name), misfit.refusal
        notes = [explanation(taker, name, refusal)] if refusal.requirement else []
        if misfit.kind == hf.MisfitKind.TYPE:
            key, is_proven = f"{given.dtype} {taken.dtype}", giver.part.precision == taker.part.precision
            if not is_proven:
                notes.append(f"the folder has no {quoted([giver.part.stem])} of this precision")
        else:
            key = f"{given._replace(dtype=None)} {taken._replace(dtype=None)}"
            # Beam search repeats each sample, so the batches may differ.
            is_proven = given.is_certain and refusal.is_certain and misfit.axes != (0,)
        finding = self.finding(
            f"`{giver.part.name}` gives `{given.name}` as {given}, "
            + (f"which `{name}` does not take" if refusal.requirement else f"and `{name}` takes {taken}"),
            Spot(taker.part.path),
            key=key,
            tensor=name,
            notes=notes,
            help=_HELP,
            severity=severity_of(is_proven),
        )
        yield Found(taker, finding)


def _states_of(encoder: hf.Fitting) -> str | None:
    names = encoder.output_names
    known = (
        name for name in (_STATES, "last_hidden_state", "encoder_outputs", "hidden_states") if name in names
    )
    return next(known, None)
