import numpy as np
import pytest

from onnxlint.execution.process import BrokenEnvironment
from onnxlint.execution.runner import Runner
from tests.bundles.hugging_face.decoders import decoder, edited, encoder, merged
from tests.bundles.hugging_face.folders import CONFIG, Outcome

RULE = "cached-decoding-mismatch"
ROUNDED = (
    "logits = Identity(scores)",
    "q, s, z = DynamicQuantizeLinear(scores)\nlogits = DequantizeLinear(q, s, z)",
)


@pytest.fixture(autouse=True)
def only_decoding(monkeypatch):
    """Each model's own run has tests of its own, and takes far longer."""
    monkeypatch.setattr("onnxlint.engine.linter._execute", lambda *_: None)


def decoded(tmp_path, models, **arguments):
    return Outcome(tmp_path, {**CONFIG, **models}, **{"run": "cpu", "select": [RULE], **arguments})


def layouts(**fault):
    later = decoder(cached=True, source=True, **fault)
    source = {"encoder_model.onnx": encoder()}
    return {
        "one": {"model.onnx": decoder(cached=True, **fault)},
        "two": {
            "decoder_model.onnx": decoder(cached=False),
            "decoder_with_past_model.onnx": decoder(cached=True, **fault),
        },
        "behind": {
            **source,
            "decoder_model.onnx": decoder(cached=False, source=True),
            "decoder_with_past_model.onnx": later,
        },
        "merged": {**source, "decoder_model_merged.onnx": merged(**fault)},
    }


@pytest.mark.parametrize("layout", layouts())
def test_a_sound_cache_passes_and_one_that_ignores_positions_fails(tmp_path, layout):
    assert decoded(tmp_path, layouts()[layout]).is_clean
    faulty = layouts(restarts=True)[layout]
    assert decoded(tmp_path, faulty).outline == [(RULE, "error", list(faulty)[-1])]


def test_a_merged_decoder_of_other_weights(tmp_path):
    models = {
        "decoder_model.onnx": decoder(cached=False, source=True),
        "decoder_model_merged.onnx": merged(seed=1),
    }
    assert decoded(tmp_path, models).only.message == "the logits are not those of `decoder_model.onnx`"


def test_a_missing_causal_mask_is_named(tmp_path):
    model = edited(
        decoder(cached=True),
        ("seen = CumSum(new, along)", "later = CumSum<reverse = 1>(new, along)\nseen = CumSum(later, along)"),
    )
    assert "causal mask" in decoded(tmp_path, {"model.onnx": model}).only.help


def test_a_failure_that_only_the_cache_brings_about(tmp_path):
    model = edited(decoder(cached=True), ("Identity(keys)", "Concat<axis = 3>(keys, keys)"))
    finding = decoded(tmp_path, {"model.onnx": model}).only
    assert (finding.severity, finding.message) == ("error", "decoding fails once the cache is fed back")


def test_a_quantized_decoder_is_judged_only_on_real_tokens(tmp_path):
    models = {"model.onnx": edited(decoder(cached=True, restarts=True), ROUNDED)}
    outcome = decoded(tmp_path, models)
    assert outcome.outline == [] and "made-up inputs" in outcome.reasons
    feed = {"input_ids": np.array([[1, 5, 2, 7, 3, 9]])}
    assert decoded(tmp_path, {}, feed=feed).only.severity == "warning"
    assert decoded(tmp_path, {"model.onnx": edited(decoder(cached=True), ROUNDED)}, feed=feed).is_clean


@pytest.mark.parametrize(
    ("name", "model", "reason"),
    [
        ("model", decoder(cached=True, inputs=["int64[1] step"]), "what a generation loop feeds to `step`"),
        ("model", edited(decoder(cached=True), ("1, past, 8]", "1, 4, 8]")), "the cache has a fixed size"),
        ("model", edited(decoder(cached=True), ("seq", "1")), "a fixed number of tokens"),
        ("model", decoder(cached=True, logits="RandomNormalLike(scores)"), "is random"),
        ("decoder_with_past_model", decoder(cached=True, restarts=True), "no `decoder_model.onnx` beside it"),
    ],
)
def test_what_allows_no_verdict_is_listed(tmp_path, name, model, reason):
    outcome = decoded(tmp_path, {f"{name}.onnx": model})
    assert outcome.outline == [] and reason in outcome.reasons


def test_a_broken_environment_blocks_and_auto_moves_on(tmp_path, monkeypatch):
    run = Runner.run

    def without_cuda(self, program, provider, inputs):
        if provider == "cuda":
            raise BrokenEnvironment("there is no driver")
        assert program.strict or not program.optimize
        return run(self, program, provider, inputs)

    monkeypatch.setattr(Runner, "run", without_cuda)
    outcome = decoded(tmp_path, layouts(restarts=True)["one"], run="cuda")
    assert not outcome.is_complete and not outcome.findings and "there is no driver" in outcome.reasons
    assert decoded(tmp_path, {}, run="auto").only.rule == RULE


def test_asking_for_the_rule_without_a_run_does_not_pass(tmp_path):
    outcome = decoded(tmp_path, layouts()["one"], run=None)
    assert not outcome.is_complete and "add --run" in outcome.reasons
