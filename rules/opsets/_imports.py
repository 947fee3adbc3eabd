"""A model's opset imports as written."""

from onnxlint.plugin import Model


def imports_of(model: Model) -> list[tuple[str, int]]:
    """Each domain and version in file order, repeats included."""
    entries = model.skeleton.opset_import
    return [("" if entry.domain == "ai.onnx" else str(entry.domain), entry.version) for entry in entries]
