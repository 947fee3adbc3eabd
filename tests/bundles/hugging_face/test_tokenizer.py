import pytest

from onnxlint.plugin import Example
from tests.bundles.hugging_face import decoders
from tests.bundles.hugging_face.folders import Outcome, reader, words

_TEMPLATE = {
    "single": [{"SpecialToken": {"id": "[CLS]"}}, {"Sequence": {"id": "A"}}],
    "special_tokens": {"[CLS]": {"id": "[CLS]", "ids": [101]}},
}
_ROBERTA = {"processors": [{"type": "ByteLevel"}, {"cls": ["<s>", 0], "sep": ["</s>", 9]}]}


def added(special):
    return [{"id": 4, "content": "<x>", "special": special}]


@pytest.mark.parametrize(
    ("files", "severity", "line"),
    [
        ({"tokenizer.json": words(6)}, "error", '"w4": 4'),
        (
            {"tokenizer.json": '{"model": {"vocab": [["a", 0], ["b", 0], ["c", 0], ["d", 0],\n["e", 0]\n]}}'},
            "error",
            '["e", 0]',
        ),
        ({"vocab.json": {"a": 0, "far": 70}}, "error", '"far": 70'),
        ({"vocab.txt": "a\r\n\u2028\r\nc\r\nd\r\ne\r\n"}, "error", "e"),
        ({"vocab.txt": "a\nb\nc\nd\n", "added_tokens.json": {"new": 4}}, "error", '"new": 4'),
        ({"tokenizer.json": words(4, added_tokens=added(False))}, "error", '"id": 4'),
        ({"tokenizer.json": words(4, added_tokens=added(True))}, "warning", '"id": 4'),
        (
            {
                "tokenizer.json": words(4, added_tokens=added(True)),
                "special_tokens_map.json": {"pad_token": {"content": "<x>"}},
            },
            "error",
            '"id": 4',
        ),
        (
            {"tokenizer.json": words(4), "tokenizer_config.json": {"pad_token": "[PAD]"}},
            "error",
            '"pad_token": "[PAD]"',
        ),
        ({"tokenizer.json": words(4, padding={"pad_id": 7, "pad_token": "p"})}, "error", '"pad_id": 7'),
        ({"tokenizer.json": words(4, post_processor=_TEMPLATE)}, "error", "101"),
        ({"tokenizer.json": words(4, post_processor=_ROBERTA)}, "error", "9"),
        (
            {
                "added_tokens.json": {"old": 4},
                "tokenizer_config.json": {"added_tokens_decoder": {"0": {"content": "a"}}},
            },
            "warning",
            '"old": 4',
        ),
    ],
)
def test_an_id_beyond_the_embedding_is_found_at_its_line(tmp_path, files, severity, line):
    outcome = Outcome(tmp_path, {**files, "model.onnx": reader(rows=4)})
    assert (outcome.only.rule, outcome.only.severity, outcome.line) == (
        "token-beyond-embedding",
        severity,
        line,
    )


def test_a_vocabulary_that_fills_the_embedding_fits(tmp_path):
    files = {"vocab.txt": "a\nb\nc\n[PAD]\n\n", "tokenizer_config.json": {"pad_token": "[PAD]"}}
    assert Outcome(tmp_path, {**files, "model.onnx": reader(rows=4)}).is_clean


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"spiece.model": b"\n\x0e"}, "`spiece.model` was not read"),
        ({"tokenizer.json": {"class_name": "Tokenizer"}}, "its kind of tokenizer is unknown"),
        ({"vocab.json": {"eng": {"a": 9}}}, "holds neither tokens with their ids"),
    ],
)
def test_an_unknown_tokenizer_is_named(tmp_path, files, reason):
    outcome = Outcome(tmp_path, {**files, "model.onnx": reader()})
    assert outcome.outline == [] and reason in outcome.reasons


def test_hashed_tokens_are_not_judged(tmp_path):
    text = "g (int64[n, s] input_ids) => (y) <int64 four = {4}> { i = Mod(input_ids, four) y = Gather(t, i) }"
    outcome = Outcome(
        tmp_path, {"tokenizer.json": words(9), "model.onnx": Example(text, weights={"t": (4, 2)})}
    )
    assert outcome.outline == [] and "not looked up as it is" in outcome.reasons


def test_a_decoder_of_audio_codes_is_not_held_against_the_tokenizer(tmp_path):
    files = {
        "config.json": {"text_encoder": {"vocab_size": 20}, "decoder": {"vocab_size": 12}},
        "tokenizer.json": words(20),
        "text_encoder.onnx": reader(rows=20),
        "decoder_model.onnx": decoders.decoder(cached=False, source=True),
    }
    assert Outcome(tmp_path, files).is_clean


