"""Nodes that a provider turns down although a kernel matches their types. No registry lists these."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from onnxlint.inference.facts import Step


class Refusal(NamedTuple):
    feature: str
    """Completes "no kernel for LSTM ..."."""
    remedy: str


_CUDNN_ACTIVATIONS = {"RNN": ("tanh",), "GRU": ("sigmoid", "tanh"), "LSTM": ("sigmoid", "tanh", "tanh")}
_PEEPHOLES = 7
_STOCK_LAYER = "use the framework's stock layer with its default activations, which is all that cuDNN runs"


def _recurrent(step: Step) -> Iterator[Refusal]:
    attributes, op_type = step.attributes, step.node.op_type
    if op_type == "GRU" and attributes.get("linear_before_reset", 0) != 1:
        yield Refusal(
            "without `linear_before_reset`",
            "cuDNN runs only the GRU of PyTorch, and of Keras with `reset_after=True`; "
            "the two forms compute differently, so switching means retraining",
        )
    for name in ("activation_alpha", "activation_beta", "clip"):
        if name in attributes:
            yield Refusal(f"with `{name}`", _STOCK_LAYER)
    activations = [str(name).lower() for name in attributes.get("activations", ())]
    if activations != list(_CUDNN_ACTIVATIONS[op_type] * 2)[: len(activations)]:
        yield Refusal("with these `activations`", _STOCK_LAYER)
    if attributes.get("input_forget"):
        yield Refusal("with `input_forget`", _STOCK_LAYER)
    if len(step.inputs) > _PEEPHOLES and step.inputs[_PEEPHOLES] is not None:
        yield Refusal("with peepholes", _STOCK_LAYER)


def _conv_transpose(step: Step) -> Iterator[Refusal]:
    remedy = "pad both sides alike, and crop the result with a slice"
    pads = step.attributes.get("pads", ())
    if pads[: len(pads) // 2] != pads[len(pads) // 2 :]:
        yield Refusal("with asymmetric `pads`", remedy)
    if step.attributes.get("auto_pad") in ("SAME_UPPER", "SAME_LOWER"):
        yield Refusal("with `auto_pad` SAME", remedy)


def _arg_extreme(step: Step) -> Iterator[Refusal]:
    if step.attributes.get("select_last_index"):
        yield Refusal("with `select_last_index`", "flip the axis, and take the first index")


def _cast(step: Step) -> Iterator[Refusal]:
    if step.output().dtype == "string":
        yield Refusal("to string", "return numbers, and format them outside the model")


def _batch_first(step: Step) -> Iterator[Refusal]:
    if step.attributes.get("layout"):
        yield Refusal(
            "with `layout` = 1", "transpose the input to [sequence, batch, features], with layout 0"
        )


Check = Callable[[Step], Iterator[Refusal]]

BY_CUDA: dict[str, Check] = {
    **dict.fromkeys(_CUDNN_ACTIVATIONS, _recurrent),
    "ConvTranspose": _conv_transpose,
    "ArgMax": _arg_extreme,
    "ArgMin": _arg_extreme,
    "Cast": _cast,
}
"""CUDA leaves such a node to the CPU."""

BY_BOTH: dict[str, Check] = dict.fromkeys(_CUDNN_ACTIVATIONS, _batch_first)
"""The kernels of both providers reject such a node when the model loads."""

OPERATORS = frozenset({*BY_CUDA, *BY_BOTH})


def refusal(checks: dict[str, Check], step: Step) -> Refusal | None:
    check = checks.get(step.operator)
    return next(check(step), None) if check else None
