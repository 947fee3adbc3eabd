from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    DoubtKind,
    Example,
    Facts,
    Finding,
    Rule,
    Severity,
    Step,
    ValueKind,
    ValueType,
    fold_many,
    grouped,
    standing_for,
)

from .._breaches import error_if, tolerance
from .._frames import in_branch, in_function
from .._type_repairs import repair_result
from .._type_sources import blamed_sources, describe_source, producer, remedy, type_source
from ._declarations import Claim, Role, declare_output, drop_annotations, own_claims


class DeclaredTypeMismatch(Rule):
    """The file declares a tensor with another type than its node produces.

    A declaration converts nothing, and onnxruntime refuses the model. Float16 converters cause this when
    they relabel the tensor after a `Cast` and leave its `to` at float32, or convert the nodes and leave
    stale `value_info` behind. Mend whichever is wrong: the node, or the declaration. `value_info` is
    optional, so `del model.graph.value_info[:]` is always allowed.

    One finding covers all tensors that have their type from the same place. Where that also breaks a later
    node, `type-mismatch` reports it instead. The runtime ignores a wrong note on a constant, which makes
    that a warning.
    """

    name = "declared-type-mismatch"
    category = "interface"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example("g (float16[2] x) => (float16[2] y) { up = Cast<to = 1>(x) y = Sqrt(up) }", at="y"),
        Example("g (float[2] x) => (float[2] y) <float16[2] h> { h = Relu(x) y = Neg(h) }", at="h"),
        Example("g (float[2, 3] x) => (int32[2, 1] y) { y = ArgMax<axis = 1>(x) }", at="y"),
        Example("g (float[2] x) => (float[2] y) { y = SequenceConstruct(x) }", at="y"),
        Example("g (float[2] x, double[2] w) => (float[2] y) { y = Add(x, w) }", weights={"w": (2,)}, at="w"),
        Example(in_branch("a = Relu(x)", returns="double[2] a"), at="a"),
        Example(in_function("b = Cast<to = 7>(a)"), at="y"),
        Example(
            "g (float x) => (float y) <double k> { k = Constant<value_float = 1.0>() y = Add(x, k) }",
            at="k",
            severity="warning",
        ),
    )
    passing = (
        Example("g (float16[2] x) => (float[2] y) { up = Cast<to = 1>(x) y = Sqrt(up) }"),
        Example("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }"),
        Example("g (float[2] x) => (int64[2] y) { y = Mystery(x) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(self._finding(context, claims) for claims in _causes(context))

    def fix_chains(self, context: Context) -> Iterator[list[Finding]]:
        for claims in _causes(context):
            if all(claim.role == Role.OUTPUT for claim in claims):
                yield [self._finding(context, [claim]) for claim in claims]
            elif len(claims) > 1 and (results := [claim for claim in claims if claim.role == Role.RESULT]):
                yield [self._finding(context, group) for group in (claims, *([claim] for claim in results))]

    def _finding(self, context: Context, claims: list[Claim]) -> Finding:
        claim = next((claim for claim in claims if _is_refused(context, claim)), claims[0])
        source, refused = type_source(context, claim.facts), _is_refused(context, claim)
        declared, node = claim.info.type_name, producer(source)
        help = "correct the declaration, or cast the tensor; stale `value_info` can simply be removed"
        if node is not None and node.op_type in ("Cast", "ConstantOfShape"):
            help = f"correct the declaration, or {remedy(source, declared)}"
        notes = [describe_source(context, claim.facts)] if source.name != claim.info.name else []
        if not refused:
            notes += (
                ["this rests on types that could not be checked"] if claim.facts.doubts else tolerance(False)
            )
        fix = drop_annotations(claims)
        if fix is None and claim.role in (Role.OUTPUT, Role.RESULT) and claim.step and refused:
            fix = repair_result(context, claim.facts, claim.info.name, claim.info.dtype)
        if fix is None and claim.role == Role.OUTPUT:
            fix = declare_output(context, claim.info.name, safe=False)
        finding = self.finding(
            f"{claim.label} is declared {declared}, but is {claim.facts.type_name}",
            claim.step or claim.graph.owner,
            key=f"`{claim.info.name}` {declared} {claim.facts.type_name}",
            tensor=claim.info.name,
            notes=notes,
            help=help,
            severity=error_if(refused),
            cause=node,
            fix=fix,
        )
        return standing_for(finding, [other.info.name for other in claims if other is not claim])


def _causes(context: Context) -> list[list[Claim]]:
    """The wrong claims, by the tensor that sets their type."""
    wrong = [claim for claim in context.shared(own_claims) if _is_contradicted(claim)]
    blamed = blamed_sources(context) if wrong else set()
    causes = grouped(wrong, lambda claim: type_source(context, claim.facts))
    return [claims for claims in causes if type_source(context, claims[0].facts) not in blamed]


def _is_contradicted(claim: Claim) -> bool:
    step, facts = claim.step, claim.facts
    # Before opset 10, the mask of Dropout has the type of its data, whatever it holds.
    if step and step.operator == "Dropout" and step.opset < 10 and facts is not step.output():
        return False
    if claim.role == Role.PARAMETER:
        return False
    return not any(doubt.kind == DoubtKind.FAILED for doubt in facts.doubts) and _differs(
        claim.info.type, facts
    )


def _differs(declared: ValueType | None, facts: Facts | None) -> bool:
    if declared is None or facts is None or facts.kind is None or declared.kind == ValueKind.OPAQUE:
        return False
    if declared.kind != facts.kind:
        # Control flow may wrap a value in an optional, or unwrap it.
        return ValueKind.OPTIONAL not in (declared.kind, facts.kind) and "?" not in facts.type_name
    return bool(declared.dtype and facts.dtype and declared.dtype != facts.dtype) or _differs(
        declared.element, facts.element
    )


def _is_stored(context: Context, claim: Claim) -> bool:
    return (
        context.loader.stores(claim.step.node) if claim.step else claim.role not in (Role.DEFAULT, Role.OUTER)
    )


def _is_refused(context: Context, claim: Claim) -> bool:
    step = claim.step
    if _is_stored(context, claim) or (
        claim.role == Role.OUTER and claim.info.name not in claim.graph.captures
    ):
        return False
    # Of an output that is listed twice, the runtime reads the first declaration.
    outputs = claim.graph.outputs if claim.role in (Role.OUTPUT, Role.RESULT) else ()
    if next((info for info in outputs if info.name == claim.info.name), claim.info) != claim.info:
        return False
    if step is not None and step.operator == "Cast":
        return True
    is_standard = not step or step.function or _is_typed_by_schema(step, claim.facts)
    return bool(is_standard) and all(doubt.kind == DoubtKind.ASSUMED for doubt in claim.facts.doubts)


def _is_typed_by_schema(step: Step, facts: Facts) -> bool:
    """Of the runtime's own operators, an output's type is certain only where an input or the schema fixes it."""
    schema = step.schema
    if schema is None or schema.definition is not None:
        return schema is not None
    result = schema.output(step.outputs.index(facts)) if facts in step.outputs else None
    given = {formal.variable for formal, item in zip(schema.inputs, step.inputs, strict=False) if item}
    return result is not None and (len(result.allowed) == 1 or result.variable in given - {""})
