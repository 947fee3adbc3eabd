"""Tells a report of any format from every other file, by how it begins and ends."""

import codecs
import os
import re
from pathlib import Path

_PEEKED_BYTES = 1 << 14
_STATUS = "(?:passed|failed|incomplete)"
_OPENINGS = (
    rf'\{{\s*"schema_version": ?\d+,\s*"status": ?"{_STATUS}"',
    r'\{\s*"\$schema": ?"[^"]*",\s*"version": ?"[^"]*",\s*"runs": ?\[\s*\{\s*"tool": ?\{\s*"driver": ?\{\s*'
    r'"name": ?"onnxlint"',
    r'<\?xml[^>]*>\s*<testsuites name="onnxlint"',
    rf"<!doctype html>(?s:.*?)<title>onnxlint {_STATUS}: ",
    rf"## onnxlint: {_STATUS}\s",
    # Those of `precision`.
    r'\{\s*"schema_version": ?\d+,\s*"keep_in_float32": ?\[',
    r"<!doctype html>(?s:.*?)<title>onnxlint precision: ",
    r"float16 for [^\n]*\n(?:node +largest|of [\d,]+ tensor)",
)
# Text and GitHub's commands have no header. Both ends must fit, or it may be a log with a report in it.
_FIRST_LINE = (
    rf"(?:error|warning|info|skipped|not run)\[[^\]\s]+\]: |::(?:error|warning|notice) |{_STATUS}: "
    r"|run: |scenario `|[^\n]* with (?:onnxruntime \d|TensorRT)|CUDA is not usable"
)
_LAST_LINE = rf"{_STATUS}: (?:no findings|[\d,]+ (?:error|warning|info))"


def is_report(file: Path) -> bool:
    with file.open("rb") as stream:
        head = stream.read(_PEEKED_BYTES)
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - _PEEKED_BYTES))
        tail = stream.read()
    # Windows PowerShell redirects into UTF-16.
    encoding = "utf-16-le" if head.startswith(codecs.BOM_UTF16_LE) else "utf-8"
    start, end = (part.decode(encoding, "replace").removeprefix("\ufeff") for part in (head, tail))
    if any(re.match(opening, start) for opening in _OPENINGS):
        return True
    return bool(re.match(_FIRST_LINE, start) and re.match(_LAST_LINE, end.rstrip().rpartition("\n")[2]))
