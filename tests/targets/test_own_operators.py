"""onnxruntime's own operators are held against its schemas and its kernels, and the real runtime agrees."""

import json

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import onnxlint
from onnxlint.targets.onnxruntime import releases
from onnxlint.targets.onnxruntime.releases import SCHEMA_TABLE, runtime_for
from scripts import schema_table
from scripts.sweep_fused import RECIPES, Verdict, verdicts

TOKENS = "float[1, 2, 8] x, float[8] w"
WEIGHT = "float[1, 32] a, float[4] s"
NBITS = "y = ms.MatMulNBits <K = 32, N = 2, bits = {}, block_size = 16>"
OFFSET = "p = Constant <value_ints = [{}]> ()\n y = ms.RotaryEmbedding (x, p, t, t)"
SCORES = "float[2, 2, 4, 8] q"
CACHED = """
    (float[batch, seq, 32] q, float[batch, seq, 16] k, float[batch, 1, past, 16] cache, int32[batch, total] mask)
    => (y, keys, values) <int32[1] one = {1}, int64[1] axis = {1}> {
        length = Shape <start = 1> (mask)
        all = Cast <to = 6> (length)
        kept = ReduceSum <keepdims = 0> (mask, axis)
        last = Sub (kept, one)
        y, keys, values = ms.GroupQueryAttention <num_heads = 2, kv_num_heads = 1> (q, k, k, cache, cache, last, all)
    }"""

newest_runtime = pytest.mark.skipif(
    not onnxruntime.__version__.startswith(f"{runtime_for().version}."),
    reason="these limits are those of the newest release in the table",
)


def parsed(text, opset=17, imports=', "com.microsoft": 1'):
    header = f'<ir_version: 9, opset_import: ["": {opset}{imports}]>'
    return onnx.parser.parse_model(f"{header} g {text}".replace("ms.", "com.microsoft."))


def one_node(inputs, node, **options):
    return parsed(f"({inputs}) => (y) {{ {node} }}", **options)


def errors(model, target="cpu", **arguments):
    report = onnxlint.lint(model, target=target, ignore=["missing-type"], **arguments)
    return [finding for finding in report.findings if finding.severity == "error"]


def runs(model, **dims):
    feed = {
        info.name: np.ones(
            [dims.get(dim.dim_param, dim.dim_value) for dim in info.type.tensor_type.shape.dim],
            onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type),
        )
        for info in model.graph.input
    }
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(
            None, feed
        )
    except Exception:
        return False
    return True


