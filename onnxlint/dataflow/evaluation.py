"""Computes one step on the contents of its constant inputs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxlint.graph import dtypes
from onnxlint.graph.tensors import Array
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.formulas import FLOAT_FUNCTIONS
from onnxlint.inference.ops._folding import COMPARISONS
from onnxlint.inference.traits import Trait

NATIVE_TYPES = frozenset(
    "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
)
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **FLOAT_FUNCTIONS,
    **{name: on_numbers for name, (on_numbers, _) in COMPARISONS.items()},
    **{name: getattr(np, name.lower()) for name in ("Cos", "Exp", "Log", "Sign", "Sin", "Tanh", "Where")},
    **{name: getattr(np, f"logical_{name.lower()}") for name in ("And", "Not", "Or", "Xor")},
}


def operands_to_evaluate(step: Step) -> list[Facts] | None:
    """The inputs whose contents `evaluate` needs; None if it cannot compute this step."""
    result, operands = step.output(), step.value_inputs
    if result.shape is None or result.doubts or step.is_a(Trait.RANDOM):
        return None
    if not NATIVE_TYPES.issuperset(str(facts.dtype) for facts in (result, *operands)):
        return None
    if step.is_a("Div", "Pow") and result.dtype not in dtypes.FLOATS:
        return None
    if step.operator in _ELEMENTWISE:
        # numpy would write into a third operand.
        return (
            operands
            if len(operands) <= 2 + step.is_a("Where") and "broadcast" not in step.attributes
            else None
        )
    is_arranged = step.is_a("Concat", "Gather", "Trilu") or (step.is_a("Slice") and step.opset >= 10)
    return operands if step.is_a(Trait.MOVES) or (is_arranged and result.static_shape is not None) else None


def evaluate(step: Step, arrays: Sequence[Array]) -> Array | None:
    """The result. An array that lacks its tensor's shape holds only which values occur, as for a dynamic fill."""
    shape, first = step.output().static_shape, arrays[0]
    are_whole = all(a.shape == facts.static_shape for a, facts in zip(arrays, step.value_inputs, strict=True))
    with np.errstate(all="ignore"):
        if step.operator in _ELEMENTWISE:
            if not are_whole and sum(array.size != 1 for array in arrays) > 1:
                return None
            result = (
                first
                if step.is_a("Min", "Max") and len(arrays) == 1
                else _ELEMENTWISE[step.operator](*arrays)
            )
            is_whole = are_whole or shape is None
        elif step.is_a(Trait.MOVES):
            moved = _moved(step, first) if are_whole and shape is not None else None
            result, is_whole = (first, False) if moved is None else (moved, True)
        elif are_whole:
            result, is_whole = _arranged(step, arrays), True
        else:
            return None
        array: Array = np.asarray(result).astype(step.output().dtype)
    # One more axis than the tensor has, so that it cannot be taken for the whole.
    return (
        array if is_whole or array.size == 1 else array.reshape((1,) * len(step.output().shape or ()) + (-1,))
    )


def _moved(step: Step, array: Array) -> Array | None:
    shape = step.output().static_shape or ()
    if step.is_a("Transpose"):
        return array.transpose(step.attributes.get("perm") or None)
    if step.is_a("Expand"):
        return np.broadcast_to(array, shape) if array.size > 1 else None
    return array.reshape(shape) if step.is_a(Trait.COPIES, Trait.RESHAPES) else None


def _arranged(step: Step, arrays: Sequence[Array]) -> Array:
    first, *others = arrays
    if step.is_a("Concat"):
        return np.concatenate([a for a in arrays if a.size] or [first], step.attributes.get("axis", 1))
    if step.is_a("Gather"):
        return np.asarray(first.take(others[0], step.attributes.get("axis", 0), mode="wrap"))
    if step.is_a("Trilu"):
        return (np.triu if step.attributes.get("upper", 1) else np.tril)(
            first, others[0].item() if others else 0
        )
    starts, ends, *rest = (array.reshape(-1).tolist() for array in others)
    axes = rest.pop(0) if step.input(3).name else range(len(starts))
    cuts = [slice(None)] * first.ndim
    for axis, *cut in zip(axes, starts, ends, rest[0] if rest else [1] * len(starts), strict=False):
        cuts[axis] = slice(*cut)
    return first[tuple(cuts)]
