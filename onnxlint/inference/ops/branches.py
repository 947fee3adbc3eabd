"""If."""

from onnxlint.graph import Graph, ValueKind
from onnxlint.inference.call import Call, Failed, Unknown
from onnxlint.inference.conditions import Comparison, Condition, Predicate, negate, nonzero
from onnxlint.inference.dims import Dim, SymbolKind, of_atom, product
from onnxlint.inference.evaluation import Evaluator
from onnxlint.inference.facts import FAILED, Choice, Facts
from onnxlint.inference.misread import require_declared_results, require_room_for_results
from onnxlint.inference.ops._merging import merged
from onnxlint.inference.registry import operator

_TYPICAL_SIZE = 96


@operator("If")
def if_(op: Call) -> list[Facts]:
    if (shape := op.input(0).shape) is not None:
        op.equal(
            product(shape), 1, "invalid-argument", "the condition of {op} has {left} elements, but needs one"
        )
    condition = op.bounds.simplify(nonzero(op.scalar(0)))
    then, otherwise = (_branch(op, condition, taken) for taken in (True, False))
    for index, (first, second) in enumerate(zip(then, otherwise, strict=True)):
        if "?" not in first.type_name + second.type_name and _base_type(first) != _base_type(second):
            template = "output {index} of {op} is {first} in one branch and {second} in the other"
            op.fail(
                "branch-type-mismatch",
                template,
                at_load=True,
                index=index,
                first=first.type_name,
                second=second.type_name,
            )
    if isinstance(condition, bool):
        return then if condition else otherwise
    working = [
        outputs for outputs in (then, otherwise) if not any(FAILED in facts.doubts for facts in outputs)
    ]
    if len(working) < 2:
        if not working:
            raise Failed
        return working[0]
    if _on_sizes_or_counts(op, condition) and any(map(_ranks_differ, then, otherwise)):
        generic = _is_generic(condition)
        op.assume(
            condition if generic else negate(condition), "the If takes its other branch", changes_rank=True
        )
        return then if generic else otherwise

    def either(left: Dim, right: Dim) -> Dim:
        return op.derived(op.bounds.select(condition, left, right), left, right)

    return [merged(first, second, either, either) for first, second in zip(then, otherwise, strict=True)]


def subgraph(op: Call, name: str, inputs: int, outputs: int) -> Graph:
    """A graph attribute that must take and return this many values."""
    graph = op.attribute(name)
    if not isinstance(graph, Graph):
        raise Unknown
    accepted = len(graph.inputs), len(graph.required_inputs)
    if inputs not in accepted or len(graph.outputs) != outputs:
        template = "`{name}` of {op} has {found} inputs and outputs, but the node calls for {expected}"
        found = len(graph.inputs), len(graph.outputs)
        op.fail(
            "subgraph-signature-mismatch",
            template,
            at_load=True,
            name=name,
            found=found,
            expected=(inputs, outputs),
        )
    return graph


def choice_of(op: Call, condition: Condition, taken: bool) -> Choice | None:
    """None where sizes decide the condition; otherwise the way taken, with the input that leads there."""
    if isinstance(condition, bool) or _on_sizes(condition):
        return None
    symbol, *others = condition.symbols
    if others or symbol not in op.ledger.switches:
        return Choice(op.node, taken)
    value = bool(Evaluator({symbol.text: 1}).condition(condition)) == taken
    return Choice(op.node, taken, (op.ledger.switches[symbol], value))


def _branch(op: Call, condition: Condition, taken: bool) -> list[Facts]:
    graph = subgraph(op, "then_branch" if taken else "else_branch", 0, len(op.node.outputs))
    when, choice = condition if taken else negate(condition), choice_of(op, condition, taken)
    results = op.run(graph, (), when=when, choice=choice)
    if choice is None:
        require_room_for_results(op, graph, results, when)
    require_declared_results(op, graph, results, when, choice)
    return results


def _on_sizes(condition: Predicate) -> bool:
    return all(symbol.kind == SymbolKind.INPUT for symbol in condition.symbols)


def _on_sizes_or_counts(op: Call, condition: Predicate) -> bool:
    """The model is inferred again at the sizes and the counts that an assumption leaves out."""
    return all(s.kind == SymbolKind.INPUT or of_atom(s) in op.ledger.counts for s in condition.symbols)


def _is_generic(condition: Predicate) -> bool:
    if isinstance(condition, Comparison) and condition.relation != ">=":
        return condition.relation == "!="
    return bool(Evaluator({symbol.text: _TYPICAL_SIZE for symbol in condition.symbols}).condition(condition))


def _ranks_differ(first: Facts, second: Facts) -> bool:
    return first.shape is not None and second.shape is not None and len(first.shape) != len(second.shape)


def _base_type(facts: Facts) -> str:
    # One branch may wrap in an optional what the other returns bare.
    return facts.element.type_name if facts.kind == ValueKind.OPTIONAL and facts.element else facts.type_name
