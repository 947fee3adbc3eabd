"""Loop."""

from collections.abc import Callable, Sequence

from onnxlint.graph import Graph, ValueKind
from onnxlint.inference.call import Call
from onnxlint.inference.conditions import Condition, all_of, at_least, nonzero
from onnxlint.inference.dims import Dim, SymbolKind, depends_on_inputs_only, has_symbols, of_atom
from onnxlint.inference.facts import FAILED, Facts, ValueRange
from onnxlint.inference.ops._bodies import require_declared_types, stacked
from onnxlint.inference.ops._merging import merged
from onnxlint.inference.ops._unrolling import is_on_inputs, unroll
from onnxlint.inference.ops.branches import choice_of, subgraph
from onnxlint.inference.origins import is_dynamic
from onnxlint.inference.registry import operator

_MOST_PASSES = 5
# `while` loops are exported with the largest int64 as their trip count.
_ENDLESS = 2**31 - 1

Body = Callable[[Sequence[Facts]], list[Facts]]
"""Runs a loop body on carried values, for any iteration."""


@operator("Loop")
def loop(op: Call) -> list[Facts]:
    initial = [op.input(index) for index in range(2, len(op.inputs))]
    carried = len(initial)
    body = subgraph(op, "body", 2 + carried, 1 + max(len(op.node.outputs), carried))
    require_declared_types(op, body, initial, offset=2, ranks=False)
    limit = op.bounds.maximum(op.scalar(0), 0) if op.has(0) else None
    starts = op.bounds.simplify(nonzero(op.scalar(1))) if op.has(1) else True
    entered: Condition = op.bounds.simplify(all_of(starts, True if limit is None else at_least(limit, 1)))
    if limit is not None and starts is True and _never_breaks(op, body):
        trips = limit
    else:
        most = None if isinstance(limit, int) and limit >= _ENDLESS else limit
        trips = op.data_size(most, lower=int(entered is True))
    counter = Facts(
        _declared_scalar(body, 0), "int64", values=(op.data_size(None if entered is False else trips - 1),)
    )
    # Under an If, a node may see only some of the counter's values.
    if trips is limit and not any(node.subgraphs for node in body.nodes):
        counter.ranges = (ValueRange(0, op.derived(trips - 1, trips)),)
    running = Facts(_declared_scalar(body, 1), "bool", values=(1,) if op.has(1) else None)

    def run(state: Sequence[Facts]) -> list[Facts]:
        return op.run(body, [counter, running, *state], when=entered, choice=choice_of(op, entered, True))[1:]

    mark = op.ledger.mark()
    finals, results, is_steady = _iterate(op, run, initial, trips)
    scans = results[carried:]
    has_failed = any(FAILED in facts.doubts for facts in results)
    is_exact = is_steady and trips is limit and all(map(is_on_inputs, op.ledger.requirements_since(mark)))
    if entered is False:
        finals = [facts.copy() for facts in initial]
    elif not has_failed and not (is_exact and all(map(_is_known, scans))):
        unrolled = unroll(op, body, [counter, running, *initial], entered, limit, mark)
        if unrolled is not None:
            finals, scans, trips = unrolled
    names = [info.name for info in body.outputs[1 + carried :]]
    return [*finals, *(_scanned(op, body, *pair, entered, trips) for pair in zip(names, scans, strict=True))]


def _is_known(facts: Facts) -> bool:
    return facts.shape is not None and all(map(depends_on_inputs_only, facts.shape))


def _scanned(op: Call, body: Graph, name: str, item: Facts, entered: Condition, trips: Dim) -> Facts:
    """Without an iteration there is no item to stack, and the runtime goes by what it knew on loading."""
    if _is_lost(op, entered):
        known = op.ledger.loader.sizes(body, name)
        kept = None if known is None else tuple(op.unknown_size() if size is None else size for size in known)
        return stacked(op, item.copy(shape=kept), 0, trips)
    if entered is True or choice_of(op, entered, True) is not None:
        return stacked(op, item, 0, trips)
    sizes = op.ledger.loader.sizes(body, name)
    if sizes is not None and sizes == item.shape:
        return stacked(op, item, 0, 0 if entered is False else trips)
    if op.assume(entered, "the Loop does not run, and its scan outputs lose their sizes"):
        return stacked(op, item, 0, trips)
    if sizes is None:
        return Facts((0,) if op.ledger.loader.never_knows_rank(body, name) else None, item.dtype)
    ours = item.shape if item.shape is not None and len(item.shape) == len(sizes) else (0,) * len(sizes)
    shape = (
        size if size is not None else 0 if _is_beyond_optimiser(dim) else op.unknown_size()
        for size, dim in zip(sizes, ours, strict=True)
    )
    return Facts((0, *shape), item.dtype)


def _is_lost(op: Call, condition: Condition) -> bool:
    """Whether it turns on a size that no input holds and no node counts, so that nothing tries it at 0."""
    ledger, symbols = op.ledger, getattr(condition, "symbols", ())
    return has_symbols(condition, SymbolKind.UNKNOWN) or any(
        ledger.symbol_sources.get(symbol.text) and of_atom(symbol) not in ledger.counts for symbol in symbols
    )


def _is_beyond_optimiser(size: Dim) -> bool:
    """It may work out a size that neither a dynamic axis nor the data has a hand in."""
    return is_dynamic(size) or has_symbols(size, SymbolKind.DATA)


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


def _iterate(op: Call, run: Body, initial: list[Facts], trips: Dim) -> tuple[list[Facts], list[Facts], bool]:
    """The carried values after the loop, the body's results for a state that covers every iteration, and
    whether that is the state it began with.
    """
    state = [facts.copy(ranges=None, stored=None, items=None) for facts in initial]
    starts: dict[Dim, Dim] = {}

    def widened(before: Dim, _: Dim) -> Dim:
        if before in starts:
            return before
        size = op.data_size()
        starts[size] = before
        return size

    for passes_left in range(_MOST_PASSES, -1, -1):
        mark = op.ledger.mark()
        results = run(state)
        if any(FAILED in facts.doubts for facts in results):
            # A fault in an iteration that really happens is worth more than a fixed point.
            return [facts.copy(shape=None, values=None) for facts in results[: len(state)]], results, False
        wider = [
            merged(before, after, widened) if before.kind else before
            for before, after in zip(state, results, strict=False)
        ]
        if not passes_left or all(map(_same, state, wider)):
            break
        op.ledger.roll_back(mark)
        state = wider if passes_left > 1 else [Facts(None, facts.dtype, kind=facts.kind) for facts in wider]
    finals = [_final(op, before, after, starts, trips) for before, after in zip(state, results, strict=False)]
    return finals, results, passes_left == _MOST_PASSES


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
