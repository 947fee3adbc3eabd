"""Loop and Scan."""

from collections.abc import Callable, Sequence

from onnxlint.graph import Graph, ValueKind
from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import Condition, all_of, at_least, nonzero
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, SymbolKind, depends_on_inputs_only
from onnxlint.inference.facts import FAILED, Facts, ValueRange
from onnxlint.inference.ops._merging import merged
from onnxlint.inference.ops.branches import choice_of, subgraph
from onnxlint.inference.registry import operator
from onnxlint.inference.requirements import Requirement

_MOST_PASSES = 5
# `while` loops are exported with the largest int64 as their trip count.
_ENDLESS = 2**31 - 1

Body = Callable[[Sequence[Facts], int | None], list[Facts]]
"""Runs a loop body on carried values, for one iteration by its number or else for any."""


@operator("Loop")
def loop(op: Call) -> list[Facts]:
    initial = [op.input(index) for index in range(2, len(op.inputs))]
    carried = len(initial)
    body = subgraph(op, "body", 2 + carried, 1 + max(len(op.node.outputs), carried))
    _require_declared_types(op, body, initial, offset=2, ranks=False)
    limit = op.bounds.maximum(op.scalar(0), 0) if op.has(0) else None
    starts = op.bounds.simplify(nonzero(op.scalar(1))) if op.has(1) else True
    entered: Condition = op.bounds.simplify(all_of(starts, True if limit is None else at_least(limit, 1)))
    if limit is not None and starts is True and _never_breaks(op, body):
        trips = limit
    else:
        most = None if isinstance(limit, int) and limit >= _ENDLESS else limit
        trips = op.data_size(most, lower=int(entered is True))
    counter = Facts(_declared_scalar(body, 0), "int64", values=(op.data_size(),))
    # Under an If, a node may see only some of the counter's values.
    if trips is limit and not any(node.subgraphs for node in body.nodes):
        counter.ranges = (ValueRange(0, op.derived(trips - 1, trips)),)
    running = Facts(_declared_scalar(body, 1), "bool", values=(1,) if op.has(1) else None)

    def run(state: Sequence[Facts], iteration: int | None) -> list[Facts]:
        when = op.bounds.simplify(all_of(entered, at_least(trips, iteration + 1))) if iteration else entered
        index = counter if iteration is None else counter.copy(values=(iteration,), ranges=None)
        return op.run(body, [index, running, *state], when=when, choice=choice_of(op, when, True))[1:]

    finals, results = _iterate(op, run, initial, trips)
    scans = results[carried:]
    if trips == 0:
        # The result then depends on what the body declares.
        return [*finals, *(Facts(None, facts.dtype) for facts in scans)]
    return [*finals, *(_stacked(op, facts, 0, trips) for facts in scans)]


@operator("Scan", since=9)
def scan(op: Call) -> list[Facts]:
    scanned = op.int_attribute("num_scan_inputs")
    carried = len(op.inputs) - scanned
    if scanned < 1 or not 0 <= carried <= len(op.node.outputs):
        op.fail("invalid-attribute", "`num_scan_inputs` of {op} is {count}", at_load=True, count=scanned)
    body = subgraph(op, "body", len(op.inputs), len(op.node.outputs))
    initial = [op.input(index) for index in range(carried)]
    slices, trips = _slices(op, carried, _axes(op, "scan_input_axes", scanned))
    _require_declared_types(op, body, [*initial, *slices], offset=0, ranks=True)
    if op.departs(Departure.SCAN_NEEDS_AN_ITERATION):
        op.require(at_least(trips, 1), "empty-input", "onnxruntime cannot {op} an empty sequence")

    # The state of a Scan keeps its shape, so only its contents have to be forgotten.
    state = [facts.copy(values=None, ranges=None, stored=None) for facts in initial]
    results = op.run(body, [*state, *slices])
    for index, (before, after) in enumerate(zip(state, results, strict=False)):
        _require_same_state(op, index, before, after)
    axes = _axes(op, "scan_output_axes", len(results) - carried)
    return [
        *state,
        *(_stacked(op, facts, axis, trips) for facts, axis in zip(results[carried:], axes, strict=True)),
    ]


