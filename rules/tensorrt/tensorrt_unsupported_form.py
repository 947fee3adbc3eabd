from onnxlint.plugin import UnsupportedKind

from ._base import _TensorrtRule, example

_POOL = "g (float[n, 1, 8, 8] x) => (float[n, 1, h, w] y) { %s = MaxPool<kernel_shape = [2, 2]%s>(x) }"
_RESIZE = """
    g (float[n, 1, 8, 8] x) => (float[n, 1, 4, 4] y) <float[4] scales = {1, 1, 0.5, 0.5}> {
        y = Resize<mode = "linear", antialias = %d>(x, , scales)
    }"""
_SQUEEZE = "g (float[%s, 1] x) => (float[%s] y) { y = Squeeze(x) }"


class TensorrtUnsupportedForm(_TensorrtRule):
    """TensorRT has an operator, but not with these attributes, ranks or outputs.

    Among them are dilated pools, MaxPool's indices, antialiased Resize, ScatterND with a reduction, Squeeze
    without axes on a dynamic shape, and tensors of more than 8 axes. The help names a form that it takes.

    It is a warning where only the documentation states the limit, or where a later release may have lifted it.
    """

    name = "tensorrt-unsupported-form"
    kind = UnsupportedKind.FORM
    per_scenario = True
    failing = (
        example(_RESIZE % 1, at="y"),
        example(_POOL % ("y", ", dilations = [2, 2]"), at="y"),
        example(_POOL % ("y, indices", ""), at="y"),
        example(_SQUEEZE % ("n", "n"), at="y"),
        example(_SQUEEZE % ("n", "n"), at="y", severity="warning", lint={"dims": {"n": 4}}),
    )
    passing = (example(_RESIZE % 0), example(_POOL % ("y", "")), example(_SQUEEZE % (4, 4)))
