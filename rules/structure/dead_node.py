from collections import Counter
from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    Fix,
    Kind,
    Rule,
    Severity,
    Trait,
    counted,
    listed,
    quoted,
)

from .._frames import in_branch, in_function
from ._wiring import live_tensors

# Exporters and optimizers leave these behind, and they cost next to nothing.
_BOOKKEEPING: tuple[Kind, ...] = (
    Trait.MOVES,
    Trait.PICKS,
    Trait.JOINS,
    Trait.READS_ONLY_SHAPE,
    *"Equal Range Where DequantizeLinear QuantizeLinear".split(),
)


class DeadNode(Rule):
    """No output depends on a node.

    onnxruntime still runs such nodes, and fails if they do. Where they compute on the data, an output was
    probably left out or connected to an earlier tensor than was meant: check what `forward` returns, and
    any script that cut the graph. That is a warning. Constants and shape arithmetic that an exporter left
    behind are only worth knowing about; `onnxlint fix` removes both.

    A node with several outputs is alive if one of them is used, also by a subgraph or by `training_info`.
    """

    name = "dead-node"
    category = "structure"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        Example("g (float[2] x) => (float[2] y) { y = Relu(x) scores = Softmax(y) }", at="scores"),
        Example("g (float[2] x) => (float[2] y) { y = Relu(x) s = Shape(x) }", at="s", severity="info"),
        Example(in_branch("a = Relu(x) z = Tanh(x)"), at="z"),
        Example(in_function("b = Relu(a) z = Tanh(a)"), at="z"),
    )
    passing = (
        Example("g (float[4] x) => (float[2] y) { y, rest = Split<num_outputs = 2>(x) }"),
        Example(in_branch("a = Neg(h)", before="h = Relu(x)")),
        Example("g (float[2] x) => (float[2] y) { hidden = Relu(x) y = Neg(hiden) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        live = context.shared(live_tensors)
        dead = [
            node for graph, names in live.items() for node in graph.nodes if names.isdisjoint(node.outputs)
        ]
        if not dead:
            return
        working = [
            node
            for node in dead
            if (step := context.step_of(node)) is not None
            and not step.is_a(*_BOOKKEEPING)
            and any(
                facts and facts.stored is None and facts.values is None and "int" not in facts.type_name
                for facts in step.inputs
            )
        ]
        last = (working or dead)[-1]
        ends = [
            node.outputs[0]
            for node in dead
            if node.outputs and node.graph.consumers.keys().isdisjoint(node.outputs)
        ]
        kinds = [f"{count:,} {op}" for op, count in Counter(node.op_type for node in dead).most_common()]
        notes = [f"they are {listed(kinds)}, and end in {quoted(ends)}"] if len(dead) > 1 and ends else []
        yield self.finding(
            f"no output depends on {counted(len(dead), 'node') if len(dead) > 1 else f'this {last.op_type}'}",
            last,
            key=str(len(dead)) if len(dead) > 1 else "",
            tensor=next(filter(None, last.outputs), None),
            notes=notes,
            help="if the result is wanted, return it from the model; otherwise remove what computes it",
            severity=Severity.WARNING if working else Severity.INFO,
            fix=Fix("remove-dead", "remove the nodes and weights that no output depends on", safe=True),
        )
