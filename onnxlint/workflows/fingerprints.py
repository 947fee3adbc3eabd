"""Recognises a finding in another export of its model, where nodes and tensors have other numbers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from onnxlint.findings import Finding, Repeats, Severity
from onnxlint.results import Report
from onnxlint.text import counted

_QUOTED = re.compile(r"`([^`]*)`")
_UNNAMED_NODE = re.compile(r"^#\d+( -> )?")
# `Conv_12`, `input.3`, `unk__40`, `Conv_1_output_0`, `x:0`. The number in `layer.0.weight` is no counter.
_COUNTER = re.compile(r"(?:(?:_output_|__?|\.|:)\d{1,12}){1,8}$|^\d+$")
# Sizes that an exporter or inference had to name: `s77`, `u0`, `unk__12`, `unknown_3`.
_NUMBERED_SIZE = re.compile(r"\b(?:([su])|([A-Za-z]\w{0,60}?)__?)\d+\b")


class Fingerprint(NamedTuple):
    """What stays the same when a model is exported again. An empty part is one that the finding lacks."""

    rule: str
    message: str
    module: str = ""
    within: str = ""
    """The calls and subgraphs that lead to the node."""
    operator: str = ""
    name: str = ""
    """Of the node, where it says more than the operator does; without a node, of the tensor."""


Known = Counter[tuple[Fingerprint, Severity]]
"""In how many places each kind of finding is accepted."""


def count_findings(report: Report) -> Known:
    known: Known = Counter()
    for finding, mark in _fingerprinted(report):
        known[mark, finding.severity] += _places(finding)
    return known


def unknown_findings(report: Report, known: Known) -> tuple[Finding, ...]:
    """The findings beyond the known ones. Each known place covers one place of a finding that is no graver."""
    left, new = Counter(known), []
    for finding, mark in _fingerprinted(report):
        covering = [
            (mark, severity) for severity in reversed(Severity) if severity.at_least(finding.severity)
        ]
        uncovered = _places(finding)
        for entry in covering:
            taken = min(left[entry], uncovered)
            left[entry] -= taken
            uncovered -= taken
        if uncovered and (alike := sum(known[entry] for entry in covering)):
            note = f"this was known in {counted(alike, 'place')}, and is in more now; any of them may be the new one"
            new.append(replace(finding, notes=(*finding.notes, note)))
        elif uncovered:
            new.append(finding)
    return tuple(new)


def _places(finding: Finding) -> int:
    """Rules fold repeats into one finding, where a new one must not hide."""
    return 1 + sum(note.places for note in finding.notes if isinstance(note, Repeats))


def _fingerprinted(report: Report) -> Iterator[tuple[Finding, Fingerprint]]:
    inputs = {name for contract in report.contracts.values() for name in contract["inputs"]}
    for finding in sorted(report.findings, key=lambda finding: finding.severity.rank):
        yield finding, _fingerprint(finding, inputs)


def _fingerprint(finding: Finding, inputs: Collection[str]) -> Fingerprint:
    message, place = _steady_text(finding.message, inputs), finding.place
    if place is None:
        return Fingerprint(finding.rule, message, name=_steady_name(finding.tensor or "", inputs))
    module = (finding.source and finding.source.module) or ""
    name = _steady_name(finding.node or "", ()).rpartition("/")[2]
    is_generated = name.startswith("node_") or name in ("n", "node", place.op_type)
    within = _steady_text(" > ".join(place.path), ())
    return Fingerprint(finding.rule, message, module, within, place.op_type, "" if is_generated else name)


def _steady_text(text: str, inputs: Collection[str]) -> str:
    parts = _QUOTED.split(text)
    parts[::2] = (_NUMBERED_SIZE.sub(r"\1\2", part) for part in parts[::2])
    parts[1::2] = (f"`{_steady_name(name, inputs)}`" for name in parts[1::2])
    return "".join(parts)


def _steady_name(name: str, inputs: Collection[str]) -> str:
    # Callers know the inputs by name, so their numbers mean something.
    if name in inputs:
        return name
    if re.fullmatch(r"[nsu]\d+", name):
        return name[0]
    return _COUNTER.sub("", _UNNAMED_NODE.sub("", name))
