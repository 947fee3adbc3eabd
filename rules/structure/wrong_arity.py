from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Requirement, Wording, fold_many, listed, schema_for

from .._breaches import error_if
from .._frames import in_branch, in_function
from .._signatures import _SignatureRule, opsets_where, other_opset_help


class WrongArity(_SignatureRule):
    """A node has too many or too few inputs or outputs.

    Several operators gained inputs over time: the bounds of `Clip` at opset 11, the axes of `Squeeze` at 13
    and of `ReduceMean` at 18. A node in the wrong form means that the model's opset number was changed by
    hand, or that a custom symbolic function was written for another opset. Export again at the opset that
    you need. If you build the node yourself, follow the signature in the note.

    Optional inputs and outputs may be left out, or left empty.
    """

    name = "wrong-arity"
    category = "structure"
    failing = (
        Example("g (float[2] x, float low) => (float[2] y) { y = Clip(x, low) }", opset=10, at="y"),
        Example("g (float[2] x) => (float[2] y) { y = Add(x) }", at="y"),
        Example("g (float[2] x) => (float[2] y) { y, extra = Relu(x) }", at="y"),
        Example(in_branch("a = Neg(x, x)"), at="a"),
        Example("g (float[2] x) => (float[2] y) { y = Sum(x, , x) }", at="y"),
        Example(in_function("b = Add(a)"), at="b"),
        Example(
            "g (float x) => (float y) { y = Constant<value_float = 1.0>(x) }", at="y", severity="warning"
        ),
    )
    passing = (Example("g (float[2] x, float high) => (float[2] y) { y = Clip(x, , high) }"),)

    def check(self, context: Context) -> Iterator[Finding]:
        yield from super().check(context)
        steps = context.steps("Concat", "Einsum", "Max", "Mean", "Min", "Sum")
        yield from fold_many(
            self.finding(
                f"input {node.inputs.index('')} of {node.op_type} is empty, but none of its inputs is optional",
                step,
                key=str(node.inputs.index("")),
                help="remove the empty name from the node's inputs",
                severity=error_if(step.always_runs),
            )
            for node, step in {step.node: step for step in steps if "" in step.node.inputs}.items()
        )

    def word(self, context: Context, requirement: Requirement) -> Wording:
        step, side = requirement.step, requirement.operands["side"]
        node = step.node

        def fits(opset: int) -> bool:
            other = schema_for(node.domain, node.op_type, opset)
            return bool(
                other and len(node.inputs) in other.input_count and len(node.outputs) in other.output_count
            )

        schema = step.schema
        parameters = () if schema is None else schema.inputs if side == "input" else schema.outputs
        names = [f"`{item.name}`{' (optional)' if item.optional else ''}" for item in parameters]
        found = requirement.operands.get("found")
        help = other_opset_help(step, opsets_where(step, fits)) if found is not None else None
        return Wording(
            requirement.message.replace("(s)", "" if found == 1 else "s"),
            key=requirement.key,
            notes=[f"its {side}s are {listed(names, limit=9)}"] if names else [],
            help=help or f"give the node the {side}s of its operator, in that order",
        )
