"""Tiny decoders with Optimum's names. A token's logits come from its own state and the sum of those up to it."""

import numpy as np

from onnxlint.plugin import Example

_CONSTANTS = "int64[1] one = {1}, int64[1] time = {2}, int64 along = {2}"
_PAST = 'float[batch, 1, past, 8] "past_key_values.0.decoder.key"'
_PAST_SOURCE = 'float[batch, 1, source, 8] "past_key_values.0.encoder.key"'
_STATES = "float[batch, source, 8] encoder_hidden_states"
_PRESENT = 'float[batch, 1, total, 8] "present.0.decoder.key"'
_PRESENT_SOURCE = 'float[batch, 1, source, 8] "present.0.encoder.key"'
_LOGITS = "float[batch, seq, 12] logits"


def _weights(seed):
    random = np.random.default_rng(seed)
    shapes = {"embedding": (12, 8), "table": (16, 8), "head": (8, 12)}
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def _step(x, *, cached, source, positions="position_ids", seen="CumSum(new@, along)"):
    """`x` tells the tensors of one branch from those of the other."""
    nodes = [
        "words@ = Gather(embedding, input_ids)",
        f"places@ = Gather(table, {positions})",
        "placed@ = Add(words@, places@)",
        "new@ = Unsqueeze(placed@, one)",
        f"seen@ = {seen}",
    ]
    if cached:
        nodes += [
            'keys@ = Concat<axis = 2>("past_key_values.0.decoder.key", new@)',
            'before@ = ReduceSum("past_key_values.0.decoder.key", time)',
            "all@ = Add(seen@, before@)",
        ]
    else:
        nodes += ["keys@ = Identity(new@)", "all@ = Identity(seen@)"]
    if source:
        cross = (
            'Identity("past_key_values.0.encoder.key")' if cached else "Unsqueeze(encoder_hidden_states, one)"
        )
        nodes += [f"cross@ = {cross}", "context@ = ReduceMean(cross@, time)", "mixed@ = Add(all@, context@)"]
    nodes += [f"state@ = Squeeze({'mixed@' if source else 'all@'}, one)", "scores@ = MatMul(state@, head)"]
    return "\n".join(nodes).replace("@", x)


def _model(inputs, outputs, nodes, seed):
    inputs = ["int64[batch, seq] input_ids", "int64[batch, seq] position_ids", *inputs]
    text = f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) <{_CONSTANTS}> {{\n{nodes}\n}}"
    return Example(text, weights=_weights(seed))


RESTARTING = "first = ReduceMin(position_ids)\nrestarted = Sub(position_ids, first)\n"


def decoder(*, cached, source=False, restarts=False, seed=0, inputs=(), logits="Identity(scores)", **step):
    """With `restarts`, its positions begin at 0 in each call."""
    positions = "restarted" if restarts else "position_ids"
    nodes = RESTARTING * restarts + _step("", cached=cached, source=source, positions=positions, **step)
    nodes += f'\nlogits = {logits}\n"present.0.decoder.key" = Identity(keys)'
    outputs = [_LOGITS, _PRESENT]
    if source and not cached:
        nodes += '\n"present.0.encoder.key" = Identity(cross)'
        outputs.append(_PRESENT_SOURCE)
    taken = [_PAST] * cached + [_PAST_SOURCE if cached else _STATES] * source
    return _model([*taken, *inputs], outputs, nodes, seed)


def merged(*, restarts=False, seed=0):
    """As Optimum's does, it gives a placeholder for the encoder's cache once it reads that."""
    later = _step("_b", cached=True, source=True, positions="restarted" if restarts else "position_ids")
    nodes = f"""{RESTARTING * restarts}
        logits, "present.0.decoder.key", "present.0.encoder.key" = If(use_cache_branch) <
            then_branch = later () => (scores_b, keys_b, nothing) {{
                {later}
                nothing = Constant<value = float[0, 1, 1, 8] {{}}>()
            }},
            else_branch = first () => (scores_a, keys_a, cross_a) {{ {_step("_a", cached=False, source=True)} }}
        >"""
    inputs = [_STATES, _PAST, _PAST_SOURCE, "bool[1] use_cache_branch"]
    return _model(inputs, [_LOGITS, _PRESENT, _PRESENT_SOURCE], nodes, seed)


def encoder(width=8, dtype="float"):
    text = f"""
        g (int64[batch, source] input_ids) => ({dtype}[batch, source, {width}] last_hidden_state) {{
            words = Gather(embedding, input_ids)
            last_hidden_state = Cast<to = {1 if dtype == "float" else 10}>(words)
        }}"""
    return Example(text, weights={"embedding": (12, width)})


def edited(example, *pairs):
    text = example.text
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return Example(text, weights=example.weights)