@operator("Scan", since=8)
def batched_scan(op: Call) -> list[Facts]:
    """At opset 8 every input and output has a batch axis first."""
    carried = len(op.inputs) - 1 - op.int_attribute("num_scan_inputs")
    if not 0 <= carried < len(op.inputs) - 1:
        raise Unknown
    body = subgraph(op, "body", len(op.inputs) - 1, len(op.node.outputs))
    batch, steps = op.shape_of_rank_at_least(1 + carried, 2)[:2]
    inputs = [
        Facts(op.shape(index)[1 if index <= carried else 2 :], op.input(index).dtype)
        for index in range(1, len(op.inputs))
    ]
    results = [
        _stacked(op, facts, 0, steps) if i >= carried else facts
        for i, facts in enumerate(op.run(body, inputs))
    ]
    return [_stacked(op, facts, 0, batch) for facts in results]


def _axes(op: Call, name: str, count: int) -> tuple[int, ...]:
    axes = op.ints_attribute(name, (0,) * count)
    if len(axes) != count:
        template = "`{name}` of {op} has {found} entries for {count} tensors"
        op.fail("invalid-attribute", template, at_load=True, name=name, found=len(axes), count=count)
    return axes


def _slices(op: Call, first: int, axes: tuple[int, ...]) -> tuple[list[Facts], Dim]:
    slices = []
    trips: Dim | None = None
    for index, axis in enumerate(axes, start=first):
        sequence = op.input(index)
        piece = sequence.copy(shape=None, values=None, ranges=None, stored=None)
        if sequence.shape is not None:
            axis = op.axis(axis, len(sequence.shape))
            piece.shape = sequence.shape[:axis] + sequence.shape[axis + 1 :]
            length = sequence.shape[axis]
            template = "{op} walks sequences of different lengths: {left} and {right}"
            trips = (
                length
                if trips is None
                else op.equal(trips, length, "scan-length-mismatch", template, index=index)
            )
        slices.append(piece)
    return slices, op.unknown_size() if trips is None else trips


def _require_same_state(op: Call, index: int, before: Facts, after: Facts) -> None:
    if before.shape is None or after.shape is None:
        return
    template = "state {index} of {op} enters the body as {before} and leaves it as {after}"
    operands = {"index": index, "before": before.shape, "after": after.shape}
    if len(before.shape) != len(after.shape):
        op.fail("scan-state-mismatch", template, at_load=False, **operands)
    for left, right in zip(before.shape, after.shape, strict=True):
        op.equal(left, right, "scan-state-mismatch", template, **operands)


def _require_declared_types(
    op: Call, body: Graph, given: Sequence[Facts], *, offset: int, ranks: bool
) -> None:
    for info, facts in zip(body.inputs[offset:], given, strict=False):
        if info.type is None or info.type.kind != ValueKind.TENSOR or facts.kind != ValueKind.TENSOR:
            continue
        wrong_type = info.dtype and facts.dtype and info.dtype != facts.dtype
        wrong_rank = (
            ranks
            and info.shape is not None
            and facts.shape is not None
            and len(info.shape) != len(facts.shape)
        )
        if wrong_type or wrong_rank:
            template = "the body of {op} declares `{name}` as {dtype}{shape}, but is given {given}"
            operands = {"name": info.name, "dtype": info.dtype, "shape": info.shape or (), "given": facts}
            op.fail("subgraph-signature-mismatch", template, at_load=True, **operands)


def _declared_scalar(body: Graph, index: int) -> tuple[int, ...]:
    # The body gets a vector of one element where it declares one.
    return (1,) if body.inputs[index].shape else ()


def _never_breaks(op: Call, body: Graph) -> bool:
    """Whether the body hands its condition on unchanged, or returns a constant true."""
    name = body.outputs[0].name
    for _ in body.nodes:
        node = body.producers.get(name)
        if node is None or node.op_type not in ("Identity", "Cast") or not node.inputs:
            break
        name = node.inputs[0]
    if name == body.inputs[1].name:
        return True
    if name not in body.defined:
        outer = op.step.scope.lookup(name)
        return outer is not None and outer.values == (1,)
    node = body.producers.get(name)
    stored = (
        node.attributes.get("value") if node and node.op_type == "Constant" else body.initializers.get(name)
    )
    return (
        getattr(stored, "size", 0) == 1
        and stored is not None
        and not stored.problem
        and bool(stored.array().all())
    )


