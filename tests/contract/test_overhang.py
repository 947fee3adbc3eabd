"""A pool whose window overhangs its input is an error, though onnxruntime's CPU kernel clips it."""

import numpy as np
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from tests.inference import support

POOL = "g (float[1, 2, L] x) => (float[] y) { [pool] y = MaxPool<kernel_shape = [6], strides = [2]>(x) }"
TRACED_SMALL = """
    g (float[1, 2, L] x) => (float[] pooled, float[] y) {
        [pool] pooled = MaxPool<kernel_shape = [6], strides = [2]>(x)
        [dense] y = MatMul(x, w)
    }"""


def runs(model, shape):
    return support.runs(model, x=np.ones(shape, np.float32))


@pytest.mark.parametrize("length", range(1, 6))
def test_the_finding_says_where_the_kernel_clips(length):
    model = build_model(POOL)
    for sizes in ({"shapes": {"x": (1, 2, length)}}, {"dims": {"L": (length, 9)}}):
        (finding,) = onnxlint.lint(model, select=["shapes", "sizes"], **sizes).findings
        shape = finding.witness["x"] if finding.witness else (1, 2, length)
        assert finding.severity == "error"
        assert any("clips the window" in note for note in finding.notes) == runs(model, shape)


def test_a_model_that_runs_only_by_clipping_is_the_pools_fault():
    model = build_model(TRACED_SMALL, weights={"w": (5, 3)})
    pool, dense = onnxlint.lint(model, select=["shapes"]).findings
    assert (pool.node, pool.rule, pool.severity) == ("pool", "pool-kernel-exceeds-input", "error")
    assert (dense.node, dense.severity) == ("dense", "warning")
    assert runs(model, pool.witness["x"])


def test_a_later_node_is_at_fault_where_clipping_does_not_help():
    (finding,) = onnxlint.lint(build_model(TRACED_SMALL, weights={"w": (2, 3)}), select=["shapes"]).findings
    assert (finding.node, finding.severity) == ("dense", "error")


def test_a_pin_names_the_sizes_that_run_by_clipping():
    model = build_model("""g (float[1, 2, L] x) => (float[] pooled, float[] y) <int64[1] four = {4}> {
        [pool] pooled = MaxPool<kernel_shape = [2]>(x)
        y = Expand(x, four)
    }""")
    (finding,) = onnxlint.lint(model, select=["sizes"]).findings
    assert [length for length in range(1, 9) if runs(model, (1, 2, length))] == [1, 4]
    assert finding.message == "`L` is declared dynamic, but only L = 1 or 4 runs"
    assert any(note.startswith("L = 1 runs only because") and "`pool`" in note for note in finding.notes)
    assert not onnxlint.input_contract(model).accepts({"x": (1, 2, 1)})


def test_a_window_in_a_branch_pins_nothing():
    model = build_model("""g (float[N, 2, 3] x) => (float[] y) <int64 six = {6}> {
        count = Size(x)
        many = Greater(count, six)
        y = If(many) <then_branch = a () => (float[] p) { [pool] p = MaxPool<kernel_shape = [4]>(x) },
                      else_branch = b () => (float[] q) { q = Relu(x) }>
    }""")
    (finding,) = onnxlint.lint(model, select=["sizes"]).findings
    assert (finding.rule, finding.node, finding.severity) == ("input-size-constraint", "pool", "warning")


def test_a_model_that_no_count_suits_but_by_clipping_is_the_pools_fault():
    model = build_model("""g (float[1, 2, 3] x) => (float[] y) <int64[3] column = {3, 0, -1}> {
        found = NonZero(x)
        real = Cast<to = 1>(found)
        [stand] tall = Reshape(real, column)
        [pool] y = MaxPool<kernel_shape = [2], strides = [3]>(tall)
    }""")
    findings = onnxlint.lint(model, select=["shapes", "sizes"]).findings
    assert runs(model, (1, 2, 3))
    assert {(item.node, item.rule, item.severity) for item in findings} == {
        ("pool", "pool-kernel-exceeds-input", "error"),
        ("stand", "data-size-constraint", "warning"),
    }
