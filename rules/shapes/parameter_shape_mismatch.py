from onnxlint.plugin import Example

from ._base import ShapeRule


class ParameterShapeMismatch(ShapeRule):
    """A bias, scale, slope or statistic does not fit the tensor that it applies to.

    Normalisation parameters and convolution biases need one entry for each channel, and a PRelu slope
    must broadcast. A mismatch means that the layer was built for another width, or that the channels are
    on another axis.

    Parameters of size 1 are fine wherever the operator broadcasts.
    """

    name = "parameter-shape-mismatch"
    remedy = "build the layer for the number of channels that reaches it, and check which axis holds them"
    failing = (
        Example(
            "g (float[N, 4, 8] x) => (float[N, 2, 6] y) { y = Conv(x, w, bias) }",
            at="y",
            weights={"w": (2, 4, 3), "bias": (4,)},
        ),
        Example(
            "g (float[N, 4, 8, 8] x) => (float[N, 4, 8, 8] y) { y = PRelu(x, slope) }",
            at="y",
            weights={"slope": (4,)},
        ),
        Example(
            "g (float[N, 8] x) => (float[N, 8] y) { y = LayerNormalization(x, scale) }",
            at="y",
            weights={"scale": (4,)},
        ),
    )
    passing = (
        Example(
            "g (float[N, 4, 8, 8] x) => (float[N, 4, 8, 8] y) { y = PRelu(x, slope) }",
            weights={"slope": (4, 1, 1)},
        ),
    )
