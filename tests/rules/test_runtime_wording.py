"""The rules about runs have no examples, so their words are held here, on made-up observations."""

from dataclasses import replace

import pytest

import onnxlint
from onnxlint.contract import Witness
from onnxlint.engine import linter
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.examples import build_model
from onnxlint.execution import observations as seen
from onnxlint.execution.execution import Execution
from onnxlint.execution.failures import gist
from onnxlint.execution.fidelity.results import Along, Cause, Fidelity, Infidelity
from onnxlint.execution.observations import FailureKind, Stage

MODEL = build_model("g (float[batch, 4] x) => (float[batch, 4] y) { [root] y = Sqrt(x) }")
RAN = {"provider": "cpu", "inputs": Witness({"x": (2, 4)}, {})}


def failure(kind, stage=Stage.RUN, **more):
    return lambda node: [
        seen.Failure(**RAN, node=node, stage=stage, kind=kind, reason="why", text="all", **more)
    ]


def failed_build(node):
    failures = tuple(failure(FailureKind.ERROR, Stage.LOAD)(node))
    return seen.Build(edition="TensorRT 10", is_parsed=False, is_built=False, failures=failures, profile={})


def mismatch(node):
    return seen.Mismatch(**RAN, node=node, outputs={"y": "is off by 1"}, at_node="`y` is off by 1")


def wrong_shape(node):
    claim = {"actual": (2, 4), "expected": (1, 4), "source": "declared"}
    return [seen.WrongShape(**RAN, node=node, output="y", foreseen=False, made_up=False, **claim)]


def overflow(node):
    effects = {"y": "is off by 1"}
    return seen.Overflow(
        **RAN, node=node, tensor="y", value=7e4, others=2, effects=effects, made_up=False, is_fused=False
    )


def infidelity(node):
    along = Along("batch", 1, [1], [2, 3])
    found = Infidelity(
        **RAN, node=node, noun="module", outputs={"y": "is off by 1"}, cause=Cause.SIZE, along=along
    )
    return Fidelity(found)


CASES = [
    ("failures", failure(FailureKind.ERROR, Stage.LOAD, refusal=seen.Refusal.NEW_OPSET)),
    ("failures", failure(FailureKind.ERROR)),
    ("failures", failure(FailureKind.MEMORY)),
    ("failures", failure(FailureKind.CRASH)),
    ("failures", failure(FailureKind.HANG)),
    ("placement", lambda node: {node: "cpu"}),
    ("build", failed_build),
    ("wrong_shapes", wrong_shape),
    ("non_finite", lambda node: [seen.NonFinite(**RAN, node=node, output="y", value="NaN", count=3, size=8)]),
    ("overflow", overflow),
    ("fidelity", infidelity),
    ("provider_mismatch", lambda node: replace(mismatch(node), provider="cuda")),
    ("expectation_mismatch", mismatch),
    (
        "batch_dependence",
        lambda node: seen.BatchDependence(
            **RAN, node=node, output="y", difference="is off by 1", input="x", axis=0
        ),
    ),
]


def reported(monkeypatch, field, observe):
    def execute(analysis, settings):
        execution = Execution(analysis, settings.run)
        execution.provider = "webgpu" if field == "placement" else None
        setattr(execution, field, observe(analysis.model.graph.nodes[0]))
        return execution

    monkeypatch.setattr(linter, "_execute", execute)
    (finding,) = onnxlint.lint(MODEL, run="cpu", select=["runtime"]).findings
    return finding


