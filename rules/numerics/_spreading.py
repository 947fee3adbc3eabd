"""Carries a mark forward from some tensors to all that they reach, out of subgraphs too."""

from collections.abc import Callable
from typing import Any, TypeVar

from onnxlint.plugin import Context, Facts, Step

from .._flow import operands, runs

T = TypeVar("T")


def spread(
    context: Context,
    marks: dict[Facts, T],
    through: Callable[[Step, Facts, T], T | None],
    weight: Callable[[T], Any],
) -> dict[Facts, T]:
    """The marks of all tensors. `through` gives the mark that a step makes of one input's, if any.

    Where several marks meet, the one of the greatest weight goes on.
    """
    marks = dict(marks)
    results: dict[Any, dict[Any, list[Facts]]] = {}
    for step in context.steps() if marks else ():
        if step.function is not None:
            continue
        if (owner := step.node.graph.owner) is not None:
            results.setdefault(owner, {})[step.scope] = step.scope.results
        ways = [(facts, step.outputs) for facts in operands(step) if facts in marks]
        for returned in results.pop(step.node, {}).values():
            for index, facts in enumerate(returned):
                # What a loop carries can come out anywhere after a few rounds.
                ways.append(
                    (facts, step.outputs[index : index + 1] if step.operator == "If" else step.outputs)
                )
        for facts, outputs in ways if ways and runs(step) else ():
            mark = through(step, facts, marks[facts]) if facts in marks else None
            for output in outputs if mark is not None else ():
                if mark is not None and (output not in marks or weight(mark) > weight(marks[output])):
                    marks[output] = mark
    return marks
