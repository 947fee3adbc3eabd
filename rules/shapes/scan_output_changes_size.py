from onnxlint.plugin import Example

from ._base import ShapeRule

_LOOP = """
    g (float[2] x) => (float[A] last, float[T, B] all) <int64 trips = {3}, bool go = {1}> {
        [decode] last, all = Loop(trips, go, x) <body = step (int64 i, bool c, float[S] s)
                => (bool d, float[U] t, float[V] o) {
            d = Identity(c)
            t = Concat<axis = 0>(s, x)
            o = Relu(SCANNED)
        }>
    }
"""


class ScanOutputChangesSize(ShapeRule):
    """A Loop stacks a tensor whose size differs between iterations.

    A scan output is the body's result of every iteration, stacked, so all must have one shape. A decoding
    loop that emits its growing prefix fails from the second iteration on. Emit only the new part, or carry
    the growing tensor as state.

    Where the data decides whether the loop gets that far, this is a warning.
    """

    name = "scan-output-changes-size"
    remedy = "emit only the new part in each iteration, or return the growing tensor as carried state"
    failing = (Example(_LOOP.replace("SCANNED", "t"), at="decode"),)
    passing = (Example(_LOOP.replace("SCANNED", "x")),)
