"""How a difference between providers is weighed. Another model on the CPU plays the provider's part."""

from dataclasses import replace

import numpy as np
import pytest

from onnxlint.api import analyse
from onnxlint.config.settings import Settings
from onnxlint.engine.examples import build_model
from onnxlint.execution.agreement.comparison import Comparison
from onnxlint.execution.agreement.cpu_side import CpuSide
from onnxlint.execution.inputs.trials import plan
from onnxlint.execution.narrow.reference_copies import as_coarse
from onnxlint.execution.observations import FailureKind, Stage
from onnxlint.execution.options import RunOptions
from onnxlint.execution.process import RuntimeFailure
from onnxlint.execution.providers import provider_named
from onnxlint.execution.runner import Runner
from onnxlint.execution.session import Session
from tests.versions import needs

RANDOM = np.random.default_rng(0)
DETECTOR = """
g (float[64] x, float[64, 4] anchors) => (float[32, 4] boxes, float[32] scores, int64[32] picks)
    <int64[1] k = {32}> {
    [scoring] s = Neg(x)
    [decoding] b = Abs(anchors)
    [top] scores, picks = TopK(s, k)
    [picking] boxes = Gather(b, picks)
}
"""
SCENE = {"x": np.repeat(np.arange(16.0), 4), "anchors": RANDOM.uniform(1, 100, (64, 4))}


@pytest.fixture(scope="module")
def runner():
    with Runner(RunOptions(provider="cpu")) as shared:
        yield shared


@pytest.fixture
def compare(runner):
    def compared(text, inputs, *, instead=("", ""), edit=dict, provider="cpu", **arguments):
        ours, theirs = (
            Session(analyse(build_model(form, **arguments), Settings()), runner)
            for form in (text.replace(*instead), text)
        )
        feed = {i.name: np.asarray(inputs[i.name], i.type.dtype) for i in ours.model.graph.required_inputs}
        run = ours.run(plan(ours.analysis, feed)[0], "cpu", feed)
        run = replace(run, outputs=edit(dict(run.outputs)))
        return Comparison(ours, run, CpuSide(theirs, provider), RunOptions(provider=provider))

    return compared


def certainties(comparison):
    return {name: fault.is_certain for name, fault in comparison.faults.items()}


def agrees(comparison):
    return set(comparison.verdicts.values()) == {None}


def test_only_a_large_difference_is_certain(compare):
    text = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
    for factor, is_certain in ((1.01, False), (2, True)):
        comparison = compare(text, {"x": [1, 1]}, edit=lambda outputs, f=factor: {"y": outputs["y"] * f})
        assert certainties(comparison) == {"y": is_certain}


def test_indices_may_differ_only_where_their_scores_are_equal(compare):
    text = "g (float[3] x) => (int64[1] y) { t = Neg(x) y = ArgMax(t) }"
    inputs = {"x": [1, 1.00001, 2]}
    assert agrees(compare(text, inputs, edit=lambda _: {"y": np.array([1])}))
    assert certainties(compare(text, inputs, edit=lambda _: {"y": np.array([2])})) == {"y": True}


def test_detections_may_come_in_any_order(compare):
    order = np.arange(32).reshape(8, 4)[:, ::-1].ravel()
    assert agrees(compare(DETECTOR, SCENE, edit=lambda outputs: {n: v[order] for n, v in outputs.items()}))


def test_a_box_must_stay_with_its_score(compare):
    comparison = compare(DETECTOR, SCENE, edit=lambda outputs: outputs | {"boxes": outputs["boxes"][::-1]})
    assert set(comparison.faults) == {"boxes"}


def test_a_few_detections_may_be_others(compare):
    def swapped(outputs):
        outputs["boxes"][-1] = 0
        return outputs

    assert agrees(compare(DETECTOR, SCENE, edit=swapped))


def test_ties_do_not_excuse_what_they_pick_from(compare):
    comparison = compare(DETECTOR, SCENE, instead=("Abs(anchors)", "Sqrt(anchors)"))
    assert certainties(comparison) == {"boxes": True}
    assert comparison.traced().node.name == "decoding"


def test_ties_do_not_excuse_the_scores(compare):
    comparison = compare(DETECTOR, SCENE, instead=("Neg(x)", "Abs(x)"))
    assert certainties(comparison) == {"boxes": True, "scores": True, "picks": True}
    assert comparison.traced().node.name == "scoring"


