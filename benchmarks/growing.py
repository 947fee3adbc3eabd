"""Models of any size whose time once grew faster than they did. The tests count the work on them, too."""

import numpy as np
from onnx import ModelProto

from onnxlint.testing import build_model

_LAYER = """
    k@ = MatMul(x@, w)  new@ = Unsqueeze(k@, second)  present@ = Concat<axis = 2>(past@, new@)
    keys@ = Transpose<perm = [0, 1, 3, 2]>(present@)  scores@ = MatMul(new@, keys@)
    masked@ = Add(scores@, mask)  weights@ = Softmax(masked@)  mixed@ = MatMul(weights@, present@)
    out@ = Squeeze(mixed@, second)  x# = Add(x@, out@)
"""


def repeated(template: str, count: int, separator: str = " ") -> str:
    """The template for each index `@`, with the next index as `#`."""
    return separator.join(template.replace("@", str(n)).replace("#", str(n + 1)) for n in range(count))


def slices(count: int) -> ModelProto:
    """A sequence is cut into windows, joined again, and added to itself."""
    edges = ", ".join(f"int64[1] edge{n} = {{{4 * n}}}" for n in range(count + 1))
    return build_model(f"""
        g (float[batch, seq] x) => (float[batch, ?] y) <int64[1] axis = {{1}}, {edges}> {{
            {repeated("part@ = Slice(x, edge@, edge#, axis)", count)}
            joined = Concat<axis = 1>({repeated("part@", count, ", ")})
            y = Add(x, joined)
        }}
    """)


def axes(count: int) -> ModelProto:
    """Each input has an axis of its own, which must be even."""
    inputs, outputs = repeated("float[a@] x@", count, ", "), repeated("float[?, 2] y@", count, ", ")
    body = repeated("y@ = Reshape(x@, pairs)", count)
    return build_model(f"g ({inputs}) => ({outputs}) <int64[2] pairs = {{-1, 2}}> {{ {body} }}")


def columns(count: int) -> ModelProto:
    """An input for each column of a table, with unnamed rows, as scikit-learn's exports have."""
    text = f"""
        g ({repeated("float[?, 1] x@", count, ", ")}) => (float[?, 1] y) {{
            table = Concat<axis = 1>({repeated("x@", count, ", ")})
            y = MatMul(table, w)
        }}
    """
    return build_model(text, weights={"w": (count, 1)})


def baked_reshapes(count: int) -> ModelProto:
    """Reshapes side by side that each fix the batch at 1."""
    targets, outputs = (
        repeated("int64[2] shape@ = {1, 4}", count, ", "),
        repeated("float[?, 4] y@", count, ", "),
    )
    body = repeated("flat@ = Reshape(x, shape@) y@ = Relu(flat@)", count)
    return build_model(f"g (float[batch, 4] x) => ({outputs}) <{targets}> {{ {body} }}")


def baked_layers(count: int) -> ModelProto:
    """The same, one after the other."""
    targets = repeated("int64[2] shape@ = {1, 4}", count, ", ")
    body = repeated("flat@ = Reshape(x@, shape@) x# = Relu(flat@)", count)
    return build_model(f"g (float[batch, 4] x0) => (float[?, 4] x{count}) <{targets}> {{ {body} }}")


def equal_weights(count: int) -> ModelProto:
    """Layers that each store the same weight."""
    weight = np.random.default_rng(0).standard_normal((64, 64), np.float32) / 8
    body = repeated("x# = MatMul(x@, w@)", count)
    text = f"g (float[batch, 64] x0) => (float[batch, 64] x{count}) {{ {body} }}"
    return build_model(text, weights={f"w{n}": weight for n in range(count)})


def wide_constants(count: int) -> ModelProto:
    """Layers that each add a float64 constant, and so hide the next one's."""
    constants, body = repeated("double c@ = {1}", count, ", "), repeated("x# = Add(x@, c@)", count)
    return build_model(f"g (float[batch, 4] x0) => (float[batch, 4] x{count}) <{constants}> {{ {body} }}")


def forgotten_casts(count: int) -> ModelProto:
    """A float16 conversion that left a Cast to float32 in each layer."""
    body = repeated("up@ = Cast<to = 1>(x@) x# = Add(x@, up@)", count)
    return build_model(f"g (float16[batch, 4] x0) => (float16[batch, 4] x{count}) {{ {body} }}")


def frozen_outputs(count: int) -> ModelProto:
    """Outputs that are all declared with the example's batch size."""
    outputs, body = repeated("float[1, 4] y@", count, ", "), repeated("y@ = Relu(x)", count)
    return build_model(f"g (float[batch, 4] x) => ({outputs}) {{ {body} }}")


def convs(count: int) -> ModelProto:
    """Unpadded convolutions, each of which raises the smallest image."""
    body = repeated("x# = Conv(x@, w@)", count)
    text = f"g (float[batch, 1, height, width] x0) => (float[batch, 1, ?, ?] x{count}) {{ {body} }}"
    return build_model(text, weights={f"w{n}": (1, 1, 3, 3) for n in range(count)})


def decoder_layers(count: int) -> ModelProto:
    """Attention layers with a cache each, and no name on any axis."""
    pasts, presents = (repeated(f"float[?, 1, ?, 8] {name}@", count, ", ") for name in ("past", "present"))
    text = f"""
        g (float[?, ?, 8] x0, float[?, 1, 1, ?] mask, {pasts}) => (float[?, ?, 8] x{count}, {presents})
        <int64[1] second = {{1}}> {{ {repeated(_LAYER, count)} }}
    """
    return build_model(text, weights={"w": (8, 8)})
