"""Words what the target lists as unsupported."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    Rule,
    Severity,
    Unsupported,
    UnsupportedKind,
    fold_identical,
    fold_many,
)


def example(text: str, *, lint: dict[str, Any] | None = None, **arguments: Any) -> Example:
    return Example(text, lint={"target": "tensorrt", **(lint or {})}, **arguments)


def unless_built(context: Context, finding: Finding) -> Finding:
    """What the user's own TensorRT does counts for more than what its sources say."""
    build = context.execution and context.execution.build
    if not build or not build.is_built or build.failures or finding.severity != Severity.ERROR:
        return finding
    return replace(finding, severity=Severity.WARNING).noting(
        f"the installed {build.edition} builds it all the same"
    )


class _TensorrtRule(Rule):
    category = "tensorrt"
    severity = Severity.ERROR
    per_scenario = False
    kind: ClassVar[UnsupportedKind]
    folds_by_remedy: ClassVar[bool] = False
    """For findings that each name another tensor."""

    def check(self, context: Context) -> Iterator[Finding]:
        findings = fold_identical(map(self._worded, context.deployment.unsupported(self.kind, context)))
        return (
            unless_built(context, item)
            for item in (fold_many(findings) if self.folds_by_remedy else findings)
        )

    def _worded(self, item: Unsupported) -> Finding:
        return self.finding(
            item.message,
            item.step,
            key=item.key,
            tensor=item.tensor,
            notes=filter(None, (item.note, item.doubt)),
            help=item.remedy,
            severity=Severity.WARNING if item.doubt else None,
        )
