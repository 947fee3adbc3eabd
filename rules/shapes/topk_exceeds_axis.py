from onnxlint.plugin import Example

from ._base import ShapeRule


class TopKExceedsAxis(ShapeRule):
    """TopK asks for more elements than its axis has.

    Python's `min(k, n)` is evaluated while tracing, which leaves a constant. Compute it on tensors
    (`torch.minimum`, or `torch.sym_min` with the dynamo exporter).

    A count that depends on data is reported only if it can never be large enough.
    """

    name = "topk-exceeds-axis"
    failing = (
        Example("g (float[N, 4] x) => (float[N, 5] y) <int64[1] k = {5}> { y, picks = TopK(x, k) }", at="y"),
    )
    passing = (Example("g (float[N, 5] x) => (float[N, 5] y) <int64[1] k = {5}> { y, picks = TopK(x, k) }"),)
