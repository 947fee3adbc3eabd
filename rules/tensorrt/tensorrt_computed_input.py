from onnxlint.plugin import UnsupportedKind

from ._base import _TensorrtRule, example

_FOLDABLE = "g (float[n, 4] x) => (float[%s] y) <int64[1] minus = {-1}> { axes = Neg(minus) y = %s(x, axes) }"


class TensorrtComputedInput(_TensorrtRule):
    """An input that TensorRT must know while it builds is computed when the model runs.

    These are the axes of reductions, Squeeze, Unsqueeze and CumSum, the depth of OneHot, the step and window of
    STFT, and Dropout's mode. It is an error where the model's inputs or a dynamic size decide them.

    It is a warning where the parser wants an initializer and gets a constant
    expression, which some releases fold and others refuse, and where the sizes or values that you name settle it.
    """

    name = "tensorrt-computed-input"
    kind = UnsupportedKind.COMPUTED_INPUT
    per_scenario = True
    failing = (
        example("g (float[n, 4] x, int64[1] axes) => (float[a, b] y) { y = ReduceSum(x, axes) }", at="y"),
        example("g (float[n, 4] x, int64 axis) => (float[n, 4] y) { y = CumSum(x, axis) }", at="y"),
        example(_FOLDABLE % ("n, 1", "ReduceSum"), at="y", severity="warning"),
    )
    passing = (
        example("g (float[n, 4] x) => (float[n, 1] y) <int64[1] axes = {1}> { y = ReduceSum(x, axes) }"),
        example(_FOLDABLE % ("n, 1, 4", "Unsqueeze")),
    )
