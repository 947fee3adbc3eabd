"""Words what keeps the cache of one call from being fed to the next."""

from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.plugin import Finding, Rule, Spot, format_shape, grouped, standing_for
from onnxlint.plugin import hugging_face as hf

from ._folder import severity_of

# Both give a cache of 7, which is no usual number of heads, so that two axes do not fit by chance.
PROMPT = hf.Lengths(new=7)
STEP = hf.Lengths(new=1, past=6)


class Break(NamedTuple):
    past: str
    message: str
    key: str
    is_proven: bool


def breaks(giver: hf.Fitting, lengths: hf.Lengths, taker: hf.Fitting, pasts: list[str]) -> Iterator[Break]:
    """Where some inputs of `taker` do not take what a call of `giver` returns for them."""
    call = giver.call(lengths)
    of_giver = "" if giver is taker else f" of `{giver.part.name}`"
    for past in pasts:
        present = giver.signature.present_for(past)
        if present is None:
            yield Break(past, f"no output{of_giver} gives the cache `{past}`", "missing", True)
            continue
        taken, shown, given = taker.input(past), giver.output(present), giver.output(present, call)
        if giver is not taker and given.shape and shown.shape and len(given.shape) == len(shown.shape) > 1:
            # The batch and the length were our choice, and a caller may choose those that the other one fixes.
            chosen = (0, len(given.shape) - 2)
            shape = tuple(
                shown.shape[axis] if axis in chosen else size for axis, size in enumerate(given.shape)
            )
            given = given._replace(shape=shape)
        misfit = taker.misfit(past, given, by_signature=True)
        if misfit is None:
            continue
        # A caller may cut a cache of fixed length itself, or write the new rows into it.
        is_length = misfit.axes == (len(taken.shape or ()) - 2,) and taker.signature.length_axis(past) is None
        is_proven = misfit.kind == hf.MisfitKind.TYPE or (given.is_certain and not is_length)
        if not taker.misfit(past, shown, by_signature=True):
            shown = given
        is_type = misfit.kind == hf.MisfitKind.TYPE
        left, right = (given.dtype, taken.dtype) if is_type else (shown, taken)
        message = f"`{present}`{of_giver} is {left}, and cannot be fed back as `{past}`, which is {right}"
        key = f"{left} {right}" if is_type else f"{_fixed_sizes(shown)} {_fixed_sizes(taken)}"
        yield Break(past, message, key, is_proven)


def _fixed_sizes(tensor: hf.Tensor) -> str:
    return format_shape(size if isinstance(size, int) else None for size in tensor.shape or ())


def folded(rule: Rule, model: hf.Fitting, found: list[Break], help: str) -> Iterator[Finding]:
    """One finding for all the layers that break in one way."""
    for first, *others in grouped(found, lambda item: item.key):
        finding = rule.finding(
            first.message,
            Spot(model.part.path),
            key=first.key,
            tensor=first.past,
            help=help,
            severity=severity_of(first.is_proven),
        )
        yield standing_for(finding, [item.past for item in others])
