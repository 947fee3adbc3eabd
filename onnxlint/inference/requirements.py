"""What a node needs in order to run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from onnxlint.inference.conditions import Condition, Predicate, any_of, negate
from onnxlint.inference.facts import Choice, Step
from onnxlint.text import format_shape


@dataclass(frozen=True, eq=False)
class Requirement:
    """One that inference could not prove: either violated, or open and left to the contract."""

    kind: str
    """Names the defect, in kebab-case. The rule that words it usually has the same name."""
    step: Step
    condition: Condition
    """False where it is violated."""
    template: str
    """Says what is wrong when it fails, with `{name}` for each operand."""
    operands: Mapping[str, Any]
    """The sizes involved, which carry their origins, and whatever else a rule needs."""
    guard: Condition = True
    """The sizes at which it applies."""
    choices: tuple[Choice, ...] = ()
    """The ways through control flow on which it applies."""
    rests_on_declared: bool = False
    """It involves a shape or type that the file claims and that inference could not check."""
    at_load: bool = False
    """The runtime checks it while loading, so it fails even if the node never runs."""
    advisory: bool = False
    """The model runs without it, only not as meant."""

    @property
    def message(self) -> str:
        return self._filled(self.template)

    @property
    def remedy(self) -> str | None:
        """The help that its shape function gives, which knows this one fault better than a rule for the kind."""
        return self.operands.get("remedy")

    @property
    def may_be_clipped(self) -> bool:
        """Whether it is that of a pool's window, and the kernel runs at some sizes that break it."""
        return not self.advisory and self.operands.get("is_clipped", False) is not False

    @property
    def key(self) -> str:
        """The operands that its message shows, without the words around them."""
        return self._filled(" ".join(re.findall(r"`?\{(?!op\})[^{}]+\}`?", self.template)))

    def _filled(self, template: str) -> str:
        shown = {k: format_shape(v) if type(v) in (tuple, list) else v for k, v in self.operands.items()}
        return template.format(op=self.step.node.op_type, **shown)

    @property
    def guarded(self) -> Condition:
        """What it asks of the sizes, all told."""
        return any_of(negate(self.guard), self.condition)


@dataclass(frozen=True, eq=False)
class Assumption:
    """The generic case that inference followed where a rank or a meaning depends on a size."""

    step: Step
    condition: Predicate
    otherwise: str
    """What happens at the other sizes."""
    changes_rank: bool
    guard: Condition


class GapKind(StrEnum):
    UNKNOWN_OPERATOR = "unknown-operator"
    LIMIT = auto()
    CRASH = auto()


@dataclass(frozen=True)
class Gap:
    """A node whose outputs inference could not work out."""

    step: Step
    kind: GapKind
    reason: str
