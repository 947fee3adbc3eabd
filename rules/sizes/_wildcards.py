"""Finds the Reshapes whose -1 stands where the batch was and takes up another dynamic axis."""

from typing import NamedTuple

from onnxlint.plugin import Context, Dim, Node, Step, depends_on_inputs_only, is_batch, origin_of, symbols_of


class Absorption(NamedTuple):
    step: Step
    batch: Dim
    size: Dim
    """What the batch axis has become."""
    output: str
    """A model output that carries it."""


def absorptions(context: Context) -> dict[Node, Absorption]:
    found: dict[Node, Absorption] = {}
    inputs = context.inference.inputs
    for info, facts in zip(context.model.graph.outputs, context.inference.main.results, strict=True):
        size = facts.shape[0] if facts.shape else 0
        origin = origin_of(size)
        node = (
            origin.trail()[0].node if origin and symbols_of(size) and depends_on_inputs_only(size) else None
        )
        step = context.step_of(node) if node is not None and node.op_type == "Reshape" else None
        if step is None or node is None:
            continue
        source, result, target = step.input(0).shape, step.output().shape, step.input(1).values
        if not source or not result or not target or len(target) < 2 or target[0] != -1 or result[0] != size:
            continue
        batch = source[0]
        if not is_batch(batch) or symbols_of(size) <= symbols_of(batch):
            continue
        declared = info.shape[0] if info.shape else None
        promises_batch = (inputs.size_named(declared) if isinstance(declared, str) else declared) == batch
        # Merging whole axes, as in [batch * seq, hidden], is ordinary unless the output promises otherwise.
        merges_whole_axes = any(result[1:] == source[start:] for start in range(len(source)))
        is_fractional = "//" in str(size) and not merges_whole_axes
        if promises_batch or is_fractional:
            found.setdefault(node, Absorption(step, batch, size, info.name))
    return found
