"""Models written as text: ONNX's own syntax, JSON and textproto."""

import re

from onnx.onnx_ml_pb2 import IR_VERSION, ModelProto

from onnxlint import limits
from onnxlint.errors import NewerFormatError, UnreadableModelError
from onnxlint.graph.newer_syntax import parse_with_names, parser_reads_names
from onnxlint.text import decode_text

SUFFIXES = {
    ".onnxtxt": "ONNX text",
    ".onnxtext": "ONNX text",
    ".json": "JSON",
    ".onnxjson": "JSON",
    ".textproto": "textproto",
    ".txtpb": "textproto",
    ".prototxt": "textproto",
    ".pbtxt": "textproto",
}
_OPENINGS = {
    "ONNX text": re.compile(rb"<\s*(ir_version|opset_import|producer_name|domain)\s*:"),
    "JSON": re.compile(rb'\{\s*"(ir_?[vV]ersion|graph|producer_?[nN]ame|opset_?[iI]mport)"'),
    "textproto": re.compile(rb"ir_version\s*:"),
}
_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*"?|#.*|([{(])|([})])')
_IR_VERSION = re.compile(rb'\bir_?[vV]ersion"?\s*:\s*"?(\d{1,9})')


def text_format_of(head: bytes, suffix: str) -> str | None:
    """The text form that a file is in, judged by how it opens and then by its suffix."""
    opening = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    by_opening = next((name for name, pattern in _OPENINGS.items() if pattern.match(opening)), None)
    return by_opening or SUFFIXES.get(suffix.lower())


def parse_text(data: bytes, form: str) -> ModelProto:
    from google.protobuf import json_format, message, text_format
    from onnx import parser

    try:
        text = decode_text(data)
        _refuse_deep_nesting(text)
        if form == "JSON":
            return json_format.Parse(text, ModelProto())
        if form == "textproto":
            return text_format.Parse(text, ModelProto())
        return parse_syntax(text)
    except (
        json_format.Error,
        text_format.Error,
        message.Error,
        parser.ParseError,
        # The native parser lets C++ conversion errors through under these names.
        ValueError,
        IndexError,
        RuntimeError,
    ) as error:
        detail = error.args[0] if error.args and isinstance(error.args[0], bytes) else str(error)
        reason = " ".join((detail.decode(errors="replace") if isinstance(detail, bytes) else detail).split())
        # Unlike the binary form, text cannot be read past a field that a later format added.
        if (declared := _IR_VERSION.search(data)) and int(declared[1]) > IR_VERSION:
            raise NewerFormatError(
                f"the installed onnx cannot read this {form}, which has IR version {int(declared[1])}; "
                f"upgrade onnx, or check the binary model ({reason[:300]})"
            ) from error
        raise UnreadableModelError(f"the file is not a model in {form} form: {reason[:300]}") from error


def parse_syntax(text: str) -> ModelProto:
    from onnx import parser

    return parser.parse_model(text) if parser_reads_names() else parse_with_names(text)


def _refuse_deep_nesting(text: str) -> None:
    # The native parser recurses, and would overflow the stack.
    depth = 0
    for match in _BRACKETS.finditer(text):
        depth += bool(match[1]) - bool(match[2])
        if depth > 3 * limits.SUBGRAPH_DEPTH + 4:
            raise ValueError("it is nested too deeply")
