"""Seeded single nodes of onnxruntime's own operators: a form that works, and mostly one thing changed in it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

Array = np.ndarray[Any, Any]


@dataclass
class Case:
    inputs: list[Array | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    stored: tuple[int, ...] = ()
    """The inputs that are initializers."""
    op_type: str = ""
    change: str = "nothing"

    @property
    def feed(self) -> dict[str, Array]:
        return {f"x{i}": a for i, a in enumerate(self.inputs) if a is not None and i not in self.stored}

    def model(self) -> ModelProto:
        domain, _, op_type = self.op_type.rpartition(".")
        names = ["" if array is None else f"x{index}" for index, array in enumerate(self.inputs)]
        while names and not names[-1]:
            names.pop()
        results = [f"y{index}" for index in range(self.outputs)]
        attributes = dict(self.attributes)
        opset = attributes.pop("opset", 17)
        graph = helper.make_graph(
            [helper.make_node(op_type, names, results, domain=domain, **attributes)],
            "case",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in self.feed.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [
                numpy_helper.from_array(array, f"x{index}")
                for index, array in enumerate(self.inputs)
                if array is not None and index in self.stored
            ],
        )
        imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=imports, ir_version=9)


RECIPES: dict[str, Callable[[Random], Case]] = {}


def _recipe(*names: str) -> Callable[[Callable[[Random], Case]], None]:
    """A name that starts with a dot is in the default domain."""
    spelled = [name[1:] if name[0] == "." else f"com.microsoft.{name}" for name in names]
    return lambda function: RECIPES.update(dict.fromkeys(spelled, function))


def _real(*shape: int) -> Array:
    return np.ones(shape, np.float32)


def _int(*shape: int, fill: int = 1, dtype: str = "int32") -> Array:
    return np.full(shape, fill, dtype)


def _maybe(r: Random, *choices: Array) -> Array | None:
    return r.choice(choices) if r.random() < 0.4 else None


def _rarely(r: Random, **attributes: Any) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if r.random() < 0.1}


def _sizes(r: Random) -> tuple[int, int, int, int]:
    """Batch, length, heads and head size."""
    return r.choice([1, 2, 3]), r.choice([1, 4, 5]), r.choice([1, 2, 4]), r.choice([4, 8, 16, 16, 32])


@_recipe("Attention")
def _attention(r: Random) -> Case:
    b, s, n, h = _sizes(r)
    past, v = r.choice([(0, h), (3, h), (0, 8)])
    t, merged = s + past, n * (2 * h + v)
    masks = _int(b), _int(2 * b), _int(3 * b + 2), _int(b, t), _int(b, 1), _int(b, s, t), _int(b, 1, 9, 9)
    inputs = [_real(b, s, 6), _real(6, merged), _real(merged), _maybe(r, *masks)]
    inputs += [_real(2, b, n, past, h) if past else None, _maybe(r, _real(b, n, s, t), _real(1, 1, s, t))]
    attributes = {"num_heads": n, **_rarely(r, unidirectional=1, do_rotary=1, past_present_share_buffer=1)}
    if v != h or r.random() < 0.2:
        attributes["qkv_hidden_sizes"] = [n * h, n * h, n * v]
    return Case(inputs, attributes, 2 if past else 1, r.choice([(), (1, 2)]))


@_recipe("QAttention")
def _quantized_attention(r: Random) -> Case:
    b, s, n, h = _sizes(r)
    past, columns = r.choice([0, 3]), r.choice([(), (3 * n * h,)])
    inputs = [_int(b, s, 6, dtype="uint8"), _int(6, 3 * n * h, dtype="int8"), _real(3 * n * h), _real()]
    zeros = _maybe(r, _int(dtype="uint8")), _maybe(r, _int(*columns, dtype="int8"))
    rest = [_real(*columns), _maybe(r, _int(b), _int(b, s + past)), *zeros]
    state = _real(2, b, n, past, h) if past else None
    return Case([*inputs, *rest, state], {"num_heads": n}, 2 if past else 1, r.choice([(), (1, 2, 4)]))


@_recipe("MultiHeadAttention")
def _multi_head_attention(r: Random) -> Case:
    b, s, n, h = _sizes(r)
    keys, v, past = r.choice([s, 6]), r.choice([h, h, 8]), r.choice([0, 0, 3])
    plain = [_real(b, s, n * h), _real(b, keys, n * h), _real(b, keys, n * v)]
    forms: list[list[Any]] = [
        *[plain] * 6,
        [plain[0], _real(b, n, keys, h), _real(b, n, keys, v)],
        [plain[0], _real(b, keys, n, 2, h), None],
        [_real(b, s, n, 3, h), None, None],
        [_real(b, s, 3 * n * h), None, None],
    ]
    t = keys + past
    inputs = [*r.choice(forms), _maybe(r, _real(n * (2 * h + v)))]
    inputs += [_maybe(r, _int(b), _int(3 * b + 2), _int(b, t), _int(b, keys), _int(b, s, t))]
    inputs += [_maybe(r, _real(b, n, s, t), _real(1, n, s, t), _real(b, 1, s, t))]
    inputs += [_real(b, n, past, h), _real(b, n, past, v)] if past else []
    return Case(inputs, {"num_heads": n, **_rarely(r, unidirectional=1)}, 3 if past else r.choice([1, 1, 3]))


@_recipe("DecoderMaskedMultiHeadAttention")
def _decoder_attention(r: Random) -> Case:
    b, _, n, _ = _sizes(r)
    h = r.choice([32, 64, 16])
    step = _real(b, 1, n * h)
    if r.random() < 0.4:
        return Case([step, _real(b, n, 6, h), _real(b, n, 6, h), _maybe(r, _int(b, 6))], {"num_heads": n})
    inputs = [
        step,
        step,
        step,
        _maybe(r, _int(b, 4)),
        None,
        _real(b, n, 6, h),
        _real(b, n, 6, h),
        _int(1, fill=3),
    ]
    return Case(inputs, {"num_heads": n, "past_present_share_buffer": 1}, 3, (7,))


@_recipe("GroupQueryAttention")
def _group_query_attention(r: Random) -> Case:
    b, s, groups, h = _sizes(r)
    n, past = groups * r.choice([1, 2]), r.choice([0, 0, 3])
    t = past + s
    cache = r.choice([_real(b, groups, past, h), _real(b, groups, 12, h), *[None] * (not past)])
    inputs: list[Any] = [_real(b, s, n * h), _real(b, s, groups * h), _real(b, s, groups * h)]
    if r.random() < 0.3:
        inputs = [_real(b, s, (n + 2 * groups) * h), None, None]
    table = _maybe(r, _real(16, h // 2), _real(16, 8))
    inputs += [cache, cache, _int(b, fill=t - 1), _int(*r.choice([(), (1,)]), fill=t), table, table]
    if r.random() < 0.3:
        inputs += [_maybe(r, _int(b, s, dtype="int64")), _maybe(r, _real(b, n, s, t), _real(1, 1, s, t))]
        inputs += [_maybe(r, _real(n))]
    attributes = {"num_heads": n, "kv_num_heads": groups, **_rarely(r, local_window_size=2, softcap=9.0)}
    if (table is not None) == (r.random() < 0.9):
        attributes["do_rotary"] = 1
    return Case(inputs, attributes, 3, r.choice([(5, 6), (5, 6, 7, 8)]))


@_recipe("PackedAttention")
def _packed_attention(r: Random) -> Case:
    b, s, n, h = _sizes(r)
    inputs = [_real(b * s, 6), _real(6, 3 * n * h), _real(3 * n * h), _int(b, s), _int(b + 1)]
    return Case([*inputs, _maybe(r, _real(b, n, s, s))], {"num_heads": n})


@_recipe("PackedMultiHeadAttention")
def _packed_multi_head_attention(r: Random) -> Case:
    b, s, n, h = _sizes(r)
    forms: list[list[Any]] = [[_real(b * s, n * h)] * 3, [_real(b * s, n, 3, h), None, None]]
    rest = [_maybe(r, _real(3 * n * h)), _int(b, s), _int(b + 1), _maybe(r, _real(b, n, s, s))]
    return Case([*r.choice(forms), *rest], {"num_heads": n})


@_recipe(".Attention")
def _standard_attention(r: Random) -> Case:
    b, s, groups, h = _sizes(r)
    n, keys, v, past = groups * r.choice([1, 2]), r.choice([s, 6]), r.choice([h, 8]), r.choice([0, 0, 3])
    t, attributes = keys + past, {"opset": r.choice([23, 24]), **_rarely(r, is_causal=1)}
    inputs: list[Any] = [_real(b, n, s, h), _real(b, groups, keys, h), _real(b, groups, keys, v)]
    if r.random() < 0.4:
        inputs = [_real(b, s, n * h), _real(b, keys, groups * h), _real(b, keys, groups * v)]
        attributes |= {"q_num_heads": n, "kv_num_heads": groups}
    mask = r.choice(
        [(s, t), (1, s, t), (b, 1, s, t), (b, n, s, t), (b, 1, 1, t), (s, 1), (s, t - 1), (t,), None]
    )
    inputs += [mask and np.ones(mask, r.choice(["bool", "float32"]))]
    if past:
        inputs += [_real(b, groups, past, h), _real(b, groups, past, v)]
    elif attributes["opset"] == 24:
        inputs += [None, None, _maybe(r, _int(b, dtype="int64"))]
    return Case(inputs, attributes, r.choice([3, 3, 4, 1] if past else [1, 1, 3]))


@_recipe("RotaryEmbedding")
def _rotary(r: Random) -> Case:
    b, s, n, h = _sizes(r)
    rotated = r.choice([0, 0, h, h // 2])
    table = _real(8, (rotated or h) // 2)
    attributes = {"rotary_embedding_dim": rotated, "num_heads": n} if rotated else _rarely(r, num_heads=n)
    positions = r.choice([_int(b, s, dtype="int64"), _int(1, dtype="int64")])
    source = r.choice([_real(b, s, n * h), _real(b, n, s, h)])
    return Case(
        [source, positions, table, table], attributes | _rarely(r, interleaved=1), 1, r.choice([(), (1,)])
    )


@_recipe(".RotaryEmbedding")
def _standard_rotary(r: Random) -> Case:
    b, s, n, h = _sizes(r)
    rotated, positions = r.choice([0, 0, h, h // 2]), _maybe(r, _int(b, s, dtype="int64"))
    table = _real(*((b, s) if positions is None else (8,)), (rotated or h) // 2)
    source = r.choice([_real(b, s, n * h), _real(b, n, s, h)])
    attributes = {"opset": 23, "rotary_embedding_dim": rotated} | (
        {"num_heads": n} if source.ndim == 3 else {}
    )
    return Case([source, table, table, positions], attributes)


@_recipe("MatMulNBits")
def _matmul_nbits(r: Random) -> Case:
    k, n, bits, size = r.choice([16, 40, 64]), r.choice([1, 3, 8]), r.choice([4, 4, 8, 2]), r.choice([16, 32])
    blocks = -(-k // size)
    packed = -(-blocks * bits // 8)
    zeros = (
        _int(n * packed, dtype="uint8"),
        _int(n, packed, dtype="uint8"),
        _real(n * blocks),
        _real(n, blocks),
    )
    inputs = [_real(*r.choice([(), (2,), (2, 3)]), k), _int(n, blocks, size * bits // 8, dtype="uint8")]
    rest = [r.choice([_real(n * blocks), _real(n, blocks)]), _maybe(r, *zeros)]
    rest += [_int(k, fill=0) if r.random() < 0.1 else None, _maybe(r, _real(n))]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": size, **_rarely(r, accuracy_level=4)}
    return Case([*inputs, *rest], attributes, 1, r.choice([(), (1, 2, 3, 4, 5), (1, 2, 3, 4, 5)]))


@_recipe("MatMulBnb4")
def _matmul_bnb4(r: Random) -> Case:
    k, n = r.choice([16, 64]), r.choice([2, 8])
    inputs: list[Any] = [_real(2, k), _int(k * n // 2, dtype="uint8"), _real(k * n // 16)]
    return Case(inputs, {"K": k, "N": n, "block_size": 16, "quant_type": r.choice([0, 1])}, 1, (1, 2))


@_recipe("GatherBlockQuantized")
def _gather_blocks(r: Random) -> Case:
    bits, width = r.choice([4, 8]), r.choice([32, 64])
    zeros = _maybe(r, _int(5, width // 16 * bits // 8, dtype="uint8"))
    inputs = [
        _int(5, width * bits // 8, dtype="uint8"),
        _int(2, 3, dtype="int64"),
        _real(5, width // 16),
        zeros,
    ]
    if r.random() < 0.3:
        nibbles = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
        bits, inputs[0], inputs[3] = (
            4,
            np.ones((5, width), nibbles),
            _maybe(r, np.ones((5, width // 16), nibbles)),
        )
    return Case(inputs, {"bits": bits, "block_size": 16, "gather_axis": 0, "quantize_axis": 1}, 1, (0, 2, 3))


@_recipe("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def _skip_normalization(r: Random) -> Case:
    b, s, _, h = _sizes(r)
    source = r.choice([_real(b, s, h), _real(b, s, h), _real(s, h)])
    skip = r.choice([source, source, _real(1, s, h), _real(s, h)])
    return Case([source, skip, _real(h), _maybe(r, _real(h))], {}, r.choice([1, 4]), r.choice([(), (2, 3)]))


@_recipe(".SimplifiedLayerNormalization")
def _simplified_normalization(r: Random) -> Case:
    b, s, _, h = _sizes(r)
    return Case([_real(b, s, h), _real(h)], {"axis": -1}, 1, r.choice([(), (1,)]))


@_recipe("EmbedLayerNormalization")
def _embedding(r: Random) -> Case:
    b, s, _, h = _sizes(r)
    segments = _maybe(r, _int(b, s))
    inputs = [_int(b, s), segments, _real(9, h), _real(7, h), None if segments is None else _real(2, h)]
    inputs += [_real(h), _real(h), _maybe(r, _int(b, s)), _maybe(r, _int(b, s), _int(1, s))]
    return Case(inputs, {}, r.choice([2, 3]), r.choice([(2, 3, 4, 5, 6), (0, 1, 8)]))


@_recipe("FastGelu", "BiasGelu", "BiasSplitGelu")
def _gelu(r: Random) -> Case:
    b, s, _, h = _sizes(r)
    h = r.choice([h, h, 2560])
    return Case([r.choice([_real(b, s, h), _real(s, h), _real(h)]), _real(h)], {}, 1, r.choice([(), (1,)]))


@_recipe("Gelu", "QuickGelu")
def _plain(r: Random) -> Case:
    return Case([_real(*_sizes(r)[: r.randrange(4)])])


@_recipe("BiasAdd")
def _bias_add(r: Random) -> Case:
    h = r.choice([320, 640, 8])
    return Case([_real(2, 3, h), _real(h), _real(2, 3, h)])


@_recipe("GroupNorm")
def _group_norm(r: Random) -> Case:
    attributes = {"groups": 4, "activation": r.choice([0, 1]), **_rarely(r, channels_last=0)}
    return Case([_real(2, 32, 3, 32), _real(32), _real(32)], attributes)


@_recipe("DynamicQuantizeMatMul")
def _dynamic_product(r: Random) -> Case:
    columns = r.choice([(), (1,), (5,)])
    inputs = [
        _real(2, 3, 4),
        _int(4, 5, dtype="int8"),
        _real(*columns),
        _maybe(r, _int(*columns, dtype="int8")),
    ]
    return Case([*inputs, _maybe(r, _real(5))], {}, 1, r.choice([(), (1, 2, 3, 4)]))


@_recipe("MatMulIntegerToFloat")
def _integer_product(r: Random) -> Case:
    columns = r.choice([(), (1,), (5,)])
    inputs = [_int(2, 3, 4, dtype="uint8"), _int(4, 5, dtype="int8"), _real(), _real(*columns)]
    zeros = _maybe(r, _int(dtype="uint8")), _maybe(r, _int(*columns, dtype="int8"))
    return Case([*inputs, *zeros, _maybe(r, _real(5))], {}, 1, r.choice([(), (1, 3, 5, 6)]))


@_recipe("QGemm")
def _quantized_gemm(r: Random) -> Case:
    columns, zero = r.choice([(), (5,)]), _int(dtype="uint8")
    weight = [_int(4, 5, dtype="int8"), _real(*columns), _int(*columns, dtype="int8"), _maybe(r, _int(5))]
    inputs: list[Any] = [_int(3, 4, dtype="uint8"), _real(), zero, *weight, *r.choice([[], [_real(), zero]])]
    return Case(inputs, {}, 1, tuple(range(1, 9)))


@_recipe("QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool")
def _quantized_unary(r: Random) -> Case:
    return Case([_int(2, 3, 4, 4, dtype="uint8"), *[_real(), _int(dtype="uint8")] * 2], {}, 1, (1, 2, 3, 4))


@_recipe("FusedMatMul")
def _fused_product(r: Random) -> Case:
    flags = _rarely(r, transA=1, transB=1, transBatchA=1, transBatchB=1)
    return Case([_real(4, 4, 4), r.choice([_real(4, 4), _real(4, 4, 4)])], {"transB": 0} | flags)


@_recipe("FusedConv", "FusedGemm")
def _fused_activation(r: Random) -> Case:
    name = r.choice(
        ["Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Clip", "Gelu", "relu", "Softplus"]
    )
    forms: list[list[Any]] = [
        [_real(1, 2, 4, 4), _real(3, 2, 1, 1), _real(3)],
        [_real(2, 4), _real(4, 3), _real(3)],
    ]
    return Case(r.choice(forms), {"activation": name})


def case_for(op_type: str, seed: int) -> Case:
    r = Random(f"{op_type} {seed}")
    case = RECIPES[op_type](r)
    case.op_type = op_type
    if r.random() < 0.25:
        case.inputs = [
            a.astype("float16") if a is not None and a.dtype == "float32" else a for a in case.inputs
        ]
    if r.random() < 0.75:
        case.change = _change(case, r)
    return case


def _change(case: Case, r: Random) -> str:
    names = sorted(
        name for name, value in case.attributes.items() if isinstance(value, int) and name != "opset"
    )
    if names and r.random() < 0.2:
        name = r.choice(names)
        case.attributes[name] = r.choice([0, -1, 3, case.attributes[name] * 2, case.attributes[name] + 1])
        return name
    index, array = r.choice([item for item in enumerate(case.inputs) if item[1] is not None])
    assert array is not None
    shape, how = list(array.shape), r.choice(["size"] * 5 + ["rank"] * 2 + ["omitted", "type", "value"])
    if how == "omitted":
        case.inputs[index] = None
    elif how == "type":
        case.inputs[index] = array.astype(r.choice(["float16", "float32", "float64", "int32", "int64"]))
    elif how == "value" and index in case.stored and array.dtype.kind == "i":
        case.inputs[index] = np.asarray(array + r.choice([-2, -1, 1, 2, 20]), array.dtype)
    else:
        axis = r.randrange(len(shape) or 1)
        if how == "rank" or not shape:
            shape[axis : axis + 1] = r.choice([[], [1, *shape[axis : axis + 1]]])
        else:
            shape[axis] = r.choice([1, shape[axis] + 1, shape[axis] * 2, max(shape[axis] // 2, 1)])
        case.inputs[index] = np.resize(array, shape)
    return f"input {index}"