def test_among_unrelated_models_nothing_is_proven(tmp_path):
    files = {"tokenizer.json": words(6), "small.onnx": reader(rows=4), "large.onnx": reader(rows=6)}
    assert Outcome(tmp_path, files).only.severity == "warning"


def limited(length):
    return {"tokenizer_config.json": {"model_max_length": length}}


@pytest.mark.parametrize("length", [16, 16.0, 8, int(1e30), 1e30, float("inf"), 2**31 - 1, -1, None])
def test_a_length_that_fits_or_means_none(tmp_path, length):
    assert Outcome(tmp_path, {**limited(length), "model.onnx": reader()}).is_clean


@pytest.mark.parametrize(
    ("files", "severity", "line"),
    [
        (limited(17), "error", '"model_max_length": 17'),
        (limited(10**6), "error", '"model_max_length": 1000000'),
        (
            {**limited(1e30), "tokenizer.json": words(4, truncation={"max_length": 32})},
            "error",
            '"max_length": 32',
        ),
        (
            {**limited(32), "sentence_bert_config.json": {"max_seq_length": 16}},
            "warning",
            '"model_max_length": 32',
        ),
        ({"tokenizer.json": words(4, padding={"strategy": {"Fixed": 20}})}, "warning", '"Fixed": 20'),
    ],
)
def test_a_length_that_does_not_fit(tmp_path, files, severity, line):
    outcome = Outcome(tmp_path, {**files, "model.onnx": reader()})
    assert (outcome.only.severity, outcome.line) == (severity, line)
    assert outcome.only.message.endswith("takes at most 16")


def test_a_fixed_length_takes_what_is_cut_shorter(tmp_path):
    model = {"model.onnx": reader(ids="int64[batch, 8]")}
    assert Outcome(tmp_path, {**limited(6), **model}).is_clean
    assert Outcome(tmp_path, limited(9)).only.message.endswith("takes exactly 8")


@pytest.mark.parametrize("axis", ["seq", "boxes"])
def test_other_inputs_follow_the_length(tmp_path, axis):
    model = reader(inputs=f", float[batch, {axis}, 8] bbox", nodes="last_hidden_state = Add(sum, bbox)")
    assert Outcome(tmp_path, {**limited(16), "model.onnx": model}).is_clean
    assert Outcome(tmp_path, limited(17)).only.message.endswith("takes at most 16")


def test_a_prompt_may_fill_the_positions_of_a_decoder_with_a_cache(tmp_path):
    assert Outcome(tmp_path, {**limited(16), "model.onnx": decoders.decoder(cached=True)}).is_clean
    finding = Outcome(tmp_path, limited(17)).only
    assert finding.severity == "warning" and finding.message.endswith("takes at most 16")


def test_the_length_is_not_that_of_a_decoder_behind_an_encoder(tmp_path):
    models = {"encoder_model.onnx": decoders.encoder(), "decoder_model_merged.onnx": decoders.merged()}
    assert Outcome(tmp_path, {**limited(1024), **models}).is_clean


def scorer(width):
    text = f"g (int64[n, s] input_ids) => (float[n, s, {width}] logits) {{ logits = Gather(t, input_ids) }}"
    return {"model.onnx": Example(text, weights={"t": (12, width)})}


@pytest.mark.parametrize(
    ("files", "severities"),
    [
        ({"config.json": {"eos_token_id": 12}, **scorer(12)}, ["error"]),
        (
            {
                "config.json": {"eos_token_id": 12},
                "generation_config.json": {"eos_token_id": 11},
                **scorer(12),
            },
            [],
        ),
        ({"generation_config.json": {"eos_token_id": 11}, **scorer(10)}, ["error"]),
        ({"generation_config.json": {"eos_token_id": [1, 12]}, **scorer(12)}, ["warning"]),
        ({"config.json": {"pad_token_id": 12, "decoder_start_token_id": 12}, **scorer(12)}, ["warning"]),
        ({"config.json": {"eos_token_id": 11}, **scorer(9)}, []),
        ({"config.json": {"eos_token_id": 11, "architectures": ["GPT2LMHeadModel"]}, **scorer(2)}, []),
        ({"config.json": {"eos_token_id": 12, "architectures": ["BertForMaskedLM"]}, **scorer(12)}, []),
    ],
)
def test_the_tokens_of_generation_concern_only_what_generates(tmp_path, files, severities):
    assert [severity for _, severity, _ in Outcome(tmp_path, files).outline] == severities
