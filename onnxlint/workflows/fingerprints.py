"""Recognises a finding in another export of its model, where nodes and tensors have other numbers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from onnxlint.diagnostics.findings import Finding, Severity
from onnxlint.diagnostics.reports import Report
from onnxlint.text import counted

_QUOTED = re.compile(r"`([^`]*)`")
_UNNAMED_NODE = re.compile(r"^#\d+( -> )?")
_TOKEN = re.compile(r"`[^`]*`|\[[^\]]*\]|-?\w+(?:\.\d+)*|[-+*/%<>=!]+")
# `Conv_12`, `input.3`, `unk__40`, `Conv_1_output_0`, `x:0`. The number in `layer.0.weight` is no counter.
_COUNTER = re.compile(r"(?:(?:_output_|__?|\.|:)\d{1,12}){1,8}$|^\d+$")
# Sizes that an exporter or inference had to name: `s77`, `u0`, `unk__12`, `unknown_3`.
_NUMBERED_SIZE = re.compile(r"\b(?:([su])|([A-Za-z]\w{0,60}?)__?)\d+\b")


class Site(NamedTuple):
    """What stays the same when a model is exported again. An empty part is one that the finding lacks."""

    rule: str
    module: str = ""
    within: str = ""
    """The calls and subgraphs that lead to the node."""
    operator: str = ""
    name: str = ""
    """Of the node, where it says more than the operator does; without a node, of the tensor."""


class Fingerprint(NamedTuple):
    site: Site
    message: str
    key: str | None
    """None for an entry of format 1, which knows only the message."""


Entry = tuple[Fingerprint, Severity]
Known = Counter[Entry]
"""In how many places each kind of finding is accepted."""


def count_findings(report: Report) -> Known:
    known: Known = Counter()
    for finding, mark in _fingerprinted(report):
        known[mark, finding.severity] += 1 + finding.repeats
    return known


def unknown_findings(report: Report, known: Known) -> tuple[Finding, ...]:
    """The findings beyond the known ones. Each known place covers one place of a finding that is no graver."""
    found, left, new = list(_fingerprinted(report)), Counter(known), []
    entries = _Entries(known, {(site, mark.message) for _, mark in found for site in _sites(mark)})
    for finding, mark in found:
        covering = [entry for entry in entries.about(mark) if entry[1].at_least(finding.severity)]
        uncovered = 1 + finding.repeats
        for entry in sorted(covering, key=lambda entry: -entry[1].rank):
            taken = min(left[entry], uncovered)
            left[entry] -= taken
            uncovered -= taken
        if uncovered and (alike := sum(known[entry] for entry in covering)):
            note = f"this was known in {counted(alike, 'place')}, and is in more now; any of them may be the new one"
            new.append(finding.noting(note))
        elif uncovered:
            new.append(finding)
    return tuple(new)


class _Entries:
    """Finds an entry by its key; one of format 1 by its message, or if nothing says that any more, by its values."""

    def __init__(self, known: Known, said: Collection[tuple[Site, str]]) -> None:
        self._index: dict[tuple[object, ...], list[Entry]] = {}
        for entry in known:
            site, message, key = entry[0]
            by = ("key", key) if key is not None else ("message", message) if (site, message) in said else ()
            self._index.setdefault((site, *by), []).append(entry)

    def about(self, mark: Fingerprint) -> Iterator[Entry]:
        for site in _sites(mark):
            yield from self._index.get((site, "key", mark.key), ())
            yield from self._index.get((site, "message", mark.message), ())
        yield from (
            entry for entry in self._index.get((mark.site,), ()) if _is_reworded(entry[0].message, mark)
        )


def _sites(mark: Fingerprint) -> list[Site]:
    """An earlier release may not have known the node, as that of a crash."""
    return [mark.site, Site(mark.site.rule)] if mark.site.operator else [mark.site]


def _is_reworded(old: str, mark: Fingerprint) -> bool:
    """Whether a message shows all of a finding's key, in order, and no size that the finding lacks."""
    wanted, allowed = _tokens(mark.key or "")[::-1], {"-1", "0", "1", *_tokens(mark.message)}
    for token in _tokens(old):
        if wanted[-1:] == [token]:
            wanted.pop()
        elif re.match(r"\[|-?\d", token) and token not in allowed:
            return False
    return not wanted


def _tokens(text: str) -> list[str]:
    """`1,024` is one number and `3x3` two, and a plural counts as its singular."""
    text = re.sub(r"(?<=\d)x(?=\d)", " ", re.sub(r"(?<=\d),(?=\d{3})", "", text))
    return [token.removesuffix("s") for token in _TOKEN.findall(text)]


def _fingerprinted(report: Report) -> Iterator[tuple[Finding, Fingerprint]]:
    inputs = {name for contract in report.contracts.values() for name in contract["inputs"]}
    for finding in sorted(report.findings, key=lambda finding: finding.severity.rank):
        key = finding.message if finding.key is None else finding.key
        texts = (_steady_text(text, inputs) for text in (finding.message, key))
        yield finding, Fingerprint(_site(finding, inputs), *texts)


def _site(finding: Finding, inputs: Collection[str]) -> Site:
    place = finding.place
    if place is None:
        return Site(finding.rule, name=_steady_name(finding.tensor or "", inputs))
    module = (finding.source and finding.source.module) or ""
    name = _steady_name(finding.node or "", ()).rpartition("/")[2]
    is_generated = name.startswith("node_") or name in ("n", "node", place.op_type)
    within = _steady_text(" > ".join(place.path), ())
    return Site(finding.rule, module, within, place.op_type, "" if is_generated else name)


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
