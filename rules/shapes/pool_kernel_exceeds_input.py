from onnxlint.plugin import Example

from ._base import WindowRule


class PoolKernelExceedsInput(WindowRule):
    """A pooling window is larger than its padded input.

    Depending on how far it overhangs, onnxruntime fails, returns an empty tensor, or quietly returns size
    1; all three are errors. The usual causes are channels-last data in a channels-first network, and a
    map that earlier layers shrank too far. To pool the whole map, use a global pool
    (`AdaptiveAvgPool2d(1)`).

    Where a model runs only at such sizes, the pool gets the error, and the later node that fails at all
    others gets a warning.

    With `ceil_mode=1` the specification itself gives size 1 for a small overhang. That is only a warning.
    """

    name = "pool-kernel-exceeds-input"
    remedy = (
        "use a global pool if the whole map is meant; else use a smaller window, less downsampling, or a "
        "larger input"
    )
    failing = (
        Example(
            """
            g (float[N, 101, 101, 1] x) => (float[N, C, H, W] y) {
                y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[N, 3, 4] x) => (float[N, 3, L] y) {
                y = MaxPool<kernel_shape = [3], dilations = [2]>(x)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[N, 3, 2] x) => (float[N, 3, L] y) {
                y = LpPool<kernel_shape = [5], pads = [1, 1]>(x)
            }
            """,
            at="y",
            opset=11,
        ),
        Example(
            """
            g (float[N, 3, 6] x) => (float[N, 3, 1] y) {
                y = AveragePool<kernel_shape = [7], strides = [7], ceil_mode = 1>(x)
            }
            """,
            at="y",
            severity="warning",
        ),
    )
    passing = (
        Example("""
            g (float[N, 3, 1] x) => (float[N, 3, 1] y) {
                y = MaxPool<kernel_shape = [3], pads = [1, 1]>(x)
            }
            """),
        Example("""
            g (float[N, 3, 1] x) => (float[N, 3, 1] y) {
                y = MaxPool<kernel_shape = [3], auto_pad = "SAME_UPPER">(x)
            }
            """),
    )
