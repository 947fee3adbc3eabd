"""Recipes for random graphs of whole layers, of `ai.onnx.ml` and of `com.microsoft`."""

import numpy as np


def _scale(g, shape=()):
    return g.input(shape)


def _zero(g, shape=()):
    return g.input(shape, "uint8", 0)


def channel_normalization(g):
    shape, name = g.dims(3), g.choice(["Batch", "Instance", "Group"])
    parameters = [g.input(shape[1:2]) for _ in range(4 if name == "Batch" else 2)]
    groups = g.choice([1, shape[1]]) if name == "Group" else None
    g.node(f"{name}Normalization", g.input(shape), *parameters, num_groups=groups)


def layer_normalization(g):
    name, g.opset = g.choice([("Layer", 14), ("Layer", 17), ("RMS", 23), ("SimplifiedLayer", 17)])
    shape = g.dims()
    axis = g.axis(shape)
    bias = g.maybe(g.input, shape[axis:]) if name == "Layer" else ""
    outputs = {"Layer": 3, "RMS": 1}.get(name, 2)
    g.node(f"{name}Normalization", g.input(shape), g.input(shape[axis:]), bias, axis=axis, outputs=outputs)


def recurrent(g):
    name, gates = g.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    (steps, batch, width, hidden), ways = g.dims(4, 4), g.size(2)
    weights = [g.input([ways, gates * hidden, size]) for size in (width, hidden)]
    extras = [g.maybe(g.input, [ways, 2 * gates * hidden]), g.maybe(g.constant, [steps] * batch, "int32")]
    states = [g.maybe(g.input, [ways, batch, hidden]) for _ in range(1 + (name == "LSTM"))]
    attributes = {"hidden_size": hidden, "direction": "bidirectional" if ways == 2 else "forward"}
    g.node(
        name,
        g.input([steps, batch, width]),
        *weights,
        *extras,
        *states,
        outputs=1 + len(states),
        **attributes,
    )


def quantization(g):
    shape, block = g.dims(), g.choice([None, None, 2])
    axis = g.axis(shape)
    scale = list(shape) if block else g.choice([[], [shape[axis]]])
    if block:
        scale[axis] = (shape[axis] + 1) // 2
    name, dtype = g.choice([("QuantizeLinear", "float32"), ("DequantizeLinear", "uint8")])
    g.node(
        name, g.input(shape, dtype), _scale(g, scale), g.maybe(_zero, g, scale), axis=axis, block_size=block
    )


def integer_operators(g):
    (m, k, n), is_conv = g.dims(3, 3), g.flag()
    data, weight = (
        _zero(g, shape) for shape in (([1, k, 4, 4], [n, k, 2, 2]) if is_conv else ([m, k], [k, n]))
    )
    columns = g.choice([[], [n]])
    if g.flag():
        g.node("ConvInteger" if is_conv else "MatMulInteger", data, weight, _zero(g), _zero(g, columns))
    else:
        inputs = data, _scale(g), _zero(g), weight, _scale(g, columns), _zero(g, columns), _scale(g), _zero(g)
        g.node("QLinearConv" if is_conv else "QLinearMatMul", *inputs)


def attention(g):
    g.opset = g.choice([23, 24])
    (batch, queries, keys, width, past), groups, is_packed = g.dims(5, 5), g.size(2), g.flag()
    heads, past = groups * g.size(2), past * g.flag()
    inputs = [
        g.input([batch, length, count * width] if is_packed else [batch, count, length, width])
        for count, length in ((heads, queries), (groups, keys), (groups, keys))
    ]
    mask = g.maybe(g.input, [batch, 1, queries, past + keys][g.choice([0, 2]) :])
    cache = [g.input([batch, groups, past, width]) for _ in range(2 * bool(past))]
    counts = {"q_num_heads": heads, "kv_num_heads": groups} if is_packed else {}
    g.node("Attention", *inputs, mask, *cache, outputs=4 if past else 1, **counts)


def rotary(g):
    g.opset = 23
    batch, heads, length, half = g.dims(4, 4)
    data = g.input(g.choice([[batch, heads, length, 2 * half], [batch, length, heads * 2 * half]]))
    positions = g.maybe(g.input, [batch, length], "int64")
    tables = [g.input([8, half] if positions else [batch, length, half]) for _ in range(2)]
    if positions and g.flag():
        g.node("com.microsoft.RotaryEmbedding", data, positions, *tables)
    else:
        g.node("RotaryEmbedding", data, *tables, positions, num_heads=heads)


