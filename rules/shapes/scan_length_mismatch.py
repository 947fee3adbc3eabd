from onnxlint.plugin import Context, Example, Requirement, Wording

from .._trails import trails
from ._base import ShapeRule


class ScanLengthMismatch(ShapeRule):
    """The sequences that a Scan walks together have different lengths.

    Scan takes one element of each sequence per step, and onnxruntime fails unless all are equally long.
    Typically one was truncated and its mask was not. Cut them all at the same bound.

    Two dynamic lengths that may be equal are reported by `input-size-constraint`, as sizes that must
    agree.
    """

    name = "scan-length-mismatch"
    remedy = "cut all scanned sequences, masks included, at the same bound"
    failing = (
        Example(
            """
            g (float[20, 4] a, float[30, 4] b, float[4] h) => (float[4] y) {
                y = Scan<num_scan_inputs = 2, body = step (float[4] s, float[4] u, float[4] v) => (float[4] t) {
                t = Sum(s, u, v)
                }>(h, a, b)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[T, 4] a, float[U, 4] b, float[4] h) => (float[4] y) {
                y = Scan<num_scan_inputs = 2, body = step (float[4] s, float[4] u, float[4] v) => (float[4] t) {
                t = Sum(s, u, v)
                }>(h, a, b)
            }
            """,
            at="y",
            opset=9,
            lint={"dims": {"T": 3, "U": 4}},
        ),
    )
    passing = (
        Example("""
            g (float[T, 4] a, float[T, 4] b, float[4] h) => (float[4] y) {
                y = Scan<num_scan_inputs = 2, body = step (float[4] s, float[4] u, float[4] v) => (float[4] t) {
                t = Sum(s, u, v)
                }>(h, a, b)
            }
            """),
        Example("""
            g (float[T, 4] a, float[U, 4] b, float[4] h) => (float[4] y) {
                y = Scan<num_scan_inputs = 2, body = step (float[4] s, float[4] u, float[4] v) => (float[4] t) {
                t = Sum(s, u, v)
                }>(h, a, b)
            }
            """),
    )

    def word(self, context: Context, requirement: Requirement) -> Wording:
        # The first inputs of a Scan are its states, whose shapes say nothing here.
        return super().word(context, requirement)._replace(notes=trails(context, requirement))
