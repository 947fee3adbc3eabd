from itertools import pairwise

from onnxlint.plugin import Context, Example, Requirement

from .._layout import channels_last_advice
from .._trails import changes_of
from ._base import ShapeRule


class ConvChannelMismatch(ShapeRule):
    """A convolution gets another number of channels than its weight is made for.

    ONNX convolutions read axis 1 as channels. If the data is channels-last, the finding says so and gives
    the transpose. Otherwise the layer's `in_channels` or `groups` does not match the layer before it.

    Grouped and depthwise convolutions are counted with their groups.
    """

    name = "conv-channel-mismatch"
    remedy = "make the layer's input channels and groups match the output of the layer before it"
    failing = (
        Example(
            "g (float[N, 32, 32, 3] x) => (float[N, 8, H, W] y) { y = Conv(x, w) }",
            at="y",
            weights={"w": (8, 3, 3, 3)},
        ),
        Example(
            "g (float[N, 8, 9] x) => (float[N, 4, L] y) { y = ConvTranspose(x, w) }",
            at="y",
            weights={"w": (4, 8, 3)},
        ),
    )
    passing = (
        Example(
            "g (float[N, 8, 9] x) => (float[N, 8, 7] y) { y = Conv<group = 8>(x, w) }",
            weights={"w": (8, 1, 3)},
        ),
    )

    def help(self, context: Context, requirement: Requirement) -> str:
        if advice := channels_last_advice(context, requirement):
            return advice
        size, wanted = (requirement.operands.get(side) for side in ("left", "right"))
        for before, change in pairwise(changes_of(size)):
            if before.size == wanted and change.node:
                return (
                    f"`{change.node.label}` changes the {wanted} channels to {change.size}: "
                    f"check which axis it works on, or build this layer for {size}"
                )
        return self.remedy
