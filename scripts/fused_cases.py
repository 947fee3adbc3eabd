"""Seeded single nodes of the operators that onnxruntime's optimizer and quantizer emit."""

from random import Random
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from scripts.seeded_nodes import Case, Recipes, head_sizes, ints, maybe, rarely, reals

RECIPES = Recipes()


@RECIPES.of("Attention")
def _attention(r: Random) -> Case:
    b, s, n, h = head_sizes(r)
    past, v = r.choice([(0, h), (3, h), (0, 8)])
    t, merged = s + past, n * (2 * h + v)
    masks = ints(b), ints(2 * b), ints(3 * b + 2), ints(b, t), ints(b, 1), ints(b, s, t), ints(b, 1, 9, 9)
    inputs = [reals(b, s, 6), reals(6, merged), reals(merged), maybe(r, *masks)]
    inputs += [reals(2, b, n, past, h) if past else None, maybe(r, reals(b, n, s, t), reals(1, 1, s, t))]
    attributes = {"num_heads": n, **rarely(r, unidirectional=1, do_rotary=1, past_present_share_buffer=1)}
    if v != h or r.random() < 0.2:
        attributes["qkv_hidden_sizes"] = [n * h, n * h, n * v]
    return Case(inputs, attributes, 2 if past else 1, r.choice([(), (1, 2)]))


@RECIPES.of("QAttention")
def _quantized_attention(r: Random) -> Case:
    b, s, n, h = head_sizes(r)
    past, columns = r.choice([0, 3]), r.choice([(), (3 * n * h,)])
    inputs = [ints(b, s, 6, dtype="uint8"), ints(6, 3 * n * h, dtype="int8"), reals(3 * n * h), reals()]
    zeros = maybe(r, ints(dtype="uint8")), maybe(r, ints(*columns, dtype="int8"))
    rest = [reals(*columns), maybe(r, ints(b), ints(b, s + past)), *zeros]
    state = reals(2, b, n, past, h) if past else None
    return Case([*inputs, *rest, state], {"num_heads": n}, 2 if past else 1, r.choice([(), (1, 2, 4)]))


@RECIPES.of("MultiHeadAttention")
def _multi_head_attention(r: Random) -> Case:
    b, s, n, h = head_sizes(r)
    keys, v, past = r.choice([s, 6]), r.choice([h, h, 8]), r.choice([0, 0, 3])
    plain = [reals(b, s, n * h), reals(b, keys, n * h), reals(b, keys, n * v)]
    forms: list[list[Any]] = [
        *[plain] * 6,
        [plain[0], reals(b, n, keys, h), reals(b, n, keys, v)],
        [plain[0], reals(b, keys, n, 2, h), None],
        [reals(b, s, n, 3, h), None, None],
        [reals(b, s, 3 * n * h), None, None],
    ]
    t = keys + past
    inputs = [*r.choice(forms), maybe(r, reals(n * (2 * h + v)))]
    inputs += [maybe(r, ints(b), ints(3 * b + 2), ints(b, t), ints(b, keys), ints(b, s, t))]
    inputs += [maybe(r, reals(b, n, s, t), reals(1, n, s, t), reals(b, 1, s, t))]
    inputs += [reals(b, n, past, h), reals(b, n, past, v)] if past else []
    return Case(inputs, {"num_heads": n, **rarely(r, unidirectional=1)}, 3 if past else r.choice([1, 1, 3]))


@RECIPES.of("DecoderMaskedMultiHeadAttention")
def _decoder_attention(r: Random) -> Case:
    b, _, n, _ = head_sizes(r)
    h = r.choice([32, 64, 16])
    step = reals(b, 1, n * h)
    if r.random() < 0.4:
        return Case([step, reals(b, n, 6, h), reals(b, n, 6, h), maybe(r, ints(b, 6))], {"num_heads": n})
    inputs = [
        step,
        step,
        step,
        maybe(r, ints(b, 4)),
        None,
        reals(b, n, 6, h),
        reals(b, n, 6, h),
        ints(1, fill=3),
    ]
    return Case(inputs, {"num_heads": n, "past_present_share_buffer": 1}, 3, (7,))


