"""Folds a fault that repeats throughout a model into one finding."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import TypeVar

from onnxlint.diagnostics.findings import Finding, Repeats
from onnxlint.text import counted, quoted

T = TypeVar("T")

FEW = 3
"""Up to this many faults of one kind may well be independent, and each gets its finding."""


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def standing_for(finding: Finding, others: Sequence[str]) -> Finding:
    """The finding, with a note on the other nodes or tensors that it speaks for."""
    if not others:
        return finding
    note = Repeats(f"the same holds in {counted(len(others), 'more place')}: {quoted(others)}", len(others))
    return finding.noting(note)


def fold_many(findings: Iterable[Finding], few: int = FEW) -> Iterator[Finding]:
    """Findings of one severity and one remedy become one, if there are more than a few."""
    for group in grouped(findings, lambda finding: (finding.severity, finding.help)):
        if len(group) <= few:
            yield from group
        else:
            yield standing_for(
                _holding(group[0], group[1:]), [item.tensor or item.node or "?" for item in group[1:]]
            )


def fold_identical(findings: Iterable[Finding]) -> Iterator[Finding]:
    """One finding for all that say the same, with a note that names the other nodes."""
    for first, *others in grouped(findings, lambda finding: (finding.severity, finding.message)):
        labels = dict.fromkeys(item.place.label for item in (first, *others) if item.place)
        rest = list(labels)[1:]
        note = Repeats(f"the same holds at {counted(len(rest), 'more node')}: {quoted(rest)}", len(rest))
        yield _holding(first, others).noting(note) if rest else first


def _holding(finding: Finding, others: Iterable[Finding]) -> Finding:
    fixable = tuple(takewhile(lambda other: other.fix, others)) if finding.fix else ()
    return replace(finding, folded=(*finding.folded, *fixable)) if fixable else finding
