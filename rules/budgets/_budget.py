"""What the budget rules have in common: they are off, and mean nothing, until they have options."""

from collections.abc import Mapping
from typing import Any

from onnxlint.plugin import Rule, Severity, UsageError, listed


class Budget(Rule):
    category = "budgets"
    severity = Severity.ERROR
    enabled = False
    per_scenario = False

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(options)
        if all(value is None or value in ((), [], {}) for value in self.options.values()):
            names = listed([f"`{name}`" for name in self.default_options]).replace(" and ", " or ")
            raise UsageError(f"rule `{self.name}` has nothing to check against; set its option {names}")

    def malformed(self, option: str, expected: str) -> UsageError:
        return UsageError(
            f"option `{option}` of rule `{self.name}` must be {expected}, not {self.options[option]!r}"
        )

    def names(self, option: str) -> list[str]:
        value = self.options[option]
        if not all(isinstance(item, str) and item.strip() for item in value):
            raise self.malformed(option, "a list of names")
        return list(dict.fromkeys(value))
