from collections.abc import Hashable, Iterator
from functools import cache

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    Requirement,
    Severity,
    Trait,
    Wording,
    fold_many,
    is_beyond_onnx,
    listed,
    schema_for,
)

from .._frames import in_branch
from .._signatures import _SignatureRule, opsets_where
from .._type_repairs import repair_input
from .._type_sources import describe_source, is_slice_bound, producer, remedy, repackaging, type_source

_RESIZE = "g (float16[1, 4] x, {}[2] scales) => (float16[1, n] y) {{ y = Resize(x, , scales) }}"
_RELU = "g (int32[2] x) => (int32[2] y) { y = Relu(x) }"
_PREFERRED = ("float32", "int64", "int32", "bool", "uint8")


class TypeNotAllowed(_SignatureRule):
    """A tensor has an element type that the operator does not take.

    Indices and shapes must be integers, conditions bool, and the scales of `Resize` float32 even in a
    float16 model. The finding names the Cast, constant or input that set the type. In the source model,
    convert where the value is made, as in `positions.long()` or `mask.bool()`; keep such inputs out of a
    float16 conversion. Where a later opset allows the type, exporting at that opset is enough.
    `onnxlint fix` widens a float16 input where float32 is needed.

    The bounds of `Slice` are left to `invalid-slice-bound`, and types that ONNX allows but the runtime
    lacks to the kernel rules.
    """

    name = "type-not-allowed"
    category = "types"
    failing = (
        Example(
            "g (float[2] p, float[9, 4] table) => (float[2, 4] y) { i = Floor(p) y = Gather(table, i) }",
            at="p",
        ),
        Example(_RESIZE.format("float16"), at="scales"),
        Example(_RELU, opset=13, at="x"),
        Example(in_branch("keep = Cast<to = 2>(x) a = Where(keep, x, x)"), at="keep"),
        Example(
            "g (float[2] x) => (int64[2] y) { y = RandomNormalLike<dtype = 7>(x) }",
            at="y",
            severity="warning",
        ),
        Example(
            "g () => (int64 y) { y = Constant<value = int64 {1}>() }", at="y", opset=8, severity="warning"
        ),
    )
    passing = (Example(_RESIZE.format("float")), Example(_RELU, opset=14))

    def accepts(self, context: Context, requirement: Requirement) -> bool:
        return requirement.kind == self.name and not is_slice_bound(requirement)

    def cause(self, context: Context, requirement: Requirement) -> Hashable:
        source = type_source(context, requirement.step.input(requirement.operands["index"]))
        return producer(source) or source

    def word(self, context: Context, requirement: Requirement) -> Wording:
        step, index = requirement.step, requirement.operands["index"]
        facts = step.input(index)
        source = type_source(context, facts)

        def allowed_at(opset: int) -> frozenset[str]:
            schema = context.deployment.runtime.schema(step.node.domain, step.node.op_type, opset)
            parameter = schema.input(index) if schema else None
            return parameter.allowed if parameter else frozenset()

        allowed = allowed_at(step.opset)
        wanted = next((name for name in _PREFERRED if name in allowed), min(allowed, default="another type"))
        # Only a tensor that exists for this input alone can change its type at the source.
        is_dedicated = source is facts and len(context.consumers(facts)) == 1
        help = remedy(source, wanted) if is_dedicated else f"cast `{facts.name}` to {wanted} before this node"
        help = repackaging(facts, allowed) or help
        if later := opsets_where(
            step, lambda opset: opset > step.opset and facts.type_name in allowed_at(opset)
        ):
            help += (
                f"; or export at opset {later[0]} or later, where {step.node.op_type} takes {facts.type_name}"
            )
        return Wording(
            notes=[describe_source(context, facts)],
            help=help,
            tensor=source.name,
            cause=producer(source),
            fix=repair_input(context, step, index, allowed),
        )

    def check(self, context: Context) -> Iterator[Finding]:
        yield from super().check(context)
        yield from fold_many(self._results(context))

    def _results(self, context: Context) -> Iterator[Finding]:
        failed = {facts for fault in context.faults for facts in fault.requirement.step.inputs}
        steps = {
            step.node: step for step in context.steps(Trait.TYPED_BY_ATTRIBUTE) if step.output() not in failed
        }
        for step in steps.values():
            op, result = step.node.op_type, step.output()
            types = _result_types(op, step.opset)
            if types and result.dtype and not result.doubts and result.dtype not in types:
                allowed = listed(sorted(types), limit=6).replace(" and ", " or ")
                yield self.finding(
                    f"{op} cannot produce {result.dtype} at opset {step.opset}",
                    step,
                    key=f"{result.dtype} {step.opset}",
                    notes=[f"the specification allows {allowed}, and stricter tools refuse the model"],
                    help="produce another type and cast it, or export at a later opset that allows this one",
                    severity=Severity.WARNING,
                )


@cache
def _result_types(op_type: str, opset: int) -> frozenset[str] | None:
    schema = None if is_beyond_onnx("", opset) else schema_for("", op_type, opset)
    parameter = schema.output(0) if schema else None
    return parameter.allowed if parameter else None