@newest_runtime
@pytest.mark.parametrize(
    ("inputs", "node", "rule"),
    [
        (TOKENS, "y = ms.SkipLayerNormalization (x, x, w)", None),
        (TOKENS, "y = ms.SkipLayerNormalization (x, x)", "wrong-arity"),
        (TOKENS, "y = ms.SkipLayerNormalization (x, , w)", "wrong-arity"),
        (TOKENS, "y = ms.SkipLayerNormalization <eps = 0.1> (x, x, w)", "unknown-attribute"),
        (TOKENS, "y = ms.SkipLayerNormalization <epsilon = 1> (x, x, w)", "attribute-type-mismatch"),
        (f"{TOKENS}, float16[8] h", "y = ms.SkipLayerNormalization (x, x, h)", "type-mismatch"),
        ("float[1, 1, 2, 8] x, float[8] w", "y = ms.SkipLayerNormalization (x, x, w)", "rank-mismatch"),
        (TOKENS, "y = SimplifiedLayerNormalization <note = 1> (x, w)", None),
        (TOKENS, "y = SimplifiedLayerNormalization (x, w, w)", "wrong-arity"),
        (TOKENS, "y = ms.MultiHeadAttention (x, x, x)", "missing-attribute"),
        (f"{TOKENS}, int32[1, 2] m", "y = ms.MultiHeadAttention <num_heads = 2> (x, x, x, , m)", None),
        (
            f"{TOKENS}, bool[1, 2] m",
            "y = ms.MultiHeadAttention <num_heads = 2> (x, x, x, , m)",
            "type-not-allowed",
        ),
        (TOKENS, "y = ms.MultiHeadAttention <num_heads = 2> (x, x, x, w)", "parameter-shape-mismatch"),
        ("float[1, 2, 2, 3, 8] x", "y = ms.MultiHeadAttention <num_heads = 2> (x)", "kernel-limit"),
        (
            f"{TOKENS}, float[8, 96] p",
            "y = ms.Attention <num_heads = 1, do_rotary = 1> (x, p)",
            "kernel-limit",
        ),
        (f"{WEIGHT}, uint8[2, 2, 8] b", f"{NBITS.format(4)} (a, b, s)", None),
        (f"{WEIGHT}, uint8[2, 2, 10] b", f"{NBITS.format(5)} (a, b, s)", "invalid-attribute"),
        (f"{WEIGHT}, uint8[2, 2, 8] b", f"{NBITS.format(8)} (a, b, s)", "parameter-shape-mismatch"),
        ("float[1, 32] a, uint8[0, 2, 8] b, float[0] s", f"{NBITS.format(4)} (a, b, s)", None),
        ("float16[2, 8] x, float16[1] b", "y = ms.FastGelu (x, b)", None),
        ("float[2, 8] x, float[1] b", "y = ms.FastGelu (x, b)", "parameter-shape-mismatch"),
        (f"{TOKENS}, int64[1, 2] p, float[4, 4] t", "y = ms.RotaryEmbedding (x, p, t, t)", None),
        (f"{TOKENS}, float[4, 4] t", OFFSET.format(2), None),
        (f"{TOKENS}, float[4, 4] t", OFFSET.format(3), "index-out-of-range"),
        (
            f"{TOKENS}, int64[1, 2] p, float[4, 8] t",
            "y = ms.RotaryEmbedding <num_heads = 1> (x, p, t, t)",
            "unmet-requirement",
        ),
    ],
)
def test_a_node_is_an_error_exactly_when_the_runtime_refuses_it(inputs, node, rule):
    model = one_node(inputs, node)
    assert [finding.rule for finding in errors(model)] == ([rule] if rule else [])
    assert runs(model) == (rule is None)


@newest_runtime
@pytest.mark.parametrize(
    ("opset", "mask", "works"),
    [(23, "2, 1, 4, 4", True), (23, "2, 1, 1, 4", False), (25, "2, 1, 1, 4", True)],
)
def test_only_the_function_body_of_attention_broadcasts_a_mask_over_the_queries(opset, mask, works):
    model = one_node(f"{SCORES}, bool[{mask}] m", "y = Attention (q, q, q, m)", opset=opset)
    assert (not errors(model)) == runs(model) == works


@pytest.mark.parametrize(
    ("node", "rule"), [("y = ms.BiasAdd (x, w, x)", "missing-kernel"), ("y = ms.BiasGelu (x)", "wrong-arity")]
)
def test_a_domain_that_is_not_imported_is_still_checked(node, rule):
    model = one_node(TOKENS, node, imports="")
    assert [finding.rule for finding in errors(model)] == [rule]
    assert not runs(model)


@newest_runtime
def test_a_mask_of_a_type_that_no_kernel_takes_goes_to_the_function_body():
    model = one_node(f"{SCORES}, float16[2, 1, 1, 4] m", "y = Attention (q, q, q, m)", opset=24)
    assert (not errors(model)) == runs(model)


def test_a_deprecated_operator_is_held_against_its_schema():
    model = one_node("float[1, 4, 2] x, float[2] w", "y = GroupNormalization (x, w, w)", opset=18)
    assert [finding.rule for finding in errors(model)] == ["missing-attribute"]
    assert not runs(model)


def test_an_operator_that_is_refused_as_deprecated_gets_no_second_error():
    assert [finding.rule for finding in errors(one_node(TOKENS, "y = Upsample (x)"))] == [
        "deprecated-operator"
    ]


def test_a_declared_type_that_the_schema_contradicts_is_an_error():
    model = parsed(f"({TOKENS}) => (float16[1, 2, 8] y) {{ y = ms.BiasGelu (x, w) }}")
    assert [finding.rule for finding in errors(model)] == ["declared-type-mismatch"]
    assert not runs(model)