def test_a_few_wild_elements_do_not_hide_in_a_large_float16_tensor(compare):
    def spoilt(outputs):
        outputs["y"][7] = 9
        return outputs

    text = "g (float16[65536] x) => (float16[65536] y) { y = Tanh(x) }"
    inputs = {"x": RANDOM.standard_normal(65536)}
    assert agrees(compare(text, inputs, edit=lambda outputs: {"y": outputs["y"] * np.float16(1.04)}))
    assert certainties(compare(text, inputs, edit=spoilt)) == {"y": True}


def test_what_rounding_to_float16_ruins_is_reported_as_such(compare):
    text = """
        g (float[64] x) => (float[64] y) <float far = {4096}> {
            shifted = Add(x, far) half = Cast<to = 10>(shifted) back = Cast<to = 1>(half) y = Sub(back, far)
        }
    """
    comparison = compare(
        text, {"x": RANDOM.uniform(0.1, 1, 64)}, edit=lambda _: {"y": np.zeros(64, np.float32)}
    )
    assert (comparison.mismatch().is_certain, comparison.mismatch().is_rounding) == (False, True)


def test_tf32_is_allowed_for_only_on_cuda(compare, runner):
    text = "g (float[64, 64] x) => (float[64, 64] y) <float c = {47.5}> { p = MatMul(x, w) y = Sub(p, c) }"
    weights = {"w": RANDOM.uniform(0.7, 0.8, (64, 64)).astype(np.float32)}
    inputs = {"x": RANDOM.uniform(0.99, 1.01, (64, 64)).astype(np.float32)}
    program = as_coarse(analyse(build_model(text, weights=weights), Settings()), (), products=True)
    in_tf32 = runner.run(program, "cpu", inputs)
    assert agrees(compare(text, inputs, edit=lambda _: in_tf32, provider="cuda", weights=weights))
    assert not agrees(compare(text, inputs, edit=lambda _: in_tf32, weights=weights))


def test_a_difference_that_strict_settings_mend_says_so(compare, monkeypatch):
    monkeypatch.setattr(type(provider_named("cpu")), "strict_settings", "`exactness`")
    text = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
    assert (
        compare(text, {"x": [1, 2]}, edit=lambda _: {"y": np.ones(2, "f")}).traced().mended_by
        == "`exactness`"
    )
    assert compare(text, {"x": [1, 2]}, instead=("Neg", "Abs")).traced().mended_by is None


def test_the_reference_is_run_without_optimizations_if_they_break_it(compare, runner, monkeypatch):
    run = runner.run

    def breaking(program, *arguments):
        if program.optimize:
            raise RuntimeFailure(FailureKind.ERROR, "a fusion went wrong", Stage.LOAD)
        return run(program, *arguments)

    def then_break(outputs):
        monkeypatch.setattr(runner, "run", breaking)
        return outputs

    assert agrees(compare("g (float[2] x) => (float[2] y) { y = Neg(x) }", {"x": [1, 2]}, edit=then_break))


def test_a_close_call_that_fell_the_same_way_excuses_nothing(compare):
    text = """
        g (float[4] x) => (float[4] y) <float half = {0.5}> {
            above = Greater(x, half) kept = Where(above, x, half) [last] y = Exp(kept)
        }
    """
    comparison = compare(text, {"x": [0.50001, 1, 2, 3]}, instead=("Exp", "Neg"))
    assert certainties(comparison) == {"y": True} and comparison.traced().node.name == "last"


def test_a_close_call_that_fell_otherwise_is_skipped(compare):
    text = "g (float[4] x) => (float[4] y) { s = Abs(x) y = Floor(s) }"
    comparison = compare(
        text, {"x": [0.99999, 1.5, 2.5, 3.5]}, edit=lambda _: {"y": np.float32([1, 1, 2, 3])}
    )
    assert "close call" in comparison.verdicts["y"]


def test_an_element_that_rounding_moves_far_may_move_farther_on_the_provider(compare):
    text = """
        g (float[65536] x, float[65536] gain) => (float[65536] y) {
            half = Cast<to = 10>(x) back = Cast<to = 1>(half)
            lost = Sub(back, x) loud = Mul(lost, gain) y = Add(x, loud)
        }
    """
    x, gain = np.full(65536, 1.0004), np.zeros(65536)
    gain[7] = 200

    def moved(outputs):
        outputs["y"][7] = 3
        return outputs

    assert agrees(compare(text, {"x": x, "gain": gain}, edit=moved))
    assert not agrees(compare(text, {"x": x, "gain": gain * 0}, edit=moved))


