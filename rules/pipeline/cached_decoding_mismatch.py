from collections.abc import Iterator

from onnxlint.plugin import FolderExample, Spot
from onnxlint.plugin import hugging_face as hf

from ._examples import CONFIG, cached
from ._folder import FolderContext, FolderRule, Found, models_of, once_for_each_fault, partner, severity_of

_RUN = {"run": "cpu"}
_HELP = "see that positions and the mask count the cached tokens, and that the cache is read and extended in order"
_CAUSAL = "export with the causal mask, and with an example of more than one token"
_EXPORT = "export all decoders again from one checkpoint"


class CachedDecodingMismatch(FolderRule):
    """Decoding with the cache gives other logits than decoding without it.

    This needs `--run`. A prompt of three tokens is read, and then four more, one at a time, each with the cache of the
    call before. The logits must be those of reading the whole text again. Tracing often bakes in the example's past
    length, so that positions start at 0 in each step: the first token is right, and the text then falls apart.

    It covers a decoder with `past` inputs, a decoder with its `decoder_with_past`, and a merged one, each also behind
    an encoder. A merged decoder must also give the logits of the plain one beside it. A quantized decoder is judged
    only on tokens from `--feed`, and gets a warning.
    """

    name = "cached-decoding-mismatch"
    failing = (
        FolderExample({"config.json": CONFIG, "model.onnx": cached(read="new")}, at="model.onnx", lint=_RUN),
    )
    passing = (FolderExample({"config.json": CONFIG, "model.onnx": cached()}, lint=_RUN),)

    @once_for_each_fault
    def check_bundle(self, context: FolderContext) -> Iterator[Found]:
        for later in models_of(context):
            if not later.signature.pasts:
                continue
            kind, plain = later.part.kind, partner(context, later, hf.PartKind.DECODER)
            first = plain if plain and kind == hf.PartKind.DECODER_WITH_PAST else later
            is_twin = (
                plain and kind == hf.PartKind.MERGED_DECODER and plain.part.precision == later.part.precision
            )
            encoder = partner(context, later, hf.PartKind.ENCODER)
            decoding = context.decode(
                self.name,
                first.part.path,
                later.part.path,
                encoder=encoder.part.path if encoder else None,
                plain=plain.part.path if plain and is_twin else None,
            )
            if decoding and first is later and kind == hf.PartKind.DECODER_WITH_PAST:
                decoding = _alone(decoding)
            if decoding is None or decoding.kind == hf.DecodingKind.AGREES:
                continue
            if decoding.kind in (hf.DecodingKind.UNTRIED, hf.DecodingKind.BROKEN):
                is_broken = decoding.kind == hf.DecodingKind.BROKEN
                context.skip(self.name, later.part.path, decoding.text, blocking=is_broken)
            else:
                yield self._found(decoding, first, later, plain or first)

    def _found(self, decoding: hf.Decoding, first: hf.Fitting, later: hf.Fitting, plain: hf.Fitting) -> Found:
        step = f"with {decoding.past} tokens in the cache and 1 new"
        # Rounding explains no failure, but may explain a quantized model's difference.
        is_proven = not decoding.is_quantized or decoding.kind == hf.DecodingKind.FAILS
        if decoding.kind == hf.DecodingKind.FAILS:
            message, notes, help = (
                "decoding fails once the cache is fed back",
                [f"{step}: {decoding.text}"],
                _HELP,
            )
        elif decoding.kind == hf.DecodingKind.UNLIKE:
            message = f"the logits are not those of `{plain.part.name}`"
            notes, help = [f"before any cache is read, `logits` {decoding.text}"], _EXPORT
        else:
            message = "decoding with the cache gives other logits than decoding without it"
            notes, help = [f"{step}, `logits` {decoding.text}"], _HELP
        if first is not later:
            notes.append(f"`{first.part.name}` read the prompt, and the whole text for comparison")
            is_proven &= first.part.precision == later.part.precision
        if decoding.looks_ahead:
            notes.append("without the cache, the logits of a token change with the tokens after it")
            # A model that is fed images among its tokens may be meant to read its prompt both ways.
            is_proven, help = is_proven and bool(first.tokens), _CAUSAL
        finding = self.finding(
            message,
            Spot(later.part.path),
            key=str(decoding.kind),
            tensor="logits",
            notes=notes,
            help=help,
            severity=severity_of(is_proven),
        )
        return Found(later, finding)


def _alone(decoding: hf.Decoding) -> hf.Decoding:
    """A decoder for the later steps need not be able to read a prompt."""
    if decoding.kind in (hf.DecodingKind.AGREES, hf.DecodingKind.BROKEN):
        return decoding
    return hf.Decoding(hf.DecodingKind.UNTRIED, "no `decoder_model.onnx` beside it reads the prompt")
