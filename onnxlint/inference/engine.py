"""One pass over a model that gives each tensor its facts and collects each node's requirements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from onnxlint import limits
from onnxlint.graph import AttributeReference, Function, Graph, Model, Node, ValueInfo, ValueKind
from onnxlint.graph.native import is_beyond_onnx
from onnxlint.inference import outputs, signatures
from onnxlint.inference.bounds import Bounds
from onnxlint.inference.call import Call, Failed, LimitReached, Unknown
from onnxlint.inference.conditions import Condition, Predicate, all_of
from onnxlint.inference.constants import INDEX_TYPES, is_foldable, stored_facts
from onnxlint.inference.declared import Declarations
from onnxlint.inference.dialect import Loader
from onnxlint.inference.dims import SymbolKind
from onnxlint.inference.facts import DECLARED, FAILED, NO_DOUBTS, Choice, Doubt, DoubtKind, Facts, Scope, Step
from onnxlint.inference.fallback import infer_with_onnx
from onnxlint.inference.inputs import Inputs
from onnxlint.inference.knowledge import Knowledge
from onnxlint.inference.ledger import Ledger
from onnxlint.inference.misread import require_loader_agrees
from onnxlint.inference.registry import Definition, Outputs, Registry, ShapeFunction
from onnxlint.inference.requirements import Gap, GapKind
from onnxlint.inference.result import Inference
from onnxlint.inference.scenario import Scenario
from onnxlint.inference.schemas import Schema, newest_opset, newest_schema

_MOST_NAMED_GAPS = 16
_STALE_SIGNATURE = (
    "it does not fit the last signature that the installed onnx has, which is older than its opset"
)


def infer(
    model: Model,
    registry: Registry,
    scenario: Scenario | None = None,
    *,
    given: Sequence[Condition] = (),
    share_names: bool = True,
    counts: Mapping[Node, int] | None = None,
    loader: Loader | None = None,
) -> Inference:
    """Infer a model. `given` conditions are taken as true, to follow a case other than the generic one.

    `counts` says how many things some nodes find in the data. `loader` is that of an earlier run, whose
    answers hold at any size.
    """
    inputs = Inputs(model.graph, scenario or Scenario(), share_names=share_names)
    bounds = inputs.declared_bounds()
    for condition in given:
        bounds.learn(condition)
    return Engine(model, registry, inputs, counts or {}, loader or registry.dialect.loader(model)).run(bounds)


class Engine:
    def __init__(
        self, model: Model, registry: Registry, inputs: Inputs, counts: Mapping[Node, int], loader: Loader
    ) -> None:
        self.model = model
        self.registry = registry
        self.inputs = inputs
        dialect = registry.dialect
        self.ledger = Ledger(
            inputs.taken_names,
            dialect.departures,
            dialect.providers,
            loader,
            counts,
            dialect.release,
        )
        self.declarations = Declarations(inputs, self.ledger)
        self.visits_left = 3 * len(model.nodes) + limits.EXTRA_STEPS
        self._definitions: dict[tuple[str, str, int], tuple[Schema | None, Definition]] = {}
        self._signatures = signatures.Checker()
        self._expansions: dict[Function, float] = {}

    def run(self, bounds: Bounds) -> Inference:
        main, knowledge = Scope(self.model.graph, self.model.opsets), Knowledge(bounds)
        self._walk(main, knowledge, {name: self.fed(info) for name, info in self.inputs.infos.items()})
        training = []
        for entry in self.model.training:
            for graph, outer in ((entry.initialization, None), (entry.algorithm, main)):
                scope = Scope(graph, self.model.opsets, outer=outer, in_training=True)
                fed = {info.name: self.declarations.facts(info.type) for info in graph.required_inputs}
                self._walk(scope, Knowledge(Bounds(bounds)), fed)
                training.append(scope)
        return Inference(
            self.model, self.registry, self.inputs, main, tuple(training), knowledge, self.ledger
        )

    def fed(self, info: ValueInfo) -> Facts:
        if info.type is not None and info.type.kind != ValueKind.TENSOR:
            return self.declarations.facts(info.type)
        shape = self.inputs.shapes[info.name]
        facts = Facts(shape if shape is None or len(shape) <= limits.RANK else None, info.dtype)
        count = facts.static_size
        if any(contradiction.input == info.name for contradiction in self.inputs.contradictions):
            facts.doubts = frozenset({FAILED})
        elif info.name in self.inputs.values:
            if count is not None and is_foldable(info.dtype, count):
                numbers = self.inputs.values[info.name].reshape(-1).tolist()
                facts.values = tuple(n if isinstance(n, float) else int(n) for n in numbers)
        elif info.dtype == "bool" and count == 1:
            value = self.ledger.symbol(info.name, SymbolKind.DATA, None, 0, 1)
            self.ledger.switches.update(dict.fromkeys(value.symbols, info.name))
            facts.values = (value,)
        elif info.dtype in INDEX_TYPES and count is not None and count <= 8 and len(shape or ()) <= 1:
            facts.values = tuple(
                self.ledger.symbol(info.name, SymbolKind.DATA, None, None) for _ in range(count)
            )
        return facts

    def open(self, scope: Scope, fed: Mapping[str, Facts]) -> None:
        graph = scope.graph
        for name, tensor in graph.initializers.items():
            scope.facts[name] = stored_facts(tensor, name)
        scope.facts.update(fed)
        for name, facts in scope.facts.items():
            facts.name = facts.name or name
        self.visits_left -= len(graph.nodes)

    def _walk(self, scope: Scope, knowledge: Knowledge, fed: Mapping[str, Facts]) -> list[Facts]:
        self.open(scope, fed)
        for node in scope.graph.sorted_nodes:
            self.visit(node, scope, knowledge)
        return self.close(scope)

    def close(self, scope: Scope) -> list[Facts]:
        scope.results = [scope.lookup(info.name) or _missing(info.name) for info in scope.graph.outputs]
        return scope.results

    def visit(self, node: Node, scope: Scope, knowledge: Knowledge) -> None:
        known, doubts = scope.facts, NO_DOUBTS
        inputs: list[Facts | None] = []
        for name in node.inputs:
            facts = known.get(name) or scope.lookup(name)
            if facts is None and name and name not in scope.omitted:
                facts = _missing(name)
            if facts is not None and facts.doubts:
                doubts = doubts | facts.doubts if doubts and doubts is not facts.doubts else facts.doubts
            inputs.append(facts)
        opset = scope.opsets.get(node.domain) or newest_opset(node.domain) or 1
        step = Step(
            node,
            scope,
            opset,
            _resolved_attributes(node, scope) if scope.path else node.attributes,
            inputs[:],
        )
        op = Call(step, knowledge.under(doubts), doubts, self.ledger, self._run_subgraph)
        key = node.domain, node.op_type, opset
        if (found := self._definitions.get(key)) is None:
            found = self._definitions[key] = self.registry.dialect.schema(*key), self.registry.find(*key)
        schema, definition = found
        function = self.model.function_called_by(node) if self.model.functions else None
        if function is not None and (schema is None or schema.definition is None):
            step.function = function
            step.outputs = self._call(function, op, knowledge)
        else:
            step.traits, step.roles, step.schema = definition.traits, definition.roles, schema
            step.outputs = self._apply(op, schema, definition)
        self.ledger.steps.append(step)
        for index, name in enumerate(node.outputs):
            if name:
                # Which of two definitions a reader gets is anyone's guess.
                known[name] = _missing(name) if name in known else step.outputs[index]

    def _apply(self, op: Call, schema: Schema | None, definition: Definition) -> list[Facts]:
        step = op.step
        bound, flaw = ({}, None) if schema is None else self._signatures.check(step, schema)
        result: Outputs = None
        if flaw is not None and is_beyond_onnx(step.node.domain, step.opset, step.node.op_type):
            self._give_up(op, GapKind.UNKNOWN_OPERATOR, _STALE_SIGNATURE)
        elif flaw is not None:
            op.record(False, flaw.kind, flaw.template, flaw.operands, at_load=True)
            op.doubts |= {FAILED}
        elif schema is not None or _could_be_well_formed(step.node):
            result = self._attempt(op, definition.function or partial(_infer_unregistered, schema))
            for restriction in definition.restrictions:
                if FAILED not in op.doubts:
                    self._attempt(op, restriction)
            if self.ledger.misreading and FAILED not in op.doubts:
                self._attempt(op, require_loader_agrees)
        names = step.node.outputs
        produced = outputs.as_facts(result, len(names))
        is_echo = FAILED in op.doubts and not step.node.subgraphs
        for index, facts in enumerate(produced):
            if facts.dtype is None:
                if flaw is None and (schema is not None or definition.function is not None):
                    outputs.imply_type(op, facts, index, schema, bound)
                else:
                    facts.kind = None
            facts.name, facts.step = names[index], step
            facts.doubts = facts.doubts | op.doubts if facts.doubts else op.doubts
            if is_echo:
                facts.shape = facts.items = facts.element = None
            elif facts.shape is None and facts.kind in (ValueKind.TENSOR, None):
                self._lean_on_declaration(facts, step.scope.graph)
            outputs.settle(op, facts)
        return produced

    def _attempt(self, op: Call, function: ShapeFunction) -> Outputs:
        try:
            return function(op)
        except Unknown as unknown:
            self.ledger.cut_short.add(op.step)
            if unknown.args:
                self._give_up(op, GapKind.UNKNOWN_OPERATOR, unknown.args[0])
        except Failed:
            op.doubts |= {FAILED}
        except (LimitReached, OverflowError) as error:
            self._give_up(op, GapKind.LIMIT, str(error))
        except Exception as error:
            # The gap is reported, and fails the run; the rest of the model is still worth checking.
            self._give_up(op, GapKind.CRASH, f"its shape function raised {type(error).__name__}: {error}")
        return None

    def _give_up(self, op: Call, kind: GapKind, reason: str) -> None:
        self.ledger.gaps.append(Gap(op.step, kind, reason))
        # Every later tensor carries these along, and the first few say enough.
        if sum(doubt.kind == DoubtKind.UNKNOWN_OPERATOR for doubt in op.doubts) < _MOST_NAMED_GAPS:
            op.doubts |= {Doubt(DoubtKind.UNKNOWN_OPERATOR, op.step.operator)}

    def _lean_on_declaration(self, facts: Facts, graph: Graph) -> None:
        info = graph.declared.get(facts.name)
        if info is None or info.type is None or FAILED in facts.doubts:
            return
        claimed = self.declarations.facts(info.type)
        if facts.dtype is None and claimed.kind is not None:
            facts.kind, facts.dtype, facts.element = claimed.kind, claimed.dtype, claimed.element
            facts.doubts |= {DECLARED}
        if claimed.shape is not None:
            facts.shape = claimed.shape
            facts.doubts |= {DECLARED}

    def _call(self, function: Function, op: Call, knowledge: Knowledge) -> list[Facts]:
        node, caller = op.node, op.step.scope
        results: list[Facts] = []
        if any(self.model.function_called_by(earlier) is function for earlier in caller.path):
            # No runtime loads a recursive function, and a structure rule says so.
            op.doubts |= {FAILED}
        elif self._expansion(function, 0) > self.visits_left or len(caller.path) >= limits.CALL_DEPTH:
            self._give_up(op, GapKind.LIMIT, "it expands to too many nodes")
        else:
            formals = [info.name for info in function.body.inputs]
            fed = {name: facts for name, facts in zip(formals, op.inputs, strict=False) if facts is not None}
            scope = Scope(
                function.body,
                self.model.opsets_in(function.body),
                path=(*caller.path, node),
                bindings={**function.defaults, **op.step.attributes},
                omitted=frozenset(formals) - fed.keys(),
                guard=caller.guard,
                choices=caller.choices,
                in_training=caller.in_training,
            )
            results = self._walk(scope, knowledge, fed)[: len(node.outputs)]
            scope.results = []
        return results + [_missing(name, op.doubts) for name in node.outputs[len(results) :]]

    def _expansion(self, function: Function, depth: int) -> float:
        """The nodes that one call stands for; a call that recurses counts as one."""
        if function not in self._expansions:
            self._expansions[function] = 0 if depth < limits.CALL_DEPTH else float("inf")
            if depth < limits.CALL_DEPTH:
                called = [
                    self.model.function_called_by(n) for graph in function.body.walk() for n in graph.nodes
                ]
                self._expansions[function] = sum(
                    1 + (self._expansion(f, depth + 1) if f else 0) for f in called
                )
        return self._expansions[function]

    def _run_subgraph(
        self, op: Call, graph: Graph, inputs: Sequence[Facts], when: Condition, choice: Choice | None
    ) -> list[Facts]:
        outer = op.step.scope
        if self.visits_left < 0 or len(outer.path) >= limits.CALL_DEPTH:
            raise LimitReached("its subgraphs are nested too deeply to follow")
        # Nested loops multiply their passes, and each level makes every comparison dearer.
        self.visits_left -= 10 * len(outer.path)
        bounds = Bounds(op.bounds)
        bounds.learn(when)
        assumed: list[Predicate] = sorted(
            (d.subject for d in op.doubts if d.kind == DoubtKind.ASSUMED), key=str
        )
        scope = Scope(
            graph,
            outer.opsets,
            outer=outer,
            path=(*outer.path, op.node),
            bindings=outer.bindings,
            omitted=outer.omitted,
            guard=all_of(outer.guard, *assumed, True if choice else when),
            choices=(*outer.choices, choice) if choice else outer.choices,
            in_training=outer.in_training,
        )
        fed = {
            info.name: facts.copy(name="", step=None)
            for info, facts in zip(graph.inputs, inputs, strict=False)
        }
        return self._walk(scope, Knowledge(bounds), fed)


def _infer_unregistered(schema: Schema | None, op: Call) -> Outputs:
    if schema is None or schema.definition is None:
        raise Unknown("no shape function is registered for it")
    return infer_with_onnx(op, schema)


def _could_be_well_formed(node: Node) -> bool:
    """For an operator that is newer than its opset, and so has no signature there to be held against."""
    later = newest_schema(node.domain, node.op_type)
    return later is None or len(node.inputs) >= later.input_count.start


def _resolved_attributes(node: Node, scope: Scope) -> Mapping[str, Any]:
    if not any(isinstance(value, AttributeReference) for value in node.attributes.values()):
        return node.attributes
    resolved = {
        name: scope.bindings.get(value.name) if isinstance(value, AttributeReference) else value
        for name, value in node.attributes.items()
    }
    return {name: value for name, value in resolved.items() if value is not None}


def _missing(name: str, doubts: frozenset[Doubt] = NO_DOUBTS) -> Facts:
    """Stands in for a tensor that the graph fails to define. A structure rule reports that."""
    facts = Facts(kind=None)
    facts.name, facts.doubts = name, doubts or frozenset({FAILED})
    return facts