@pytest.mark.parametrize(
    ("node", "kind", "flipped"),
    [
        ("Sign(s)", "float", -1),
        ("Cast<to = 9>(s)", "bool", False),
        ("Mod<fmod = 1>(s, one)", "float", 0.99999),
        ("ThresholdedRelu<alpha = 0.0>(s)", "float", 9),
    ],
)
def test_other_operators_that_jump_make_close_calls(compare, node, kind, flipped):
    def flip(outputs):
        outputs["y"][0] = flipped
        return outputs

    text = f"g (float[3] x) => ({kind}[3] y) <float one = {{1}}> {{ s = Abs(x) y = {node} }}"
    assert not compare(text, {"x": [1e-7, 0.5, 0.5]}, edit=flip).faults
    assert compare(text, {"x": [0.1, 0.5, 0.5]}, edit=flip).faults


def test_an_element_may_become_zero_by_a_hair(compare):
    text = "g (float[3] x) => (int64[1, n] y) { s = Abs(x) y = NonZero(s) }"
    for first, is_fault in ((1e-7, False), (1, True)):
        comparison = compare(text, {"x": [first, 1, 1]}, edit=lambda outputs: {"y": outputs["y"][:, 1:]})
        assert bool(comparison.faults) == is_fault


def test_a_pool_may_pick_either_of_two_equal_elements(compare):
    text = """
        g (float[1, 1, 2] x) => (int64[1, 1, 1] y) { s = Abs(x) top, y = MaxPool<kernel_shape = [2]>(s) }
    """
    for first, is_fault in ((0.999999, False), (0.5, True)):
        comparison = compare(text, {"x": [[[first, 1]]]}, edit=lambda outputs: {"y": outputs["y"] * 0})
        assert bool(comparison.faults) == is_fault


def test_an_unsorted_ranking_may_come_in_any_order_along_its_last_axis(compare):
    text = """
        g (float[3, 64] x) => (float[3, 32] y) <int64[1] k = {32}> { s = Neg(x) y, i = TopK<sorted = 0>(s, k) }
    """
    inputs = {"x": RANDOM.standard_normal((3, 64))}
    assert agrees(compare(text, inputs, edit=lambda outputs: {"y": outputs["y"][:, ::-1]}))
    assert compare(text, inputs, edit=lambda outputs: {"y": -outputs["y"]}).faults


def test_pixels_may_be_off_by_one(compare):
    text = "g (float16[64] x) => (uint8[64] y) { s = Abs(x) r = Round(s) y = Cast<to = 2>(r) }"
    inputs = {"x": RANDOM.uniform(10, 200, 64)}
    assert agrees(compare(text, inputs, edit=lambda outputs: {"y": outputs["y"] + 1}))
    assert not agrees(compare(text, inputs, edit=lambda outputs: {"y": outputs["y"] // 2}))


def test_what_a_random_draw_is_added_to_must_agree(compare):
    text = """
        g (float[8] x) => (float[8] y) { [mean] m = Neg(x) noise = RandomNormalLike(x) y = Add(m, noise) }
    """
    inputs = {"x": np.arange(8)}
    assert "random" in compare(text, inputs, edit=lambda outputs: {"y": outputs["y"] + 1}).verdicts["y"]
    comparison = compare(text, inputs, instead=("Neg", "Abs"))
    assert certainties(comparison) == {"y": True} and comparison.traced().node.name == "mean"


@needs("onnxruntime", "1.32", "on the CPU of 1.18 this overflow ends in NaN, and not in zeros")
def test_a_close_call_does_not_excuse_an_overflow_after_it(compare):
    text = """
        g (float16[8] x) => (float16[8] y) <float16 far = {23744}> {
            s = Abs(x) whole = Floor(s) large = Mul(whole, far) square = Mul(large, large)
            root = Sqrt(square) y = Div(large, root)
        }
    """
    inputs = {"x": [1.999, *np.arange(7) + 1.5]}
    # The first element falls otherwise, and 304 squared is beyond float16.
    comparison = compare(text, inputs, instead=("Floor", "Round"), edit=lambda _: {"y": np.zeros(8, "e")})
    assert certainties(comparison) == {"y": True}


def test_a_quantized_model_is_held_against_its_unfused_form(compare):
    text = """
        g (float[4] x) => (uint8[4] y) <float scale = {0.1}> { y = QuantizeLinear(x, scale) }
    """
    comparison = compare(text, {"x": [5, 6, 7, 8]}, edit=lambda outputs: {"y": outputs["y"] + 1})
    assert agrees(comparison) and not comparison.steady.program.optimize
