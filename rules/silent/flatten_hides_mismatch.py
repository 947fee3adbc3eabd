from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from onnxlint.plugin import (
    Context,
    Dim,
    Example,
    Facts,
    Finding,
    Rule,
    Severity,
    Shape,
    Step,
    Trait,
    axis_sources,
    fold_identical,
    format_shape,
    product,
    without_ones,
)

_MOVING = (Trait.RESHAPES, "Transpose")
_KEEPING = (Trait.ELEMENTWISE, "Softmax", "LogSoftmax")


class _Merged(NamedTuple):
    """An axis that a flatten made out of several."""

    flatten: Step
    sizes: Shape


_Axes = dict[int, _Merged]
"""The merged axes of a tensor, counted from its end as broadcasting does."""


def _dice(left: str, right: str, pairing: str = "m = Mul(a, b) y = ReduceSum <keepdims = 0> (m)") -> str:
    return f"""
        g (float[{left}] pred, float[{right}] mask) => (float y) <int64[1] flat = {{-1}}> {{
            a = Reshape(pred, flat)
            b = Reshape(mask, flat)
            {pairing}
        }}"""


class FlattenHidesMismatch(Rule):
    """Tensors of different layouts are flattened, then paired element by element.

    Flattening leaves only the number of elements to check. A channels-first prediction then meets a
    channels-last mask, or time-major logits meet batch-major labels, and each element is paired with
    the wrong partner. Nothing fails, and a loss computed this way even goes down.

    Bring both tensors into one layout first (`mask.permute(0, 3, 1, 2)`, `tf.transpose`). Without the
    flatten, the framework would have refused the pair.

    Layouts that differ only in axes of size 1, or in which neighbouring axes were merged already, keep
    their elements in the same order and are left alone. So is a pair with a learned or computed table.
    """

    name = "flatten-hides-mismatch"
    category = "silent"
    severity = Severity.WARNING
    failing = (
        Example(_dice("N, 2, 16, 16", "N, 16, 16, 2"), at="m"),
        Example(_dice("N, 2, H, W", "N, H2, W2, 2"), at="m"),
        Example(_dice("N, 4, 8, 8", "N, 1, 16, 16"), at="m"),
        Example(_dice("T, N", "N, T", "y = MatMul(a, b)"), at="y", opset=11),
        Example(_dice("3, 5", "5, 3", 's = Sigmoid(a) y = Einsum <equation = "i,i->"> (s, b)'), at="y"),
        Example(
            """
            g (float[N, 2, 4, 4] pred, float[N, 4, 4, 2] mask) => (float[N, N] y) {
                a = Flatten(pred)
                b = Flatten(mask)
                y = Gemm <transB = 1> (a, b)
            }""",
            at="y",
        ),
        Example(
            """
            g (float[T, N, 9] logits, int64[N, T] labels) => (float y)
            <int64[2] rows = {-1, 9}, int64[1] flat = {-1}> {
                a = Reshape(logits, rows)
                b = Reshape(labels, flat)
                y = SoftmaxCrossEntropyLoss(a, b)
            }""",
            at="y",
        ),
    )
    passing = (
        Example(_dice("N, 2, 16, 16", "N, 2, 16, 16")),
        Example(_dice("N, 1, H, W", "N, H, W, 1")),
        Example(_dice("N, 4, 4", "N, 16")),
        Example(_dice("N, 2, H, W", "M, 2, H2, W2")),
        Example(
            """
            g (float[4, 6] x) => (float[24] y) <int64[1] flat = {-1}> {
                a = Reshape(x, flat)
                b = Reshape(table, flat)
                y = Add(a, b)
            }""",
            weights={"table": (6, 4)},
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        merged = context.solve({}, derive=partial(_merged_axes, context), only=(*_MOVING, *_KEEPING))
        if not merged:
            return
        reported: set[Step] = set()
        for step in context.steps(Trait.BROADCASTS, Trait.LOSS, Trait.PRODUCT):
            for left, right in _pairs(step, merged):
                if {left.flatten, right.flatten} - reported and _disagree(left, right) and step.runs:
                    reported |= {left.flatten, right.flatten}
                    yield self._finding(step, left, right)

    def _finding(self, step: Step, left: _Merged, right: _Merged) -> Finding:
        shapes = [format_shape(item.flatten.input(0).shape) for item in (left, right)]
        notes = [
            f"`{item.flatten.node.label}` flattens `{item.flatten.node.inputs[0]}` {shape} "
            f"to {format_shape(item.flatten.output().shape)}"
            for item, shape in zip((left, right), shapes, strict=True)
        ]
        return self.finding(
            f"{step.node.op_type} pairs the elements of {shapes[0]} with those of {shapes[1]}, "
            "which lie in another order",
            step,
            key=" ".join(shapes),
            notes=notes,
            help="bring both tensors into the same layout (`permute`, `transpose`) before flattening them",
            cause=left.flatten.node,
        )


def _merged_axes(context: Context, step: Step, merged: Mapping[Facts, _Axes]) -> _Axes | None:
    if step.is_a(*_MOVING):
        axes = _after_move(step, merged.get(step.input(0), {}))
        return axes if axes and context.depends_on_data(step.input(0)) else None
    if merged.keys().isdisjoint(step.inputs):
        return None
    inherited = (merged[facts] for facts in step.value_inputs[::-1] if facts in merged)
    return {axis: item for axes in inherited for axis, item in axes.items()} or None


def _after_move(step: Step, earlier: _Axes) -> _Axes:
    before, after = step.input(0).shape, step.output().shape
    if before is None or after is None:
        return {}
    if not earlier and (
        step.operator == "Transpose" or len(without_ones(after)) >= len(without_ones(before))
    ):
        return {}
    axes = {}
    for axis, sources in enumerate(axis_sources(step) or (), start=-len(after)):
        parts = [earlier.get(source - len(before)) or _Merged(step, (before[source],)) for source in sources]
        sizes = tuple(size for part in parts for size in part.sizes)
        if len(sizes) > 1:
            axes[axis] = _Merged(max(parts, key=lambda part: len(part.sizes)).flatten, sizes)
    return axes


def _pairs(step: Step, merged: dict[Facts, _Axes]) -> Iterator[tuple[_Merged, _Merged]]:
    """The merged axes of different inputs that the step walks side by side."""
    first: dict[object, _Merged] = {}
    for index, facts in enumerate(step.inputs):
        for axis, item in merged.get(facts, {}).items() if facts is not None else ():
            role = _role(step, index, axis)
            if role is not None and first.setdefault(role, item) is not item:
                yield first[role], item


def _role(step: Step, index: int, axis: int) -> object:
    """Equal for the axes of a step's inputs that it pairs."""
    rank = len(step.input(index).shape or ())
    if step.is_a(Trait.BROADCASTS):
        return axis
    if step.is_a(Trait.LOSS):
        return "samples" if index < 2 and axis == -rank else None
    if step.operator == "Einsum":
        terms = str(step.attributes.get("equation", "")).replace(" ", "").split("->")[0].split(",")
        letters = terms[index].split("...")[-1] if index < len(terms) else ""
        return letters[axis] if -axis <= len(letters) else None
    if step.is_a(Trait.PRODUCT) and index < 2:
        is_transposed = bool(step.attributes.get("transB" if index else "transA"))
        inner = -1 if rank == 1 or is_transposed == bool(index) else -2
        return "inner" if axis == inner else axis if axis < -2 else None
    return None


def _disagree(left: _Merged, right: _Merged) -> bool:
    if left.sizes == right.sizes:
        return False
    # The second view is for dynamic axes, which two inputs often name differently.
    for view in (str, _fixed_size):
        first, second = [view(size) for size in left.sizes], [view(size) for size in right.sizes]
        if first != second and sorted(first) == sorted(second):
            return True
    # Heads and groups are split and merged again in many ways, all of them meant.
    flattens = left.flatten, right.flatten
    if any(step.input(0).made_by("Reshape") or len(step.output().shape or ()) > 2 for step in flattens):
        return False
    cuts, other_cuts = _cuts(left.sizes), _cuts(right.sizes)
    return product(left.sizes) == product(right.sizes) and not (cuts <= other_cuts or other_cuts <= cuts)


def _fixed_size(size: Dim) -> str:
    return str(size) if isinstance(size, int) else "?"


def _cuts(sizes: Shape) -> set[Dim]:
    """The lengths of the runs that a layout divides its elements into."""
    return {product(sizes[start:]) for start in range(1, len(sizes))}
