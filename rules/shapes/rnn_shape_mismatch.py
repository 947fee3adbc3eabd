from onnxlint.plugin import Example

from ._base import ShapeRule


class RnnShapeMismatch(ShapeRule):
    """The weights, states or lengths of an RNN, GRU or LSTM do not fit its input.

    ONNX recurrences read [time, batch, features], and their states are [directions, batch, hidden]. Build
    the initial state from the input's batch size, and transpose batch-first data.

    A state that is fixed while the batch is dynamic is reported by `dynamic-axis-pinned`.
    """

    name = "rnn-shape-mismatch"
    remedy = (
        "the input is read as [time, batch, features]; size the states from its batch, and the weights "
        "from its features"
    )
    failing = (
        Example(
            """
            g (float[T, 2, 8] x, float[1, 3, 6] h) => (float[T, 1, 2, 6] y) {
                y = GRU<hidden_size = 6>(x, w, r, "", "", h)
            }
            """,
            weights={"w": (1, 18, 8), "r": (1, 18, 6)},
            at="y",
        ),
        Example(
            """
            g (float[T, 2, 8] x, float[1, 2, 6] h) => (float[T, 1, 2, 6] y) {
                y = GRU<hidden_size = 6>(x, w, r, "", "", h)
            }
            """,
            weights={"w": (1, 18, 5), "r": (1, 18, 6)},
            at="y",
        ),
    )
    passing = (
        Example(
            """
            g (float[T, 2, 8] x, float[1, 2, 6] h) => (float[T, 1, 2, 6] y) {
                y = GRU<hidden_size = 6>(x, w, r, "", "", h)
            }
            """,
            weights={"w": (1, 18, 8), "r": (1, 18, 6)},
        ),
    )
