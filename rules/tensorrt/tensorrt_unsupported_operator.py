from onnxlint.plugin import UnsupportedKind

from .._frames import in_branch, in_function
from ._base import _TensorrtRule, example

_PLUGIN = "g (float[2] x) => (float[2] y) { y = Warp_TRT(x) }"
_UNIQUE = "u = Unique(x) a = Neg(x)"
_DYNAMIC = "g (float[2] x) => (uint8[2] q, float s, uint8 z) { q, s, z = DynamicQuantizeLinear(x) }"


class TensorrtUnsupportedOperator(_TensorrtRule):
    """TensorRT's parser has no importer for an operator.

    TensorRT builds the whole graph or nothing. It refuses sequences, strings, bitwise operators, classical models
    and what onnxruntime's quantizer and optimizer write, even in a node whose result is unused. The help names
    another way to write each.

    It is a warning where a plugin may supply the operator, where only one edition or a later release may have it,
    and where the parser takes a function or a foreign operator for the standard one of the same name. If you deploy
    plugins, list their domain in `custom-domains`; the default domain is `ai.onnx`.
    """

    name = "tensorrt-unsupported-operator"
    kind = UnsupportedKind.OPERATOR
    failing = (
        example("g (int32[2] x) => (int32[2] y) { y = BitwiseAnd(x, x) }", at="y"),
        example(_DYNAMIC, at="q"),
        example("g (float[2] x) => (float[2] y) { y = com.microsoft.BiasGelu(x, x) }", at="y"),
        example(in_branch(_UNIQUE), at="u"),
        example(in_function("u = Unique(a) b = Neg(a)"), at="u"),
        example(_PLUGIN, at="y", severity="warning"),
        example("g (float[2] x) => (int64[1, n] y) { y = NonZero(x) }", at="y", severity="warning"),
    )
    passing = (
        example(_PLUGIN, lint={"custom_domains": ["ai.onnx"]}),
        example("g (float[2] x) => (float[2] y) { y = com.microsoft.Gelu(x) }"),
        example(in_function("b = Relu(a)")),
    )
