import pytest

from onnxlint.plugin import Example
from tests.bundles.hugging_face.decoders import decoder, edited, encoder, merged
from tests.bundles.hugging_face.folders import CONFIG, Outcome

FIRST, LATER = decoder(cached=False, source=True), decoder(cached=True, source=True)
WHOLE = {
    "encoder_model.onnx": encoder(),
    "decoder_model.onnx": FIRST,
    "decoder_with_past_model.onnx": LATER,
    "decoder_model_merged.onnx": merged(),
}
HALF = edited(
    FIRST,
    ("float[batch, source, 8] encoder_hidden_states", "float16[batch, source, 8] encoder_hidden_states"),
    (
        "cross = Unsqueeze(encoder_hidden_states",
        "wide = Cast<to = 1>(encoder_hidden_states)\ncross = Unsqueeze(wide",
    ),
)
PRESENT = '"present.0.decoder.key" = Identity(keys)'


def test_the_four_parts_fit(tmp_path):
    assert Outcome(tmp_path, WHOLE).is_clean


def test_each_precision_pairs_with_its_like(tmp_path):
    files = {**WHOLE, "decoder_model_fp16.onnx": HALF}
    assert Outcome(tmp_path, files).outline == [
        ("encoder-decoder-mismatch", "warning", "decoder_model_fp16.onnx")
    ]
    assert Outcome(tmp_path, {"encoder_model_fp16.onnx": encoder(dtype="float16")}).is_clean
    assert Outcome(tmp_path, {"encoder_model_fp16.onnx": encoder()}).only.severity == "error"


def test_a_misfit_in_every_precision_is_one_finding(tmp_path):
    parts = {"encoder_model": encoder(width=6), "decoder_model": FIRST}
    files = {
        f"onnx/{name}{suffix}.onnx": model for name, model in parts.items() for suffix in ("", "_q4", "_int8")
    }
    outcome = Outcome(tmp_path, {**CONFIG, **files})
    assert outcome.outline == [("encoder-decoder-mismatch", "error", "onnx/decoder_model.onnx")]
    assert (outcome.only.tensor, outcome.only.repeats) == ("encoder_hidden_states", 2)


def test_a_width_that_is_declared_dynamic_is_asked_of_the_nodes(tmp_path):
    loose = edited(FIRST, ("source, 8] encoder_hidden_states", "source, width] encoder_hidden_states"))
    assert Outcome(tmp_path, {"encoder_model.onnx": encoder(), "decoder_model.onnx": loose}).is_clean
    finding = Outcome(tmp_path, {"encoder_model.onnx": encoder(width=6)}).only
    assert finding.severity == "error" and "Add cannot broadcast" in finding.notes[0]


def test_a_shape_that_is_only_claimed_proves_nothing(tmp_path):
    opaque = edited(encoder(width=6), ("Cast<to = 1>(words)", "com.microsoft.Unheard(words)"))
    assert (
        Outcome(tmp_path, {"encoder_model.onnx": opaque, "decoder_model.onnx": FIRST}).only.severity
        == "warning"
    )


def test_a_missing_or_unreadable_encoder_is_named(tmp_path):
    outcome = Outcome(tmp_path, {"encoder_model.onnx": b"<html>", "decoder_model.onnx": FIRST})
    assert [item.rule for item in outcome.findings] == ["unreadable-model"]
    assert "no encoder beside it" in outcome.reasons


@pytest.mark.parametrize(
    ("edits", "severity", "words"),
    [
        (
            [(PRESENT, PRESENT.replace("Identity", "Transpose<perm = [0, 2, 1, 3]>"))],
            "error",
            "cannot be fed back",
        ),
        ([(PRESENT, PRESENT.replace("Identity(keys", "Squeeze(keys, one"))], "error", "cannot be fed back"),
        ([("present.0.decoder.key", "present.1.decoder.key")], "error", "no output gives"),
        ([(PRESENT, PRESENT.replace("keys", "new"))], "warning", "has length 1"),
        ([("1, past, 8]", "1, 4, 8]")], "warning", "cannot be fed back"),
    ],
)
def test_a_cache_that_cannot_be_fed_back(tmp_path, edits, severity, words):
    finding = Outcome(tmp_path, {**CONFIG, "model.onnx": edited(decoder(cached=True), *edits)}).only
    assert (finding.rule, finding.severity) == ("cache-not-reusable", severity)
    assert words in finding.message


def test_a_forecaster_s_past_is_no_cache(tmp_path):
    model = Example("g (float[n, 32, 7] past_values) => (logits) { logits = Relu(past_values) }")
    assert Outcome(tmp_path, {**CONFIG, "model.onnx": model}).is_clean


def test_the_encoder_s_cache_must_come_from_the_first_decoder(tmp_path):
    outcome = Outcome(
        tmp_path, {**WHOLE, "decoder_model.onnx": edited(FIRST, ("present.0.encoder", "other"))}
    )
    assert outcome.outline == [("decoder-mismatch", "error", "decoder_with_past_model.onnx")]
    assert outcome.only.tensor == "past_key_values.0.encoder.key"


def test_the_later_decoder_may_fix_sizes_that_the_first_leaves_open(tmp_path):
    fixed = edited(LATER, ("batch", "2"), ("source", "30"), ("seq", "1"))
    assert Outcome(tmp_path, {**WHOLE, "decoder_with_past_model.onnx": fixed}).is_clean


def test_a_decoder_with_more_layers_than_the_other(tmp_path):
    deeper = edited(
        FIRST,
        ("logits,", 'logits, "present.1.decoder.key",'),
        (PRESENT, f"{PRESENT}\n{PRESENT.replace('0', '1')}"),
    )
    files = {
        "encoder_model.onnx": encoder(),
        "decoder_model.onnx": deeper,
        "decoder_with_past_model.onnx": LATER,
    }
    assert Outcome(tmp_path, files).only.message.startswith("the number of cached tensors is 1 here, and 2")
