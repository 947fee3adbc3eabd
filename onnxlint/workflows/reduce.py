"""Cuts a model down to a small one that still shows a finding. The linter judges every step."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from onnxlint.config.settings import Settings
from onnxlint.contract import Analysis
from onnxlint.diagnostics.findings import Finding, finding_text, size_flags
from onnxlint.engine.absent_names import MISSING_AXIS_RULE
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.linter import lint_fully
from onnxlint.errors import OnnxlintError, UsageError
from onnxlint.graph import Model, load
from onnxlint.graph.loader import load_named
from onnxlint.graph.storage import ProblemKind
from onnxlint.inference import Scenario
from onnxlint.surgery import stripping
from onnxlint.surgery.draft import Draft
from onnxlint.surgery.saving import Output, unreadable_external
from onnxlint.surgery.stripping import Weight
from onnxlint.text import counted, format_bytes, printable, quoted, unknown_name
from onnxlint.workflows.shrinking import Judge, fewest_nodes

_MOST_HALVINGS = 64
_SMALLEST_CROPPED_BYTES = 1 << 14
_MOST_CROPS = 4
_LARGEST_INLINE_BYTES = 1 << 30


@dataclass(frozen=True)
class Reduction:
    finding: Finding
    """As the reduced model shows it."""
    files: tuple[Path, ...]
    nodes: tuple[int, int]
    """Before and after."""
    size: int
    contents: tuple[str, ...]
    """What it holds of the original, for whoever is about to publish it."""
    flags: tuple[str, ...]
    """The flags with which `check` shows the finding."""

    def __str__(self) -> str:
        path = str(self.files[0])
        lines = [
            f"wrote {' and '.join(map(str, self.files))}: {self.nodes[1]:,} of "
            f"{counted(self.nodes[0], 'node')}, {format_bytes(self.size)}",
            *(f"  {line}" for line in self.contents),
            f"  to see the finding: {shlex.join(['onnxlint', 'check', path, *self.flags])}",
        ]
        return finding_text(self.finding, path) + "\n\n" + "\n".join(map(printable, lines))


def reduce_model(
    path: str, destination: Path, settings: Settings, *, rule: str | None = None, node: str | None = None
) -> Reduction:
    """Write a small model that shows the gravest finding of a rule, at a node, or of all."""
    model = load_named(path)
    output = Output(destination, model)
    catalog = load_catalog(settings.plugins)
    settings = replace(settings, run=None)
    if rule is not None and catalog.rule(rule).name not in (item.name for item in catalog.selected(settings)):
        names = tuple(item.name for item in catalog.selected(settings))
        settings = replace(settings, select=(*names, rule), ignore=())
    report = lint_fully(model, settings)
    settings = settings.fitted(model)
    finding = _choose(report.findings, rule, node)
    if finding.rule == MISSING_AXIS_RULE:
        raise UsageError(f"there is nothing to cut out, as the inputs alone show it: {finding.message}")
    sizes = settings.effective_scenarios()[finding.scenarios[0] if finding.scenarios else _first(settings)]
    settings = replace(settings, sizes=sizes, scenarios={})
    judge = Judge(finding, report, settings)
    draft = fewest_nodes(Analysis(model, catalog.registry(settings), sizes), judge)
    draft, stand_ins = _without_weights(draft, judge)
    draft = _cropped(draft, judge)
    for strip in (stripping.strip_functions, stripping.strip_opsets, stripping.strip_annotations):
        draft = _attempt(draft, strip, judge) or draft
    bare = _attempt(draft, stripping.strip_metadata, judge)
    draft = bare or draft
    stored = sum(tensor.nbytes for _, tensor, _ in draft.view().tensors() if not tensor.problem)
    with output.staged(draft, inline=stored < _LARGEST_INLINE_BYTES) as staged:
        reduced = load(staged)
        shown = judge.same_finding(reduced)
        if shown is None:
            raise OnnxlintError(
                "nothing was written: the finding is about the original file, and no copy shows it"
            )
        flags = _flags(reduced, judge, settings, is_opt_in=not catalog.rule(finding.rule).enabled)
        files = output.publish(staged)
    return Reduction(
        shown,
        tuple(files),
        (len(model.nodes), len(reduced.nodes)),
        sum(file.stat().st_size for file in files),
        tuple(_contents(draft, stand_ins, has_metadata=bare is None)),
        flags,
    )


def _first(settings: Settings) -> str:
    return next(iter(settings.effective_scenarios()))


def _choose(findings: Sequence[Finding], rule: str | None, node: str | None) -> Finding:
    if not findings:
        raise UsageError("the model has no finding to show")
    of_rule = [finding for finding in findings if rule in (None, finding.rule)]
    if not of_rule:
        rules = quoted(dict.fromkeys(finding.rule for finding in findings), limit=12)
        raise UsageError(f"the model has no finding of `{rule}`, only of {rules}")
    for finding in of_rule:
        if node is None or node in (finding.node, finding.tensor, finding.place and finding.place.label):
            return finding
    names = dict.fromkeys(filter(None, (finding.node or finding.tensor for finding in of_rule)))
    raise UsageError(f"no finding is at that node: {unknown_name('node', node or '', names)}")


def _attempt(draft: Draft, change: Callable[[Draft], bool], judge: Judge) -> Draft | None:
    """A changed copy, if it still shows the finding."""
    changed = draft.copy()
    return changed if change(changed) and judge.accepts(changed) else None


def _without_weights(draft: Draft, judge: Judge) -> tuple[Draft, dict[str, list[str]]]:
    """Stand-ins for all the weights whose values the finding does not need, and the names by kind."""
    stand_ins: dict[str, list[str]] = {"inputs": [], "blanks": []}
    for kind, replace_them in (("inputs", stripping.turn_into_inputs), ("blanks", stripping.blank_out)):
        pending: list[Sequence[Weight]] = [stripping.weights_of(draft)]
        halvings = 0
        # Halving finds the few that matter among many.
        while pending and halvings < _MOST_HALVINGS:
            weights = pending.pop()
            if weights and (lighter := _attempt(draft, partial(replace_them, weights=weights), judge)):
                draft = lighter
                stand_ins[kind] += [weight.name for weight in weights]
            elif len(weights) > 1:
                halvings += 1
                pending += [weights[len(weights) // 2 :], weights[: len(weights) // 2]]
    return draft, stand_ins


def _cropped(draft: Draft, judge: Judge) -> Draft:
    """Of the weights whose values the finding needs, as small a corner as will do."""
    large = [
        item.tensor for item in stripping.weights_of(draft) if item.tensor.nbytes > _SMALLEST_CROPPED_BYTES
    ]
    for size in sorted({size for tensor in large for size in tensor.shape}, reverse=True)[:_MOST_CROPS]:
        # Odd sizes, which are unlikely to be those of other axes.
        candidates = ((1 << power) + 1 for power in range(1, size.bit_length() - 1))
        attempts = (_attempt(draft, partial(stripping.crop, size=size, smaller=n), judge) for n in candidates)
        draft = next(filter(None, attempts), draft)
    return draft


def _contents(draft: Draft, stand_ins: dict[str, list[str]], *, has_metadata: bool) -> Iterator[str]:
    yield "it holds the names, shapes and attributes of these nodes and tensors, and the exporter's name"
    unreadable = unreadable_external(draft)
    short = [tensor for tensor in unreadable if tensor.problem and tensor.problem.kind == ProblemKind.SHORT]
    lost = {tensor.location or "" for tensor in unreadable if tensor not in short}
    view = draft.view()
    real = {
        name: tensor
        for name, tensor, _ in view.tensors()
        if name not in stand_ins["blanks"] and not (tensor.problem and tensor.location is not None)
    }
    learned = [name for name, tensor in real.items() if stripping.is_weight(tensor)]
    if learned:
        size = format_bytes(sum(real[name].nbytes for name in learned))
        yield f"it holds real values of {counted(len(learned), 'weight')} ({size}): {quoted(learned)}"
    if small := len(real) - len(learned):
        yield f"it holds the real values of {counted(small, 'small constant')}"
    lists = (value for node in view.nodes for value in node.attributes.values() if isinstance(value, tuple))
    # Trees and linear models from scikit-learn keep their parameters there.
    if count := sum(len(value) for value in lists if value and isinstance(value[0], float | str)):
        yield f"it holds {counted(count, 'real value')} in lists among the attributes"
    elif not real:
        yield "it holds none of the original's weights"
    if names := stand_ins["inputs"]:
        yield f"{counted(len(names), 'weight')} became {'an input' if len(names) == 1 else 'inputs'}: {quoted(names)}"
    if names := stand_ins["blanks"]:
        yield f"{counted(len(names), 'weight')} kept nothing but shape and non-finite values: {quoted(names)}"
    if short:
        yield f"an empty data file stands for `{short[0].location}`, which is cut short"
    if lost:
        yield f"it names {quoted(sorted(lost))} as the original does; nothing was read from there"
    if has_metadata:
        yield "it holds the original's metadata and doc strings, which the finding needs"
    else:
        yield "metadata and doc strings, with the paths of source files, were removed"


def _flags(reduced: Model, judge: Judge, settings: Settings, *, is_opt_in: bool) -> tuple[str, ...]:
    flags = ["--select", judge.finding.rule] if is_opt_in else []
    flags += ["--verbose"] if judge.finding.severity == "info" else []
    for flag, value in (("--target", settings.target), ("--runtime-version", settings.runtime_version)):
        flags += [flag, value] if value else []
    flags += [word for plugin in settings.plugins for word in ("--plugin", plugin)]
    sizes = settings.fitted(reduced).sizes
    if sizes != Scenario() and judge.same_finding(reduced, replace(settings, sizes=Scenario())) is None:
        flags += size_flags(sizes.shapes, sizes.dims, sizes.values)
        flags += [word for text in sizes.assume for word in ("--assume", text)]
    return tuple(flags)
