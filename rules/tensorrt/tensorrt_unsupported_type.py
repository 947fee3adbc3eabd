from onnxlint.plugin import UnsupportedKind

from ._base import _TensorrtRule, example

_IMAGE = "g (uint8[n, 8, 8, 3] x) => (float[n, 3, 8, 8] y) { %s }"


class TensorrtUnsupportedType(_TensorrtRule):
    """A tensor has an element type that TensorRT lacks, or does not take in that place.

    TensorRT has no strings, complex numbers, 16-bit integers or unsigned types other than uint8. It takes uint8
    only as an input or output of the model, to be cast at once: an image must be cast before it is transposed.
    Matrix products need floats.

    It computes float64 as float32, so a caller must send that; this is a warning.
    """

    name = "tensorrt-unsupported-type"
    kind = UnsupportedKind.TYPE
    folds_by_remedy = True
    failing = (
        example(_IMAGE % "t = Transpose<perm = [0, 3, 1, 2]>(x) y = Cast<to = 1>(t)", at="t"),
        example("g (float[2] x) => (float[2] y) { u = Cast<to = 2>(x) y = Cast<to = 1>(u) }", at="u"),
        example("g (int16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }", at="x"),
        example("g (float[2] x) => (uint32[2] y) { y = Cast<to = 12>(x) }", at="y"),
        example("g (float[2] x) => (float[2] y) <uint16[1] spare = {1}> { y = Neg(x) }", at="spare"),
        example("g (int32[2, 2] x) => (int32[2, 2] y) { y = MatMul(x, x) }", at="y"),
        example("g (double[2] x) => (double[2] y) { y = Neg(x) }", at="x", severity="warning"),
    )
    passing = (
        example(_IMAGE % "f = Cast<to = 1>(x) y = Transpose<perm = [0, 3, 1, 2]>(f)"),
        example("g (float[2] x) => (uint8[2] y) { y = Cast<to = 2>(x) }"),
        example(
            "g (int64[2] i) => (float[2] y) <uint8[2] t = {1, 2}> { u = Gather(t, i) y = Cast<to = 1>(u) }"
        ),
    )
