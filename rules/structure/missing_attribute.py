from onnxlint.plugin import Context, Example, Requirement, Wording, schema_for

from .._frames import in_function
from .._signatures import _SignatureRule, opsets_where, other_opset_help


class MissingAttribute(_SignatureRule):
    """A node lacks an attribute that its operator requires.

    This comes from nodes that were built by hand or by a custom symbolic function, or from lowering a
    model's opset number without converting its nodes: `Unsqueeze` needs `axes` as an attribute before opset
    13. Add the attribute where the node is made, or export again at the opset that you need.

    Attributes that have a default may be left out.
    """

    name = "missing-attribute"
    category = "structure"
    failing = (
        Example("g (float[2] x) => (float[4] y) { y = Concat(x, x) }", at="y"),
        Example(
            "g (float[2] x, int64[1] axes) => (float[1, 2] y) { y = Unsqueeze(x, axes) }", at="y", opset=11
        ),
        Example(in_function("b = Cast<to: int = @to>(a)", signature="<to> (a) => (b)"), at="b"),
    )
    passing = (Example("g (float[2] x) => (float[2] y) { y = Softmax(x) }"),)

    def word(self, context: Context, requirement: Requirement) -> Wording:
        step, name = requirement.step, requirement.operands["name"]
        node = step.node
        if name in node.attributes:
            return Wording(
                notes=["it takes its value from an attribute of the function, which the call does not set"],
                help="set the attribute on the node that calls the function, or give it a default",
            )

        def fits(opset: int) -> bool:
            other = schema_for(node.domain, node.op_type, opset)
            return bool(other and name not in other.attribute_types and len(node.inputs) in other.input_count)

        help = other_opset_help(step, opsets_where(step, fits))
        return Wording(help=help or f"set `{name}` where the node is made")
