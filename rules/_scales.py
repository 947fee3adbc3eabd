"""Where Resize and Upsample keep their scales."""

from onnxlint.plugin import Context, Facts, Step, Trait


def scales_position(step: Step) -> int | None:
    if not step.is_a("Resize", "Upsample"):
        return None
    return 2 if step.is_a("Resize") and step.opset >= 11 else 1


def scales_input(step: Step) -> Facts:
    return step.input(scales_position(step) or len(step.inputs))


def constant_scales(context: Context, step: Step) -> list[float] | None:
    if "scales" in step.attributes:
        listed = step.attributes["scales"]
        return list(listed) if step.node.attribute_types["scales"] == "FLOATS" else None
    array = context.array(scales_input(step))
    return None if array is None else [float(scale) for scale in array.reshape(-1)]


def stored_dtype(context: Context, step: Step) -> str | None:
    """The type that the scales had before any Cast, and were rounded to."""
    return context.source_of(scales_input(step), Trait.COPIES).dtype
