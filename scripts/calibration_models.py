"""Models with seeded weights that compute as real ones do, for calibrating where none can be downloaded."""

import numpy as np
import onnx

from onnxlint.engine.examples import build_model

_WIDTH, _HEADS, _CLASSES, _ANCHORS = 128, 4, 20, 256


class _Builder:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._weights: dict[str, np.ndarray] = {}
        self._random = np.random.default_rng(0)

    def node(self, operator: str, *inputs: str) -> str:
        self._lines.append(f"t{len(self._lines)} = {operator}({', '.join(inputs)})")
        return f"t{len(self._lines) - 1}"

    def constant(self, value: object, dtype: type = np.int64) -> str:
        self._weights[f"w{len(self._weights)}"] = np.array(value, dtype)
        return f"w{len(self._weights) - 1}"

    def weight(self, *shape: int, fan_in: float) -> str:
        return self.constant(self._random.standard_normal(shape) / np.sqrt(fan_in), np.float32)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.node("MatMul", x, self.weight(inputs, outputs, fan_in=inputs))

    def convolution(self, x: str, inputs: int, outputs: int, *, axes: int = 2, stride: int = 1) -> str:
        kernel = self.weight(outputs, inputs, *[3] * axes, fan_in=inputs * 3**axes / 2)
        return self.node(
            "Relu", self.node(f"Conv<pads = {[1] * 2 * axes}, strides = {[stride] * axes}>", x, kernel)
        )

    def backbone(self, image: str) -> str:
        x = self.convolution(self.convolution(image, 3, 32, stride=2), 32, 64, stride=2)
        for _ in range(6):
            x = self.node("Add", x, self.convolution(self.convolution(x, 64, 32), 32, 64))
            x = self.node("Mul", x, self.constant(0.6, np.float32))
        return x

    def transformer(self, x: str) -> str:
        for _ in range(4):
            heads = self.constant([0, 0, _HEADS, -1])
            query, key, value = (
                self.node(
                    f"Transpose<perm = {order}>", self.node("Reshape", self.linear(x, _WIDTH, _WIDTH), heads)
                )
                for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
            )
            scores = self.node("Mul", self.node("MatMul", query, key), self.constant(0.18, np.float32))
            mixed = self.node(
                "Transpose<perm = [0, 2, 1, 3]>", self.node("MatMul", self.node("Softmax", scores), value)
            )
            x = self._normed(x, self.node("Reshape", mixed, self.constant([0, 0, _WIDTH])))
            hidden = self.node("Relu", self.linear(x, _WIDTH, 4 * _WIDTH))
            x = self._normed(x, self.linear(hidden, 4 * _WIDTH, _WIDTH))
        return x

    def _normed(self, x: str, update: str) -> str:
        return self.node(
            "LayerNormalization", self.node("Add", x, update), self.constant([1] * _WIDTH, np.float32)
        )

    def step(self, line: str) -> None:
        self._lines.append(line)

    def model(self, signature: str) -> onnx.ModelProto:
        return build_model(f"g {signature} {{ {' '.join(self._lines)} }}", weights=self._weights, opset=17)


def classifier() -> onnx.ModelProto:
    build = _Builder()
    pooled = build.node("Flatten", build.node("GlobalAveragePool", build.backbone("image")))
    scores = build.node("Softmax", build.linear(pooled, 64, 1000))
    build.step(f"scores, labels = TopK({scores}, {build.constant([100])})")
    return build.model(
        "(float[batch, 3, 64, 64] image) => (float[batch, 100] scores, int64[batch, 100] labels)"
    )


def text_encoder() -> onnx.ModelProto:
    build = _Builder()
    embedded = build.node("Gather", build.weight(1000, _WIDTH, fan_in=1), "input_ids")
    build.step(f"states = Identity({build.transformer(embedded)})")
    return build.model(f"(int64[batch, seq] input_ids) => (float[batch, seq, {_WIDTH}] states)")


def speech_encoder() -> onnx.ModelProto:
    build = _Builder()
    frames = build.convolution(
        build.convolution("bands", 80, _WIDTH, axes=1), _WIDTH, _WIDTH, axes=1, stride=2
    )
    build.step(f"states = Identity({build.transformer(build.node('Transpose<perm = [0, 2, 1]>', frames))})")
    return build.model(f"(float[batch, 80, 200] bands) => (float[batch, 100, {_WIDTH}] states)")


def detector() -> onnx.ModelProto:
    build = _Builder()
    flat = build.node("Reshape", build.backbone("image"), build.constant([64, _ANCHORS]))
    anchors = build.node("Transpose", flat)
    boxes, classes = (build.node("Sigmoid", build.linear(anchors, 64, width)) for width in (4, _CLASSES))
    best = build.node("ReduceMax<axes = [1], keepdims = 0>", classes)
    build.step(f"top, picks = TopK({best}, {build.constant([100])})")
    kept = build.node("Gather", boxes, "picks")
    batched = (
        build.node("Unsqueeze", kept, build.constant([0])),
        build.node("Unsqueeze", "top", build.constant([0, 1])),
    )
    limits = build.constant([50]), build.constant([0.8], np.float32)
    triples = build.node("NonMaxSuppression<center_point_box = 1>", *batched, *limits)
    rows = build.node("Gather<axis = 1>", triples, build.constant(2))
    build.step(f"boxes = Gather({kept}, {rows}) scores = Gather(top, {rows})")
    return build.model("(float[1, 3, 64, 64] image) => (float[n, 4] boxes, float[n] scores)")


def loud_norm() -> onnx.ModelProto:
    """Sound in float32. In float16 its square overflows and the result is all zeros, as in T5."""
    build = _Builder()
    x = build.node("Gather", build.weight(1000, _WIDTH, fan_in=1e-5), "input_ids")
    build.step(f"squares = Mul({x}, {x})")
    build.step(f"states = Div({x}, {build.node('Sqrt', build.node('ReduceMean<axes = [-1]>', 'squares'))})")
    return build.model(f"(int64[batch, seq] input_ids) => (float[batch, seq, {_WIDTH}] states)")


HEALTHY = (classifier, text_encoder, speech_encoder, detector)
