"""Follows a Loop one iteration at a time, which shows what a state that covers them all is too vague for."""

from collections.abc import Sequence
from typing import NamedTuple

from onnxlint.graph import Graph
from onnxlint.inference.call import Call
from onnxlint.inference.conditions import Condition, all_of, any_of, at_least, equal, negate, nonzero
from onnxlint.inference.dims import Dim, Expr, SymbolKind, depends_on_inputs_only, product
from onnxlint.inference.facts import FAILED, Facts
from onnxlint.inference.ledger import Mark
from onnxlint.inference.ops.branches import choice_of
from onnxlint.inference.requirements import Requirement

_ALWAYS_FOLLOWED = 2


class Unrolled(NamedTuple):
    finals: list[Facts]
    scans: list[Facts]
    """What the first iteration gave for each scan output."""
    trips: int


def unroll(
    op: Call, body: Graph, fed: Sequence[Facts], entered: Condition, limit: Dim | None, general: Mark
) -> Unrolled | None:
    """Adds what single iterations need to what the pass since `general` stated. None unless it reaches the end."""
    ledger, (counter, running, *state) = op.ledger, fed
    vague = {item for item in ledger.requirements_since(general) if not is_on_inputs(item)}
    stated: set[tuple[object, ...]] = {
        (item.step.node, item.kind) for item in ledger.requirements_since(general) if item not in vague
    }
    cost = len(ledger.steps) - general.steps
    goes_on, is_sure, trips, first = entered, entered is True, 0, list[Facts]()
    while goes_on is not False:
        if trips >= _ALWAYS_FOLLOWED and not (is_sure and ledger.may_unroll(cost)):
            return None
        is_sure = goes_on is True
        by_data = choice_of(op, goes_on, True)
        mark = ledger.mark()
        inputs = [counter.copy(values=(trips,), ranges=None), running.copy(values=(1,)), *state]
        again, *results = op.run(body, inputs, when=goes_on, choice=by_data)
        found, assumed = ledger.requirements_since(mark), ledger.assumptions[mark.assumptions :]
        ledger.roll_back(mark)
        # The data may end the loop before a later iteration, so that one proves nothing.
        if not (trips and by_data):
            ledger.requirements += [item for item in found if _is_new(item, stated)]
            ledger.assumptions += assumed if is_sure else []
        if any(FAILED in facts.doubts for facts in results):
            return Unrolled(results[: len(state)], results[len(state) :], trips + 1) if is_sure else None
        first = first or results[len(state) :]
        for index, pair in enumerate(zip(first, results[len(state) :], strict=True)):
            _require_same_size(op, body.outputs[1 + len(state) + index].name, *pair, trips, goes_on)
        # A body may return bare what it takes as an optional.
        state = [
            after if after.kind == before.kind else Facts(kind=None)
            for before, after in zip(state, results, strict=False)
        ]
        trips += 1
        flag = (
            again.values[0] if again.values and isinstance(again.values[0], int | Expr) else op.data_size(1)
        )
        goes_on = op.bounds.simplify(
            all_of(goes_on, nonzero(flag), limit is None or at_least(limit, trips + 1))
        )
    if not is_sure or any(facts.kind is None for facts in state):
        return None
    ledger.requirements[general.requirements :] = [
        item for item in ledger.requirements_since(general) if item not in vague or item.advisory
    ]
    return Unrolled([facts.copy(stored=None) for facts in state], first, trips)


def is_on_inputs(requirement: Requirement) -> bool:
    condition = requirement.guarded
    return isinstance(condition, bool) or all(symbol.kind == SymbolKind.INPUT for symbol in condition.symbols)


def _is_new(requirement: Requirement, stated: set[tuple[object, ...]]) -> bool:
    key = requirement.step.node, requirement.kind
    if requirement.advisory or key in stated or (*key, requirement.guarded) in stated:
        return False
    stated.add((*key, requirement.guarded))
    return True


def _require_same_size(
    op: Call, name: str, first: Facts, later: Facts, iteration: int, when: Condition
) -> None:
    """The runtime stacks the bytes of all iterations, so it minds only how many elements each gave."""
    if (
        first.shape is None
        or later.shape is None
        or not all(map(depends_on_inputs_only, first.shape + later.shape))
    ):
        return
    fits = equal(product(first.shape), product(later.shape))
    template = (
        "the scan output `{name}` of {op} is {first} in iteration 0 and {later} in iteration {iteration}"
    )
    by_data = choice_of(op, when, True) is not None
    op.require(
        fits if by_data else any_of(negate(when), fits),
        "scan-output-changes-size",
        template,
        advisory=by_data,
        name=name,
        first=first.shape,
        later=later.shape,
        iteration=iteration,
    )
