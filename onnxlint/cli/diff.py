"""`onnxlint diff`."""

from typing import Annotated

import typer
from typer import Option

from onnxlint.cli import common
from onnxlint.cli.common import Provider, Request, TextOrJson, emit_json, emit_text, size_flags
from onnxlint.errors import UsageError


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The model that callers use today.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The model that is to replace it.")],
    shape: common.ShapeFlag = None,
    dim: common.DimFlag = None,
    value: common.ValueFlag = None,
    assume: common.AssumeFlag = None,
    run: Annotated[Provider | None, Option(help="Also compare the outputs on the same inputs.")] = None,
    atol: Annotated[float | None, Option(min=0, metavar="X", help="Absolute tolerance for outputs.")] = None,
    rtol: Annotated[float | None, Option(min=0, metavar="X", help="Relative tolerance for outputs.")] = None,
    format: common.TextOrJsonFlag = TextOrJson.text,
    plugin: common.PluginFlag = None,
    config: common.ConfigFlag = None,
    isolated: common.IsolatedFlag = False,
) -> None:
    """Compare two releases of a model. Exits 1 on what breaks callers, and 2 if a check could not run."""
    if run is None and (atol, rtol) != (None, None):
        raise UsageError(f"--{'rtol' if atol is None else 'atol'} has no effect without --run")
    flags = size_flags(shape, dim, value, assume)
    request = Request(config, isolated, plugins=plugin, run=run and run.value, atol=atol, rtol=rtol, **flags)
    from onnxlint.inference import Scenario
    from onnxlint.workflows.diff import diff_models

    # Only flags narrow what is compared: callers may use sizes that a configuration does not gate on.
    result = diff_models(old, new, request.settings(new), Scenario(**flags))
    if format == "json":
        emit_json(result.to_dict())
    else:
        emit_text(str(result))
    raise typer.Exit(int(result.breaking) if result.complete else 2)
