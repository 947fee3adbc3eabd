from onnxlint.plugin import Example

from ._base import WindowRule


class ConvKernelExceedsInput(WindowRule):
    """A convolution's kernel is larger than its padded input.

    Each unpadded or strided layer shrinks the map, and once it is smaller than the kernel onnxruntime
    fails. The note shows the size layer by layer. Pad the layers (`padding="same"`), drop one
    downsampling step, or feed a larger input.

    A kernel that fits exactly is fine. On a dynamic axis the smallest working size is reported by `input-
    size-constraint`.
    """

    name = "conv-kernel-exceeds-input"
    remedy = "pad this layer or the ones before it, remove a downsampling step, or use a larger input"
    failing = (
        Example(
            """
            g (float[N, 4, 5, 5] x) => (float[N, 4, H, W] y) {
                a = Conv(x, w)
                b = Conv(a, w)
                y = Conv(b, w)
            }
            """,
            at="y",
            weights={"w": (4, 4, 3, 3)},
        ),
        Example(
            "g (float[N, 4, 6] x) => (float[N, 4, L] y) { y = Conv<dilations = [3]>(x, w) }",
            at="y",
            opset=11,
            weights={"w": (4, 4, 3)},
        ),
    )
    passing = (
        Example(
            "g (float[N, 4, 3, 3] x) => (float[N, 4, 1, 1] y) { y = Conv(x, w) }", weights={"w": (4, 4, 3, 3)}
        ),
        Example(
            "g (float[N, 4, 1, 1] x) => (float[N, 4, 1, 1] y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }",
            weights={"w": (4, 4, 3, 3)},
        ),
        Example(
            """
            g (float[N, 4, 1, 1] x) => (float[N, 4, 1, 1] y) {
                y = Conv<auto_pad = "SAME_UPPER">(x, w)
            }
            """,
            weights={"w": (4, 4, 3, 3)},
        ),
    )
