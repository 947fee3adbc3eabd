"""The help of `check`, which has too many flags for one list."""

from typing import Any

from typer.core import TyperCommand

_GROUPS = {
    "Arguments": "paths",
    "Which sizes must work": "shape dim value assume",
    "Where it will be deployed": "target runtime_version",
    "Running it": "run feed timeout device_id custom_op_library",
    "Whether its numbers are right": "reference expect budget save_inputs atol rtol min_cosine min_snr min_top1",
    "What fails the gate": "select ignore no_weights fail_on baseline write_baseline plugin",
    "Reports": "format output verbose",
}
_REST = "Other options"


class GroupedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        left = {item.name: record for item in self.get_params(ctx) if (record := item.get_help_record(ctx))}
        groups = {title: [left.pop(name) for name in names.split()] for title, names in _GROUPS.items()}
        for title, records in (groups | {_REST: list(left.values())}).items():
            with formatter.section(title):
                formatter.write_dl(records)
