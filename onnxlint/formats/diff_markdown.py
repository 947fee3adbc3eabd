"""The result of `onnxlint diff`, as a comment on a pull request."""

from collections.abc import Iterator, Sequence

from onnxlint.diagnostics.findings import Severity, Skipped
from onnxlint.formats.markdown_format import (
    code,
    collapsed,
    detail_items,
    document,
    finding_items,
    prose,
    skipped_item,
)
from onnxlint.text import counted
from onnxlint.workflows.changes import Change
from onnxlint.workflows.diff import Diff
from onnxlint.workflows.folder_diff import Entry, FolderDiff, Presence

# GitHub refuses a comment of more than 65,536 characters.
MOST_BYTES = 64_000


def render(result: Diff | FolderDiff) -> str:
    status = "incomplete" if not result.complete else "failed" if result.breaking else "passed"
    if isinstance(result, Diff):
        old, new, body = result.old.path, result.new.path, _model(result.changes, result.skipped, result)
    else:
        old, new, body = result.old, result.new, _folder(result.entries)
    blocks = (f"{code(old)} to {code(new)}: {prose(result.verdict)}.", *body)
    apology = "The rest does not fit in a comment; the text and JSON formats have all."
    return document([f"## onnxlint diff: {status}"], blocks, MOST_BYTES, apology)


def _folder(entries: Sequence[Entry]) -> Iterator[str]:
    notable = [entry for entry in entries if entry.breaking or not entry.complete]
    for entry in notable:
        yield f"### {code(entry.path)}"
        yield from _model(entry.changes, entry.skipped, entry.diff)
    others = [entry for entry in entries if entry.complete and not entry.breaking]
    if others:
        yield "### Nothing breaks in these"
    for entry in others:
        if entry.presence == Presence.ADDED:
            yield f"{code(entry.path)} is new, and was not checked."
        else:
            # Markdown is not read inside a `summary`, so the name stands before it.
            yield f"{code(entry.path)}\n\n" + collapsed(
                _tally(entry), "\n\n".join(_model(entry.changes, entry.skipped, entry.diff))
            )


def _tally(entry: Entry) -> str:
    counts = {
        "harmless change": len(entry.changes),
        "new finding": len(entry.diff.new_findings) if entry.diff else 0,
        "skipped check": len(entry.skipped),
    }
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count) or "details"


def _model(changes: Sequence[Change], skipped: Sequence[Skipped], diff: Diff | None) -> Iterator[str]:
    yield from (skipped_item(item) for item in skipped if item.blocking)
    yield from map(_change, changes)
    if diff is not None:
        if findings := [finding for finding in diff.new_findings if finding.severity != Severity.INFO]:
            yield "**New findings**"
            yield from finding_items(findings, verbose=False)
        yield "**Summary**"
        yield "\n".join(f"- {prose(line)}" for line in diff.summary_lines())
    yield from (skipped_item(item) for item in skipped if not item.blocking)


def _change(change: Change) -> str:
    headline = f"- **{change.label}** {code(change.kind)}: {prose(change.message)}"
    return "\n".join([headline, *detail_items(change.details(), change.witness_flags)])
