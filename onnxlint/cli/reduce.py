"""`onnxlint reduce`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from onnxlint.cli import flags
from onnxlint.cli.common import Request, emit_text, size_flags
from onnxlint.cli.flags import Target


def reduce(
    model: flags.ModelArgument,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="Where to write the small model.")],
    rule: Annotated[str | None, Option("--rule", metavar="RULE", help="Show a finding of this rule.")] = None,
    node: Annotated[str | None, Option(metavar="NAME", help="Show a finding at this node or tensor.")] = None,
    shape: flags.ShapeFlag = None,
    dim: flags.DimFlag = None,
    value: flags.ValueFlag = None,
    assume: flags.AssumeFlag = None,
    target: Annotated[Target | None, Option(help="What must be able to load the model.")] = None,
    plugin: flags.PluginFlag = None,
    config: flags.ConfigFlag = None,
    isolated: flags.IsolatedFlag = False,
) -> None:
    """Cut out a small model that still shows a finding. By default, that is the gravest."""
    flags = size_flags(shape, dim, value, assume)
    settings = Request(config, isolated, plugins=plugin, target=target and target.value, **flags).settings(
        model
    )
    from onnxlint.workflows.reduce import reduce_model

    emit_text(str(reduce_model(model, output, settings, rule=rule, node=node)))
