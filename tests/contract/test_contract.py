import numpy as np
import pytest

import onnxlint
from onnxlint import Scenario
from onnxlint.engine.examples import build_model
from tests.command_line import GALLERY
from tests.inference.support import runs

DECODER = GALLERY / "healthy" / "cached_decoder.onnx"
UNET = GALLERY / "healthy" / "unet.onnx"
BRANCHES = """
    g (bool cached, float[batch, 4] x) => (float[rows, 4] y) <int64[2] one = {{1, 4}}, int64[2] any = {{-1, 4}}> {{
        [choose] y = If(cached) <
            then_branch = a () => (float[rows, 4] p) {{ [then] p = Reshape(x, one) }},
            else_branch = b () => (float[rows, 4] q) {{ [else] q = Reshape(x, {}) }}
        >
    }}
"""


def found(model, **arguments):
    report = onnxlint.lint(model, select=["sizes", "shapes"], **arguments)
    assert report.complete, str(report)
    return report.findings


def errors(model, **arguments):
    return [finding for finding in found(model, **arguments) if finding.severity == "error"]


def table_of(rows):
    text = """
        g (float[seq] x) => (float[seq] y) <int64[1] zero = {0}, float[1] one = {1}, int64[1] rows = {ROWS}> {
            table = Expand(one, rows)
            length = Shape(x)
            used = Slice(table, zero, length)
            [add] y = Add(x, used)
        }
    """
    return build_model(text.replace("ROWS", str(rows)))


def test_residues_name_their_nodes_and_are_proven():
    height = onnxlint.input_contract(UNET).to_dict()["axes"]["height"]
    assert (height["condition"], height["minimum"], height["modulus"]) == ("height % 4 == 0", 4, 4)
    assert height["checked_up_to"] is None
    assert "node_cat" in height["nodes"]


def test_valid_shapes_are_the_first_that_work_from_the_wanted_size_on():
    contract = onnxlint.input_contract(UNET)
    assert contract.valid_shapes({"height": 101, "batch": 3}) == {"image": (3, 1, 104, 32)}
    with pytest.raises(onnxlint.UsageError, match="did you mean `height`"):
        contract.valid_shapes({"hight": 101})


def test_valid_shapes_keep_relations():
    shapes = onnxlint.input_contract(DECODER).valid_shapes(100)
    assert shapes["mask"][1] == shapes["tokens"][1] + shapes["past"][1] <= 128


def test_a_model_that_always_fails_has_no_valid_shapes():
    assert onnxlint.input_contract(GALLERY / "faulty" / "channels_last_unet.onnx").valid_shapes() is None


@pytest.mark.parametrize("rows", [2, 512, 4096, 5000, 131072, 2_000_000])
def test_a_maximum_is_found_however_large(rows):
    (finding,) = found(table_of(rows))
    assert finding.witness == {"x": (rows + 1,)} or rows < 8
    assert finding.severity == "info"
    assert finding.message.endswith(f" {rows}")
    assert errors(table_of(rows), dims={"seq": (1, rows + 1)})


def test_a_range_is_a_gate_with_the_first_failing_size_as_witness():
    assert errors(table_of(512), dims={"seq": (1, 512)}) == []
    (error,) = errors(table_of(512), dims={"seq": (1, 10**12)})
    assert (error.node, error.witness) == ("add", {"x": (513,)})


def test_named_sizes_fail_where_no_other_axis_can_save_them():
    assert errors(DECODER, dims={"past": (0, 127)}) == []
    (error,) = errors(DECODER, dims={"past": (0, 4095)})
    assert error.witness["past"][1] == 128


def test_one_run_checks_every_scenario():
    scenarios = {
        "prefill": Scenario(dims={"past": 0, "seq": (1, 128)}),
        "decode": {"dims": {"seq": 1, "past": (1, 4095)}},
    }
    (error,) = errors(DECODER, scenarios=scenarios)
    assert error.scenarios == ("decode",)
    assert error.witness["past"][1] == 128


def test_two_named_ranges_cost_their_sum_not_their_product():
    (error, *_) = errors(DECODER, dims={"past": (0, 10**9), "seq": (1, 10**9), "batch": (1, 10**9)})
    assert error.witness["past"][1] + error.witness["tokens"][1] > 128


def test_a_search_that_is_cut_short_says_so():
    text = "g (float[n, n] x) => (float[a, 2] y) <int64[1] flat = {-1}, int64[2] pairs = {-1, 2}> {"
    text += "all = Reshape(x, flat) first = ReduceMax<axes = [0], keepdims = 0>(x) both = Concat<axis = 0>(all, first)"
    report = onnxlint.lint(
        build_model(text + " y = Reshape(both, pairs) }", opset=13), dims={"n": (1, 10**8)}
    )
    assert report.ok
    assert any(item.check == "contract" and "checked up to" in item.reason for item in report.skipped)


def test_clauses_that_no_size_meets_together_are_one_error():
    text = """
        g (float[n] x) => (float[a, 2] y, float[b, 2] z) <int64[2] pairs = {-1, 2}, float[1] extra = {0}> {
            [even] y = Reshape(x, pairs)
            longer = Concat<axis = 0>(x, extra)
            [odd] z = Reshape(longer, pairs)
        }
    """
    (finding,) = found(build_model(text))
    assert (finding.severity, finding.rule, finding.node) == ("error", "reshape-size-mismatch", "odd")


