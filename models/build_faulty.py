"""Builds the hand-written models in faulty/: one for each kind of report that the project began from."""

from pathlib import Path

import numpy as np
import onnx

from onnxlint.testing import build_model

FOLDER = Path(__file__).parent / "faulty"


def label_batch_mismatch() -> onnx.ModelProto:
    text = """
        cross_entropy (float[32, 20] features, float[16, 5] labels) => (float loss) {
            [classify] logits = MatMul(features, weight)
            [log_softmax] log_probabilities = LogSoftmax(logits)
            [pick] picked = Mul(labels, log_probabilities)
            [average] mean = ReduceMean<keepdims = 0>(picked)
            [negate] loss = Neg(mean)
        }
    """
    return build_model(text, weights={"weight": (20, 5)})


def map_shrinks_to_nothing() -> onnx.ModelProto:
    text = """
        unpadded (float[batch, 2, 28, 28] image) => (float[batch, 2, height, width] features) {
            [stem] a = Conv<strides = [5, 5]>(image, w1)
            [block1] b = Conv(a, w2)
            [block2] c = Conv(b, w3)
            [block3] features = Conv(c, w4)
        }
    """
    small = (2, 2, 3, 3)
    return build_model(text, weights={"w1": (2, 2, 5, 5), "w2": small, "w3": small, "w4": small})


def channels_last_unet() -> onnx.ModelProto:
    text = """
        unet (float[batch, 101, 101, 1] data) => (float[batch, 2, height, width] mask) {
            [conv1] features = Conv<pads = [1, 1, 1, 1]>(data, w1)
            [pool1] small = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(features)
            [up1] mask = ConvTranspose<strides = [2, 2]>(small, w2)
        }
    """
    return build_model(text, weights={"w1": (2, 101, 3, 3), "w2": (2, 2, 2, 2)})


def dangling_label() -> onnx.ModelProto:
    text = """
        head (float[batch, 20] data, float[batch] softmax_label) => (float[batch, 5] probabilities) {
            [classify] logits = MatMul(data, weight)
            [softmax] probabilities = Softmax(logits)
        }
    """
    return build_model(text, weights={"weight": (20, 5)})


def dice_flatten() -> onnx.ModelProto:
    text = """
        dice (float[batch, 3, 24, 24] predicted, float[batch, 24, 24, 3] truth) => (float overlap)
        <int64[1] flat = {-1}> {
            [flatten_predicted] a = Reshape(predicted, flat)
            [flatten_truth] b = Reshape(truth, flat)
            [pair] both = Mul(a, b)
            [total] overlap = ReduceSum<keepdims = 0>(both)
        }
    """
    return build_model(text)


def scan_float_bound() -> onnx.ModelProto:
    text = """
        recurrence (float[steps, batch, 6] frames, float[batch, 6] start) => (float[batch, 6] state)
        <int64[1] zero = {0}, float[1] longest = {50}> {
            [count] count = Shape<end = 1>(frames)
            [as_float] real_count = Cast<to = 1>(count)
            [limit] bound = Min(real_count, longest)
            [truncate] kept = Slice(frames, zero, bound)
            [scan] state = Scan<num_scan_inputs = 1, body = cell (float[batch, 6] h, float[batch, 6] x)
                    => (float[batch, 6] next) {
                [mix] mixed = Add(h, x)
                [squash] next = Tanh(mixed)
            }>(start, kept)
        }
    """
    return build_model(text)


def misspelt_shared_weight() -> onnx.ModelProto:
    text = """
        autoencoder (float[batch, 256] x) => (float[batch, 256] y) {
            [encode] code = MatMul(x, encoder_weight)
            [squash] squashed = Tanh(code)
            [decode] y = MatMul(squashed, decoder_weight)
        }
    """
    weight = np.random.default_rng(0).normal(size=(256, 32)).astype(np.float32)
    model = build_model(text, weights={"encoder_weight": weight, "decoder_weight": weight.T.copy()})
    step = (
        "decay () => (float[256, 32] decayed) <float rate = {0.99}> { decayed = Mul(encoder_weight, rate) }"
    )
    training = model.training_info.add(algorithm=onnx.parser.parse_graph(step))
    training.update_binding.add(key="encoder_weights", value="decayed")
    return model


BUILDERS = (
    label_batch_mismatch,
    map_shrinks_to_nothing,
    channels_last_unet,
    dangling_label,
    dice_flatten,
    scan_float_bound,
    misspelt_shared_weight,
)

if __name__ == "__main__":
    for builder in BUILDERS:
        onnx.save(builder(), FOLDER / f"{builder.__name__}.onnx")
