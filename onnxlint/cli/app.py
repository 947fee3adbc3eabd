"""The list of commands."""

from collections.abc import Callable
from typing import Annotated

import typer

from onnxlint import __version__
from onnxlint.cli import catalog, check, diff, fix, inspection, precision, reduce
from onnxlint.cli.grouped_help import GroupedCommand

app = typer.Typer(
    help="Says whether an ONNX model will run, whether its numbers are right, and whether it will deploy. "
    "`onnxlint PATH` runs `check`.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

_COMMANDS: dict[str, Callable[..., None]] = {
    "check": check.check,
    "shapes": inspection.shapes,
    "contract": inspection.contract,
    "diff": diff.diff,
    "fix": fix.fix,
    "precision": precision.precision,
    "reduce": reduce.reduce,
    "rules": catalog.rules,
    "explain": catalog.explain,
}
for _name, _function in _COMMANDS.items():
    app.command(_name, cls=GroupedCommand if _name == "check" else None)(_function)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"onnxlint {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", "-V", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def run(arguments: list[str]) -> None:
    """Ends by raising `SystemExit`."""
    app(_with_default_command(arguments), prog_name="onnxlint")


def _with_default_command(arguments: list[str]) -> list[str]:
    if not arguments or arguments[0] in (*_COMMANDS, "-h", "--help", "-V", "--version"):
        return arguments
    return ["check", *arguments]
