"""RNN, GRU and LSTM. CUDA leaves most odd ones to the CPU: see `refusals`."""

from onnxlint.inference.call import Call
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CPU, unsupported

_ACTIVATIONS_PER_DIRECTION = {"RNN": 1, "GRU": 2, "LSTM": 3}
_ACTIVATIONS = (
    *("Affine", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "ScaledTanh", "Sigmoid", "Softplus", "Softsign"),
    *("Tanh", "ThresholdedRelu"),
)


@operator("RNN", "GRU", "LSTM")
def recurrent(op: Call) -> None:
    is_gated = op.node.op_type != "RNN"
    if "hidden_size" not in op.step.attributes:
        remedy = "set it to the last size of the recurrence weight"
        unsupported(op, BOTH, "without `hidden_size`", remedy, at_load=True)
    if is_gated and (clip := op.attribute("clip", 1)) <= 0:
        remedy = "leave `clip` out to clip nothing"
        unsupported(op, BOTH, "with `clip` = {clip:g}", remedy, at_load=True, clip=clip)
    if is_gated and op.input(0).dtype == "float64":
        unsupported(op, CPU, "on float64", "cast the layer and its input to float32")
    if activations := op.attribute("activations"):
        _check_activations(op, activations, is_gated)


def _check_activations(op: Call, activations: tuple[str, ...], is_gated: bool) -> None:
    directions = 2 if op.attribute("direction") == "bidirectional" else 1
    needed = directions * _ACTIVATIONS_PER_DIRECTION[op.node.op_type]
    # RNN's default names two, whatever the direction.
    if len(activations) != needed and (is_gated or len(activations) != 2):
        feature, remedy = (
            "with the activations {given}",
            f"name exactly {needed} functions, or leave `activations` out",
        )
        unsupported(op, CPU, feature, remedy, at_load=True, given=activations)
    known = [name.lower() for name in _ACTIVATIONS] if is_gated else _ACTIVATIONS
    for name in map(str, activations[:needed]):
        if (name.lower() if is_gated else name) not in known:
            remedy = f"use one of {', '.join(_ACTIVATIONS)}"
            unsupported(op, CPU, "with the activation `{name}`", remedy, at_load=True, name=name)
