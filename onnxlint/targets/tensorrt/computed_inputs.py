"""The inputs whose values TensorRT must know while it builds."""

from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.inference.dims import Expr
from onnxlint.inference.facts import Step
from onnxlint.inference.traits import Kind, Trait
from onnxlint.targets.tensorrt.parsing import (
    Parsing,
    doubt_about_size,
    is_stored,
    is_unsettled,
    is_worked_out,
)
from onnxlint.targets.unsupported import Unsupported


class _Needed(NamedTuple):
    operators: Kind
    position: int
    name: str
    must_be_stored: bool
    """Otherwise the builder works it out, if it can."""
    may_be_pinned: bool = False
    """A profile that allows an input only one value will do."""


_NEEDED = (
    _Needed(Trait.REDUCES, 1, "axes", True),
    _Needed("Dropout", 2, "training_mode", True),
    _Needed("STFT", 1, "frame_step", True),
    _Needed("STFT", 2, "window", True),
    _Needed("Squeeze", 1, "axes", False),
    _Needed("Unsqueeze", 1, "axes", False),
    _Needed("CumSum", 1, "axis", False, may_be_pinned=True),
    _Needed("OneHot", 1, "depth", False, may_be_pinned=True),
)
_FOLD = "fold it into an initializer, as `polygraphy surgeon sanitize --fold-constants` does"


def computed_inputs(parsing: Parsing) -> Iterator[Unsupported]:
    for needed in _NEEDED:
        for step in parsing.imported(needed.operators):
            if any(step.inputs[needed.position : needed.position + 1]):
                yield from _judged(parsing, step, needed)
    fed = set(parsing.inference.main.parameters)
    for step in parsing.imported("Resize", "Upsample"):
        scales = step.input(1 if step.opset < 11 else 2)
        if scales in fed and not is_stored(scales) and scales.static_size != 0 and not any(step.inputs[3:]):
            message = f"input `{scales.name}` decides a shape, which in TensorRT only an integer input may"
            yield Unsupported(
                step, message, f"`{scales.name}` scales", "feed Resize its `sizes`, or fix the scales"
            )


def _judged(parsing: Parsing, step: Step, needed: _Needed) -> Iterator[Unsupported]:
    facts, key = step.input(needed.position), f"`{step.operator}` `{needed.name}`"
    if is_stored(facts) or facts.kind is None or not (needed.must_be_stored or step.runs):
        return
    needs = f"TensorRT needs `{needed.name}` of {step.operator}"
    constant = "make it a constant when you export, with one model for each value"
    if parsing.is_fed(facts):
        message = f"{needs} while it builds, but it depends on the model's inputs"
        is_pinned = needed.may_be_pinned and bool(parsing.inference.inputs.values) and is_worked_out(facts)
        doubt = "it builds only as long as the profile allows this one value" if is_pinned else None
        yield Unsupported(step, message, f"{key} fed", constant, doubt, note=f"it is `{facts.name}`")
    elif sizes := [v for v in facts.values or () if isinstance(v, int | Expr) and is_unsettled(v)]:
        message = f"{needs} while it builds, but it depends on a dynamic size"
        doubt = None if needed.must_be_stored else doubt_about_size(step, sizes[0])
        yield Unsupported(step, message, f"{key} size", constant, doubt)
    elif needed.must_be_stored:
        doubt = "10.15 refuses this, and later parsers fold only some expressions"
        yield Unsupported(
            step, f"{needs} as an initializer, but it is computed", f"{key} computed", _FOLD, doubt
        )
