from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Requirement, Step, Wording, dtypes, quoted
from onnxlint_rules._frames import in_branch
from onnxlint_rules._loading import always_runs, error_if
from onnxlint_rules._repeats import folded
from onnxlint_rules._signatures import _SignatureRule

_IMAGE = "g (float[1, 1, 4, 4] x) => (float[1, 1, h, w] y)"
_HELP = "correct the attribute where the node is made, or in the layer that it was exported from"
_COORDINATES = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
    *("tf_half_pixel_for_nn", "tf_crop_and_resize"),
)
# The words that onnxruntime understands. It takes them at every opset, except for GridSample.
_CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "BitShift": {"direction": ("LEFT", "RIGHT")},
    "DepthToSpace": {"mode": ("DCR", "CRD")},
    "Gelu": {"approximate": ("none", "tanh")},
    "GridSample": {"mode": ("linear", "nearest", "cubic"), "padding_mode": ("zeros", "border", "reflection")},
    "Pad": {"mode": ("constant", "reflect", "edge", "wrap")},
    "Resize": {
        "mode": ("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": _COORDINATES,
        "nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    },
    "ScatterElements": {"reduction": ("none", "add", "mul", "max", "min")},
    "ScatterND": {"reduction": ("none", "add", "mul", "max", "min")},
    "Upsample": {"mode": ("nearest", "linear", "cubic")},
}
_GRID_MODES_BEFORE_20 = ("bilinear", "nearest", "bicubic")
_FIRST_FLOAT_FLOOR_MOD = 28


class InvalidAttribute(_SignatureRule):
    """An attribute has a value that its operator does not accept.

    Examples are a stride of 0, `pads` of the wrong length, and a mode under its PyTorch name: ONNX says
    `linear` for `bilinear` and `edge` for `replicate`. `onnx.checker` passes most of these, and the runtime
    then refuses them. Correct the value where the node is made.

    `GridSample` renamed its modes at opset 20, and each spelling is right for its own opsets. An unknown
    `reduction` of a scatter is a warning, since onnxruntime then silently overwrites.
    """

    name = "invalid-attribute"
    category = "structure"
    failing = (
        Example(
            f'{_IMAGE} <float[4] s = {{1, 1, 2, 2}}> {{ y = Resize<mode = "bilinear">(x, , s) }}', at="y"
        ),
        Example(f"{_IMAGE} {{ y = MaxPool<kernel_shape = [2, 2], strides = [0, 1]>(x) }}", at="y"),
        Example(f'{_IMAGE} {{ y = MaxPool<kernel_shape = [2, 2], auto_pad = "same">(x) }}', at="y"),
        Example(
            f'{_IMAGE} {{ y = Conv<auto_pad = "VALID", pads = [0, 0, 0, 0]>(x, k) }}',
            weights={"k": (1, 1, 2, 2)},
        ),
        Example(
            f'{_IMAGE} {{ y = GridSample<mode = "bilinear">(x, at) }}', weights={"at": (1, 2, 2, 2)}, opset=20
        ),
        Example(in_branch("a = Cast<to = 99>(x)"), at="a"),
        Example("g (float[2] x) => (float[2] y) { y = Mod(x, x) }", at="y"),
        Example(
            'g (float[2] x, int64[2] i) => (float[2] y) { y = ScatterElements<reduction = "sum">(x, i, x) }',
            severity="warning",
        ),
    )
    passing = (
        Example(f'{_IMAGE} <float[4] s = {{1, 1, 2, 2}}> {{ y = Resize<mode = "linear">(x, , s) }}'),
        Example(f'{_IMAGE} {{ y = GridSample<mode = "bilinear">(x, at) }}', weights={"at": (1, 2, 2, 2)}),
        Example("g (float[2] x) => (float[2] y) { y = Mod<fmod = 1>(x, x) }"),
    )

    def word(self, context: Context, requirement: Requirement) -> Wording:
        return Wording(help=_HELP)

    def check(self, context: Context) -> Iterator[Finding]:
        yield from super().check(context)
        reported = {fault.requirement.step.node for fault in context.faults}
        steps = context.steps(*_CHOICES, "Cast", "Conv", "ConvTranspose", "Mod")
        found = {step.node: item for step in steps if step.node not in reported for item in self._at(step)}
        yield from folded(found.values())

    def _at(self, step: Step) -> Iterator[Finding]:
        op, attributes = step.node.op_type, step.attributes
        # These two fail only when they run; all others fail while the model loads.
        refused = op not in ("Gelu", "Mod") or always_runs(step)
        severity = error_if(refused and not op.startswith("Scatter") and not step.scope.in_training)
        for name, choices in _CHOICES.get(op, {}).items():
            if (op, name) == ("GridSample", "mode") and step.opset < 20:
                choices = _GRID_MODES_BEFORE_20
            if name == "nearest_mode" and attributes.get("mode", "nearest") != "nearest":
                continue
            if isinstance(value := attributes.get(name), str) and value not in choices:
                yield self.finding(
                    f"`{name}` of {op} is `{value}`, which does not exist at opset {step.opset}",
                    step,
                    help=f"use one of {quoted(choices, limit=8).replace(' and ', ' or ')}",
                    severity=severity,
                )
        to, fmod, automatic = attributes.get("to"), attributes.get("fmod"), attributes.get("auto_pad")
        if op == "Cast" and isinstance(to, int) and to not in dtypes.NAMES:
            message = f"`to` of Cast is {to}, which names no type"
            yield self.finding(message, step, help="use a constant of `onnx.TensorProto`", severity=severity)
        elif op.startswith("Conv") and "pads" in attributes and automatic not in (None, "", "NOTSET"):
            message = f"{op} has both `pads` and `auto_pad`"
            yield self.finding(message, step, help="keep one of the two attributes", severity=severity)
        elif (
            op == "Mod"
            and step.input(0).dtype in dtypes.FLOATS
            and not fmod
            and step.opset < _FIRST_FLOAT_FLOOR_MOD
        ):
            message = f"Mod of {step.input(0).dtype} needs `fmod` = 1 at opset {step.opset}"
            help = "set `fmod` to 1, or write the remainder as `x - floor(x / y) * y`"
            yield self.finding(message, step, help=help, severity=severity)
