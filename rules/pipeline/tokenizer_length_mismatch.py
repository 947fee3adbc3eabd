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

_MODEL = Example(
    """
    g (int64[batch, seq] input_ids) => (float[batch, seq, 8] y) <int64[1] zero = {0}> {
        length = Shape<start = 1>(input_ids)
        positions = Slice(table, zero, length)
        words = Gather(embedding, input_ids)
        [add_positions] y = Add(words, positions)
    }""",
    weights={"embedding": (4, 8), "table": (16, 8)},
)
_CONFIG = "tokenizer_config.json"


class TokenizerLengthMismatch(FolderRule):
    """The tokenizer truncates or pads to a length that the model does not take.

    Short texts work, and the first long one fails. The lengths are `model_max_length` in `tokenizer_config.json`,
    `truncation` and `padding` in `tokenizer.json`, and `max_seq_length` in `sentence_bert_config.json`. Each library
    reads its own. A `model_max_length` of 1e30 means none.

    It is a warning if another of these files truncates in time, if only ordinary positions pass their table, or if the
    model's length is fixed, so that callers have to name it anyway.
    """

    name = "tokenizer-length-mismatch"
    failing = (
        FolderExample({_CONFIG: '{"model_max_length": 64}', "model.onnx": _MODEL}, at=f"{_CONFIG}:1"),
        FolderExample(
            {
                _CONFIG: '{"model_max_length": 16}',
                "sentence_bert_config.json": '{"max_seq_length": 32}',
                "model.onnx": _MODEL,
            },
            at="sentence_bert_config.json:1",
            severity="warning",
        ),
    )
    passing = (
        FolderExample({_CONFIG: '{"model_max_length": 16}', "model.onnx": _MODEL}),
        FolderExample({_CONFIG: '{"model_max_length": 1e30}', "model.onnx": _MODEL}),
    )

    @once_for_each_fault
    def check_bundle(self, context: FolderContext) -> Iterator[Found]:
        tokenizer = context.bundle.tokenizer
        has_encoder = any(part.kind == hf.PartKind.ENCODER for part in context.bundle.parts)
        for model in models_of(context):
            if not _reads_the_text(model) or (has_encoder and model.part.is_decoder):
                continue
            is_its_own = not is_one_of_many(context, model, "input_ids")
            cuts, padding = tokenizer.truncations, tokenizer.padding
            refused = [(cut, why) for cut in cuts if (why := self._refusal(context, model, cut.value))]
            for cut, refusal in refused:
                is_proven = is_its_own and len(refused) == len(cuts) and refusal.requirement is not None
                yield self._found(model, "truncates at", cut, refusal, is_proven)
            is_new = padding and all(cut.value != padding.value for cut, _ in refused)
            if padding and is_new and (why := self._refusal(context, model, padding.value, is_exact=True)):
                # Only the tokenizers library pads by this file; transformers does as the call says.
                yield self._found(model, "pads to", padding, why, is_proven=False)

    def _refusal(
        self, context: FolderContext, model: hf.Fitting, length: int, *, is_exact: bool = False
    ) -> hf.Refusal | None:
        if (fixed := model.input("input_ids").width) is not None:
            return hf.Refusal(None) if length > fixed or (is_exact and length < fixed) else None
        refusal = model.refusal_of_prompt(length)
        if model.signature.call(hf.Lengths(length)) is None or (refusal and not model.takes_some_prompt):
            context.skip(self.name, model.part.path, "it is not known what else to feed it with a text")
            return None
        return refusal

    def _found(
        self, model: hf.Fitting, verb: str, length: hf.Stated, refusal: hf.Refusal, is_proven: bool
    ) -> Found:
        if refusal.requirement is None:
            longest = model.input("input_ids").width
            taken = f"takes exactly {longest:,}"
        else:
            longest = model.longest_prompt(length.value)
            taken = "fails at that length" if longest is None else f"takes at most {longest:,}"
        name = length.entry.name
        finding = self.finding(
            f"the tokenizer {verb} {length.value:,} tokens, and the model {taken}",
            length.entry.spot,
            key=f"`{name}` {length.value} {longest}",
            notes=[explanation(model, "input_ids", refusal)],
            help=f"set `{name}` to {longest or 'a length that `onnxlint contract` lists'}",
            severity=severity_of(is_proven and refusal.is_certain),
        )
        return Found(model, finding)


def _reads_the_text(model: hf.Fitting) -> bool:
    """A decoder behind an encoder writes its own, and one with a cache may take a prompt in pieces."""
    signature = model.signature
    if model.tokens != "input_ids" or model.part.kind == hf.PartKind.DECODER_WITH_PAST:
        return False
    if signature.named(hf.Purpose.SOURCE, hf.Purpose.SOURCE_CACHE):
        return False
    return not signature.pasts or signature.length_axis("input_ids") is not None