def _iterate(op: Call, run: Body, initial: list[Facts], trips: Dim) -> tuple[list[Facts], list[Facts]]:
    """The carried values after the loop, and the body's results for a state that covers every iteration."""
    state = [facts.copy(ranges=None, stored=None, items=None) for facts in initial]
    starts: dict[Dim, Dim] = {}
    first_requirement = len(op.ledger.requirements)

    def widened(before: Dim, _: Dim) -> Dim:
        if before in starts:
            return before
        size = op.data_size()
        starts[size] = before
        return size

    for passes_left in range(_MOST_PASSES, -1, -1):
        mark = op.ledger.mark()
        results = run(state, None)
        if any(FAILED in facts.doubts for facts in results):
            # A fault in an iteration that really happens is worth more than a fixed point.
            return [facts.copy(shape=None, values=None) for facts in results[: len(state)]], results
        wider = [
            merged(before, after, widened) if before.kind else before
            for before, after in zip(state, results, strict=False)
        ]
        if not passes_left or all(map(_same, state, wider)):
            break
        op.ledger.roll_back(mark)
        state = wider if passes_left > 1 else [Facts(None, facts.dtype, kind=facts.kind) for facts in wider]
    if passes_left < _MOST_PASSES:
        _check_first_iterations(op, run, initial, trips, op.ledger.requirements[first_requirement:])
    finals = [_final(op, before, after, starts, trips) for before, after in zip(state, results, strict=False)]
    return finals, results


def _check_first_iterations(
    op: Call, run: Body, state: list[Facts], trips: Dim, general: list[Requirement]
) -> None:
    """Keep what the first two iterations need, which a state that covers them all is too vague to show."""
    stated = {(item.step.node, item.kind) for item in general if _is_on_inputs(item)}
    for iteration in range(2 if depends_on_inputs_only(trips) else 1):
        mark, count = op.ledger.mark(), len(op.ledger.requirements)
        # A body may return bare what it takes as an optional.
        state = [
            after if after.kind == before.kind else Facts(kind=None)
            for before, after in zip(state, run(state, iteration), strict=False)
        ]
        found = op.ledger.requirements[count:]
        op.ledger.roll_back(mark)
        for item in found:
            if _is_on_inputs(item) and not item.advisory and (item.step.node, item.kind) not in stated:
                op.ledger.requirements.append(item)
                stated.add((item.step.node, item.kind))


def _is_on_inputs(requirement: Requirement) -> bool:
    condition = requirement.guarded
    return isinstance(condition, bool) or all(symbol.kind == SymbolKind.INPUT for symbol in condition.symbols)


def _same(first: Facts, second: Facts) -> bool:
    if any(getattr(first, name) != getattr(second, name) for name in ("kind", "shape", "values", "length")):
        return False
    if first.element is None or second.element is None:
        return first.element is second.element
    return _same(first.element, second.element)


def _final(op: Call, state: Facts, result: Facts, starts: dict[Dim, Dim], trips: Dim) -> Facts:
    def after_loop(before: Dim, after: Dim) -> Dim:
        growth = after - before
        if before in starts and depends_on_inputs_only(growth):
            return op.resized(starts[before], starts[before] + growth * trips, trips)
        if before in starts and depends_on_inputs_only(after):
            return op.bounds.select(at_least(trips, 1), after, starts[before])
        return op.data_size()

    if state.kind is None:
        return Facts(None, result.dtype, kind=ValueKind.TENSOR if result.dtype else None).copy(
            doubts=state.doubts | result.doubts
        )
    if state.shape is None and state.kind == ValueKind.TENSOR and op.bounds.is_at_least(trips, 1):
        return result.copy(values=None, ranges=None, stored=None)
    return merged(state, result, after_loop)


def _stacked(op: Call, facts: Facts, axis: int, count: Dim) -> Facts:
    stacked = Facts(None, facts.dtype)
    stacked.doubts = facts.doubts
    if facts.shape is not None:
        axis = op.axis(axis, len(facts.shape) + 1)
        stacked.shape = (*facts.shape[:axis], count, *facts.shape[axis:])
    return stacked
