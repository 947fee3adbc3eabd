"""The base classes of all rules, built-in or not."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from onnxlint.bundles.bundle import Spot
from onnxlint.contract import Fault, Witness
from onnxlint.contract.faults import Certainty
from onnxlint.diagnostics.findings import Finding, Fix, Repeats, Severity
from onnxlint.diagnostics.places import excerpt_of, place_of
from onnxlint.engine.context import Context
from onnxlint.graph import Node, source_of
from onnxlint.inference.facts import Step
from onnxlint.inference.requirements import Requirement

_CEILINGS = {
    Certainty.PROVEN: Severity.ERROR,
    Certainty.LIKELY: Severity.WARNING,
    Certainty.AVOIDABLE: Severity.INFO,
}


class Example:
    """A tiny model in ONNX's text syntax. The `<ir_version: ...>` header may be left out."""

    MODEL = ""
    """The `at` of a finding that is about the whole model."""

    def __init__(
        self,
        text: str,
        *,
        at: str | None = None,
        severity: str | None = None,
        opset: int = 18,
        weights: Mapping[str, Any] | None = None,
        edit: Callable[[Any], object] | None = None,
        lint: Mapping[str, Any] | None = None,
    ) -> None:
        self.text = text
        self.at = at
        """The node or tensor that the finding must name. An unnamed node goes by its first output."""
        self.severity = severity
        """The severity that it must have, if not the rule's own."""
        self.opset = opset
        self.weights = weights or {}
        """Initializers to add: a shape as a tuple for seeded float32 values, or an array."""
        self.edit = edit
        """Changes the parsed `ModelProto`, for what the text syntax cannot say."""
        self.lint = lint or {}
        """Arguments for `onnxlint.lint`."""


class FolderExample(Example):
    """A tiny bundle: for each path its text, or a model. `at` is a path, with its line after a colon."""

    def __init__(self, files: Mapping[str, str | Example], **arguments: Any) -> None:
        texts = {path: item if isinstance(item, str) else item.text for path, item in files.items()}
        listing = (f"# {path}\n{inspect.cleandoc(text)}" for path, text in texts.items())
        super().__init__("\n".join(listing), **arguments)
        self.files = files


class Rule:
    """One kind of defect. The docstring is its documentation, and its first line the summary."""

    name: ClassVar[str]
    """Kebab-case. It names the defect and never changes."""
    category: ClassVar[str]
    severity: ClassVar[Severity]
    """The severity of its findings, unless one says otherwise."""
    enabled: ClassVar[bool] = True
    """False for a rule that runs only when it is selected or given options."""
    default_options: ClassVar[Mapping[str, Any]] = {}
    per_scenario: ClassVar[bool] = True
    """False for a rule that input sizes cannot affect; it then runs once."""
    failing: ClassVar[tuple[Example, ...]] = ()
    passing: ClassVar[tuple[Example, ...]] = ()

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        self.options = {**self.default_options, **(options or {})}

    def check(self, context: Context) -> Iterable[Finding]:
        raise NotImplementedError(f"{type(self).__name__} does not define `check`")

    def fix_chains(self, context: Context) -> Iterable[Iterable[Finding]]:
        """For `onnxlint fix`, where each fix uncovers the next: the findings that `check` would give in turn."""
        return ()

    @classmethod
    def documentation(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "")

    @classmethod
    def summary(cls) -> str:
        return " ".join(cls.documentation().split("\n\n")[0].split())

    def finding(
        self,
        message: str,
        at: Node | Step | Spot | None = None,
        *,
        key: str | None = None,
        tensor: str | None = None,
        notes: Iterable[str | Repeats] = (),
        help: str | None = None,
        severity: Severity | None = None,
        witness: Witness | None = None,
        witness_fails: bool = True,
        cause: Node | None = None,
        fix: Fix | None = None,
    ) -> Finding:
        """A finding of this rule. `cause` is the node upstream where the trouble began."""
        spot, at = (at, None) if isinstance(at, Spot) else (None, at)
        node = at.node if isinstance(at, Step) else at
        callers = at.scope.path[::-1] if isinstance(at, Step) else ()
        sources = (source_of(candidate) for candidate in (node, *callers) if candidate is not None)
        if node is not None and not node.name and tensor is None:
            tensor = next(filter(None, node.outputs), None)
        return Finding(
            rule=self.name,
            severity=Severity(severity or self.severity),
            message=message,
            key=key,
            help=help,
            node=(node.name or None) if node else None,
            tensor=tensor,
            file=spot and spot.file,
            line=spot and spot.line,
            source=next(filter(None, sources), None),
            witness=witness.shapes if witness else None,
            witness_values=witness.values if witness else {},
            witness_fails=witness_fails,
            place=place_of(at) if at is not None else None,
            excerpt=excerpt_of(at, cause) if isinstance(at, Step) else (),
            fix=fix,
        ).noting(*notes)


class Wording(NamedTuple):
    """What a `RequirementRule` has to say about a violated requirement."""

    message: str | None = None
    """By default, the requirement's own."""
    notes: Iterable[str] = ()
    help: str | None = None
    tensor: str | None = None
    cause: Node | None = None
    fix: Fix | None = None
    key: str | None = None
    """By default, the values in the requirement's own message, or else `message`."""


class RequirementRule(Rule):
    """Words the requirements of some kinds that inference found violated. It does no arithmetic itself."""

    severity = Severity.ERROR
    kinds: ClassVar[tuple[str, ...]] = ()
    """By default, the one kind that has the rule's name."""

    @classmethod
    def worded_kinds(cls) -> tuple[str, ...]:
        return cls.kinds or (cls.name,)

    def accepts(self, context: Context, requirement: Requirement) -> bool:
        return requirement.kind in self.worded_kinds()

    def word(self, context: Context, requirement: Requirement) -> Wording:
        return Wording()

    def check(self, context: Context) -> Iterator[Finding]:
        for fault in context.faults:
            if self.accepts(context, fault.requirement):
                yield self.report(context, fault)

    def report(self, context: Context, fault: Fault) -> Finding:
        wording = self.word(context, fault.requirement)
        ceiling = _CEILINGS[fault.certainty]
        finding = self.finding(
            wording.message or fault.requirement.message,
            fault.requirement.step,
            key=wording.key if wording.message or wording.key is not None else fault.requirement.key,
            tensor=wording.tensor,
            notes=(*wording.notes, *fault.notes),
            help=fault.requirement.remedy or wording.help,
            witness=fault.witness,
            cause=wording.cause,
            fix=wording.fix,
        )
        return replace(finding, severity=ceiling) if finding.severity.at_least(ceiling) else finding


class UnreadableModel(Rule):
    """The file is not an ONNX model, or cannot be read.

    Git LFS pointers, HTML error pages, empty or truncated downloads, archives and the files of other
    frameworks are recognised, and the finding names the remedy. It is reported whatever is selected or
    ignored, since no other check could run.
    """

    name = "unreadable-model"
    category = "structure"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterable[Finding]:
        # A context exists only for a model that was read; the linter reports the others.
        return ()
