from collections.abc import Iterator
from dataclasses import dataclass, field

from onnxlint.plugin import (
    Context,
    Example,
    Facts,
    Finding,
    Fix,
    Rule,
    Severity,
    Step,
    Trait,
    fold_identical,
    format_shape,
    is_batch,
    is_full_reduction,
    quoted,
    without_ones,
)


@dataclass
class _Region:
    """Flattens, and all that is computed from them element by element."""

    flattens: list[Step] = field(default_factory=list)
    reductions: list[Step] = field(default_factory=list)
    needs_flat: bool = False
    """Something in it relies on the flat shape."""
    needs_rewriting: bool = False
    """It could do without the flat shape, but not by just removing the flattens."""


def _flattened(rest: str, other: str = "N, 1, H, W", opset: int = 18) -> Example:
    text = f"""
        g (float[N, 1, H, W] pred, float[{other}] mask) => (float y) <int64[1] flat = {{-1}}> {{
            a = Reshape(pred, flat)
            b = Reshape(mask, flat)
            {rest}
        }}"""
    return Example(text, at="a", opset=opset)


class RedundantFlatten(Rule):
    """A tensor is flattened only to be reduced to one number.

    A sum, mean or maximum of all elements works on any shape. The flatten adds nodes, folds the dynamic
    batch axis away, and removes the check that would catch two tensors of different layouts.

    Drop the `view(-1)`, `flatten()` or `K.flatten`, and reduce the tensor as it is:
    `(pred * mask).sum()`.

    A flatten is left alone if anything else uses its result, if the reduction keeps an axis, or if it
    lines up tensors whose shapes differ.
    """

    name = "redundant-flatten"
    category = "efficiency"
    severity = Severity.INFO
    per_scenario = False
    failing = (
        _flattened("m = Mul(a, b) y = ReduceSum <keepdims = 0> (m)"),
        _flattened("d = Sub(a, b) e = Abs(d) y = ReduceMean <axes = [0], keepdims = 0> (e)", opset=11),
        _flattened("dot = MatMul(a, b) total = ReduceSum <keepdims = 0> (a) y = Div(dot, total)"),
        Example(
            "g (float[N, 3, 4] x) => (float y) { f = Flatten(x) y = ReduceMax <keepdims = 0> (f) }", at="f"
        ),
        Example(
            "g (float[N, 3] x) => (float[1, 1] y) { f = Flatten <axis = 0> (x) y = ReduceL2 <axes = [1]> (f) }",
            at="f",
            opset=11,
        ),
    )
    passing = (
        _flattened("m = Mul(a, b) y = ReduceSum <keepdims = 0> (m)", other="N, H, W"),
        _flattened("y = MatMul(a, b)"),
        _flattened("s = Softmax(a) y = ReduceMax <keepdims = 0> (s)"),
        Example(
            "g (float[N, 3] x) => (float[1, M] f, float[1, 1] y) { f = Flatten <axis = 0> (x) y = ReduceL2(f) }"
        ),
        Example(
            "g (float[N, 3, 4] x) => (float[N, 1] y) { f = Flatten(x) y = ReduceSum <axes = [1]> (f) }",
            opset=11,
        ),
        Example(
            "g (float[1, 3, 4] x) => (float[1, 1] y) { f = Flatten(x) y = ReduceSum <axes = [1]> (f) }",
            opset=11,
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        seen: set[Facts] = set()
        for step in context.running("Reshape", "Flatten"):
            if step.output() in seen or not _is_flatten(step):
                continue
            region = _explore(context, step.output(), seen)
            shapes = {flatten.input(0).shape for flatten in region.flattens}
            if region.reductions and not region.needs_flat and len(shapes) == 1:
                yield self._finding(step, region)

    def _finding(self, first: Step, region: _Region) -> Finding:
        notes = [
            f"all that is computed from it ends in {quoted(step.node.label for step in region.reductions)}"
        ]
        if others := [step.node.label for step in region.flattens if step is not first]:
            notes.append(f"it is paired with {quoted(others)}, flattened from the same shape")
        outputs = [step.node.outputs[0] for step in region.flattens]
        fix = Fix("bypass-nodes", "remove the flatten", safe=True, arguments={"outputs": outputs})
        return self.finding(
            f"{format_shape(first.input(0).shape)} is flattened only to be reduced to one number",
            first,
            key=f"{format_shape(first.input(0).shape)}",
            notes=notes,
            help="drop the `view(-1)` or `flatten()`; a sum or mean of all elements works on any shape",
            fix=fix if _can_be_bypassed(region) else None,
        )


def _is_flatten(step: Step) -> bool:
    before, after = step.input(0).shape, step.output().shape
    if step.operator not in ("Reshape", "Flatten") or before is None or after is None:
        return False
    # Arithmetic on shapes is the exporter's business.
    is_shape = step.input(0).values is not None
    return len(after) <= 2 and len(without_ones(after)) < len(without_ones(before)) and not is_shape


def _explore(context: Context, start: Facts, seen: set[Facts]) -> _Region:
    region, queue, members = _Region(), [start], {start}
    seen.add(start)
    for facts in queue:
        maker, joined = facts.step, []
        if maker is not None and _is_flatten(maker):
            region.flattens.append(maker)
        elif maker is not None and facts.made_by(Trait.ELEMENTWISE):
            joined += maker.value_inputs
        else:
            region.needs_flat = True
            continue
        region.needs_flat |= context.is_output(facts) or facts.shape != start.shape
        for step in context.consumers(facts):
            joined += _read(region, facts, step)
        for other in joined:
            if other.static_size == 1 or other in members:
                continue
            # Only a tensor that is no flatten's result can be met from two regions.
            region.needs_flat |= other in seen
            if other not in seen:
                seen.add(other)
                members.add(other)
                queue.append(other)
    return region


def _read(region: _Region, facts: Facts, step: Step) -> list[Facts]:
    """Note how a step uses a flat tensor, and return the tensors that it ties to the same shape."""
    if not step.runs or facts not in step.value_inputs:
        region.needs_rewriting |= step.operator not in ("Size", "CastLike")
    elif step.is_a(Trait.ELEMENTWISE):
        region.needs_rewriting |= len(step.outputs) > 1
        return [step.output()]
    elif is_full_reduction(step) and not _keeps_an_axis(step):
        region.reductions.append(step)
    elif step.is_a(Trait.PRODUCT) and step.output().shape == ():
        region.needs_rewriting = True
        return step.value_inputs
    else:
        region.needs_flat = True
    return []


def _listed_axes(step: Step) -> int | None:
    if "axes" in step.attributes:
        return len(step.attributes["axes"])
    return step.input(1).static_size if step.inputs[1:2] not in ([], [None]) else 0


def _keeps_an_axis(step: Step) -> bool:
    """A sum for each sample is no full reduction, even if the batch is fixed at 1."""
    shape = step.input(0).shape or ()
    return _listed_axes(step) not in (0, len(shape)) and any(dim == 1 and is_batch(dim) for dim in shape)


def _can_be_bypassed(region: _Region) -> bool:
    """Whether every reduction gives the same result, in the same shape, without the flattens."""
    steps = [*region.flattens, *region.reductions]
    scope = steps[0].scope
    return (
        not region.needs_rewriting
        # A function's other callers may pass other shapes.
        and all(step.scope is scope and not any(node.domain for node in scope.path) for step in steps)
        and all(step.input(0).is_trusted and not step.input(0).doubts for step in steps)
        and all(
            _listed_axes(step) == 0 and step.attributes.get("keepdims") == 0 for step in region.reductions
        )
    )
