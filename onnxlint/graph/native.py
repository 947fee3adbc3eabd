"""onnx's native module, which the command line loads without the slow package around it."""

try:
    from onnx.onnx_cpp2py_export import defs
    from onnx.onnx_cpp2py_export.shape_inference import InferenceError
except ImportError:
    # The module is private, and these are its public names.
    from onnx import defs  # type: ignore[no-redef]
    from onnx.shape_inference import InferenceError

__all__ = ["InferenceError", "defs", "has_schema"]

LARGEST_OPSET = 2**31 - 1


def has_schema(domain: str, op_type: str, opset: int) -> bool:
    """Whether the specification has an operator at this opset."""
    return defs.has_schema(op_type, max(0, min(opset, LARGEST_OPSET)), domain)
