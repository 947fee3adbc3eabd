"""The operators of `ai.onnx.preview.training`."""

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import any_of, equal
from onnxlint.inference.facts import Facts
from onnxlint.inference.registry import operator

_DOMAIN = "ai.onnx.preview.training"
_STATE_NAMES = {
    "Adagrad": ("gradient", "accumulated squared gradient"),
    "Momentum": ("gradient", "momentum"),
    "Adam": ("gradient", "first moment", "second moment"),
}


@operator("Gradient", domain=_DOMAIN)
def gradient(op: Call) -> list[Facts]:
    """Each gradient has the shape of the tensor that it is taken with respect to."""
    wanted, fixed = op.attribute("xs", ()), op.attribute("zs", ())
    if len(op.inputs) != len(wanted) + len(fixed) or len(op.node.outputs) > len(wanted):
        template = "{op} has {inputs} inputs and {outputs} outputs for {wanted} `xs` and {fixed} `zs`"
        counts = {
            "inputs": len(op.inputs),
            "outputs": len(op.node.outputs),
            "wanted": len(wanted),
            "fixed": len(fixed),
        }
        op.fail("gradient-shape-mismatch", template, at_load=False, **counts)
    for index, name in enumerate(wanted):
        original = op.step.scope.lookup(name)
        if original is not None and original.stored is not None:
            _require_fit(op, "value", op.input(index), original)
    return [_like(op.input(index)) for index in range(len(wanted))]


@operator(*_STATE_NAMES, domain=_DOMAIN)
def optimizer(op: Call) -> list[Facts]:
    """Inputs are the rate, the count, all parameters, all their gradients, then all their states."""
    roles = _STATE_NAMES[op.node.op_type]
    count, extra = divmod(len(op.inputs) - 2, 1 + len(roles))
    if count < 1:
        raise Unknown
    if extra or len(op.node.outputs) != count * len(roles):
        template = "{op} has {inputs} inputs and {outputs} outputs, which do not pair up with its parameters"
        op.fail("gradient-shape-mismatch", template, inputs=len(op.inputs), outputs=len(op.node.outputs))
    parameters = [op.input(2 + index) for index in range(count)]
    for position, role in enumerate(roles, start=1):
        for index, parameter in enumerate(parameters):
            _require_fit(op, role, op.input(2 + position * count + index), parameter)
    return [_like(parameter) for _ in roles for parameter in parameters]


def _require_fit(op: Call, role: str, facts: Facts, parameter: Facts) -> None:
    if facts.shape is None or parameter.shape is None:
        return
    template = "{op} pairs the parameter `{name}` {expected} with a {role} of shape {found}"
    operands = {"name": parameter.name, "expected": parameter.shape, "role": role, "found": facts.shape}
    if any(dim != 1 for dim in facts.shape[: max(0, len(facts.shape) - len(parameter.shape))]):
        op.fail("gradient-shape-mismatch", template, at_load=False, **operands)
    # The specification lets optimizers broadcast; that must not change the parameter's shape.
    for left, right in zip(facts.shape[::-1], parameter.shape[::-1], strict=False):
        fits = any_of(equal(left, right), equal(left, 1))
        op.require(
            fits, "gradient-shape-mismatch", template, advisory=False, left=left, right=right, **operands
        )


def _like(facts: Facts) -> Facts:
    return Facts(facts.shape, facts.dtype)
