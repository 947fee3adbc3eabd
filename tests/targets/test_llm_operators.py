"""Experts, block-wise caches and linear attention are held against their kernels, and the real runtime agrees."""

import numpy as np
import pytest
from onnx import numpy_helper

import onnxlint
from scripts.seeded_nodes import Case, ints, reals
from scripts.sweep_fused import Verdict, verdicts
from tests.targets.test_own_operators import errors, newest_runtime, one_node, parsed, runs

ROUTED = "float[1, 3, 64] x, float[3, 4] r"
SWIGLU = 'k = 2, activation_type = "swiglu", swiglu_fusion = 1'
EXPERTS = f"{ROUTED}, float[4, 32, 64] a, float[4, 64, 16] b"
PACKED = f"{ROUTED}, uint8[4, 128, 32] a, uint8[4, 64, 32] b, float[4, 128, 2] s, float[4, 64, 2] t"
QMOE = f"y = ms.QMoE <{SWIGLU}, %s> (x, r, a, s, , b, t)"
GEMM = "float[2, 4] x, float[4, 3] w"
TOKENS = "float[1, 3, 16] x, float[1, 3, 2] g"
LINEAR = "y, z = ms.LinearAttention <q_num_heads = 2, kv_num_heads = 2>"
DELTA = "float[1, 3, 2, 8] q, float[1, 3, 2, 4] v, float[1, 3, 2] g"
CONVOLVED = "float[1, 8, 3] x, float[8, 1, 4] w"
ROTATED = "float[1, 3, 32] x, float[4, 8] t"
MROPE = "y = ms.MRotaryEmbedding <num_heads = 2, mrope_section = [%s]> (x, p, t, t)"
PAGED = """
    (float16[tokens, 128] q, float16[pages, %s] cache, int32[offsets] starts, int32[batch] past,
     int32[batch, most] table) => (y) {
        y = ms.PagedAttention <num_heads = 2, kv_num_heads = 1> (q, , , cache, cache, starts, past, table)
    }"""
SPARSE = """
    (float[1, seq, 48] q, float[1, 1, past, 16] cache, int64[1, total] mask, int32[1] lengths) => (y, keys, values)
    <int32[1, 3] rows = {0, 1, 3}, int32[1, 3] columns = {0, 0, 1}> {
        length = Shape <start = 1> (mask)
        all = Cast <to = 6> (length)
        y, keys, values = ms.SparseAttention <num_heads = 1, kv_num_heads = 1, sparse_block_size = 16>
            (q, , , cache, cache, rows, columns, all, lengths)
    }"""


def rules(model, target="cpu", **arguments):
    return [finding.rule for finding in errors(model, target, **arguments)]


@newest_runtime
@pytest.mark.parametrize(
    ("inputs", "node", "rule"),
    [
        (GEMM, 'y = ms.FusedGemm <activation = "Elu", activation_alpha = 1.0> (x, w)', None),
        (GEMM, 'y = ms.FusedGemm <activation = "Elu"> (x, w)', "kernel-limit"),
        (GEMM, 'y = ms.FusedGemm <activation = "Gelu"> (x, w)', "kernel-limit"),
        (GEMM, "y = ms.FusedGemm (x, w)", "kernel-limit"),
        (EXPERTS, f"y = ms.MoE <{SWIGLU}> (x, r, a, , b)", None),
        (f"{ROUTED}, float[4, 64, 32] a, float[4, 16, 64] b", f"y = ms.MoE <{SWIGLU}> (x, r, a, , b)", None),
        (EXPERTS, "y = ms.MoE (x, r, a, , b)", "parameter-shape-mismatch"),
        (EXPERTS, 'y = ms.MoE <activation_type = "swiglu"> (x, r, a, , b)', "kernel-limit"),
        (EXPERTS, 'y = ms.MoE <activation_type = "SiLU"> (x, r, a, , b)', "invalid-attribute"),
        (EXPERTS, f"y = ms.MoE <{SWIGLU.replace('2', '5')}> (x, r, a, , b)", "unmet-requirement"),
        (EXPERTS.replace("[3, 4]", "[1, 3, 4]"), f"y = ms.MoE <{SWIGLU}> (x, r, a, , b)", "rank-mismatch"),
        (EXPERTS.replace("[3, 4]", "[1, 4]"), f"y = ms.MoE <{SWIGLU}> (x, r, a, , b)", "unmet-requirement"),
        (PACKED, QMOE % "block_size = 32", None),
        (PACKED, QMOE % "block_size = 16", "quantization-axis-mismatch"),
        (PACKED, QMOE % "block_size = 32, expert_weight_bits = 8", "parameter-shape-mismatch"),
        (PACKED, QMOE % "block_size = 32, expert_weight_bits = 5", "invalid-attribute"),
        (TOKENS, f"{LINEAR} (x, x, x, , g, g)", None),
        (TOKENS, f"{LINEAR} (x, x, x, , g)", "wrong-arity"),
        (TOKENS, f"{LINEAR} (x, x, x, , g, x)", "unmet-requirement"),
        (f"{DELTA}, float[1, 2, 4, 8] s", "y = ms.GatedDeltaNet (q, q, v, , g, g, s)", None),
        (f"{DELTA}, float[1, 2, 8, 4] s", "y = ms.GatedDeltaNet (q, q, v, , g, g, s)", "unmet-requirement"),
        (f"{CONVOLVED}, float[1, 8, 3] s", "y, z = ms.CausalConvWithState (x, w, , s)", None),
        (
            f"{CONVOLVED}, float[1, 8, 4] s",
            "y, z = ms.CausalConvWithState (x, w, , s)",
            "parameter-shape-mismatch",
        ),
        (f"{ROTATED}, int64[3, 1, 3] p", MROPE % "4, 2, 2", None),
        (f"{ROTATED}, int64[3, 1, 3] p", MROPE % "8, 4, 4", "invalid-attribute"),
        (f"{ROTATED}, int64[1, 3] p", MROPE % "4, 2, 2", "unmet-requirement"),
        (TOKENS, "y = ms.GatedAdd (x, x, g)", "unmet-requirement"),
    ],
)
def test_a_node_is_an_error_exactly_when_the_runtime_refuses_it(inputs, node, rule):
    model = one_node(inputs, node)
    assert rules(model) == ([rule] if rule else [])
    assert runs(model) == (rule is None)


