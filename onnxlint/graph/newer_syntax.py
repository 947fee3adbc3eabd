"""ONNX text with node names and names in quotes, as in `[name] "a/b" = Clip(x, "", top)`, for onnx 1.17.

Its parser reads neither. Each such name passes through it as a plain identifier, and is put back afterwards.
A node's name travels as an extra first output.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from onnx.onnx_ml_pb2 import ModelProto

from onnxlint.graph.protos import bodies_of

_STRING = r'"(?:[^"\\]|\\.)*+"'
_TOKENS = re.compile(rf"\s+|#.*|{_STRING}|[\w.]+|[\s\S]")
_NAME, _NODE = "onnxlint_name_", "onnxlint_node_"


@cache
def parser_reads_names() -> bool:
    from onnx import parser

    try:
        parser.parse_node('[name] "y" = Relu(x)')
    except parser.ParseError:
        return False
    return True


def parse_with_names(text: str) -> ModelProto:
    from onnx import parser

    names: dict[str, str] = {}
    try:
        model = parser.parse_model(_with_plain_names(text, names))
    except parser.ParseError as error:
        # The message quotes the line, which the user should recognise.
        detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        marks = rf"(?:{_NAME}|{_NODE})\d+"
        raise parser.ParseError(re.sub(marks, lambda m: f'"{names.get(m[0], m[0])}"', detail)) from error
    for body in bodies_of(model):
        for node in body.node:
            if node.output and node.output[0].startswith(_NODE) and node.output[0] in names:
                node.name = node.output.pop(0)
    _restore(model, names)
    return model


def _with_plain_names(text: str, names: dict[str, str]) -> str:
    """Fills `names` with what each new identifier stands for."""
    tokens = _TOKENS.findall(text)
    places = [place for place, token in enumerate(tokens) if not token.isspace() and token[0] != "#"]
    words = ["", *(tokens[place] for place in places), "", "", ""]
    holds_values = [False]

    def stand_in(kind: str, word: str) -> str:
        mark = f"{kind}{len(names)}"
        names[mark] = re.sub(r"\\(.)", r"\1", word[1:-1]) if word[:1] == '"' else word
        return mark

    for index, place in enumerate(places):
        before, word, after, second, third = words[index : index + 5]
        if word in ("(", "[", "{"):
            # A list follows `=` or `:`. A graph's body follows its signature, and a tensor's values do not.
            holds_values.append(before in ("=", ":") or (word == "{" and before not in (")", ">")))
            if word == "[" and second == "]" and before in ("{", "}", ")", ">"):
                tokens[place], tokens[places[index + 1]] = stand_in(_NODE, after), ""
                tokens[places[index + 2]] = "" if third == "=" else ","
        elif word in (")", "]", "}") and len(holds_values) > 1:
            holds_values.pop()
        elif word[0] == '"' and len(word) > 1 and tokens[place]:
            is_value = holds_values[-1] or before in ("=", ":") or after == ":"
            if not is_value:
                tokens[place] = f" {stand_in(_NAME, word)}"
    return "".join(tokens)


def _restore(message: Any, names: Mapping[str, str]) -> None:
    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for item in [value] if hasattr(value, "ListFields") else value:
                _restore(item, names)
        elif isinstance(value, str):
            setattr(message, field.name, names.get(value, value))
        elif field.type == field.TYPE_STRING:
            value[:] = [names.get(item, item) for item in value]
