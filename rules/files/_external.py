"""The tensors whose external data cannot be read, by file."""

from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.plugin import Context, ProblemKind, counted, format_bytes, grouped, quoted

from .._stored_tensors import Stored, is_read, stored_tensors


class BadFile(NamedTuple):
    first: Stored
    """A tensor that it should hold; one that the model uses, if there is any."""
    reason: str
    is_needed: bool
    notes: list[str]


def bad_files(context: Context, kind: ProblemKind) -> Iterator[BadFile]:
    """The files with one kind of `Tensor.problem`."""
    affected = [
        (stored, problem.reason)
        for stored in context.shared(stored_tensors)
        if stored.tensor.location is not None and (problem := stored.tensor.problem) and problem.kind == kind
    ]
    for group in grouped(affected, lambda entry: entry[0].tensor.location):
        needed = [entry for entry in group if is_read(context, entry[0])]
        first, reason = (needed or group)[0]
        size = format_bytes(sum(stored.tensor.nbytes for stored, _ in group))
        names = quoted(stored.name for stored, _ in group)
        notes = [f"this affects {counted(len(group), 'tensor')} ({size}): {names}"]
        yield BadFile(
            first, reason, bool(needed), notes if needed else [*notes, "the model uses none of them"]
        )
