from onnxlint.plugin import Context, Example, Requirement

from ._base import ShapeRule


class InvalidPads(ShapeRule):
    """A Pad has the wrong number of pads, removes too much, or reflects more than its axis holds.

    ONNX lists all the leading pads and then all the trailing ones, two for every axis. Reflection needs
    an axis longer than the pad.

    Negative pads crop, and are fine while something is left.
    """

    name = "invalid-pads"
    kinds = ("invalid-pads", "reflect-pad-exceeds-input")
    remedy = "give two pads for every axis, or for each of `axes`: all starts, then all ends"
    failing = (
        Example(
            """
            g (float[N, 8] x) => (float[N, L] y) <int64[2] pads = {1, 1}> {
                y = Pad<mode = "reflect">(x, pads)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[N, 2] x) => (float[N, L] y) <int64[4] pads = {0, 3, 0, 3}> {
                y = Pad<mode = "reflect">(x, pads)
            }
            """,
            at="y",
        ),
    )
    passing = (
        Example("""
            g (float[N, 4] x) => (float[N, L] y) <int64[4] pads = {0, 3, 0, 3}> {
                y = Pad<mode = "reflect">(x, pads)
            }
            """),
    )

    def help(self, context: Context, requirement: Requirement) -> str:
        if requirement.kind == "reflect-pad-exceeds-input":
            return "reflection needs an axis longer than its pad: use a longer input, smaller pads or another mode"
        if "mode" in requirement.operands:
            return "this mode copies from the axis, so something must be left of it; or pad with a constant"
        if "size" in requirement.operands:
            return "negative pads crop; crop less, or use a longer input"
        return self.remedy