def signal(g):
    length, frame = g.size(9) + 4, g.size(4) + 1
    if g.flag():
        data = g.input([2, length, 1][: g.randint(2, 3)])
        window = g.maybe(g.input, [frame])
        g.node("STFT", data, g.constant(g.size(3)), window, g.constant(frame), onesided=g.flag())
    else:
        one_sided, inverse = g.flag(), g.flag()
        data = g.input([2, length, 1 + inverse if one_sided else g.size(2)])
        g.node("DFT", data, g.maybe(g.constant, frame), g.constant(1), onesided=one_sided, inverse=inverse)


def vision(g):
    batch, channels, height, width, count = g.dims(5, 5)
    image = [batch, channels, height, width]
    match g.randrange(9):
        case 0:
            g.node(
                "NonMaxSuppression", g.input([batch, count, 4]), g.input([batch, 2, count]), g.constant([2])
            )
        case 1:
            g.node(
                "RoiAlign", g.input(image), g.input([count, 4]), g.input([count], "int64", 0), output_height=2
            )
        case 2:
            g.node("GridSample", g.input(image), g.input([batch, count, 3, 2]))
        case 3:
            g.node("AffineGrid", g.input([batch, 2, 3]), g.constant(image))
        case 4:
            columns = g.input([batch, channels * 4, height * width])
            g.node("Col2Im", columns, g.constant([height + 1, width + 1]), g.constant([2, 2]))
        case 5:
            g.node(
                "MaxUnpool", g.input(image), g.input(image, "int64", 0), kernel_shape=[2, 2], strides=[2, 2]
            )
        case 6:
            g.node("CenterCropPad", g.input(image), g.constant(g.dims(2, 2)), axes=[2, 3])
        case 7:
            g.node(
                "DeformConv", g.input(image), g.input([2, channels, 1, 1]), g.input([batch, 2, height, width])
            )
        case 8:
            g.node("ReverseSequence", g.input(image), g.constant([1] * channels))


def loss(g):
    batch, classes, *space = g.dims(2)
    inputs = (
        g.input([batch, classes, *space]),
        g.input([batch, *space], "int64", 0),
        g.maybe(g.input, [classes]),
    )
    name = g.choice(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
    g.node(name, *inputs, reduction=g.choice(["none", "mean"]))


def classical(g):
    features, classes = g.size(4) + 1, g.size(3) + 1
    data, labels = g.input([g.size(), features]), list(range(classes))
    rows, pairs = g.choice([classes, 1]) if classes == 2 else classes, classes * (classes - 1) // 2
    tree = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [features - 1, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.0] * 3,
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
    }
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, classes - 1], "weights": [1.0, 1.0]}
    linear = {"coefficients": [1.0] * features * rows, "intercepts": [0.0] * rows}
    vectors = {"support_vectors": [1.0] * features * classes, "kernel_params": [1.0] * 3}
    probabilities = {"prob_a": [1.0] * pairs, "prob_b": [1.0] * pairs} if g.flag() else {}
    one_against_one = {
        "coefficients": [1.0] * 2 * pairs,
        "rho": [0.0] * pairs,
        "vectors_per_class": [1] * classes,
    }
    choices = {
        "Scaler": {"scale": [1.0] * features, "offset": [0.0] * features},
        "Imputer": {"imputed_value_floats": [1.0] * features},
        "Normalizer": {"norm": "L1"},
        "OneHotEncoder": {"cats_int64s": labels},
        "FeatureVectorizer": {"inputdimensions": [features]},
        "ZipMap": {"classlabels_int64s": list(range(features))},
        "LinearRegressor": linear | {"targets": rows},
        "LinearClassifier": linear | {"classlabels_ints": labels},
        "SVMRegressor": vectors | {"n_supports": classes, "coefficients": [1.0] * classes, "rho": [0.0]},
        "SVMClassifier": vectors | one_against_one | probabilities | {"classlabels_ints": labels},
        "TreeEnsembleRegressor": tree
        | {f"target_{k}": v for k, v in leaves.items()}
        | {"n_targets": classes},
        "TreeEnsembleClassifier": tree
        | {f"class_{k}": v for k, v in leaves.items()}
        | {"classlabels_int64s": labels},
        "ArrayFeatureExtractor": {},
    }
    name = g.choice(list(choices))
    picks = g.constant([0, features - 1]) if name == "ArrayFeatureExtractor" else ""
    g.node(f"ai.onnx.ml.{name}", data, picks, outputs=1 + name.endswith("Classifier"), **choices[name])