def test_the_signature_is_that_of_the_target_s_release():
    model = one_node(f"{WEIGHT}, uint8[2, 2, 8] b, float[2] c", f"{NBITS.format(4)} (a, b, s, , , c)")
    assert errors(model) == []
    (finding,) = errors(model, runtime_version="1.17")
    assert finding.rule == "wrong-arity"
    assert any(f"to {runtime_for().version}; the target is 1.17" in note for note in finding.notes)


def test_a_limit_holds_only_in_the_releases_that_have_it():
    model = one_node(f"{WEIGHT}, uint8[2, 2, 16] b", f"{NBITS.format(8)} (a, b, s)")
    assert [finding.rule for finding in errors(model, runtime_version="1.21")] == ["kernel-limit"]
    assert errors(model, runtime_version="1.22") == []


def test_a_newer_release_may_take_what_the_table_does_not():
    model = one_node(
        f"{WEIGHT}, uint8[2, 2, 6] b", f"{NBITS.format(3).replace('K =', 'new = 1, K =')} (a, b, s)"
    )
    assert errors(model, runtime_version="1.99") == []


def test_a_limit_of_one_provider_is_no_error_for_the_other():
    packed = one_node("float[1, 2, 2, 3, 8] x", "y = ms.MultiHeadAttention <num_heads = 2> (x)")
    assert errors(packed, "cuda") == errors(packed, None) == []
    fused = one_node(
        "float[1, 2, 4, 4] x, float[3, 2, 1, 1] w", 'y = ms.FusedConv <activation = "Tanh"> (x, w)'
    )
    assert errors(fused) == []
    assert [finding.rule for finding in errors(fused, "cuda")] == ["kernel-limit"]
    broadcasting = one_node("float16[2, 8] x, float16[1] b", "y = ms.FastGelu (x, b)")
    assert [finding.rule for finding in errors(broadcasting, "cuda")] == ["kernel-limit"]


@newest_runtime
@pytest.mark.parametrize(
    ("batch", "seq", "past", "total", "works"),
    [
        (2, 1, 3, 4, True),
        (1, 2, 3, 5, True),
        (2, 4, 0, 4, True),
        (1, 2, 9, 5, True),
        (1, 2, 3, 4, False),
        (1, 2, 3, 6, False),
        (1, 4, 9, 3, False),
        (2, 2, 3, 5, False),
    ],
)
def test_the_lengths_of_group_query_attention(batch, seq, past, total, works):
    model, dims = parsed(CACHED), {"batch": batch, "seq": seq, "past": past, "total": total}
    assert (not errors(model, dims=dims)) == runs(model, **dims) == works


def test_the_lengths_of_group_query_attention_enter_the_contract():
    model = parsed(CACHED)
    assert errors(model) == []
    assert "total == past + seq" in str(onnxlint.input_contract(model))


@newest_runtime
def test_seeded_nodes_agree_with_the_runtime():
    cases = [RECIPES.case_for(name, seed) for name in RECIPES for seed in range(3)]
    found = [verdict for verdict, _ in verdicts(cases)]
    assert set(found) <= {Verdict.RUNS, Verdict.FORESEEN, Verdict.MISSED}
    assert found.count(Verdict.RUNS) > 20
    assert found.count(Verdict.MISSED) <= found.count(Verdict.FORESEEN) // 20


def test_renewing_one_release_keeps_the_schemas_of_the_others():
    table = json.loads(SCHEMA_TABLE.read_text())
    assert schema_table.pack(schema_table.unpack(table)) == table


def test_a_standard_model_does_not_read_the_schema_table():
    releases._schema_table.cache_clear()
    releases._own_schema.cache_clear()
    assert errors(one_node(TOKENS, "y = Relu (x)")) == []
    assert releases._schema_table.cache_info().currsize == 0


def test_an_inverse_needs_square_matrices():
    """onnxruntime crashes on others, so it is not asked."""
    assert not errors(one_node("float[2, 3, 3] x", "y = ms.Inverse (x)"))
    assert [item.message for item in errors(one_node("float[2, 3] x", "y = ms.Inverse (x)"))] == [
        "Inverse needs square matrices, but gets 2 by 3"
    ]
