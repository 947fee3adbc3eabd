"""`onnxlint fix`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from onnxlint.cli import common, flags
from onnxlint.cli.common import Request, emit_text, size_flags
from onnxlint.config import notation
from onnxlint.diagnostics.findings import Severity

Names = list[str] | None


def fix(
    model: flags.ModelArgument,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="Where to write the fixed model.")],
    unsafe: Annotated[
        bool, Option("--unsafe", help="Also make fixes that change interface or results.")
    ] = False,
    feed: Annotated[
        Path | None, Option(metavar="FILE.npz", help="Real inputs; also mend what a run on them shows.")
    ] = None,
    shape: flags.ShapeFlag = None,
    dim: flags.DimFlag = None,
    value: flags.ValueFlag = None,
    assume: flags.AssumeFlag = None,
    select: Annotated[Names, Option(metavar="RULES", help="Fix only these rules or categories.")] = None,
    ignore: Annotated[Names, Option(metavar="RULES", help="Leave out these rules or categories.")] = None,
    plugin: flags.PluginFlag = None,
    config: flags.ConfigFlag = None,
    isolated: flags.IsolatedFlag = False,
) -> None:
    """Write a mended copy of a model. Exits 0 if that passes, 1 if findings remain, 2 if none was written."""
    request = Request(
        config,
        isolated,
        **size_flags(shape, dim, value, assume),
        select=notation.parse_names(select) if select else None,
        ignore=notation.parse_names(ignore or ()),
        plugins=plugin,
        run=feed and "cpu",
        feed=common.arrays(feed),
    )
    from onnxlint.workflows.fix import fix_model

    result = fix_model(model, output, request.settings(model), unsafe=unsafe)
    emit_text(str(result))
    least = request.configuration(model).fail_on or Severity.ERROR
    remains = any(finding.severity.at_least(least) for finding in result.report.findings)
    raise typer.Exit(int(remains or result.observed.overflow_remains))
