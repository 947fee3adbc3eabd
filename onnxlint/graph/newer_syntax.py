"""Node names in ONNX text, as in `[name] y = Relu(x)`, for a parser from before onnx 1.18."""

import re
from functools import cache

from onnx.onnx_ml_pb2 import ModelProto

from onnxlint.graph.protos import bodies_of

# Strings and comments are matched only to be stepped over. A shape follows a type's name, never these marks.
_NAMED_NODE = re.compile(
    r'"(?:[^"\\]|\\.)*"?|#.*|([{})>](?:\s|#.*+)*+)\[\s*(?:(\w+)|"((?:[^"\\]|\\.)*)")\s*\](\s*=)?'
)
_MARK = "onnxlint_node_name_"


@cache
def parser_reads_names() -> bool:
    """Whether the installed onnx reads node names, and tensor names in quotes."""
    from onnx import parser

    try:
        parser.parse_node('[name] "y" = Relu(x)')
    except parser.ParseError:
        return False
    return True


def parse_with_node_names(text: str) -> ModelProto:
    """Each name passes through the parser as an extra first output."""
    from onnx import parser

    names: dict[str, str] = {}

    def as_output(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        mark = f"{_MARK}{len(names)}"
        names[mark] = match[2] or re.sub(r"\\(.)", r"\1", match[3])
        return f"{match[1]}{mark}{match[4] or ','}"

    model = parser.parse_model(_NAMED_NODE.sub(as_output, text))
    for body in bodies_of(model):
        for node in body.node:
            if node.output and node.output[0] in names:
                node.name = names[node.output.pop(0)]
    return model
