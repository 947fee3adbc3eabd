import pytest

import onnxlint
from onnxlint.engine.examples import build_model

STALE = """
    g (float[batch, 1, h, 8] x) => (float[1, 1, 4, 4] y) <float[1, 1, 8, 8] a, float[1, 1, 4, 4] b> {
        [first] a = Relu(x)
        b = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
        y = Neg(b)
    }"""


def findings(text, **arguments):
    rules = ["declared-shape-mismatch", "declared-type-mismatch"]
    return onnxlint.lint(build_model(text), select=rules, **arguments).findings


def test_a_stale_model_is_one_finding_from_where_it_begins():
    (finding,) = findings(STALE)
    assert (finding.node, finding.tensor) == ("first", "y")
    assert (finding.fix.action, finding.fix.arguments) == ("drop-annotations", {"tensors": ["a", "b"]})


def test_independent_causes_are_separate_findings():
    text = "g (float[n] a, float[3] b) => (float[1] y, float[4] z) { y = Relu(a) z = Relu(b) }"
    assert [item.tensor for item in findings(text)] == ["y", "z"]


def test_the_witness_shows_the_difference_and_does_not_claim_a_failure():
    (finding,) = findings("g (float[batch, 4] x) => (float[1, 4] y) { y = Relu(x) }")
    assert finding.witness["x"][0] > 1
    assert not finding.witness_fails
    assert finding.fix.safe
    assert finding.fix.arguments == {"tensor": "y", "dtype": "float32", "shape": ["batch", 4]}


def test_sizes_of_the_user_reach_neither_the_message_nor_the_fix():
    (finding,) = findings("g (float[batch, 4] x) => (float[1, 4] y) { y = Relu(x) }", shapes={"x": [5, 4]})
    assert finding.message.endswith("but is [batch, 4]")
    assert finding.fix.arguments["shape"] == ["batch", 4]
    assert finding.witness == {"x": (5, 4)}


def test_the_file_is_not_blamed_for_shapes_that_break_its_names():
    text = "g (float[n] a, float[n] b) => (float[n] y, float[n] z) { y = Relu(a) z = Relu(b) }"
    assert findings(text, shapes={"a": [2], "b": [3]}) == ()


def test_no_fix_overwrites_a_name():
    (finding,) = findings("g (float[n] a, float[m] b) => (float[n] y, float[n] z) { y = Neg(a) z = Neg(b) }")
    assert finding.fix is None


def test_inner_tensors_of_different_sizes_may_not_share_a_made_up_name():
    text = """
        g (float[n] a, float[m] b) => (float[k] y) <float[unk] c, float[unk] d> {
            c = Relu(a) d = Relu(b) y = Concat<axis = 0>(c, d)
        }"""
    assert [item.tensor for item in findings(text)] == ["d"]


@pytest.mark.parametrize("name", ["total", '"past + 1"'])
def test_a_cache_may_bear_the_name_of_the_mask(name):
    text = f"""
        g (float[1, past] old, float[1, new] fresh, float[1, {name}] mask) => (float[1, {name}] y) {{
            y = Concat<axis = 1>(old, fresh)
        }}"""
    assert findings(text) == ()


def test_axes_that_differ_only_by_broadcasting_may_share_a_name():
    assert findings("g (float[n, 2] a, float[m, 2] b) => (float[n, 2] y) { y = Add(a, b) }") == ()


@pytest.mark.parametrize(("row", "sequence", "severity"), [(3, "xs", "error"), (3, "hidden", "warning")])
def test_a_scan_body_is_refused_only_if_the_runtime_knows_better_while_loading(row, sequence, severity):
    text = f"""
        g (float[2] x, float[5, 2] xs) => (float[2] y) {{
            shape = Shape(xs) same = Max(shape, shape) hidden = Reshape(xs, same)
            y = Scan(x, {sequence}) <
                num_scan_inputs = 1, body = body (float[2] s, float[{row}] row) => (r) {{ r = Max(s, row) }}
            >
        }}"""
    assert [(item.tensor, item.severity) for item in findings(text)] == [("row", severity)]


def test_a_wrong_type_is_reported_once_along_its_way():
    text = (
        "g (float[2] x) => (float16[2] y) <float16[2] a, float16[2] b> { a = Relu(x) b = Neg(a) y = Abs(b) }"
    )
    (finding,) = findings(text)
    assert (finding.tensor, finding.severity) == ("a", "error")
    assert "`b` and `y`" in finding.notes[-1]
