"""An optimization profile: the smallest, the usual and the largest shape of each dynamic input."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from onnxlint.contract import Analysis
from onnxlint.contract.search import Point
from onnxlint.inference import Inference
from onnxlint.inference.dims import Expr, symbols_of
from onnxlint.inference.inputs import Axis, fixed_at

Shapes = Mapping[str, tuple[int, ...]]

# Where the user names no range: the minimum, the optimum and the maximum.
_BATCH = 1, 2, 4
_IMAGE_SIDE = 32, 224, 512
_OTHER = 1, 64, 256
_CHANNELS = 3


class Profile(NamedTuple):
    """Each holds the inputs that the file declares dynamic. No size falls from one to the next."""

    minimum: Shapes
    optimum: Shapes
    maximum: Shapes


def accepted_profile(analysis: Analysis) -> Profile | None:
    """Shapes that the contract accepts, as near the ends of the named ranges as it allows; None if none is found."""
    if analysis.always_fails:
        return None
    low, middle, high = (_accepted(analysis, wanted) for wanted in _wanted(analysis))
    return None if low is None or middle is None or high is None else _ordered(analysis, low, middle, high)


def asked_profile(analysis: Analysis) -> Profile:
    """The named ranges to their ends, whether they work or not. The other axes keep to the contract."""
    points = (
        (_accepted(analysis, wanted) or wanted) | _named(analysis, wanted) for wanted in _wanted(analysis)
    )
    return _ordered(analysis, *points)


def range_of(axis: Axis, profile: Profile) -> tuple[int, int]:
    name, position = axis.places[0].input, axis.places[0].axis
    return profile.minimum[name][position], profile.maximum[name][position]


def narrowed(analysis: Analysis, profile: Profile) -> Profile:
    """The profile in which only the batch and the named axes still vary, if the contract accepts that."""
    axes = analysis.contract.axes
    low, middle, high = (_point_of(axes, shapes) for shapes in profile)
    kept = {name: middle[name] for name, axis in axes.items() if not (axis.named_by_user or axis.is_batch)}
    ends = [_accepted(analysis, end | kept) for end in (low, high)]
    if ends[0] is None or ends[1] is None:
        return profile
    return _ordered(analysis, ends[0] | _named(analysis, low), middle, ends[1] | _named(analysis, high))


def shape_inputs(inference: Inference) -> list[str]:
    """The inputs whose values decide a shape. A profile must bound their values too."""
    sizes = {
        s
        for step in inference.steps
        for facts in step.outputs
        for d in facts.shape or ()
        for s in symbols_of(d)
    }
    return [
        facts.name
        for facts in inference.main.parameters
        if facts.dtype != "bool"
        and any(isinstance(v, Expr) and v.symbols & sizes for v in facts.values or ())
    ]


def _wanted(analysis: Analysis) -> list[Point]:
    contract = analysis.contract
    spans = {name: _span(analysis, axis) for name, axis in contract.axes.items()}
    return [contract.nearest_asked({name: span[end] for name, span in spans.items()}) for end in range(3)]


def _span(analysis: Analysis, axis: Axis) -> tuple[int, int, int]:
    if axis.is_batch:
        usual = _BATCH
    elif not axis.named_by_user and analysis.contract.natural[axis.name] == _CHANNELS:
        usual = _CHANNELS, _CHANNELS, _CHANNELS
    else:
        usual = _IMAGE_SIDE if analysis.inference.inputs.is_image_side(axis) else _OTHER
    if not axis.named_by_user:
        return usual
    highest = max(usual[2], 2 * axis.lowest) if axis.highest is None else axis.highest
    return axis.lowest, max(axis.lowest, (axis.lowest + highest) // 2), highest


def _named(analysis: Analysis, point: Point) -> Point:
    return {name: size for name, size in point.items() if analysis.contract.axes[name].named_by_user}


def _accepted(analysis: Analysis, wanted: Point) -> Point | None:
    """Where axes are tied to each other, those that the user did not name give way first.

    Inferring at the named sizes also reaches those beyond what the contract has tried one by one.
    """
    axes, named = analysis.contract.axes, _named(analysis, wanted)
    shapes = analysis.contract.valid_shapes(wanted)
    point = None if shapes is None else _point_of(axes, shapes)
    if not named or (point is not None and _named(analysis, point) == named):
        return point
    fixed = analysis.under(fixed_at(analysis.scenario, axes, named))
    others = {name: size for name, size in wanted.items() if name in fixed.contract.axes}
    shapes = None if fixed.always_fails else fixed.contract.valid_shapes(others)
    return point if shapes is None else _point_of(axes, shapes)


def _point_of(axes: Mapping[str, Axis], shapes: Shapes) -> Point:
    return {name: axis.size_in(shapes) for name, axis in axes.items()}


def _ordered(analysis: Analysis, low: Point, middle: Point, high: Point) -> Profile:
    """Axes that are tied to each other may move in opposite directions, which a profile cannot say."""
    dynamic = [
        info.name
        for info in analysis.inference.inputs.infos.values()
        if not all(isinstance(size, int) for size in info.shape or ())
    ]
    shapes = (analysis.contract.shapes_at(point) for point in (low, middle, high))
    least, usual, most = ({name: at[name] for name in dynamic} for at in shapes)
    if not _is_within(least, most):
        least, most = (
            (least if _is_within(least, usual) else usual),
            (most if _is_within(usual, most) else usual),
        )
    elif not (_is_within(least, usual) and _is_within(usual, most)):
        usual = most
    return Profile(least, usual, most)


def _is_within(smaller: Shapes, larger: Shapes) -> bool:
    return all(a <= b for name in smaller for a, b in zip(smaller[name], larger[name], strict=True))
