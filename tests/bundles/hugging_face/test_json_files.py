import json
import os
import random
import time

import pytest

from onnxlint import limits
from onnxlint.bundles.hugging_face.json_files import Malformed, read_json
from onnxlint.plugin import Example
from tests.bundles.hugging_face import decoders
from tests.bundles.hugging_face.folders import Outcome, reader, words, write


def read(tmp_path, data):
    return read_json(str(write(tmp_path, {"a.json": data}) / "a.json"), [])


def test_a_line_is_that_of_the_value_and_not_of_its_lookalikes(tmp_path):
    text = (
        '\ufeff{"x": "\\"size\\": [{\\\\",\r\n"y": {"size": 1},\n"size": 2,\n"\\u0073ize": [3,\n{"a":\n4}]}'
    )
    root = read(tmp_path, text)
    assert root["y"]["size"].spot.line == 2
    assert (root["size"][0].raw, root["size"][0].spot.line) == (3, 4)
    assert root["size"][1]["a"].spot.line == 6


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b'{\n"a": "\xff"}', "line 2 is not UTF-8"),
        (b'{\n"a": 1,,}', "line 2, column 8 is not JSON"),
        (b"", "line 1, column 1 is not JSON"),
        (b"[1]", "it holds a list, not an object"),
        (b"null", "it holds null"),
        (b'{"a":' + b"[" * 100_000, "nested more than 64 deep"),
        (b'{"a": ' + b"9" * 5000 + b"}", "thousands of digits"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_says_why(tmp_path, data, reason):
    with pytest.raises(Malformed, match=reason):
        read(tmp_path, data)


def test_brackets_in_text_are_no_nesting(tmp_path):
    assert read(tmp_path, {"a\\": '"[' * 500, "b": "{" * 500})["b"].raw == "{" * 500


def test_a_large_file_and_a_pipe_are_not_opened(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe.json")
    with pytest.raises(Malformed, match="no regular file"):
        read_json(str(tmp_path / "pipe.json"), [])
    monkeypatch.setattr(limits, "BUNDLED_BYTES", 1 << 20)
    with pytest.raises(Malformed, match="larger than 1 MiB"):
        read(tmp_path, {"a": " " * (1 << 20)})


def test_a_malformed_file_is_named_and_the_rest_is_checked(tmp_path):
    broken = Example("g (float[2, 3] x) => (float[2, 5] y) { y = MatMul(x, w) }", weights={"w": (4, 5)})
    files = {"config.json": "{", "tokenizer.json": words(5), "model.onnx": reader(), "head.onnx": broken}
    outcome = Outcome(tmp_path, files, select=["pipeline", "shapes"])
    assert {item.rule for item in outcome.findings} == {"matmul-inner-mismatch", "token-beyond-embedding"}
    assert outcome.is_complete
    assert outcome.reasons.startswith("`config.json` was not read: line 1")


def test_a_value_of_the_wrong_type_is_named_with_its_line(tmp_path):
    outcome = Outcome(
        tmp_path, {"tokenizer_config.json": {"a": 1, "model_max_length": "64"}, "model.onnx": reader()}
    )
    assert outcome.outline == []
    assert (
        outcome.reasons == "`model_max_length` on line 3 is text, not a whole number, so it was passed over"
    )


def test_many_wrong_values_get_a_few_notes(tmp_path):
    added = {f"t{number}": "x" for number in range(20_000)}
    outcome = Outcome(tmp_path, {"added_tokens.json": added, "model.onnx": reader()})
    assert len(outcome.skipped) == 6


def test_a_large_vocabulary_is_quick(tmp_path):
    pieces = ",\n".join(f'["piece {number}", -1.5]' for number in range(250_000))
    files = {"tokenizer.json": f'{{"model": {{"vocab": [{pieces}]}}}}', "model.onnx": reader(rows=249_999)}
    start = time.process_time()
    assert Outcome(tmp_path, files).only.line == 250_000
    assert time.process_time() - start < 10


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def test_no_value_makes_a_rule_crash(tmp_path):
    template = {"single": [{"SpecialToken": {"id": "s"}}], "special_tokens": {"s": {"id": "s", "ids": [1]}}}
    files = {
        "config.json": {
            "architectures": ["XForCausalLM"],
            "id2label": {},
            "eos_token_id": [1],
            "decoder": {},
        },
        "tokenizer.json": words(
            2,
            added_tokens=[{"id": 3, "content": "s", "special": True}],
            truncation={"max_length": 8},
            padding={"strategy": {"Fixed": 8}, "pad_id": 0, "pad_token": "w0"},
            post_processor={"processors": [template, {"cls": ["s", 1]}]},
        ),
        "tokenizer_config.json": {
            "pad_token": {"content": "s"},
            "added_tokens_decoder": {"3": {"content": "s"}},
        },
        "preprocessor_config.json": {"size": {"shortest_edge": 8}, "image_mean": [1], "feature_size": 2},
    }
    media = (
        "g (float[n, c, h, w] pixel_values, float[n, b, t] input_features) => (y) { y = Relu(pixel_values) }"
    )
    models = {
        "model.onnx": reader(),
        "decoder_model.onnx": decoders.decoder(cached=False),
        "media.onnx": Example(media),
    }
    write(tmp_path, models)
    odd = [None, True, -1, 0, 2**29, 10**30, 1.5, float("nan"), "x", "\ud800", [], [[]], {}, {"id": []}]
    chance = random.Random(0)
    for _ in range(int(os.environ.get("ONNXLINT_SEEDS", "40"))):
        changed = json.loads(json.dumps(files))
        for holder, key in chance.sample([place for file in changed.values() for place in _places(file)], 4):
            holder[key] = chance.choice(odd)
        outcome = Outcome(tmp_path, changed)
        assert outcome.is_complete, (outcome.reasons, changed)
