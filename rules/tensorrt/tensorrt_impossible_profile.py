from onnxlint.plugin import UnsupportedKind

from ._base import _TensorrtRule, example

_TWO = "g (float[1, length] a, float[1, %s] b) => (float[1, total] y) { y = Concat<axis = 1>(a, b) }"
_SIZES = {"shapes": {"a": (1, 4), "b": (1, 6)}}


class TensorrtImpossibleProfile(_TensorrtRule):
    """No optimization profile can hold the input shapes.

    TensorRT takes input axes of one name to be equal, which onnxruntime does not check. An export that calls
    both the new tokens and the whole mask `sequence` therefore runs there and does not build here. This rule
    sees it in the shapes that you give; where the graph itself needs such axes to differ, the rule for that
    node reports it.

    An input without a declared rank is a warning: TensorRT takes it for a scalar.
    """

    name = "tensorrt-impossible-profile"
    kind = UnsupportedKind.PROFILE
    per_scenario = True
    failing = (
        example(_TWO % "length", at="b", lint=_SIZES),
        example("g (float[] x) => (float[] y) { y = Neg(x) }", at="x", severity="warning"),
    )
    passing = (example(_TWO % "other", lint=_SIZES), example(_TWO % "length"))
