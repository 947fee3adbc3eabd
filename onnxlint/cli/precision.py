"""`onnxlint precision`."""

import sys
import time
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from onnxlint.cli import common, flags
from onnxlint.cli.common import Request, size_flags, tell
from onnxlint.errors import UsageError

_QUIET_SECONDS = 3


class PrecisionFormat(StrEnum):
    text = "text"
    json = "json"
    html = "html"


def precision(
    model: flags.ModelArgument,
    feed: Annotated[Path | None, Option(metavar="FILE.npz", help="Real inputs; others are made up.")] = None,
    shape: flags.ShapeFlag = None,
    dim: flags.DimFlag = None,
    value: flags.ValueFlag = None,
    assume: flags.AssumeFlag = None,
    format: Annotated[
        list[PrecisionFormat] | None, Option(help="The report's format; repeat for several.")
    ] = None,
    output: Annotated[
        list[Path] | None, Option("--output", "-o", metavar="FILE", help="One for each format.")
    ] = None,
    timeout: Annotated[float | None, Option(min=0, metavar="SECONDS", help="For each load and run.")] = None,
    custom_op_library: Annotated[list[str] | None, Option(metavar="FILE", help="Load this library.")] = None,
    plugin: flags.PluginFlag = None,
    config: flags.ConfigFlag = None,
    isolated: flags.IsolatedFlag = False,
) -> None:
    """Say what would break in float16. It runs a float32 model, and lists the nodes to keep in float32."""
    flags = size_flags(shape, dim, value, assume)
    request = Request(
        config,
        isolated,
        plugins=plugin,
        run="cpu",
        feed=common.arrays(feed),
        timeout=timeout,
        custom_op_libraries=custom_op_library,
        **flags,
    )
    from dataclasses import replace

    from onnxlint.api import analyse
    from onnxlint.cli.destinations import destinations
    from onnxlint.formats import precision_formats
    from onnxlint.inference import Scenario
    from onnxlint.workflows.precision import assess_precision

    targets = destinations(format or (), output or (), [model, *filter(None, (feed, config))])
    for target in targets:
        if target.format not in tuple(PrecisionFormat):
            raise UsageError(f"`precision` writes text, json or html, not {target.format}")
    # As for `contract`, only flags choose the sizes.
    settings = replace(request.settings(model), sizes=Scenario(**flags), scenarios={})
    assert settings.run is not None
    result = assess_precision(model, analyse(model, settings), settings.run, _progress())
    for target in targets:
        target.write(precision_formats.RENDERERS[target.format](result))
    if all(target.file is not None for target in targets):
        tell(f"onnxlint: {precision_formats.advice(result)}")
    raise typer.Exit(0)


def _progress() -> Callable[[str], None]:
    """Quick work says nothing. A terminal is told at once."""
    start = time.monotonic()

    def show(step: str) -> None:
        seconds = time.monotonic() - start
        if seconds > _QUIET_SECONDS or sys.stderr.isatty():
            tell(f"{seconds:4.0f} s  {step}")

    return show
