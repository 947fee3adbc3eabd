from onnxlint.plugin import UnsupportedKind

from ._base import _TensorrtRule, example

_IF = """
    g (float[2] x, bool c) => (float[] y) <int64[1] zero = {0}> {
        y = If(c) <
            then_branch = then () => (float[] a) { a = %s },
            else_branch = else () => (float[2] b) { b = Neg(x) }
        >
    }"""
_LOOP = """
    g (float[2] x) => (float[n] y) <int64 trips = {3}> {
        y = Loop(trips, , x) <body = body (int64 i, bool go, float[m] state) => (bool more, float[k] next) {
            more = Constant<value = bool {1}>()
            next = %s
        }>
    }"""
_WHILE = """
    g (float x, bool start) => (float last, float[n] y) <float one = {1}, float ten = {10}> {
        last, y = Loop("", start, x) <body = body (int64 i, bool go, float s) => (bool more, float next, float item) {
            next = Add(s, one)
            more = Less(next, ten)
            item = Neg(next)
        }>
    }"""


class TensorrtControlFlow(_TensorrtRule):
    """A branch or a loop gives shapes that TensorRT cannot plan for.

    Both branches of an If must give the same rank; PyTorch exports such an If for `squeeze(dim)` of a dynamic axis.
    What a Loop carries must keep its shape, so a result that grows by Concat, such as a cache, does not build.

    Branches of one rank and different fixed sizes are a warning, since releases differ. So is a scan output
    whose length is known only when the loop ends: TensorRT refuses it, or gives it another length than ONNX does.
    """

    name = "tensorrt-control-flow"
    kind = UnsupportedKind.CONTROL_FLOW
    folds_by_remedy = True
    failing = (
        example(_IF % "Unsqueeze(x, zero)", at="y"),
        example(_LOOP % "Concat<axis = 0>(state, x)", at="y"),
        example(_IF % "Concat<axis = 0>(x, x)", at="y", severity="warning"),
        example(_WHILE, at="last", severity="warning"),
    )
    passing = (example(_IF % "Relu(x)"), example(_LOOP % "Add(state, x)"))
