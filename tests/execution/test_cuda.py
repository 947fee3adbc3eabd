"""The CUDA provider: under the stand-in libraries, which compute nothing, and on real hardware."""

import numpy as np
import pytest

from onnxlint.api import analyse
from onnxlint.config.settings import Settings
from onnxlint.engine.examples import build_model
from onnxlint.execution.execution import execute
from onnxlint.execution.options import RunOptions
from tests.execution.running import RELU, is_clean, only, outline, reasons, run

# Tan has no CUDA kernel.
MIXED = """
g (float[batch, 64] x) => (float[batch, 64] y) {
    t = Tan(x)
    [first] a = Sigmoid(t)
    y = Exp(a)
}
"""
BFLOAT16 = "g (bfloat16[2, 2] x) => (bfloat16[2, 2] y) { y = MatMul(x, x) }"


@pytest.fixture
def stand_in(cuda_stand_in, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cuda_stand_in))


def mismatches(report):
    return [item for item in outline(report) if item[0] == "provider-output-mismatch"]


def placement(text):
    execution = execute(analyse(build_model(text), Settings()), RunOptions(provider="cuda"))
    return {node.op_type: provider for node, provider in execution.placement.items()}


def test_garbage_is_a_mismatch_at_the_first_node_that_diverges(stand_in):
    report = run(MIXED, "cuda")
    assert mismatches(report) == [("provider-output-mismatch", "error", "first")]
    assert (report.runs[0]["provider"], report.runs[0]["nodes"]) == ("cuda", {"cuda": 2, "cpu": 1})
    assert "2 nodes on CUDA, 1 node on the CPU" in str(report)


def test_auto_prefers_cuda(stand_in):
    assert run(RELU, "auto").runs[0]["provider"] == "cuda"


def test_placement_is_known_for_unnamed_nodes_and_inside_functions(stand_in):
    assert placement(MIXED) == {"Tan": "cpu", "Sigmoid": "cuda", "Exp": "cuda"}
    assert placement("""
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[2] x) => (float[2] y) { y = local.F(x) }
        <domain: "local", opset_import: ["": 18]>
        F (a) => (b) { t = Tan(a) b = Exp(t) }
    """) == {"Tan": "cpu", "Exp": "cuda"}


def test_a_run_in_which_cuda_takes_no_node_says_so(stand_in):
    report = run("g (float[2] x) => (float[2] y) { y = Tan(x) }", "cuda")
    assert is_clean(report)
    assert "ran wholly on the CPU" in str(report) and "ran on CUDA" not in str(report)


def test_random_outputs_are_skipped(stand_in):
    text = "g (float[64, 9] x) => (int32[64, 1] y) { coin = Multinomial(x) y = Neg(coin) }"
    report = run(text, "cuda")
    assert not mismatches(report) and "random" in reasons(report, "provider-output-mismatch")


def test_bfloat16_is_compared_with_a_copy_in_float32(stand_in):
    assert mismatches(run(BFLOAT16, "cuda")) == [("provider-output-mismatch", "error", "y")]


def test_a_model_that_only_cuda_can_load_says_that_nothing_was_compared(stand_in):
    text = (
        "g (float[1, 2, 320] x, float[320] b) => (float[1, 2, 320] y) { y = com.microsoft.BiasAdd(x, b, x) }"
    )
    report = run(text, "cuda", select=["provider-output-mismatch"])
    assert report.ok and "no output was compared with the CPU" in str(report)


@pytest.mark.parametrize("outputs", ["float[4, 5] best", "int64[4, 5] labels", "float[4, 5] picked"])
def test_a_ranking_excuses_no_garbage(stand_in, outputs):
    text = f"""
        g (float[4, 64] x) => ({outputs}) <int64[1] k = {{5}}> {{
            [top] best, labels = TopK(x, k)
            picked = GatherElements<axis = 1>(x, labels)
        }}
    """
    assert mismatches(run(text, "cuda")) == [("provider-output-mismatch", "error", "top")]


def test_a_failure_on_cuda_alone_is_an_error_at_its_node(stand_in):
    left, right = ", ".join("212121212"), ", ".join("121212121")
    text = (
        f"g (float[{left}] a, float[{right}] b) => (float[{', '.join('2' * 9)}] y) {{ [sum] y = Add(a, b) }}"
    )
    assert outline(run(text, "cuda")) == [("run-failure", "error", "sum")]


def test_what_cuda_lets_pass_and_the_cpu_refuses_is_a_warning(stand_in):
    text = "g (float[4] x, int64[20] at) => (float[20] y) { [lookup] y = Gather(x, at) }"
    report = run(text, "cuda", feed={"at": np.full(20, 9)})
    assert ("run-failure", "warning", "lookup") in outline(report)
    assert "no reference" in reasons(report, "provider-output-mismatch")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_real_cuda_agrees_with_the_cpu(dtype):
    text = f"""
        g ({dtype}[batch, 3, height, width] x) => ({dtype}[batch, 10] y) {{
            c = Conv(x, kernel)
            r = Relu(c)
            p = GlobalAveragePool(r)
            f = Flatten(p)
            y = MatMul(f, head)
        }}
    """
    random = np.random.default_rng(0)
    shapes = {"kernel": (64, 3, 3, 3), "head": (64, 10)}
    numpy_type = np.float32 if dtype == "float" else np.float16
    weights = {name: (random.standard_normal(shape) / 8).astype(numpy_type) for name, shape in shapes.items()}
    report = run(build_model(text, weights=weights), "cuda")
    assert is_clean(report)
    assert report.runs[0]["nodes"]["cpu"] == 0 and report.runs[0]["compared"] == {"cpu": ["y"]}


@pytest.mark.gpu
def test_real_cuda_is_allowed_its_tf32_and_is_exact_without():
    model = build_model(
        "g (float[256, 256] x) => (float[256, 256] y) { y = MatMul(x, w) }", weights={"w": (256, 256)}
    )
    assert is_clean(run(model, "cuda"))
    # Before Ampere there is no TF32, and then no finding.
    assert all("`use_tf32=0`" in str(item) for item in run(model, "cuda", atol=2e-4, rtol=1e-5).findings)


@pytest.mark.gpu
def test_real_cuda_overflows_float16_where_the_cpu_does_not():
    text = "g (float16[16] x) => (float16[16] y) { [square] s = Mul(x, x) y = Sqrt(s) }"
    report = run(text, "cuda", feed={"x": np.full(16, 300, np.float16)}, select=["provider-output-mismatch"])
    assert only(report).severity == "error"


@pytest.mark.gpu
def test_real_cuda_places_nodes_and_runs_bfloat16():
    assert placement(MIXED) == {"Tan": "cpu", "Sigmoid": "cuda", "Exp": "cuda"}
    assert is_clean(run(BFLOAT16, "cuda", feed={"x": [[1, 2], [3, 4]]}, expect={"y": [[7, 10], [15, 22]]}))
