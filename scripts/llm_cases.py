"""Seeded single nodes of mixtures of experts, paged caches and linear attention.

Among the forms are those that onnxruntime-genai's model builder writes.
"""

from random import Random
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from scripts.seeded_nodes import Array, Case, Recipes, head_sizes, ints, maybe, rarely, reals

RECIPES = Recipes()


def _halves(inputs: list[Any]) -> list[Any]:
    return [a.astype("float16") if a is not None and a.dtype == "float32" else a for a in inputs]


def _offsets(batch: int, length: int) -> Array:
    return np.arange(batch + 1, dtype="int32") * length


def _routing(r: Random) -> tuple[list[Any], dict[str, Any], list[tuple[int, int, int]]]:
    """The tokens and their router, the attributes, and [experts, rows, columns] of each projection."""
    b, s, experts = r.choice([1, 2]), r.choice([1, 3]), r.choice([2, 4, 8])
    hidden, inner = (r.choice([64, 64, 128, 128, 96, 8]) for _ in range(2))
    name, fusion, is_gated = r.choice(
        [("swiglu", 1, False)] * 6
        + [(name, 0, False) for name in ("relu", "gelu", "silu", "identity", "relu2", "SiLU", "swiglu")]
        + [("silu", 0, True), ("swiglu", 0, True), ("swiglu", 2, False), ("geglu", 1, False)]
    )
    attributes = {"k": r.choice([1, 2]), "activation_type": name, **rarely(r, use_sparse_mixer=1)}
    if fusion or r.random() < 0.3:
        attributes |= {"swiglu_fusion": fusion, "activation_alpha": 1.702, "activation_beta": 1.0}
        attributes |= {"normalize_routing_weights": 1, **rarely(r, swiglu_limit=7.0)}
    if r.random() < 0.03:
        attributes["swiglu_limit_after_activation"] = 1
    first = 2 * inner if name.endswith("glu") and not is_gated else inner
    layers = [(experts, first, hidden), (experts, hidden, inner), *[(experts, inner, hidden)] * is_gated]
    return [r.choice([reals(b, s, hidden), reals(b * s, hidden)]), reals(b * s, experts)], attributes, layers


@RECIPES.of("MoE")
def _experts(r: Random) -> Case:
    inputs, attributes, layers = _routing(r)
    is_transposed = r.random() < 0.25
    for experts, rows, columns in layers:
        weight = reals(experts, columns, rows) if is_transposed else reals(experts, rows, columns)
        inputs += [weight, maybe(r, reals(experts, rows))]
    return Case(inputs, attributes, 1, r.choice([(), tuple(range(2, 8))]))


