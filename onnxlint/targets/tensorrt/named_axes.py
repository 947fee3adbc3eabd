"""The input shapes that no optimization profile can hold."""

from collections.abc import Iterator

from onnxlint.graph import ValueKind
from onnxlint.targets.tensorrt.parsing import Parsing
from onnxlint.targets.unsupported import Unsupported


def impossible_profiles(parsing: Parsing) -> Iterator[Unsupported]:
    first: dict[str, tuple[str, int]] = {}
    for info in parsing.inference.model.graph.required_inputs:
        name = info.name
        if info.shape is None and info.type is not None and info.type.kind == ValueKind.TENSOR:
            message, doubt = f"input `{name}` has no rank", "TensorRT takes it for a scalar"
            remedy = "declare its shape, with a name for each dynamic axis"
            yield Unsupported(None, message, f"`{name}` rank", remedy, doubt, name)
        for axis, size in zip(info.shape or (), parsing.inference.inputs.shapes[name] or (), strict=False):
            if not (isinstance(axis, str) and isinstance(size, int)):
                continue
            other, other_size = first.setdefault(axis, (name, size))
            if size != other_size:
                message = f"`{axis}` is given as {other_size} in `{other}` and as {size} in `{name}`"
                note = "to TensorRT, input axes of one name have one size"
                remedy = "export with another name for each axis that varies on its own"
                yield Unsupported(
                    None, message, f"`{axis}` `{other}` `{name}`", remedy, tensor=name, note=note
                )
