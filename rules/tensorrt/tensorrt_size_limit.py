from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, RequirementRule

from ._base import example, unless_built

_TOP = "g (float[n, 8000] x) => (float[n, k] y) <int64[1] k = {%d}> { y, i = TopK(x, k) }"


class TensorrtSizeLimit(RequirementRule):
    """A size is beyond what TensorRT's layer takes.

    TopK keeps at most 3,840 elements. PyTorch exports `sort` and `argsort` as a TopK of the whole axis, and
    detectors often keep some thousand proposals.

    Where a dynamic axis decides the size, the limit becomes part of the contract, and `input-size-constraint`
    reports it.
    """

    name = "tensorrt-size-limit"
    category = "tensorrt"
    failing = (example(_TOP % 3841, at="y"),)
    passing = (example(_TOP % 3840),)

    def check(self, context: Context) -> Iterator[Finding]:
        return (unless_built(context, finding) for finding in super().check(context))
