"""What TensorRT needs of the shapes that leave a branch or go round a loop."""

from collections.abc import Iterator

from onnxlint.inference.conditions import equal
from onnxlint.inference.dims import Dim, depends_on_inputs_only
from onnxlint.inference.facts import Facts, Step
from onnxlint.targets.tensorrt.parsing import Parsing, is_stored, is_unsettled
from onnxlint.targets.unsupported import Unsupported
from onnxlint.text import format_shape

_ENDLESS = 2**31 - 1
_UNCOUNTED_LENGTH = 1024


def unsupported_control_flow(parsing: Parsing) -> Iterator[Unsupported]:
    for step in parsing.imported("If"):
        if not is_stored(step.input(0)):
            yield from _branches(parsing, step)
    for step in parsing.imported("Loop"):
        if step.runs:
            yield from _carried(parsing, step)
            yield from _scanned(parsing, step)


def _branches(parsing: Parsing, step: Step) -> Iterator[Unsupported]:
    then, otherwise = (parsing.scopes_of(step, name) for name in ("then_branch", "else_branch"))
    if not (then and otherwise):
        return
    condition = step.input(0)
    is_fixed = isinstance((condition.values or (None,))[0], int) and not parsing.is_fed(condition)
    for name, first, second in zip(step.node.outputs, then[-1].results, otherwise[-1].results, strict=False):
        if first.shape is None or second.shape is None:
            continue
        shapes = f"{format_shape(first.shape)} in one branch and {format_shape(second.shape)} in the other"
        if len(first.shape) != len(second.shape):
            message = f"`{name}` is {shapes}, but TensorRT needs one rank"
            remedy = (
                "give both one rank; if this is `squeeze(dim)` of a dynamic axis, index that axis instead"
            )
            doubt = "a parser that folds the condition takes only one branch" if is_fixed else None
            yield Unsupported(step, message, f"`{name}` rank", remedy, doubt or _doubt(step, first, second))
        elif any(map(_are_other_numbers, first.shape, second.shape)) and step.runs:
            doubt = "some releases need the same shape from both"
            yield Unsupported(
                step, f"`{name}` is {shapes}", f"`{name}` shape", "pad both to one shape", doubt
            )


def _doubt(step: Step, *results: Facts) -> str | None:
    if not all(facts.is_trusted for facts in results):
        return "this rests on shapes that could not be checked"
    return None if step.runs else "its result is unused, so the builder may drop it"


def _are_other_numbers(first: Dim, second: Dim) -> bool:
    return isinstance(first, int) and isinstance(second, int) and first != second


def _carried(parsing: Parsing, step: Step) -> Iterator[Unsupported]:
    remedy = "carry a tensor of the final size and write into it, or return the pieces as a scan output"
    for scope in parsing.scopes_of(step, "body")[:1]:
        for index, (state, result) in enumerate(zip(scope.parameters[2:], scope.results[1:], strict=False)):
            initial = step.input(2 + index)
            changes = _changes(initial, state, result)
            if not changes:
                continue
            name = scope.graph.inputs[2 + index].name
            message = f"`{name}` changes its shape from one iteration to the next, which TensorRT cannot do"
            is_sure = any(parsing.inference.bounds.holds(equal(change, 0)) is False for change in changes)
            doubt = _doubt(step, initial, result) if is_sure else "at some sizes the shape may stay the same"
            note = f"it starts as {format_shape(initial.shape)}"
            yield Unsupported(step, message, f"`{name}` carried", remedy, doubt, note=note)


def _changes(initial: Facts, state: Facts, result: Facts) -> list[Dim]:
    """What the first iteration adds to the rank, or else to each size, where that is known and not plainly 0."""
    if initial.shape is None or result.shape is None:
        return []
    if len(initial.shape) != len(result.shape):
        return [len(result.shape) - len(initial.shape)]
    changes = []
    for first, before, after in zip(initial.shape, state.shape or (), result.shape, strict=False):
        # `before` stands for the size in any iteration. A result may add to it, double it, or ignore it.
        for change in (after - before, after - 2 * before + first, after - first):
            if depends_on_inputs_only(change) and after != before:
                changes += [change] if change != 0 else []
                break
    return changes


def _scanned(parsing: Parsing, step: Step) -> Iterator[Unsupported]:
    live = step.node.graph.live
    limit = step.input(0)
    count = (limit.values or (None,))[0]
    is_uncounted = not any(step.inputs[:1]) or (
        is_stored(limit) and isinstance(count, int) and count >= _ENDLESS
    )
    remedy = "run a fixed number of iterations, and return how many of them count"
    for result in step.outputs[max(len(step.inputs) - 2, 0) :]:
        length = (result.shape or (0,))[0]
        if result.name not in live:
            continue
        if is_uncounted:
            doubt = f"with no trip count, TensorRT refuses it, and older releases make it {_UNCOUNTED_LENGTH:,} long"
        elif is_unsettled(length) and not depends_on_inputs_only(length) and length != count:
            doubt = "TensorRT makes it as long as the trip count, also where the loop ends early"
        else:
            continue
        message = f"the length of scan output `{result.name}` is known only when the loop ends"
        yield Unsupported(step, message, f"`{result.name}` scanned", remedy, doubt)
