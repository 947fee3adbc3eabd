"""Element types, named as numpy and ml_dtypes name them."""

import re

from onnx.onnx_ml_pb2 import IR_VERSION, TensorProto

_SPECIAL_NAMES = {
    "float": "float32",
    "double": "float64",
    "float4e2m1": "float4_e2m1fn",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
    "float8e8m0": "float8_e8m0fnu",
}
# The oldest supported onnx lacks these, and a code never changes its meaning.
_LATER_TYPES = {
    "FLOAT4E2M1": 23,
    "FLOAT8E8M0": 24,
    "UINT2": 25,
    "INT2": 26,
    "FLOAT6E2M3": 27,
    "FLOAT6E3M2": 28,
}
_IR_VERSION_OF_LATER_TYPES = 14


def from_onnx_name(name: str) -> str:
    """`float32` for ONNX's `FLOAT` or `float`."""
    name = name.lower()
    return _SPECIAL_NAMES.get(name) or name.replace("float8e", "float8_e")


NAMES: dict[int, str] = {
    code: from_onnx_name(name)
    for name, code in (*TensorProto.DataType.items(), *_LATER_TYPES.items())
    if code
}
NEWEST_IR_VERSION: int = max(IR_VERSION, _IR_VERSION_OF_LATER_TYPES)
"""A file of a later format may have types that `NAMES` lacks."""
CODES: dict[str, int] = {name: code for code, name in NAMES.items()}
FLOATS = frozenset(name for name in CODES if "float" in name)
INTEGERS = frozenset(name for name in CODES if "int" in name)

_BITS = {name: int(found[0]) for name in CODES if (found := re.search(r"\d+", name))} | {"bool": 8}


def bits(dtype: str) -> int | None:
    """The width of one element, or None for strings."""
    return _BITS.get(dtype)