@RECIPES.of("QMoE")
def _quantized_experts(r: Random) -> Case:
    inputs, attributes, layers = _routing(r)
    stored = tuple(index for index in range(2, 17) if index != 14)
    if r.random() < 0.15:
        return Case(_float_experts(r, _halves(inputs), attributes, layers), attributes, 1, stored)
    bits, block = r.choice([4, 4, 4, 4, 8, 8, 2, 3]), r.choice([0, 0, 16, 32, 32, 64])
    attributes |= {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    if r.random() < (0.8 if bits < 4 else 0.2):
        attributes["weights_prepacked"] = r.choice([0, 0, 1])
    if r.random() < 0.05:
        attributes |= {"fc2_expert_weight_bits": r.choice([2, 4]), "weights_prepacked": 0}
    is_transposed, has_zeros, zeros = r.random() < 0.25, r.random() < 0.25, []
    for number, (experts, rows, columns) in enumerate(layers, 1):
        width = attributes.get(f"fc{number}_expert_weight_bits", bits)
        first, second = (columns, rows) if is_transposed else (rows, columns)
        scale = (experts, rows, -(-columns // block)) if block else (experts, rows)
        inputs += [ints(experts, first, second * width // 8, dtype="uint8"), reals(*scale)]
        inputs += [maybe(r, reals(experts, rows))]
        zeros += [ints(*scale[:-1], -(-scale[-1] * width // 8), dtype="uint8")] * has_zeros
    inputs += [None] * (11 - len(inputs)) + zeros + [None] * (3 - len(zeros))
    inputs += [inputs[1] if r.random() < 0.1 else None]
    return Case(r.choice([inputs, _halves(inputs)]), attributes, 1, r.choice([(), stored, stored, stored]))


def _float_experts(
    r: Random, inputs: list[Any], attributes: dict[str, Any], layers: list[tuple[int, int, int]]
) -> list[Any]:
    """Weights of 4 or 8 bits in a floating-point format."""
    kind, block = r.choice([("fp4", 32), ("nvfp4", 16), ("fp8", 128), ("fp8", 0)])
    attributes |= {"quant_type": kind, "expert_weight_bits": 8 if kind == "fp8" else 4, "block_size": block}
    attributes |= r.choice([{}, {}, {"weights_prepacked": 0}, {"weights_prepacked": 1}])
    eight_bits = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)
    for experts, rows, columns in layers[:2]:
        if kind == "fp8":
            scale = reals(experts, -(-rows // block), -(-columns // block)) if block else None
            inputs += [np.ones((experts, rows, columns), eight_bits), scale, None]
        else:
            dtype = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E8M0) if kind == "fp4" else eight_bits
            inputs += [ints(experts, columns, rows // 2, dtype="uint8")]
            inputs += [np.ones((experts, rows, max(columns // block, 1)), dtype), None]
    return inputs + [None] * 7 + [reals(layers[0][0])] * (0 if block == 128 else 2)


@RECIPES.of("SparseAttention")
def _sparse_attention(r: Random) -> Case:
    b, s, groups, h = head_sizes(r)
    h, block = r.choice([(h, 16), (128, 64), (128, 64), (128, 128)])
    n, total = groups * r.choice([1, 2]), r.choice([1, 9]) if s == 1 else s
    inputs: list[Any] = [reals(b, s, n * h), reals(b, s, groups * h), reals(b, s, groups * h)]
    if r.random() < 0.4:
        inputs = [reals(b, s, (n + 2 * groups) * h), None, None]
    layouts, cache = r.choice([1, n]), reals(b, groups, r.choice([total, 12]), h)
    rows, columns = (np.array([indices] * layouts, "int32") for indices in ([0, 1, 3], [0, 0, 1]))
    table = maybe(r, reals(16, h // 2), reals(16, 8))
    inputs += [cache, cache, rows, columns, ints(*r.choice([(), (1,)]), fill=total), ints(b, fill=total)]
    attributes = {"num_heads": n, "kv_num_heads": groups, "sparse_block_size": block}
    attributes["do_rotary"] = int((table is not None) == (r.random() < 0.9))
    inputs += [table, table]
    return Case(r.choice([inputs, _halves(inputs)]), attributes, 3, (5, 6, 7), in_place={1: 3, 2: 4})


@RECIPES.of("PagedAttention")
def _paged_attention(r: Random) -> Case:
    b, s, groups, h = head_sizes(r)
    h, n, tokens = r.choice([h, 64, 128]), groups * r.choice([1, 2]), b * s
    attributes: dict[str, Any] = {"num_heads": n, "kv_num_heads": groups, **rarely(r, local_window_size=2)}
    inputs: list[Any] = [reals(tokens, n * h), reals(tokens, groups * h), reals(tokens, groups * h)]
    if r.random() < 0.4:
        inputs = [reals(tokens, (n + 2 * groups) * h), None, None]
    cache, table = reals(b, r.choice([16, 256]), groups, h), maybe(r, reals(16, h // 2), reals(16, 8))
    inputs += [cache, cache, _offsets(b, s), ints(b), np.arange(b, dtype="int32")[:, None], table, table]
    attributes["do_rotary"] = int((table is not None) == (r.random() < 0.9))
    if r.random() < 0.4:
        norm = maybe(r, reals(h))
        inputs += [maybe(r, np.arange(tokens, dtype="int32")), maybe(r, reals(n)), norm, norm]
    inputs = _halves(inputs) + [None] * (16 - len(inputs)) + [maybe(r, ints(2, fill=8), ints(3, fill=8))]
    if r.random() < 0.2:
        mode, scale = r.choice([("per_tensor", reals(1)), ("PER_CHANNEL", reals(groups, 1, h))])
        attributes |= {"k_quant_type": mode, "v_quant_type": mode}
        inputs[3:5], inputs[14:16] = [cache.astype("int8")] * 2, [scale] * 2
        if r.random() < 0.3:
            attributes |= {"k_cache_dtype": "int4", "v_cache_dtype": "int4"}
            inputs[3:5] = [cache[..., ::2].astype("uint8")] * 2
    elif r.random() < 0.15:
        attributes |= {"kv_num_heads": 1, "kv_cache_layout": "LATENT", "v_head_size": h // 2, "scale": 0.1}
        inputs[:5] = _halves([reals(tokens, n * h), reals(tokens, h), None, cache[:, :, :1], None])
        return Case(inputs, attributes, 2, in_place={1: 3})
    return Case(inputs, attributes, r.choice([3, 3, 3, 1]), in_place={1: 3, 2: 4})


@RECIPES.of("MRotaryEmbedding")
def _multimodal_rotary(r: Random) -> Case:
    b, s, n, h = head_sizes(r)
    rotated = r.choice([0, h, h // 2])
    pairs = (rotated or h) // 2
    sections = r.choice([*[[pairs - 2 * (pairs // 4), pairs // 4, pairs // 4]] * 9, [pairs, 0], [pairs] * 3])
    attributes = {"mrope_section": sections, "mrope_layout": r.choice([0, 1]), "num_heads": n}
    attributes |= {"rotary_embedding_dim": rotated, **rarely(r, is_packed_batching=1, interleaved=1)}
    source, table = r.choice([reals(b, s, n * h), reals(b, n, s, h)]), reals(8, pairs)
    return Case(
        [source, ints(3, b, s, dtype="int64"), table, table], attributes, 1, r.choice([(), (1, 2, 3)])
    )


def _update_rule(r: Random, decay: Array, beta: Array) -> tuple[str, Array | None, Array | None]:
    rule = r.choice(["gated_delta"] * 8 + ["linear", "gated", "delta", "Linear"])
    unused = r.random() < 0.2
    return rule, decay if "gated" in rule or unused else None, beta if "delta" in rule or unused else None


@RECIPES.of("LinearAttention")
def _linear_attention(r: Random) -> Case:
    b, s, n, h = head_sizes(r)
    groups, v = r.choice([n, n, 2 * n, 1]), r.choice([h, 8])
    decay, beta = reals(b, s, r.choice([groups, groups * h])), reals(b, s, r.choice([groups, 1]))
    rule, *gates = _update_rule(r, decay, beta)
    attributes = {"q_num_heads": n, "kv_num_heads": groups, "update_rule": rule, **rarely(r, state_window=2)}
    state = reals(*[2] * ("state_window" in attributes), b, groups, h, v) if r.random() < 0.7 else None
    inputs = [reals(b, s, n * h), reals(b, s, min(n, groups) * h), reals(b, s, groups * v), state]
    return Case([*inputs, *gates], attributes, 2)


@RECIPES.of("GatedDeltaNet")
def _gated_delta_net(r: Random) -> Case:
    b, s, n, h = head_sizes(r)
    heads, v = n * r.choice([1, 2]), r.choice([h, 8])
    tokens, offsets = r.choice([((b, s), None), ((b * s,), None), ((b * s,), _offsets(b, s))])
    inputs: list[Any] = [reals(*tokens, n, h), reals(*tokens, n, h), reals(*tokens, heads, v)]
    if r.random() < 0.25:
        inputs = [reals(*tokens, 2 * n * h + heads * v), None, None]
    rule, *gates = _update_rule(r, reals(*tokens, heads, *r.choice([(), (), (h,)])), reals(*tokens, heads))
    attributes: dict[str, Any] = {"update_rule": rule, **rarely(r, qk_l2_norm=1, beta_activation="sigmoid")}
    inputs = [*r.choice([inputs, _halves(inputs)]), offsets, *gates, reals(b, heads, v, h), None, None]
    if r.random() < 0.4:
        attributes["gate_activation"] = r.choice(["qwen", "softplus", "softplus", "sigmoid", "Softplus"])
        inputs[7:] = reals(heads), reals(heads)
    if r.random() < 0.15:
        return Case([*inputs, ints(b)], attributes | {"state_update_capacity": 2}, 3)
    return Case(inputs, attributes, r.choice([1, 2, 2]))


def _convolution(r: Random) -> tuple[int, int, int, dict[str, Any]]:
    """The channels, the kernel's size, the state's length, and the attributes."""
    channels, kernel = r.choice([4, 8]), r.choice([2, 4, 4])
    attributes = {"activation": r.choice(["silu"] * 6 + ["none", "swish", "relu"]), **rarely(r, dilation=2)}
    return channels, kernel, (kernel - 1) * attributes.get("dilation", 1), attributes


@RECIPES.of("CausalConvWithState")
def _causal_convolution(r: Random) -> Case:
    b, s, _, _ = head_sizes(r)
    channels, kernel, kept, attributes = _convolution(r)
    attributes |= {"ndim": 1, **rarely(r, channels_last=1, state_window=2)}
    source, state = reals(b, channels, s), reals(*[2] * ("state_window" in attributes), b, channels, kept)
    if "channels_last" in attributes:
        source, state = source.swapaxes(-1, -2), state.swapaxes(-1, -2)
    inputs = [source, reals(channels, 1, kernel), maybe(r, reals(channels)), r.choice([state, state, None])]
    return Case(inputs, attributes, 2, r.choice([(), (1, 2)]))


@RECIPES.of("VarlenCausalConvWithState")
def _packed_causal_convolution(r: Random) -> Case:
    b, s, _, _ = head_sizes(r)
    channels, kernel, kept, attributes = _convolution(r)
    inputs = [reals(b * s, channels), reals(channels, 1, kernel), _offsets(b, s), maybe(r, reals(channels))]
    inputs += [reals(b, channels, kept)]
    if r.random() < 0.2:
        return Case([*inputs, ints(b)], attributes | {"state_update_capacity": 2}, 3)
    return Case(inputs, attributes, 2, r.choice([(), (1, 3)]))


@RECIPES.of("LinearAttentionGate")
def _linear_attention_gate(r: Random) -> Case:
    b, s, n, _ = head_sizes(r)
    source = r.choice([reals(b, s, n), reals(b * s, n)])
    return Case([source, reals(n), reals(n), r.choice([source, source, None])], {}, r.choice([1, 2, 2]))


@RECIPES.of("GatedRMSNorm")
def _gated_normalization(r: Random) -> Case:
    b, s, n, h = head_sizes(r)
    source = r.choice([reals(b, s, n * h), reals(b * s, n, h)])
    return Case(
        [source, reals(h), source], rarely(r, activation=r.choice(["sigmoid", "swish", "gelu", "SILU"]))
    )


@RECIPES.of("GatedAdd")
def _gated_add(r: Random) -> Case:
    b, s, _, h = head_sizes(r)
    tokens = r.choice([(b, s), (b * s,)])
    return Case([reals(*tokens, h), reals(*tokens, h), reals(*tokens, 1)])
