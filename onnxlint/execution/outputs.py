"""Looks at the outputs of one run by themselves: their shapes, and whether they are finite."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import Any, Literal

import numpy as np

from onnxlint.execution.comparison.differences import tensors_in
from onnxlint.execution.comparison.tracing import count_non_finite, source_of_non_finite
from onnxlint.execution.failures import gist, witness_of
from onnxlint.execution.inputs.awkward import Awkward, awkward_inputs
from onnxlint.execution.inputs.generated_inputs import GeneratedInputs
from onnxlint.execution.inputs.generation import inputs_for
from onnxlint.execution.observations import NonFinite, WrongShape
from onnxlint.execution.process import RuntimeFailure
from onnxlint.execution.session import Run, Session
from onnxlint.graph import Graph

Expected = tuple[int | str | None, ...]

_MOST_TRIED_SINGLY = 8


def wrong_shapes(graph: Graph, run: Run) -> Iterator[WrongShape]:
    named = _sizes_by_name(graph, run)
    for info in graph.outputs:
        value = run.outputs.get(info.name)
        # A merged decoder returns empty placeholders for what its branch does not compute.
        if not isinstance(value, np.ndarray) or (
            run.trial.analysis.inference.steps_of("If") and not value.size
        ):
            continue
        facts = run.trial.inference.main.facts.get(info.name)
        inferred = None
        if facts is not None and facts.shape is not None and not facts.doubts:
            inferred = tuple(int(dim) if isinstance(dim, int) else None for dim in facts.shape)
        claims: dict[Literal["declared", "inferred"], Any] = {"declared": info.shape, "inferred": inferred}
        for source, expected in claims.items():
            if expected is not None and not _fits(value.shape, expected, named):
                yield WrongShape(
                    provider=run.provider,
                    node=graph.producers.get(info.name),
                    inputs=witness_of(run.trial),
                    output=info.name,
                    actual=value.shape,
                    expected=expected,
                    source=source,
                    foreseen=inferred == value.shape,
                    made_up=source == "declared" and GeneratedInputs(run.trial).may_size(info.name),
                )
                break


def _sizes_by_name(graph: Graph, run: Run) -> dict[str, set[int]]:
    sizes: dict[str, set[int]] = {}
    for info in graph.inputs:
        for dim, size in zip(info.shape or (), run.trial.shapes.get(info.name, ()), strict=False):
            if isinstance(dim, str):
                sizes.setdefault(dim, set()).add(size)
    return sizes


def _fits(actual: Sequence[int], expected: Expected, named: Mapping[str, set[int]]) -> bool:
    return len(actual) == len(expected) and all(
        size == dim if isinstance(dim, int) else dim is None or _may_bear(size, dim, named)
        for size, dim in zip(actual, expected, strict=True)
    )


def _may_bear(size: int, name: str, named: Mapping[str, set[int]]) -> bool:
    """Declaring `total` for `past + seq` binds the inputs, and these sizes may not have honoured that."""
    if size in named.get(name, {size}):
        return True
    others = [value for other, values in named.items() if other != name for value in values]
    return size in others or any(size == sum(pair) for pair in combinations(others, 2))


def non_finite_outputs(run: Run) -> dict[str, str]:
    """For each output that has some, NaN or else Inf; those with NaN come first."""
    counts = {name: count_non_finite(value) for name, value in run.outputs.items()}
    found = {name: next(iter(kinds)) for name, kinds in counts.items() if kinds}
    return dict(sorted(found.items(), key=lambda item: item[1] != "NaN"))


def traced_non_finite(session: Session, run: Run, output: str) -> NonFinite:
    item = _traced(session, run, output)
    return replace(item, avoided=item.made_up and _is_finite_on_plain_values(session, run, output))


def _traced(session: Session, run: Run, output: str) -> NonFinite:
    value = run.outputs[output]
    kind, count = next(iter(count_non_finite(value).items()))
    source = source_of_non_finite(session, output, run, kind)
    cause = source.overflow or source.node or session.model.graph.producers.get(output)
    return NonFinite(
        provider=run.provider,
        node=source.node,
        inputs=witness_of(run.trial),
        output=output,
        value=kind,
        count=count,
        size=sum(tensor.size for tensor in tensors_in(value)),
        overflow=source.overflow,
        stored_in=source.stored_in,
        values=run.inputs,
        made_up=source.stored_in is None and cause is not None and GeneratedInputs(run.trial).reach(cause),
    )


def _is_finite_on_plain_values(session: Session, run: Run, output: str) -> bool:
    try:
        plain = session.run(run.trial, run.provider, inputs_for(run.trial, plain=True))
    except RuntimeFailure:
        return False
    return not count_non_finite(plain.outputs[output])


def nan_on_awkward_inputs(session: Session, run: Run, skip: Callable[[str], object]) -> Iterator[NonFinite]:
    """`run` gave no NaN. Each node that first produces some is reported once."""
    seen = set()
    for awkward in awkward_inputs(run.trial, run.inputs):
        try:
            found = _with_nan(session, run, awkward)
            if found is not None and len(awkward.changed) > 1:
                singles = islice(awkward.singly(), _MOST_TRIED_SINGLY)
                found = next(filter(None, (_with_nan(session, run, single) for single in singles)), found)
        except RuntimeFailure as failure:
            skip(f"the model does not run when {awkward}: {gist(failure.text)}")
            continue
        if found is not None:
            awkward, varied, output = found
            item = replace(_traced(session, varied, output), awkward=str(awkward))
            if item.node not in seen:
                seen.add(item.node)
                yield item


def _with_nan(session: Session, run: Run, awkward: Awkward) -> tuple[Awkward, Run, str] | None:
    varied = session.run(run.trial, run.provider, {**run.inputs, **awkward.changed})
    output = next((name for name, kind in non_finite_outputs(varied).items() if kind == "NaN"), None)
    return None if output is None else (awkward, varied, output)