def fused(g):
    batch, length, hidden, columns = g.dims(4, 4)
    tokens = [batch, length, hidden]
    match g.randrange(8):
        case 0:
            g.node(f"com.microsoft.{g.choice(['Bias', 'Fast'])}Gelu", g.input(tokens), g.input([hidden]))
        case 1:
            name = f"com.microsoft.Skip{g.choice(['', 'Simplified'])}LayerNormalization"
            g.node(name, g.input(tokens), g.input(tokens[g.flag() :]), g.input([hidden]), g.input([hidden]))
        case 2:
            flags = {name: g.flag() for name in ("transA", "transB", "transBatchA", "transBatchB")}
            g.node(
                "com.microsoft.FusedMatMul",
                *(g.input([g.size(2) + 1 for _ in range(3)]) for _ in "ab"),
                **flags,
            )
        case 3:
            weight, scales = g.exactly(np.zeros([columns, 2, 8], "uint8")), g.input([columns, 2])
            attributes = {"K": 32, "N": columns, "bits": 4, "block_size": 16}
            g.node("com.microsoft.MatMulNBits", g.input([batch, 32]), weight, scales, **attributes)
        case 4:
            inputs = g.input(tokens), _zero(g, [hidden, columns]), _scale(g, [columns]), _zero(g, [columns])
            g.node("com.microsoft.DynamicQuantizeMatMul", *inputs, g.maybe(g.input, [columns]))
        case 5:
            operands = [
                name for shape in (tokens, [hidden]) for name in (_zero(g, shape), _scale(g), _zero(g))
            ]
            g.node("com.microsoft.QLinearAdd", *operands, _scale(g), _zero(g))
        case 6:
            ids, tables = (
                g.input([batch, length], "int32", 0),
                [g.exactly(np.ones([size, hidden], "float32")) for size in (3, 4)],
            )
            inputs = ids, "", *tables, "", *(g.constant([1] * hidden, "float32") for _ in "ab")
            g.node("com.microsoft.EmbedLayerNormalization", *inputs, outputs=2)
        case 7:
            inputs = _zero(g, [3, 16]), g.input([batch], "int64"), _scale(g, [3, 2])
            g.node("com.microsoft.GatherBlockQuantized", *inputs, block_size=16)


def fused_attention(g):
    (batch, length, keys, past), heads, width = g.dims(4, 4), g.size(2), 16
    hidden, past = heads * width, past * g.flag()
    match g.randrange(3):
        case 0:
            inputs = g.input([batch, length, 4]), g.input([4, 3 * hidden]), g.input([3 * hidden])
            mask = g.maybe(g.input, [batch, past + length], "int32")
            cache = g.input([2, batch, heads, past, width]) if past else ""
            g.node("com.microsoft.Attention", *inputs, mask, cache, outputs=1 + bool(past), num_heads=heads)
        case 1:
            inputs = [g.input([batch, size, hidden]) for size in (length, keys, keys)]
            mask, bias = (
                g.maybe(g.input, [batch, past + keys], "int32"),
                g.maybe(g.input, [1, heads, length, past + keys]),
            )
            cache = [g.input([batch, heads, past, width]) for _ in range(2 * bool(past))]
            g.node(
                "com.microsoft.MultiHeadAttention",
                *inputs,
                "",
                mask,
                bias,
                *cache,
                outputs=3,
                num_heads=heads,
            )
        case 2:
            inputs = [g.input([1, length, size]) for size in (2 * hidden, hidden, hidden)]
            cache = [g.input([1, heads, past, width]) for _ in range(2)]
            lengths = g.exactly(np.int32([past + length - 1])), g.exactly(np.int32(past + length))
            tables = [g.input([6, width // 2]) for _ in range(2 * g.flag())]
            counts = {"num_heads": 2 * heads, "kv_num_heads": heads, "do_rotary": len(tables) // 2}
            g.node(
                "com.microsoft.GroupQueryAttention", *inputs, *cache, *lengths, *tables, outputs=3, **counts
            )