@RECIPES.of("GroupQueryAttention")
def _group_query_attention(r: Random) -> Case:
    b, s, groups, h = head_sizes(r)
    n, past = groups * r.choice([1, 2]), r.choice([0, 0, 3])
    t = past + s
    cache = r.choice([reals(b, groups, past, h), reals(b, groups, 12, h), *[None] * (not past)])
    inputs: list[Any] = [reals(b, s, n * h), reals(b, s, groups * h), reals(b, s, groups * h)]
    if r.random() < 0.3:
        inputs = [reals(b, s, (n + 2 * groups) * h), None, None]
    table = maybe(r, reals(16, h // 2), reals(16, 8))
    inputs += [cache, cache, ints(b, fill=t - 1), ints(*r.choice([(), (1,)]), fill=t), table, table]
    if r.random() < 0.3:
        inputs += [maybe(r, ints(b, s, dtype="int64")), maybe(r, reals(b, n, s, t), reals(1, 1, s, t))]
        inputs += [maybe(r, reals(n))]
    attributes = {"num_heads": n, "kv_num_heads": groups, **rarely(r, local_window_size=2, softcap=9.0)}
    if (table is not None) == (r.random() < 0.9):
        attributes["do_rotary"] = 1
    return Case(inputs, attributes, 3, r.choice([(5, 6), (5, 6, 7, 8)]))


@RECIPES.of("PackedAttention")
def _packed_attention(r: Random) -> Case:
    b, s, n, h = head_sizes(r)
    inputs = [reals(b * s, 6), reals(6, 3 * n * h), reals(3 * n * h), ints(b, s), ints(b + 1)]
    return Case([*inputs, maybe(r, reals(b, n, s, s))], {"num_heads": n})


@RECIPES.of("PackedMultiHeadAttention")
def _packed_multi_head_attention(r: Random) -> Case:
    b, s, n, h = head_sizes(r)
    forms: list[list[Any]] = [[reals(b * s, n * h)] * 3, [reals(b * s, n, 3, h), None, None]]
    rest = [maybe(r, reals(3 * n * h)), ints(b, s), ints(b + 1), maybe(r, reals(b, n, s, s))]
    return Case([*r.choice(forms), *rest], {"num_heads": n})


@RECIPES.of(".Attention")
def _standard_attention(r: Random) -> Case:
    b, s, groups, h = head_sizes(r)
    n, keys, v, past = groups * r.choice([1, 2]), r.choice([s, 6]), r.choice([h, 8]), r.choice([0, 0, 3])
    t, attributes = keys + past, {"opset": r.choice([23, 24]), **rarely(r, is_causal=1)}
    inputs: list[Any] = [reals(b, n, s, h), reals(b, groups, keys, h), reals(b, groups, keys, v)]
    if r.random() < 0.4:
        inputs = [reals(b, s, n * h), reals(b, keys, groups * h), reals(b, keys, groups * v)]
        attributes |= {"q_num_heads": n, "kv_num_heads": groups}
    mask = r.choice(
        [(s, t), (1, s, t), (b, 1, s, t), (b, n, s, t), (b, 1, 1, t), (s, 1), (s, t - 1), (t,), None]
    )
    inputs += [mask and np.ones(mask, r.choice(["bool", "float32"]))]
    if past:
        inputs += [reals(b, groups, past, h), reals(b, groups, past, v)]
    elif attributes["opset"] == 24:
        inputs += [None, None, maybe(r, ints(b, dtype="int64"))]
    return Case(inputs, attributes, r.choice([3, 3, 4, 1] if past else [1, 1, 3]))


@RECIPES.of("RotaryEmbedding")
def _rotary(r: Random) -> Case:
    b, s, n, h = head_sizes(r)
    rotated = r.choice([0, 0, h, h // 2])
    table = reals(8, (rotated or h) // 2)
    attributes = {"rotary_embedding_dim": rotated, "num_heads": n} if rotated else rarely(r, num_heads=n)
    positions = r.choice([ints(b, s, dtype="int64"), ints(1, dtype="int64")])
    source = r.choice([reals(b, s, n * h), reals(b, n, s, h)])
    return Case(
        [source, positions, table, table], attributes | rarely(r, interleaved=1), 1, r.choice([(), (1,)])
    )


@RECIPES.of(".RotaryEmbedding")
def _standard_rotary(r: Random) -> Case:
    b, s, n, h = head_sizes(r)
    rotated, positions = r.choice([0, 0, h, h // 2]), maybe(r, ints(b, s, dtype="int64"))
    table = reals(*((b, s) if positions is None else (8,)), (rotated or h) // 2)
    source = r.choice([reals(b, s, n * h), reals(b, n, s, h)])
    attributes = {"opset": 23, "rotary_embedding_dim": rotated} | (
        {"num_heads": n} if source.ndim == 3 else {}
    )
    return Case([source, table, table, positions], attributes)


@RECIPES.of("MatMulNBits")
def _matmul_nbits(r: Random) -> Case:
    k, n, bits, size = r.choice([16, 40, 64]), r.choice([1, 3, 8]), r.choice([4, 4, 8, 2]), r.choice([16, 32])
    blocks = -(-k // size)
    packed = -(-blocks * bits // 8)
    zeros = (
        ints(n * packed, dtype="uint8"),
        ints(n, packed, dtype="uint8"),
        reals(n * blocks),
        reals(n, blocks),
    )
    inputs = [reals(*r.choice([(), (2,), (2, 3)]), k), ints(n, blocks, size * bits // 8, dtype="uint8")]
    rest = [r.choice([reals(n * blocks), reals(n, blocks)]), maybe(r, *zeros)]
    rest += [ints(k, fill=0) if r.random() < 0.1 else None, maybe(r, reals(n))]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": size, **rarely(r, accuracy_level=4)}
    return Case([*inputs, *rest], attributes, 1, r.choice([(), (1, 2, 3, 4, 5), (1, 2, 3, 4, 5)]))


@RECIPES.of("MatMulBnb4")
def _matmul_bnb4(r: Random) -> Case:
    k, n = r.choice([16, 64]), r.choice([2, 8])
    inputs: list[Any] = [reals(2, k), ints(k * n // 2, dtype="uint8"), reals(k * n // 16)]
    return Case(inputs, {"K": k, "N": n, "block_size": 16, "quant_type": r.choice([0, 1])}, 1, (1, 2))


@RECIPES.of("GatherBlockQuantized")
def _gather_blocks(r: Random) -> Case:
    bits, width = r.choice([4, 8]), r.choice([32, 64])
    zeros = maybe(r, ints(5, width // 16 * bits // 8, dtype="uint8"))
    inputs = [
        ints(5, width * bits // 8, dtype="uint8"),
        ints(2, 3, dtype="int64"),
        reals(5, width // 16),
        zeros,
    ]
    if r.random() < 0.3:
        nibbles = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
        bits, inputs[0], inputs[3] = (
            4,
            np.ones((5, width), nibbles),
            maybe(r, np.ones((5, width // 16), nibbles)),
        )
    return Case(inputs, {"bits": bits, "block_size": 16, "gather_axis": 0, "quantize_axis": 1}, 1, (0, 2, 3))


@RECIPES.of("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def _skip_normalization(r: Random) -> Case:
    b, s, _, h = head_sizes(r)
    source = r.choice([reals(b, s, h), reals(b, s, h), reals(s, h)])
    skip = r.choice([source, source, reals(1, s, h), reals(s, h)])
    return Case([source, skip, reals(h), maybe(r, reals(h))], {}, r.choice([1, 4]), r.choice([(), (2, 3)]))


@RECIPES.of(".SimplifiedLayerNormalization")
def _simplified_normalization(r: Random) -> Case:
    b, s, _, h = head_sizes(r)
    return Case([reals(b, s, h), reals(h)], {"axis": -1}, 1, r.choice([(), (1,)]))


@RECIPES.of("EmbedLayerNormalization")
def _embedding(r: Random) -> Case:
    b, s, _, h = head_sizes(r)
    segments = maybe(r, ints(b, s))
    inputs = [ints(b, s), segments, reals(9, h), reals(7, h), None if segments is None else reals(2, h)]
    inputs += [reals(h), reals(h), maybe(r, ints(b, s)), maybe(r, ints(b, s), ints(1, s))]
    return Case(inputs, {}, r.choice([2, 3]), r.choice([(2, 3, 4, 5, 6), (0, 1, 8)]))


@RECIPES.of("FastGelu", "BiasGelu", "BiasSplitGelu")
def _gelu(r: Random) -> Case:
    b, s, _, h = head_sizes(r)
    h = r.choice([h, h, 2560])
    return Case([r.choice([reals(b, s, h), reals(s, h), reals(h)]), reals(h)], {}, 1, r.choice([(), (1,)]))


@RECIPES.of("Gelu", "QuickGelu")
def _plain(r: Random) -> Case:
    return Case([reals(*head_sizes(r)[: r.randrange(4)])])


@RECIPES.of("BiasAdd")
def _bias_add(r: Random) -> Case:
    h = r.choice([320, 640, 8])
    return Case([reals(2, 3, h), reals(h), reals(2, 3, h)])


@RECIPES.of("GroupNorm")
def _group_norm(r: Random) -> Case:
    attributes = {"groups": 4, "activation": r.choice([0, 1]), **rarely(r, channels_last=0)}
    return Case([reals(2, 32, 3, 32), reals(32), reals(32)], attributes)


@RECIPES.of("DynamicQuantizeMatMul")
def _dynamic_product(r: Random) -> Case:
    columns = r.choice([(), (1,), (5,)])
    inputs = [
        reals(2, 3, 4),
        ints(4, 5, dtype="int8"),
        reals(*columns),
        maybe(r, ints(*columns, dtype="int8")),
    ]
    return Case([*inputs, maybe(r, reals(5))], {}, 1, r.choice([(), (1, 2, 3, 4)]))


@RECIPES.of("MatMulIntegerToFloat")
def _integer_product(r: Random) -> Case:
    columns = r.choice([(), (1,), (5,)])
    inputs = [ints(2, 3, 4, dtype="uint8"), ints(4, 5, dtype="int8"), reals(), reals(*columns)]
    zeros = maybe(r, ints(dtype="uint8")), maybe(r, ints(*columns, dtype="int8"))
    return Case([*inputs, *zeros, maybe(r, reals(5))], {}, 1, r.choice([(), (1, 3, 5, 6)]))


@RECIPES.of("QGemm")
def _quantized_gemm(r: Random) -> Case:
    columns, zero = r.choice([(), (5,)]), ints(dtype="uint8")
    weight = [ints(4, 5, dtype="int8"), reals(*columns), ints(*columns, dtype="int8"), maybe(r, ints(5))]
    inputs: list[Any] = [ints(3, 4, dtype="uint8"), reals(), zero, *weight, *r.choice([[], [reals(), zero]])]
    return Case(inputs, {}, 1, tuple(range(1, 9)))


@RECIPES.of("QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool")
def _quantized_unary(r: Random) -> Case:
    return Case([ints(2, 3, 4, 4, dtype="uint8"), *[reals(), ints(dtype="uint8")] * 2], {}, 1, (1, 2, 3, 4))


@RECIPES.of("FusedMatMul")
def _fused_product(r: Random) -> Case:
    flags = rarely(r, transA=1, transB=1, transBatchA=1, transBatchB=1)
    return Case([reals(4, 4, 4), r.choice([reals(4, 4), reals(4, 4, 4)])], {"transB": 0} | flags)


@RECIPES.of("FusedConv")
def _fused_convolution(r: Random) -> Case:
    name = r.choice(
        ["Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Clip", "Gelu", "relu", "Softplus"]
    )
    return Case([reals(1, 2, 4, 4), reals(3, 2, 1, 1), reals(3)], {"activation": name})


@RECIPES.of("FusedGemm")
def _fused_gemm(r: Random) -> Case:
    fused = "Relu Tanh Sigmoid Softplus Softsign Elu Celu LeakyRelu ThresholdedRelu HardSigmoid Selu"
    name = r.choice(f"{fused} ScaledTanh ParametricSoftplus Clip Gelu HardSwish relu".split())
    attributes = {f"activation_{letter}": 0.5 for letter in ("alpha", "beta", "gamma") if r.random() < 0.7}
    named = {"activation": name} if r.random() < 0.95 else {}
    return Case([reals(2, 4), reals(4, 3), maybe(r, reals(3))], {"transB": 0} | attributes | named)
