"""What the default graph optimizations break, and its near misses, held against onnxruntime."""

import platform

import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from tests.inference.support import loads
from tests.versions import judged_by_the_target

pytestmark = [
    judged_by_the_target,
    pytest.mark.skipif(
        platform.machine() not in ("x86_64", "AMD64"), reason="other processors are optimized otherwise"
    ),
]

CLIPPED = "g ({0}[2] x) => ({0}[] y) <{0} low = {{1}}> {{ r = Relu(x)\n {1} }}"
MOVED = """
    g ({0}[1, 2, 4] x) => (float[] y) <float s = {{0.1}}, {0} z = {{0}}, int64[1] flat = {{-1}}> {{
        d = DequantizeLinear(x, s, z)
        t = Transpose(d)
        {1}
    }}"""
PAIRED = """
    g (float[1, 2, 4] x) => (float[] y) <float s = {{0.1}}, {0} z = {{0}}> {{
        q = QuantizeLinear{1}(x, s, z)
        d = DequantizeLinear(q, s, z)
        {2}
    }}"""
POOLED = (
    "p = AveragePool<kernel_shape = [2]{}>(d)\n o = QuantizeLinear(p, s, z)\n y = DequantizeLinear(o, s, z)"
)
CASES = {
    "clip": (CLIPPED.format("double", "y = Clip(r, low)"), 21, True),
    "clip on integers": (CLIPPED.format("int32", "y = Clip(r, low)"), 21, True),
    "clip on float32": (CLIPPED.format("float", "y = Clip(r, low)"), 21, False),
    "clip from above": (CLIPPED.format("double", "y = Clip(r, , low)"), 21, False),
    "relu read twice": (CLIPPED.format("double", "c = Clip(r, low)\n y = Add(c, r)"), 21, False),
    "moved": (MOVED.format("int8", "y = Relu(t)"), 21, True),
    "moved twice": (MOVED.format("int8", "y = Reshape(t, flat)"), 21, True),
    "moved at an older opset": (MOVED.format("int8", "y = Relu(t)"), 19, False),
    "moved unsigned": (MOVED.format("uint8", "y = Relu(t)"), 21, False),
    "moved int32": (MOVED.format("int32", "y = Relu(t)"), 19, True),
    "moved and read twice": (MOVED.format("int8", "y = Add(t, t)"), 21, False),
    "moved past a Shape": (
        MOVED.format("int8", "n = Shape(t)\n u = Reshape(t, n)\n y = Relu(u)").replace("1, 2, 4", "N, 2, 4"),
        21,
        True,
    ),
    "moved bias": (
        MOVED.format("int32", "y = Add(t, u)")
        .replace("int32[1, 2, 4] x", "float[1] u")
        .replace("<float s", "<int32[1] x = {1}, float s")
        .replace("Transpose(d)", "Reshape(d, flat)"),
        21,
        False,
    ),
    "moved and quantized": (
        MOVED.format("int8", "q = QuantizeLinear(t, s, z)\n y = Cast<to = 1>(q)"),
        21,
        False,
    ),
    "typed twice": (PAIRED.format("int8", "<output_dtype = 3>", "y = Relu(d)"), 21, True),
    "typed twice, unsigned": (PAIRED.format("uint8", "<output_dtype = 2>", "y = Relu(d)"), 21, False),
    "dilated": (PAIRED.format("uint8", "", POOLED.format(", dilations = [1]")), 19, True),
    "dilated and signed": (PAIRED.format("int8", "", POOLED.format(", dilations = [1]")), 19, True),
    "not dilated": (PAIRED.format("uint8", "", POOLED.format("")), 19, False),
}


@pytest.mark.parametrize("case", CASES)
def test_a_warning_says_that_only_the_optimized_model_is_refused(case):
    text, opset, is_broken = CASES[case]
    model = build_model(text, opset=opset)
    assert loads(model, optimised=False)
    assert loads(model, optimised=True) != is_broken
    findings = onnxlint.lint(model, target="cpu", select=["kernel-limit"]).findings
    said = [(item.severity, item.notes[-1]) for item in findings]
    assert said == [("warning", "it loads with graph optimizations off")] * is_broken