WORDS = """
error[load-failure]: the model does not load: why
  note: observed on the CPU with `x` [2, 4]
  note: onnxruntime says: all
  help: export with an older opset, or upgrade onnxruntime
error[run-failure]: Sqrt fails when run: why
  note: observed on the CPU with `x` [2, 4]
  note: onnxruntime says: all
  help: `onnxlint shapes` shows the shapes that reach this node
error[out-of-memory]: onnxruntime ran out of memory while running the model: why
  note: observed on the CPU with `x` [2, 4]
  help: look for an oversized tensor with `onnxlint shapes`, or run at smaller sizes with `--dim`
error[runtime-crash]: onnxruntime crashed while running the model: why
  note: observed on the CPU with `x` [2, 4]
  help: try another release of onnxruntime, and report the crash to it
error[runtime-timeout]: onnxruntime did not finish running the model: why
  note: observed on the CPU with `x` [2, 4]
  help: if the model is merely slow, raise `--timeout`
info[observed-cpu-fallback]: WebGPU left 1 node to the CPU: Sqrt on float32
  help: if their tensors are large, cast them to float32 or int32, or move these steps out of the model
error[tensorrt-build-failure]: TensorRT does not parse the model: why
  note: observed with TensorRT 10
  note: it refuses `x` [2, 4]
  note: TensorRT says: all
warning[unexpected-output-shape]: `y` is declared [1, 4], but comes out as [2, 4]
  note: observed on the CPU with `x` [2, 4]
  help: declare the axes that vary as dynamic, each under a name of its own, and export again
error[non-finite-output]: `y` holds NaN, first produced by Sqrt
  note: 3 of 8 elements, observed on the CPU with `x` [2, 4]
  help: add an epsilon or clamp the argument here, or keep this layer in float32
error[observed-float16-overflow]: Sqrt overflows float16: `y` reaches 70,000, beyond 65,504
  note: `y` then is off by 1
  note: 2 other tensors would overflow too
  note: observed on the CPU with `x` [2, 4], with tensors stored as a GPU would
  help: keep this region in float32: `onnxlint fix --unsafe --feed` does that, and `onnxlint precision` on the float32 model lists the nodes for a converter
error[reference-mismatch]: `y` differs from the module's from batch = 2 on
  note: they agree at batch = 1; the example has 1
  note: `y` is off by 1
  fails with (confirmed by running it): --shape x=2x4
  help: tracing keeps one side of a Python `if` on a size, unrolls a loop over it, and makes `int(size)` a constant; compute with the size as a tensor, use `torch.cond`, or name the sizes that work with `--dim`
error[provider-output-mismatch]: CUDA and the CPU disagree on `y`
  note: on CUDA with `x` [2, 4], `y` is off by 1
  help: keep this layer in float32 and its indices in range; if the difference is acceptable, set `--atol` and `--rtol`
error[expected-output-mismatch]: `y` is not as expected
  note: `y` is off by 1
  note: observed on the CPU with `x` [2, 4]
  help: export in evaluation mode, and look for Python control flow that tracing froze; if the difference is acceptable, set `--atol` and `--rtol`
warning[batch-dependent-output]: a sample's `y` depends on the other samples in its batch
  note: when the others along axis 0 of `x` change, the first is off by 1
  note: observed on the CPU with `x` [2, 4]
  help: export in evaluation mode, and check which axis this node works along
"""  # noqa: E501


def test_each_rule_keeps_its_words(monkeypatch):
    findings = [reported(monkeypatch, *case) for case in CASES]
    assert "\n".join(map(str, findings)).replace("  --> node `root` (Sqrt)\n", "") == WORDS.strip()
    assert {finding.node for finding in findings} == {"root"}
    runtime_rules = {name for name, rule in load_catalog().rules.items() if rule.category == "runtime"}
    assert {finding.rule for finding in findings} == runtime_rules


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("resize.h:5 Validate mode takes: 2-D ('a', 'b') or 4-D", "mode takes: 2-D ('a', 'b') or 4-D"),
        (
            "a.h:5 Validate takes:\n  * 2 * 2 or\n  * scales of 1in the Resize operator",
            "takes: 2 * 2 or scales of 1",
        ),
        ("conv.cc:9 Compute bias must have (2) entries.", "bias must have (2) entries"),
        (
            "/src/a.cc:1 void onnxruntime::A::Init(size_t) const n == 1 was false. Axis (3) is bad",
            "Axis (3) is bad",
        ),
        ("/src/a.h:1 onnxruntime::A<T>::A(const B&) [with T = float] no mode (x) here", "no mode (x) here"),
        ("/src/a.cc:1 onnxruntime::A::Run(int)::<lambda(size_t)> too (very) long", "too (very) long"),
        ("/src/a.cc:1 onnxruntime::A::A(bool) rank(x) == 2 was false. ", "rank(x) == 2 was false"),
    ],
)
def test_the_runtime_s_sentence_stays_whole(said, reason):
    status = (
        "Fail: [ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running A node. Name:'a'"
    )
    assert gist(f"{status} Status Message: {said}") == reason


def test_a_baseline_goes_by_the_key_and_not_by_the_reason(monkeypatch):
    assert reported(monkeypatch, "failures", failure(FailureKind.ERROR, key="stored")).key == "stored"
