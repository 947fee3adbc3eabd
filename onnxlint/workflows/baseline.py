"""Baselines: the findings that a team has accepted, so that only new ones fail."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onnxlint.diagnostics.findings import Severity
from onnxlint.diagnostics.reports import Report
from onnxlint.engine import files
from onnxlint.engine.rule import UnreadableModel
from onnxlint.errors import UsageError
from onnxlint.surgery.files import is_stream
from onnxlint.text import read_text, unknown_name
from onnxlint.workflows.fingerprints import Fingerprint, Known, Site, count_findings, unknown_findings

_KIND = "onnxlint baseline"
_FORMAT = 2
_ENTRY_KEYS = (*Site._fields, "message", "key", "severity", "count")


@dataclass(frozen=True)
class Baseline:
    folder: Path
    models: Mapping[str, Known]
    """By their paths from the folder."""

    def apply(self, report: Report) -> Report:
        """The report without the findings that are known."""
        if report.path is None or _is_unreadable(report):
            return report
        new = unknown_findings(report, self.models.get(_relative(report.path, self.folder), Counter()))
        return replace(report, findings=new, baselined=report.baselined + len(report.findings) - len(new))


def read_baseline(path: Path) -> Baseline:
    if not path.exists():
        raise UsageError(f"no such baseline: {path}; create it with --write-baseline")
    return Baseline(path.parent.resolve(), _read_models(path))


def write_baseline(path: Path, reports: Iterable[Report]) -> int:
    """Accept the findings of these models, and return their number. Other models keep their entries."""
    models = _earlier_models(path)
    written = 0
    for report in reports:
        if report.path is None:
            raise UsageError("a baseline knows models by their paths, so it cannot hold one in memory")
        if not _is_unreadable(report):
            models[_relative(report.path, path.parent.resolve())] = count_findings(report)
            written += len(report.findings)
    entries = {name: _entries(known) for name, known in sorted(models.items()) if known}
    text = json.dumps({"kind": _KIND, "format": _FORMAT, "models": entries}, indent=2)
    with files.replacing(path) as stream:
        stream.write(f"{text}\n".encode())
    return written


def _is_unreadable(report: Report) -> bool:
    """No check ran on such a model, so accepting that would pass the gate for good."""
    return any(finding.rule == UnreadableModel.name for finding in report.findings)


def _relative(model: str, folder: Path) -> str:
    # The file itself is not resolved: `latest.onnx` stays one model wherever it points.
    path = Path(model).parent.resolve() / Path(model).name
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


def _entries(known: Known) -> list[dict[str, Any]]:
    return [
        {"rule": site.rule, "severity": str(severity), "message": message}
        | ({} if key is None else {"key": key})
        | {name: value for name, value in site._asdict().items() if value}
        | {"count": count}
        for ((site, message, key), severity), count in sorted(known.items(), key=str)
    ]


def _earlier_models(path: Path) -> dict[str, Known]:
    if is_stream(path):
        raise UsageError(f"{path} is not a regular file; a baseline names models by their paths from itself")
    if not path.is_file() or not path.stat().st_size:
        return {}
    try:
        return _read_models(path)
    except UsageError as error:
        raise UsageError(f"{error}. It was not overwritten; remove it or choose another name") from error


def _read_models(path: Path) -> dict[str, Known]:
    document = _read_json(path)
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        raise UsageError(f'{path} is not a baseline: it lacks `"kind": "{_KIND}"`')
    version, models = document.get("format"), document.get("models")
    if not _is_count(version):
        raise UsageError(f"{path}: `format` must be a whole number such as 1, not {json.dumps(version)}")
    if document["format"] > _FORMAT:
        raise UsageError(f"{path} has format {version}, and this release reads {_FORMAT}; upgrade onnxlint")
    if not isinstance(models, dict) or not all(isinstance(entries, list) for entries in models.values()):
        raise UsageError(f"{path}: `models` must map each model's path to a list of findings")
    known: dict[str, Known] = {}
    for model, entries in models.items():
        counts = known.setdefault(Path(os.path.normpath(model.replace("\\", "/"))).as_posix(), Counter())
        for position, entry in enumerate(entries, start=1):
            if problem := _problem(entry):
                raise UsageError(f"{path}, entry {position} of `{model}`: {problem}")
            site = Site(*(entry.get(name) or "" for name in Site._fields))
            mark = Fingerprint(site, entry["message"], entry.get("key"))
            counts[mark, Severity(entry["severity"])] += int(entry["count"])
    return known


def _read_json(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).most_common(1):
            if count > 1:
                raise UsageError(f"{path}: the key `{key}` is there twice, as a merge can leave it")
        return dict(pairs)

    text = read_text(path)
    if not text.strip():
        raise UsageError(f"{path} is empty; fill it with --write-baseline")
    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        reason = "it holds an unresolved merge conflict" if "\n<<<<<<< " in text else f"not JSON: {error.msg}"
        raise UsageError(f"{path}, line {error.lineno}: this is no valid baseline ({reason})") from error
    except RecursionError as error:
        raise UsageError(f"{path} is not a baseline: it is nested too deeply") from error


def _problem(entry: Any) -> str | None:
    if not isinstance(entry, dict):
        return "it must be an object"
    for key in entry:
        if key not in _ENTRY_KEYS:
            return unknown_name("key", key, _ENTRY_KEYS)
    for key in ("rule", "severity", "message", "count"):
        if entry.get(key) is None:
            return f"`{key}` is missing"
    for key, value in entry.items():
        if key != "count" and not isinstance(value, str | None):
            return f"`{key}` must be text, not {json.dumps(value)}"
    if entry["severity"] not in tuple(Severity):
        return unknown_name("severity", entry["severity"], Severity)
    if not _is_count(entry["count"]):
        return f"`count` must be a whole number from 1 on, not {json.dumps(entry['count'])}"
    return None


def _is_count(value: Any) -> bool:
    return (type(value) is int or (type(value) is float and value.is_integer())) and value >= 1
