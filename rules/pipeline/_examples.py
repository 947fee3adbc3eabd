"""The tiny models of these rules' examples."""

from onnxlint.plugin import Example

CONFIG = '{"model_type": "t5"}'


def encoder(rows: int = 4, width: int = 8) -> Example:
    text = f"""
        g (int64[batch, seq] input_ids) => (float[batch, seq, {width}] last_hidden_state) {{
            last_hidden_state = Gather(embedding, input_ids)
        }}"""
    return Example(text, weights={"embedding": (rows, width)})


def decoder(tokens: int = 4) -> Example:
    text = f"""
        g (int64[batch, seq] input_ids, float[batch, source, 8] encoder_hidden_states)
            => (float[batch, seq, {tokens}] logits) <int64[1] time = {{1}}> {{
            x = Gather(embedding, input_ids)
            context = ReduceMean(encoder_hidden_states, time)
            y = Add(x, context)
            logits = MatMul(y, head)
        }}"""
    return Example(text, weights={"embedding": (tokens, 8), "head": (8, tokens)})


def cached(
    present: str = "Identity(keys)", dtype: str = "float", read: str = "keys", tokens: int = 4
) -> Example:
    """The logits of each token come from the sum of those up to it."""
    text = f"""
        g (int64[batch, seq] input_ids, float[batch, past, 8] past_0)
            => (float[batch, {tokens}] logits, {dtype}[batch, total, 8] present_0) <int64[1] time = {{1}}> {{
            new = Gather(embedding, input_ids)
            keys = Concat<axis = 1>(past_0, new)
            present_0 = {present}
            seen = ReduceSum<keepdims = 0>({read}, time)
            logits = MatMul(seen, head)
        }}"""
    return Example(text, weights={"embedding": (tokens, 8), "head": (8, tokens)})
