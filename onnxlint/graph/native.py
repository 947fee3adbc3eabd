"""onnx's native module, which the command line loads without the slow package around it."""

from functools import cache
from types import SimpleNamespace
from typing import Any


def _public_defs() -> Any:
    """The same functions, from what onnx promises to keep."""
    from onnx import defs

    newest: dict[str, int] = {}
    for schema in defs.get_all_schemas_with_history():
        newest[schema.domain] = max(schema.since_version, newest.get(schema.domain, 1))
    versions = {domain: (1, opset) for domain, opset in newest.items()}
    return SimpleNamespace(**vars(defs) | {"has_schema": defs.has, "schema_version_map": lambda: versions})


try:
    from onnx.onnx_cpp2py_export import defs
    from onnx.onnx_cpp2py_export.shape_inference import InferenceError
except ImportError:
    # The module is private, so a release may move it.
    from onnx.shape_inference import InferenceError

    defs = _public_defs()

__all__ = ["InferenceError", "defs", "has_schema", "is_beyond_onnx"]

LARGEST_OPSET = 2**31 - 1
# The oldest supported onnx lacks this domain of the standard.
_LATER_DOMAINS = ("ai.onnx.preview",)
# Versions that onnx added to an opset which it had already released: 1.20 to 1.22 lack this one.
_LATE_VERSIONS = {("", "Attention"): 25}


def has_schema(domain: str, op_type: str, opset: int) -> bool:
    """Whether the specification has an operator at this opset."""
    return defs.has_schema(op_type, max(0, min(opset, LARGEST_OPSET)), domain)


@cache
def is_beyond_onnx(domain: str, opset: int, op_type: str = "") -> bool:
    """Whether the installed onnx is too old for this opset, so that its signatures may be missing or stale."""
    versions = defs.schema_version_map().get(domain)
    if versions is None:
        return domain in _LATER_DOMAINS
    late = _LATE_VERSIONS.get((domain, op_type))
    if late is not None and late <= opset <= versions[1]:
        return bool(defs.get_schema(op_type, opset, domain).since_version < late)
    return bool(opset > versions[1])
