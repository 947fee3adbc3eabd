"""Frames for the examples of rules about subgraphs and functions."""


def in_branch(body: str, *, before: str = "", after: str = "", returns: str = "float[2] a") -> str:
    """A model whose `If` runs `body` in its then branch."""
    return f"""
        g (float[2] x, bool c) => (float[2] y) {{
            {before}
            y = If(c) <
                then_branch = then () => ({returns}) {{ {body} }},
                else_branch = else () => (float[2] b) {{ b = Neg(x) }}
            >
            {after}
        }}"""


def in_function(
    body: str,
    *,
    call: str = "y = local.F(x)",
    signature: str = "(a) => (b)",
    imports: str = '"": 18',
    more: str = "",
) -> str:
    """A model with a local function `F` that runs `body`."""
    return f"""
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[2] x) => (float[2] y) {{ {call} }}
        <domain: "local", opset_import: [{imports}]>
        F {signature} {{ {body} }}
        {more}"""


def in_loop(body: str, *, takes: str = "int64 i, bool go, float[2] s", returns: str = "more, r") -> str:
    """A model whose `Loop` carries one tensor through `body`."""
    return f"""
        g (float[2] x, int64 n) => (float[2] y) {{
            y = Loop(n, , x) <body = body ({takes}) => ({returns}) {{ {body} }}>
        }}"""
