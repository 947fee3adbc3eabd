"""Small models whose float16 copies overflow, or only seem to."""

import numpy as np

from onnxlint.engine.examples import build_model

LARGE = {"x": np.linspace(200, 400, 16, dtype=np.float32).reshape(2, 8)}
SMALL = {"x": LARGE["x"] / 100}

NORM = """
    [square] p = Mul(h, h)
    [mean] v = ReduceMean<axes = [-1]>(p)
    [root] s = Sqrt(v)
    [divide] d = Div(h, s)
"""
MASKED = """
    [masking] m = Add(h, mask)
    [twice] n = Add(m, mask)
    [softmax] d = Softmax(n)
"""
LOOPED = f"""
    d = Loop(two, yes, h) <body = b (int64 i, bool c, {{T}}[N, 8] state) => (bool again, {{T}}[N, 8] next) {{{{
        again = Identity(c)
        {NORM.replace("(h", "(state").replace(", h)", ", state)").replace("d = Div", "next = Div")}
    }}}}>
"""
BRANCHED = f"""
    d = If(yes) <then_branch = a () => ({{T}}[N, 8] t) {{{{ {NORM.replace("d = Div", "t = Div")} }}}},
                 else_branch = b () => ({{T}}[N, 8] e) {{{{ e = Relu(h) }}}}>
"""
_REST = NORM.replace("[square] p = Mul(h, h)", "")
CROSSING = {
    "out of a branch": """
        p = If(yes) <then_branch = a () => ({T}[N, 8] t) {{ [square] t = Mul(h, h) }},
                     else_branch = b () => ({T}[N, 8] e) {{ e = Relu(h) }}>
    """
    + _REST,
    "into a loop": f"""
        [square] q = Mul(h, h)
        p, all = Loop(two, yes, q) <body = b (int64 i, bool c, {{T}}[N, 8] state)
                                    => (bool again, {{T}}[N, 8] next, {{T}}[N, 8] each) {{{{
            again = Identity(c)
            next = Abs(state)
            each = Neg(h)
        }}}}>
        {_REST}
    """,
    "between iterations": """
        e, d = Loop(two, yes, h, h) <body = b (int64 i, bool c, {T}[N, 8] state, {T}[N, 8] unused)
                                     => (bool again, {T}[N, 8] next, {T}[N, 8] share) {{
            again = Identity(c)
            [square] next = Mul(h, h)
            share = Div(h, state)
        }}>
    """,
    "through a sequence": "[square] q = Mul(h, h)\n l = SequenceConstruct(h, h, q)\n p = SequenceAt(l, two)"
    + _REST,
    "through a list that a loop fills": """
        none = SequenceEmpty<dtype = {code}>()
        l = Loop(two, yes, none) <body = b (int64 i, bool c, seq({T}[N, 8]) some)
                                   => (bool again, seq({T}[N, 8]) more) {{
            again = Identity(c)
            [square] q = Mul(h, h)
            more = SequenceInsert(some, q)
        }}>
        p = ConcatFromSequence<axis = 1>(l)
    """
    + _REST,
}
CALLED = "d = local.Norm(h)"
_CODES = {"float": 1, "float16": 10, "bfloat16": 16}


def model(body, dtype="float16", opset=17):
    """Takes and gives float32, and computes `d` from `h` in `dtype`."""
    text = f"""
        <ir_version: 9, opset_import: ["" : {opset}, "local" : 1]>
        g (float[N, 8] x) => (float[N, 8] y) <int64 two = {{2}}, bool yes = {{1}}> {{
            [narrow] h = Cast<to = {_CODES[dtype]}>(x)
            {body.format(T=dtype, code=_CODES[dtype])}
            [widen] y = Cast<to = 1>(d)
        }}
    """
    if body == CALLED:
        text += f'<domain: "local", opset_import: ["" : 17]> Norm (h) => (d) {{ {NORM} }}'
    lowest = np.float32(-3e38) if dtype == "float" else np.float16(-65504)
    return build_model(
        text, weights={"mask": np.array([0] * 4 + [lowest] * 4, lowest.dtype)} if "mask" in body else {}
    )
