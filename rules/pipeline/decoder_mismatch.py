from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.plugin import FolderExample, Spot
from onnxlint.plugin import hugging_face as hf

from ._caches import PROMPT, breaks, folded
from ._examples import cached, decoder
from ._folder import FolderContext, FolderRule, Found, models_of, once_for_each_fault, partner, severity_of

_HELP = "export all decoders again from one checkpoint, and convert them alike"


class _Measure(NamedTuple):
    tensor: str
    wording: str
    value: object
    is_certain: bool = True


class DecoderMismatch(FolderRule):
    """The decoders of one folder are not of one model.

    One file was exported again, and the others were left. `decoder_with_past_model.onnx` must take the cache that
    `decoder_model.onnx` gives, and all decoders must have one vocabulary, one width of encoder, and one layout of
    cache.

    It is an error between two decoders that are used together. It is a warning between those that replace each other,
    such as a merged one or another precision.
    """

    name = "decoder-mismatch"
    failing = (
        FolderExample(
            {"decoder_model.onnx": cached(tokens=4), "decoder_with_past_model.onnx": cached(tokens=6)},
            at="decoder_with_past_model.onnx",
        ),
        FolderExample(
            {"decoder_model.onnx": decoder(), "decoder_with_past_model.onnx": cached()},
            at="decoder_with_past_model.onnx",
        ),
        FolderExample(
            {"decoder_model.onnx": decoder(tokens=4), "decoder_model_q4.onnx": decoder(tokens=6)},
            at="decoder_model_q4.onnx",
            severity="warning",
        ),
    )
    passing = (FolderExample({"decoder_model.onnx": cached(), "decoder_with_past_model.onnx": cached()}),)

    @once_for_each_fault
    def check_bundle(self, context: FolderContext) -> Iterator[Found]:
        decoders = [
            model
            for model in models_of(context)
            if model.part.is_decoder or (model.part.kind == hf.PartKind.MODEL and model.signature.pasts)
        ]
        for model in decoders:
            is_later = model.part.kind == hf.PartKind.DECODER_WITH_PAST
            first = partner(context, model, hf.PartKind.DECODER) if is_later else None
            found = list(self._handed_over(first, model)) if first else []
            yield from found
            other = first or decoders[0]
            if not found and other is not model:
                yield from self._unlike(other, model, are_partners=first is not None)

    def _handed_over(self, first: hf.Fitting, later: hf.Fitting) -> Iterator[Found]:
        found = list(breaks(first, PROMPT, later, later.signature.pasts))
        if first.part.precision != later.part.precision or not first.signature.presents:
            is_absent = {*first.output_names} == {"logits"}
            found = [item._replace(is_proven=item.is_proven and is_absent) for item in found]
        return (Found(later, finding) for finding in folded(self, later, found, _HELP))

    def _unlike(self, other: hf.Fitting, model: hf.Fitting, *, are_partners: bool) -> Iterator[Found]:
        theirs = {measure.wording: measure for measure in _measures(other)}
        for own in _measures(model):
            their = theirs.get(own.wording)
            if their and None not in (own.value, their.value) and own.value != their.value:
                finding = self.finding(
                    f"{own.wording} {own.value} here, and {their.value} in `{other.part.name}`",
                    Spot(model.part.path),
                    key=f"{own.value} {their.value}",
                    tensor=own.tensor,
                    help=_HELP,
                    severity=severity_of(are_partners and own.is_certain and their.is_certain),
                )
                yield Found(model, finding)
                return


def _measures(model: hf.Fitting) -> Iterator[_Measure]:
    signature = model.signature
    if signature.logits:
        logits = model.output(signature.logits)
        yield _Measure(logits.name, "the width of the logits is", logits.width, logits.is_certain)
    if model.tokens:
        yield _Measure(model.tokens, "the number of embedded tokens is", model.rows)
    for name in signature.named(hf.Purpose.SOURCE):
        yield _Measure(name, "the width of the encoder's states is", model.input(name).width)
    own = signature.own_presents
    if own:
        yield _Measure(own[0], "the number of cached tensors is", len(own))
        present = model.output(min(own))
        layout = [size if isinstance(size, int) else "_" for size in present.shape or ()]
        if len(layout) == 4 and "_" not in (layout[1], layout[3]):
            wording = "the heads of the cache are"
            yield _Measure(present.name, wording, f"{layout[1]} x {layout[3]}", present.is_certain)
