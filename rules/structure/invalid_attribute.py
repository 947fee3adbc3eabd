from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Requirement, Step, Wording, dtypes, fold_many, quoted

from .._breaches import error_if, knows_all_types
from .._frames import in_branch
from .._signatures import _SignatureRule

_IMAGE = "g (float[1, 1, 4, 4] x) => (float[1, 1, h, w] y)"
_HELP = "correct the attribute where the node is made, or in the layer that it was exported from"
# Attributes that shape functions have no use for, with the words that onnxruntime understands.
_CHOICES = {
    "BitShift": ("direction", ("LEFT", "RIGHT")),
    "CausalConvWithState": ("activation", ("none", "silu", "swish")),
    "DepthToSpace": ("mode", ("DCR", "CRD")),
    "Gelu": ("approximate", ("none", "tanh")),
    "ScatterElements": ("reduction", ("none", "add", "mul", "max", "min")),
    "ScatterND": ("reduction", ("none", "add", "mul", "max", "min")),
    "SpaceToDepth": ("mode", ("DCR", "CRD")),
    "TensorScatter": ("mode", ("linear", "circular")),
}
_LAST_OPSET_OF_CHOICES = 28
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
            at="y",
            weights={"k": (1, 1, 2, 2)},
        ),
        Example(
            f'{_IMAGE} {{ y = GridSample<mode = "bilinear">(x, at) }}',
            at="y",
            weights={"at": (1, 2, 2, 2)},
            opset=20,
        ),
        Example(in_branch("a = Cast<to = 99>(x)"), at="a"),
        Example(in_branch('a = Gelu<approximate = "fast">(x)'), at="a", opset=20, severity="warning"),
        Example('g (uint8[2] x) => (uint8[2] y) { y = BitShift<direction = "left">(x, x) }', at="y"),
        Example("g (float[2] x) => (float[2] y) { y = Mod(x, x) }", at="y"),
        Example(
            'g (float[2] x, int64[2] i) => (float[2] y) { y = ScatterElements<reduction = "sum">(x, i, x) }',
            at="y",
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
        requirements = (fault.requirement for fault in context.faults)
        reported = {
            item.step.node for item in requirements if not item.advisory or self.accepts(context, item)
        }
        steps = context.steps(*_CHOICES, "Cast", "Mod")
        found = {
            step.node: item for step in steps if step.node not in reported for item in self._at(context, step)
        }
        yield from fold_many(found.values())

    def _at(self, context: Context, step: Step) -> Iterator[Finding]:
        op, attributes, dtype = step.node.op_type, step.attributes, step.input(0).dtype
        # These two fail only when they run; all others fail while the model loads.
        refused = step.always_runs if op in ("Gelu", "Mod") else not step.scope.in_training
        severity = error_if(refused and not op.startswith("Scatter"))
        if op in _CHOICES and step.opset <= _LAST_OPSET_OF_CHOICES:
            name, choices = _CHOICES[op]
            if isinstance(value := attributes.get(name), str) and value not in choices:
                message = f"`{name}` of {op} is `{value}`, but must be one of {quoted(choices, limit=8)}"
                yield self.finding(message, step, key=f"`{name}` `{value}`", help=_HELP, severity=severity)
        elif op == "Cast" and isinstance(to := attributes.get("to"), int) and to not in dtypes.NAMES:
            if knows_all_types(context):
                message = f"`to` of Cast is {to}, which names no type"
                yield self.finding(
                    message,
                    step,
                    key=f"`to` {to}",
                    help="use a constant of `onnx.TensorProto`",
                    severity=severity,
                )
        elif (
            op == "Mod"
            and dtype in dtypes.FLOATS
            and not attributes.get("fmod")
            and step.opset < _FIRST_FLOAT_FLOOR_MOD
        ):
            message = f"Mod of {dtype} needs `fmod` = 1 at opset {step.opset}"
            help = "set `fmod` to 1, or write the remainder as `x - floor(x / y) * y`"
            yield self.finding(message, step, key=f"{dtype} {step.opset}", help=help, severity=severity)
