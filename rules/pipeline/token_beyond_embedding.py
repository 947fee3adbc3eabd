from collections.abc import Iterator

from onnxlint.plugin import FolderExample, counted, quoted
from onnxlint.plugin import hugging_face as hf

from ._examples import encoder
from ._folder import (
    FolderContext,
    FolderRule,
    Found,
    is_one_of_many,
    models_of,
    once_for_each_fault,
    severity_of,
)

_WORDS = """
    {"model": {"vocab": {
      "a": 0, "b": 1, "c": 2,
      "d": 3
    }}}"""
_MASK = '{"added_tokens_decoder": {"4": {"content": "<mask>", "special": true}}}'


class TokenBeyondEmbedding(FolderRule):
    """The tokenizer gives an id that the model's embedding has no row for.

    The tokenizer is of another checkpoint, or tokens were added without `resize_token_embeddings`. The CPU provider
    fails on the first text that has such a token, and CUDA reads zeros without a word. An embedding with more rows
    than there are tokens is normal.

    It is a warning if only special tokens lie beyond that the tokenizer never inserts, such as `<mask>`: a text has to
    spell them out.
    """

    name = "token-beyond-embedding"
    failing = (
        FolderExample({"tokenizer.json": _WORDS, "model.onnx": encoder(rows=3)}, at="tokenizer.json:3"),
        FolderExample({"vocab.txt": "a\nb\nc", "onnx/model.onnx": encoder(rows=2)}, at="vocab.txt:3"),
        FolderExample(
            {"tokenizer.json": _WORDS, "tokenizer_config.json": _MASK, "model.onnx": encoder()},
            at="tokenizer_config.json:1",
            severity="warning",
        ),
    )
    passing = (FolderExample({"tokenizer.json": _WORDS, "model.onnx": encoder(rows=8)}),)

    @once_for_each_fault
    def check_bundle(self, context: FolderContext) -> Iterator[Found]:
        folder = context.bundle
        readers = [model for model in models_of(context) if model.tokens]
        if not readers or not folder.tokenizer.exists:
            return
        has_encoder = any(model.part.kind == hf.PartKind.ENCODER for model in readers)
        are_two = has_encoder and folder.has_two_vocabularies
        for model in readers:
            # Behind an encoder of text, a decoder is fed what it wrote itself.
            is_behind = has_encoder and model.part.is_decoder
            if is_behind and are_two:
                continue
            if model.rows is None:
                reason = (
                    f"`{model.tokens}` is not looked up as it is, so the ids that it may hold are unknown"
                )
                context.skip(self.name, model.part.path, reason)
            elif tokens := folder.tokenizer.beyond(model.rows):
                is_its_own = not (is_behind or are_two or is_one_of_many(context, model, "input_ids"))
                yield self._found(model, tokens, is_its_own)

    def _found(self, model: hf.Fitting, tokens: list[hf.Token], is_its_own: bool) -> Found:
        occurring = [token for token in tokens if token.kind in (hf.TokenKind.WORD, hf.TokenKind.INSERTED)]
        highest, names = tokens[-1].id, [token.text for token in tokens]
        notes = [f"`{model.part.name}` has no row for {counted(len(tokens), 'token')}: {quoted(names)}"]
        if not occurring and tokens[0].kind == hf.TokenKind.SUPERSEDED:
            notes.append(
                "transformers reads `added_tokens_decoder` instead, but other libraries read this file"
            )
        elif not occurring:
            notes.append("only a text that spells out a special token gives its id")
        finding = self.finding(
            f"the tokenizer gives ids up to {highest:,}, and the embedding takes them below {model.rows:,}",
            (occurring or tokens)[0].spot,
            key=f"{highest} {model.rows}",
            notes=notes,
            help="ship the tokenizer of this checkpoint, or call `resize_token_embeddings` before exporting",
            severity=severity_of(is_its_own and bool(occurring)),
        )
        return Found(model, finding)
