import numpy as np
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from tests.execution.narrow_models import (
    BRANCHED,
    CALLED,
    CROSSING,
    LARGE,
    LOOPED,
    MASKED,
    NORM,
    SMALL,
    model,
)

RULE = "observed-float16-overflow"


def run(proto, **arguments):
    report = onnxlint.lint(proto, run="cpu", select=["runtime"], **arguments)
    assert report.complete, str(report)
    return report


def found(proto, **arguments):
    return [(item.rule, item.severity, item.node) for item in run(proto, **arguments).findings]


@pytest.mark.parametrize(
    "body", [NORM, LOOPED, BRANCHED, CALLED], ids=["plain", "loop", "branch", "function"]
)
def test_an_overflow_that_turns_into_zeros_is_found_at_its_node(body):
    (finding,) = run(model(body), feed=LARGE).findings
    assert (finding.rule, finding.severity, finding.node) == (RULE, "error", "square")
    assert "reaches 160,000" in finding.message
    assert not found(model(body), feed=SMALL)


@pytest.mark.parametrize("way", CROSSING)
def test_an_overflow_is_followed_through_subgraphs_and_sequences(way):
    assert (RULE, "error", "square") in found(model(CROSSING[way]), feed=LARGE)


def test_noise_neither_hides_an_overflow_nor_makes_one_harmful():
    noise = "z = RandomNormalLike(h)\n d = Add(q, z)"
    assert found(model(NORM.replace("d = ", "q = ") + noise), feed=LARGE) == [(RULE, "error", "square")]
    assert not found(model(MASKED.replace("d = Softmax", "q = Softmax") + noise), feed=SMALL)


def test_an_overflow_in_a_sequence_that_is_returned_is_found():
    text = (
        "g (float16[N, 8] x) => (seq(float16[N, 8]) y) { [square] p = Mul(x, x) y = SequenceConstruct(p, x) }"
    )
    feed = {"x": LARGE["x"].astype(np.float16)}
    assert found(build_model(text), feed=feed) == [(RULE, "error", "square")]


def test_an_old_opset_is_emulated_too():
    assert found(model(NORM, opset=7), feed=LARGE) == [(RULE, "error", "square")]


def test_the_report_says_how_it_ran():
    assert "stored as a GPU would" in str(run(model(NORM), feed=SMALL))
    assert "stored as a GPU would" not in str(run(model(NORM, "float"), feed=LARGE))


def test_a_cpu_target_hides_it():
    assert found(model(NORM), feed=LARGE, target="cpu") == [(RULE, "warning", "square")]


def test_a_masking_infinity_is_quiet_and_hides_no_later_overflow():
    assert not found(model(MASKED), feed=SMALL)
    both = MASKED.replace("d = Softmax", "w = Softmax") + NORM.replace("d = Div", "q = Div") + "d = Add(q, w)"
    assert found(model(both), feed=LARGE) == [(RULE, "error", "square")]


def test_an_output_that_overflows_is_one_error():
    assert found(model("[square] d = Mul(h, h)"), feed=LARGE) == [(RULE, "error", "square")]


def test_a_layer_norm_that_the_runtime_fuses_is_a_warning():
    centred = "c = ReduceMean<axes = [-1]>(h)\n z = Sub(h, c)" + NORM.replace("(h", "(z").replace(
        ", h)", ", z)"
    )
    assert found(model(centred), feed={"x": LARGE["x"] * 10}) == [(RULE, "warning", "square")]


def test_made_up_floats_prove_it_only_if_plain_ones_overflow_too():
    scaled = "k = Constant<value_float = {}>()\n f = CastLike(k, h)\n [scale] d = Mul(h, f)"
    assert found(model(scaled.format(50_000.0))) == [(RULE, "warning", "scale")]
    assert (
        found(model(scaled.format(50_000.0).replace("d = Mul(h, f)", "e = Mul(f, f)\n d = Mul(h, e)")))[0][1]
        == "error"
    )


def test_expected_outputs_are_held_against_what_a_gpu_gives():
    lossy = "k = Constant<value_float = 8192.0>()\n f = CastLike(k, h)\n up = Add(h, f)\n d = Sub(up, f)"
    arguments = {"feed": SMALL, "expect": {"y": SMALL["x"]}}
    assert [item[0] for item in found(model(lossy), **arguments)] == ["expected-output-mismatch"]
    assert not found(model(lossy), target="cpu", **arguments)


def test_bfloat16_runs_although_the_cpu_lacks_its_kernels():
    report = run(model(NORM, "bfloat16"), feed=LARGE)
    assert not report.findings
    assert report.runs[0]["true_float16"]


def test_an_underflow_to_nan_shows():
    findings = found(
        model(NORM.replace("Div(h, s)", "Div(p, s)")), feed={"x": np.full((2, 8), 1e-5, np.float32)}
    )
    assert findings == [("non-finite-output", "error", "divide")]


ATTENTION = """
    g (float[B, S] x, int64[B, S] attention_mask) => (float[B, S, S] y) <int64[1] one = {1}, int64[1] two = {2}> {
        keys = Unsqueeze(attention_mask, one)
        queries = Unsqueeze(x, two)
        shape = Shape(x)
        length = Gather(shape, one)
        target = Concat<axis = 0>(shape, length)
        all = Expand(keys, target)
        causal = Trilu<upper = 0>(all)
        seen = Cast<to = 9>(causal)
        scores = Where(seen, queries, fill)
        [softmax] y = Softmax(scores)
    }
"""


@pytest.mark.parametrize(
    ("text", "fill", "node", "when"),
    [
        (ATTENTION, -np.inf, "softmax", "`attention_mask` is padded on the left"),
        (ATTENTION, -1e9, None, None),
        (
            "g (float[B, S] a, float[B, S] b) => (float[B, S] y) { s = Abs(b)\n [unit] t = Div(b, s)\n y = Add(t, a) }",
            0,
            "unit",
            "`b` is all zeros",
        ),
        (
            """g (int64[B, 8] ids) => (float[B, 8] y) { e = Gather(table, ids)\n m = ReduceMax(e)\n l = ReduceMin(e)
            w = Sub(m, l)\n c = Sub(e, l)\n [spread] y = Div(c, w) }""",
            0,
            "spread",
            "`ids` is one index, repeated",
        ),
    ],
)
def test_nan_on_an_awkward_input_names_it(text, fill, node, when):
    proto = build_model(text, weights={"fill": np.array(fill, np.float32), "table": (50,)})
    findings = [item for item in run(proto, dims={"B": 2}).findings if item.rule == "non-finite-output"]
    assert [(item.severity, item.node) for item in findings] == [("warning", node)] * bool(node)
    assert all(f"when {when}" in item.message for item in findings)


def test_what_the_user_feeds_is_not_varied():
    proto = build_model("g (float[2, 8] x) => (float[2, 8] y) { y = Div(x, x) }")
    assert not found(proto, feed=SMALL)
