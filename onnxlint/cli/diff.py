"""`onnxlint diff`."""

from __future__ import annotations

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from onnxlint.cli import common, flags
from onnxlint.cli.common import Request, emit, emit_json, emit_text, size_flags
from onnxlint.errors import UsageError

if TYPE_CHECKING:
    from onnxlint.inference import Scenario
    from onnxlint.workflows.diff import Diff
    from onnxlint.workflows.folder_diff import FolderDiff


class Format(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The model, or folder, that callers use today.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The one that is to replace it.")],
    shape: flags.ShapeFlag = None,
    dim: flags.DimFlag = None,
    value: flags.ValueFlag = None,
    assume: flags.AssumeFlag = None,
    run: Annotated[
        str | None, Option(metavar="PROVIDER", help="Also compare outputs: on cpu, cuda, webgpu or auto.")
    ] = None,
    feed: Annotated[
        list[Path] | None,
        Option(metavar="FILE.npz", help="Real inputs; repeat for several. It implies --run cpu."),
    ] = None,
    atol: Annotated[float | None, Option(min=0, metavar="X", help="Absolute tolerance for outputs.")] = None,
    rtol: Annotated[float | None, Option(min=0, metavar="X", help="Relative tolerance for outputs.")] = None,
    min_cosine: flags.MinCosineFlag = None,
    min_snr: flags.MinSnrFlag = None,
    min_top1: flags.MinTop1Flag = None,
    format: Annotated[Format, Option(help="The output format.")] = Format.text,
    plugin: flags.PluginFlag = None,
    config: flags.ConfigFlag = None,
    isolated: flags.IsolatedFlag = False,
) -> None:
    """Compare two releases of a model or a folder. Exits 1 on what breaks callers, 2 if a check could not run."""
    if run == "tensorrt":
        raise UsageError("diff compares outputs, and --run tensorrt executes no engine; run on cpu or cuda")
    run = run or ("cpu" if feed else None)
    limits = {"atol": atol, "rtol": rtol, "min_cosine": min_cosine, "min_snr": min_snr, "min_top1": min_top1}
    for name, limit in limits.items():
        if run is None and limit is not None:
            raise UsageError(f"--{name.replace('_', '-')} has no effect without --run or --feed")
    flags = size_flags(shape, dim, value, assume)
    feeds = [common.arrays(file) for file in feed] if feed else None
    request = Request(config, isolated, plugins=plugin, run=run, feed=feeds, **limits, **flags)
    from onnxlint.inference import Scenario

    # Only flags narrow what is compared: callers may use sizes that a configuration does not gate on.
    result = _compared(old, new, request, Scenario(**flags))
    if format == Format.json:
        emit_json(result.to_dict())
    elif format == Format.markdown:
        from onnxlint.formats.diff_markdown import render

        emit(render(result))
    else:
        emit_text(str(result))
    raise typer.Exit(int(result.breaking) if result.complete else 2)


def _compared(old: str, new: str, request: Request, sizes: Scenario) -> Diff | FolderDiff:
    from onnxlint.workflows.diff import diff_models
    from onnxlint.workflows.folder_diff import diff_folders

    if not (os.path.isdir(old) or os.path.isdir(new)):
        return diff_models(old, new, request.settings(new), sizes)
    for path in (old, new):
        if not os.path.lexists(path):
            raise UsageError(f"no such file or folder: {path}")
        if not os.path.isdir(path):
            raise UsageError(f"give two models or two folders: {path} is no folder")
    return diff_folders(
        old,
        new,
        lambda path: None if request.configuration(path).excludes(path) else request.settings(path),
        sizes,
    )
