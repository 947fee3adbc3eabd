"""Recognises data that reaches a channels-first operator in another layout."""

from onnxlint.plugin import Context, Requirement, origin_of

_CHANNEL_COUNTS = (1, 2, 3, 4)


def channels_last_advice(context: Context, requirement: Requirement) -> str | None:
    """The remedy, if the last axis of a model input holds the channels and arrives last."""
    shape = requirement.step.input(0).shape
    origin = origin_of(shape[-1]) if shape is not None and len(shape) >= 3 else None
    place = origin.input_axis if origin else None
    if shape is None or place is None:
        return None
    declared = context.inference.inputs.shapes[place.input] or ()
    if len(declared) != len(shape) or place.axis != len(declared) - 1:
        return None
    first, last = declared[1], declared[-1]
    if requirement.kind == "conv-channel-mismatch":
        channels = origin_of(shape[1])
        is_untouched = channels is not None and channels.input_axis is not None
        looks_last = is_untouched and last == requirement.operands.get("right")
    else:
        is_short_axis = requirement.operands.get("axis") == len(shape) - 1
        looks_last = is_short_axis and last in _CHANNEL_COUNTS and first not in _CHANNEL_COUNTS
    if not looks_last:
        return None
    rank = len(declared)
    layout = {3: " (NLC)", 4: " (NHWC)", 5: " (NDHWC)"}.get(rank, "")
    return (
        f"`{place.input}` looks channels-last{layout}, but convolutions and pools read channels-first; "
        f"transpose it with perm={[0, rank - 1, *range(1, rank - 1)]}"
    )
