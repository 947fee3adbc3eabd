"""What the rules over a Hugging Face folder share: its models, and one finding for all that have a fault."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from onnxlint.plugin import BundleContext, BundleRule, Finding, Repeats, Severity, grouped, quoted
from onnxlint.plugin import hugging_face as hf

FolderContext = BundleContext[hf.Folder]


class Found(NamedTuple):
    model: hf.Fitting
    finding: Finding


class FolderRule(BundleRule[hf.Folder]):
    kind = hf.Folder
    category = "pipeline"
    severity = Severity.ERROR


R = TypeVar("R", bound=FolderRule)


def once_for_each_fault(
    check: Callable[[R, FolderContext], Iterable[Found]],
) -> Callable[[R, FolderContext], Iterator[Finding]]:
    """One finding stands for all precisions of a part, and for all models that a line of a file fails."""

    def folded(rule: R, context: FolderContext) -> Iterator[Finding]:
        for group in grouped(check(rule, context), _fault_of):
            first, *others = sorted(group, key=lambda item: item.finding.severity.rank)
            names = [*dict.fromkeys(item.model.part.name for item in others if item.model is not first.model)]
            note = Repeats(f"the same holds for {quoted(names)}", len(names))
            yield first.finding.noting(note) if names else first.finding

    return folded


def _fault_of(item: Found) -> tuple[object, ...]:
    finding = item.finding
    place = item.model.part.stem if finding.file == item.model.part.path else (finding.file, finding.line)
    return place, finding.tensor, finding.key


def models_of(context: FolderContext) -> Sequence[hf.Fitting]:
    """Those that can be read, the plainest precision first."""
    return context.shared(_models)


def partner(context: FolderContext, model: hf.Fitting, *kinds: hf.PartKind) -> hf.Fitting | None:
    """The model of the first of these kinds that is used together with this one."""
    parts = (context.bundle.partner(model.part, kind) for kind in kinds)
    return next((other for part in parts for other in models_of(context) if other.part == part), None)


def is_one_of_many(context: FolderContext, model: hf.Fitting, name: str) -> bool:
    """Whether the folder's files may describe another model that takes this input."""
    others = (other for other in models_of(context) if other.part.stem != model.part.stem)
    return model.part.kind == hf.PartKind.OTHER and any(name in other.signature.inputs for other in others)


def severity_of(is_proven: bool) -> Severity:
    return Severity.ERROR if is_proven else Severity.WARNING


def explanation(model: hf.Fitting, name: str, refusal: hf.Refusal) -> str:
    """A note on why an input does not take some sizes."""
    if refusal.requirement is None:
        return f"`{model.part.name}` takes `{name}` as {model.input(name)}"
    return (
        f"in `{model.part.name}`, at `{refusal.requirement.step.node.label}`: {refusal.requirement.message}"
    )


def _models(context: FolderContext) -> list[hf.Fitting]:
    read = ((part, context.model(part.path)) for part in context.bundle.parts)
    return [
        hf.Fitting(part, model.inference, model.contract, model.infer_at) for part, model in read if model
    ]
