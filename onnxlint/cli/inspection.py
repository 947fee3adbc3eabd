"""`onnxlint shapes` and `onnxlint contract`."""

from dataclasses import replace
from enum import StrEnum
from typing import Annotated, Any

import typer

from onnxlint.cli import flags
from onnxlint.cli.common import Request, emit_json, emit_text, size_flags, tell
from onnxlint.cli.flags import TextOrJson


class ContractFormat(StrEnum):
    text = "text"
    json = "json"
    trtexec = "trtexec"
    triton = "triton"


def shapes(
    model: flags.ModelArgument,
    shape: flags.ShapeFlag = None,
    dim: flags.DimFlag = None,
    value: flags.ValueFlag = None,
    assume: flags.AssumeFlag = None,
    format: flags.TextOrJsonFlag = TextOrJson.text,
    plugin: flags.PluginFlag = None,
    config: flags.ConfigFlag = None,
    isolated: flags.IsolatedFlag = False,
) -> None:
    """Show the type and shape of every tensor."""
    flags = size_flags(shape, dim, value, assume)
    settings = Request(config, isolated, plugins=plugin, **flags).settings(model)
    from onnxlint.api import Shapes, analyse
    from onnxlint.graph import load
    from onnxlint.inference.requirements import GapKind

    loaded = load(model)
    # A configuration may name axes that this model lacks; to judge that is for `check`.
    analysis = analyse(loaded, settings if any(flags.values()) else settings.fitted(loaded))
    result = Shapes(analysis)
    _show(result, format)
    inference = analysis.inference
    notes = [
        f"`{item.step.node.label}` fails: {item.message}"
        for item in inference.violations
        if not item.advisory
    ]
    notes += dict.fromkeys(f"`{gap.step.operator}` is not inferred: {gap.reason}" for gap in inference.gaps)
    for note in notes[:10]:
        tell(f"note: {note}")
    raise typer.Exit(2 if any(gap.kind != GapKind.UNKNOWN_OPERATOR for gap in inference.gaps) else 0)


def contract(
    model: flags.ModelArgument,
    shape: flags.ShapeFlag = None,
    dim: flags.DimFlag = None,
    value: flags.ValueFlag = None,
    assume: flags.AssumeFlag = None,
    format: Annotated[ContractFormat, typer.Option(help="The output format.")] = ContractFormat.text,
    plugin: flags.PluginFlag = None,
    config: flags.ConfigFlag = None,
    isolated: flags.IsolatedFlag = False,
) -> None:
    """Show which input sizes work, and which node sets each limit."""
    flags = size_flags(shape, dim, value, assume)
    settings = Request(config, isolated, plugins=plugin, **flags).settings(model)
    from onnxlint.api import InputContract, analyse
    from onnxlint.inference import Scenario

    # The contract is the model's own; only flags narrow it, not the sizes that a configuration gates on.
    settings = replace(settings, sizes=Scenario(**flags))
    if format == ContractFormat.trtexec:
        from onnxlint.formats.trtexec_format import trtexec_flags

        emit_text(trtexec_flags(analyse(model, replace(settings, target="tensorrt")), tell))
    elif format == ContractFormat.triton:
        from onnxlint.formats import triton_format

        emit_text(triton_format.render(analyse(model, replace(settings, target=None))))
    else:
        _show(InputContract(analyse(model, settings)), TextOrJson(format))


def _show(result: Any, format: TextOrJson) -> None:
    if format == "json":
        emit_json(result.to_dict())
    else:
        emit_text(str(result))