def test_what_the_cpu_lacks_of_experts_is_no_error_on_cuda():
    inputs = f"{ROUTED}, float[4, 16, 64] a, float[4, 64, 16] b"
    model = one_node(inputs, 'y = ms.MoE <activation_type = "silu"> (x, r, a, , b, , a)')
    assert rules(model) == ["kernel-limit"]
    assert rules(model, "cuda") == rules(model, None) == []


def test_the_cpu_took_any_swiglu_fusion_of_quantized_experts_until_1_25():
    model = one_node(PACKED, (QMOE % "block_size = 32").replace(", swiglu_fusion = 1", ""))
    assert rules(model, runtime_version="1.24") == []
    assert rules(model, runtime_version="1.25") == ["kernel-limit"]


def test_constant_scales_that_cuda_never_looks_at_are_a_warning():
    model = one_node(PACKED.replace("float", "float16"), QMOE % "block_size = 16")
    del model.graph.input[-2:]
    for name, rows in ("s", 128), ("t", 64):
        model.graph.initializer.append(numpy_helper.from_array(np.ones((4, rows, 2), "float16"), name))
    assert rules(model) == ["quantization-axis-mismatch"]
    findings = onnxlint.lint(model, target="cuda", select=["kernel-limit"]).findings
    assert {finding.severity for finding in findings} == {"warning"}


@newest_runtime
def test_sparse_attention_runs_on_a_cache_that_is_bound_in_place():
    def case(total):
        cache, rows, columns = reals(1, 1, 8, 16), np.int32([[0, 1, 3]]), np.int32([[0, 0, 1]])
        inputs = [
            reals(1, 1, 48),
            None,
            None,
            cache,
            cache,
            rows,
            columns,
            ints(fill=total),
            ints(1, fill=total),
        ]
        attributes = {"num_heads": 1, "kv_num_heads": 1, "sparse_block_size": 16}
        return Case(inputs, attributes, 3, (5, 6, 7), {1: 3, 2: 4}, "com.microsoft.SparseAttention")

    assert [verdict for verdict, _ in verdicts([case(8), case(9)])] == [Verdict.RUNS, Verdict.FORESEEN]


@newest_runtime
def test_a_run_that_needs_its_cache_bound_is_incomplete_and_no_failure():
    report = onnxlint.lint(parsed(SPARSE), run="cpu", target="cpu", select=["runtime"])
    assert not report.findings
    assert any(item.blocking and "in place" in item.reason for item in report.skipped)


def test_the_lengths_of_sparse_attention_enter_the_contract():
    model = parsed(SPARSE)
    contract = str(onnxlint.input_contract(model))
    assert rules(model) == []
    assert "total <= 32" in contract
    assert "past >= total" in contract


def test_a_paged_cache_with_dynamic_sizes_raises_no_alarm():
    report = onnxlint.lint(parsed(PAGED % "size, 1, 32"), ignore=["missing-type"])
    assert {finding.severity for finding in report.findings} == {"info"}


@pytest.mark.parametrize(
    ("size", "release", "works"),
    [
        (16, "1.29", True),
        (48, "1.29", False),
        ((8, 64), "1.29", False),
        (16, "1.28", False),
        (768, "1.28", True),
    ],
)
def test_the_sizes_of_a_page(size, release, works):
    model = parsed(PAGED % "size, 1, 32")
    assert (not rules(model, "cuda", dims={"size": size}, runtime_version=release)) == works


def test_a_paged_cache_with_its_heads_first_is_an_error():
    (finding,) = errors(parsed(PAGED % "1, 256, 32"), "cuda")
    assert "[pages, tokens of a page, key heads, head size]" in finding.help


def test_a_cache_whose_width_is_left_dynamic_is_no_baked_size():
    model = parsed("""
        (float[1, seq, 2, 16] x, float[1, seq, 16] k, float[1, 1, past, width] cache, int32[1] last, int32 total)
        => (y, keys, values) <int64[3] flat = {0, -1, 32}> {
            q = Reshape (x, flat)
            y, keys, values = ms.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
                (q, k, k, cache, cache, last, total)
        }""")
    assert rules(model) == []
    assert rules(model, dims={"width": 8}) != []


@newest_runtime
@pytest.mark.parametrize(("room", "works"), [(4, False), (8, True)])
def test_a_sliding_cache_holds_a_whole_window(room, works):
    model = parsed("""
        (float[1, 1, 16] q, float[1, 1, room, 16] cache) => (y, keys, values) <int32[1] last = {2}, int32 all = {3}> {
            y, keys, values = ms.GroupQueryAttention
                <num_heads = 1, kv_num_heads = 1, local_window_size = 8, sliding_window_cache = 1>
                (q, q, q, cache, cache, last, all)
        }""")
    assert (not rules(model, dims={"room": room})) == runs(model, room=room) == works


def test_the_state_of_linear_attention_has_a_shape_without_a_past():
    shapes = onnxlint.infer(one_node(TOKENS, f"{LINEAR} (x, x, x, , g, g)")).to_dict()["tensors"]
    assert shapes["z"] == {"dtype": "float32", "shape": [1, 2, 8, 8]}
