"""Builds a rule's examples, and lints them: for its tests and for its documentation."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx

from onnxlint.config.arguments import PathLike, settings_from
from onnxlint.config.settings import Settings
from onnxlint.diagnostics.findings import Finding
from onnxlint.diagnostics.reports import Report
from onnxlint.engine.bundle_linter import with_bundles
from onnxlint.engine.files import find
from onnxlint.engine.linter import lint_model
from onnxlint.engine.rule import Example, FolderExample, Rule
from onnxlint.graph.text_formats import parse_syntax

_OTHER_DOMAINS = {"ai.onnx.ml": 3, "ai.onnx.preview.training": 1, "com.microsoft": 1}


def build_model(example: Example | str, **arguments: Any) -> onnx.ModelProto:
    """The model that an example describes. Text takes the same arguments as `Example`."""
    if isinstance(example, str):
        example = Example(example, **arguments)
    text = textwrap.dedent(example.text).strip()
    if not text.startswith("<"):
        opsets = {"": example.opset} | {name: v for name, v in _OTHER_DOMAINS.items() if f"{name}." in text}
        imports = ", ".join(f'"{name}": {version}' for name, version in opsets.items())
        text = f"<ir_version: 10, opset_import: [{imports}]>\n{text}"
    model = parse_syntax(text)
    generator = np.random.default_rng(0)
    for name, weight in example.weights.items():
        array = generator.uniform(0.1, 1, weight).astype(np.float32) if isinstance(weight, tuple) else weight
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    if example.edit is not None:
        example.edit(model)
    return model


def lint_example(
    rule: type[Rule],
    example: Example,
    plugins: Sequence[PathLike] = (),
    on_finding: Callable[[Finding], object] | None = None,
) -> Report:
    settings = settings_from({**example.lint, "select": [rule.name], "plugins": plugins})
    if isinstance(example, FolderExample):
        return _lint_folder(example, settings)
    return lint_model(build_model(example), settings, on_finding)


def write_folder(folder: Path, files: Mapping[str, str | Example]) -> None:
    for name, item in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = (
            inspect.cleandoc(item).encode()
            if isinstance(item, str)
            else build_model(item).SerializeToString()
        )
        (folder / name).write_bytes(data)


def _lint_folder(example: FolderExample, settings: Settings) -> Report:
    """One report for all files, whose findings name them by their paths in the example."""
    with TemporaryDirectory() as folder:
        write_folder(Path(folder), example.files)
        models, bundles = find([folder])
        reports = with_bundles([lint_model(model, settings) for model in models], bundles, lambda _: settings)
    findings = (
        replace(finding, file=Path(report.path or "").relative_to(folder).as_posix())
        for report in reports
        for finding in report.findings
    )
    return Report(path=None, findings=tuple(findings), skipped=tuple(s for r in reports for s in r.skipped))