def test_each_branch_has_its_own_contract():
    model = build_model(BRANCHES.format("any"))
    (branch,) = onnxlint.input_contract(model).to_dict()["branches"]
    assert (branch["when"], branch["axes"]["batch"]["condition"]) == ("`cached` is true", "batch == 1")
    (finding,) = found(model)
    assert (finding.severity, finding.witness_flags) == (
        "warning",
        "--shape 'cached=[]' --shape x=2x4 --value cached=true",
    )


def test_sizes_are_in_error_only_if_no_branch_takes_them():
    one_way, both_ways = build_model(BRANCHES.format("any")), build_model(BRANCHES.format("one"))
    assert errors(one_way, dims={"batch": 2}) == errors(one_way, dims={"batch": (1, 8)}) == []
    assert errors(one_way, dims={"batch": 2}, values={"cached": False}) == []
    assert [error.node for error in errors(one_way, dims={"batch": 2}, values={"cached": True})] == ["then"]
    assert errors(both_ways, dims={"batch": 2})
    assert errors(both_ways)


def test_a_static_mismatch_in_one_branch_is_refused_at_load():
    text = """
        g (bool flag, float[2, 4] x, float[2, 5] z) => (float[2, 4] y) {
            y = If(flag) <
                then_branch = a () => (float[2, 4] p) { [clash] p = Add(x, z) },
                else_branch = b () => (float[2, 4] q) { q = Relu(x) }
            >
        }
    """
    assert [error.node for error in errors(build_model(text))] == ["clash"]


def test_a_mask_that_borrows_the_name_of_the_sequence_is_no_error():
    text = """
        g (float[b, seq] x, float[b, past] cache, float[b, seq] mask) => (float[c, n] y) {
            keys = Concat<axis = 1>(cache, x)
            y = Concat<axis = 0>(keys, mask)
        }
    """
    (finding,) = found(build_model(text))
    assert finding.severity == "warning"
    assert found(build_model(text), shapes={"x": [1, 2], "cache": [1, 3], "mask": [1, 5]}) == ()


def test_a_count_that_depends_on_data_bounds_the_input_it_comes_from():
    text = """
        g (bool[n] keep) => (int64[1, 5] y) <int64[1] k = {5}> {
            kept = NonZero(keep)
            [best] y, places = TopK(kept, k)
        }
    """
    (finding,) = found(build_model(text))
    assert finding.message.endswith("finds fewer than 5 true elements")
    assert onnxlint.input_contract(build_model(text)).to_dict()["axes"]["n"]["condition"] == "n >= 5"
    assert errors(build_model(text), dims={"n": 4})
    assert not errors(build_model(text), dims={"n": 5})


def test_a_failing_shape_is_told_the_nearest_sizes_that_work():
    (error,) = errors(UNET, shapes={"image": [1, 1, 30, 32]})
    assert "the model needs height % 4 == 0; the nearest to 30: 28 or 32" in error.notes


def test_many_unnamed_axes_that_must_agree_are_one_finding():
    names = [f"x{index}" for index in range(40)]
    inputs = ", ".join(f"float[?, 2] {name}" for name in names)
    model = build_model(f"g ({inputs}) => (float[n, 80] y) {{ y = Concat<axis = 1>({', '.join(names)}) }}")
    (finding,) = found(model)
    assert finding.message.endswith("must agree")
    assert len(set(onnxlint.input_contract(model).valid_shapes({"x7_dim0": 5}).values())) == 1


def test_a_relation_that_every_layer_repeats_is_one_finding():
    caches = ", ".join(f"float[?] past{n}" for n in range(30))
    layers = " ".join(f"k{n} = Concat<axis = 0>(past{n}, x) m{n} = Add(k{n}, mask)" for n in range(30))
    model = build_model(f"g (float[?] x, float[?] mask, {caches}) => (float[n] m0) {{ {layers} }}")
    (finding,) = found(model)
    assert "the like holds" in finding.notes[-1]


def test_a_size_that_works_only_if_another_axis_gives_way_is_not_ruled_out():
    model = build_model("""
        g (float[H, W] x, float[M, W] z) => (float[] y)
        <int64[1] two = {2}, int64[1] eight = {8}, int64[1] nine = {9}, int64[1] rest = {-1}> {
            rows = Shape<end = 1>(z)
            eighths = Div(rows, eight)
            copied = Neg(eighths)
            target = Concat<axis = 0>(rows, copied, rest)
            deep = Reshape(z, target)
            width = Shape<start = 1, end = 2>(deep)
            half = Div(width, two)
            even = Mul(half, two)
            wanted = Concat<axis = 0>(even, nine)
            y = Expand(x, wanted)
        }""")
    assert runs(model, x=np.ones((1, 1), np.float32), z=np.ones((1, 1), np.float32))
    assert not any("only W = 9 works" in item.message for item in onnxlint.lint(model).findings)
