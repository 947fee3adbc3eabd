from onnxlint.plugin import Context, Example, Requirement, Wording, closest, quoted, schema_for

from .._frames import in_branch
from .._signatures import _SignatureRule, opsets_where, other_opset_help

_CONSTANT = "k = Constant<value_float = 1.0, note = 1>()"


class UnknownAttribute(_SignatureRule):
    """A node has an attribute that its operator lacks at this opset.

    Many attributes became inputs over time: `axes` of `ReduceSum` at opset 13 and of `ReduceMean` at 18,
    `min` and `max` of `Clip` at 11. Others are recent, such as `allowzero` of `Reshape`. A node in the
    wrong form means that the model's opset number was changed without converting its nodes, or that a
    custom symbolic function was written for another opset. Export again at the opset that you need.

    Attributes whose names start with two underscores belong to tools, and are left alone.
    """

    name = "unknown-attribute"
    category = "structure"
    failing = (
        Example("g (float[2, 3] x) => (float[2, 1] y) { y = ReduceSum<axes = [1]>(x) }", opset=13, at="y"),
        Example(
            "g (float[6] x, int64[2] s) => (float[2, 3] y) { y = Reshape<allowzero = 1>(x, s) }",
            at="y",
            opset=13,
        ),
        Example("g (float[2] x) => (float[2] y) { y = LeakyRelu<alfa = 0.1>(x) }", at="y"),
        Example(in_branch(f"{_CONSTANT} a = Add(x, k)"), at="k"),
        Example(f"g (float x) => (float y) {{ {_CONSTANT} y = Add(x, k) }}", at="k", severity="warning"),
    )
    passing = (
        Example("g (float[2, 3] x) => (float[2, 1] y) { y = ReduceSum<axes = [1]>(x) }", opset=12),
        Example("g (float[2] x) => (float[2] y) { y = Relu<__layer = 3>(x) }"),
    )

    def word(self, context: Context, requirement: Requirement) -> Wording:
        step, name = requirement.step, requirement.operands["name"]
        node = step.node
        schema = step.schema
        if schema is None:
            return Wording()

        def has_it(opset: int) -> bool:
            other = schema_for(node.domain, node.op_type, opset)
            return other is not None and name in other.attribute_types

        fitting = opsets_where(step, has_it)
        inputs = [parameter.name for parameter in schema.inputs]
        if fitting and name in inputs:
            position = inputs.index(name)
            when = (
                f"from opset {fitting[-1] + 1} on"
                if fitting[-1] < step.opset
                else f"before opset {fitting[0]}"
            )
            return Wording(
                f"{node.op_type} has `{name}` as an attribute, but takes it as an input at opset {step.opset}",
                key=f"`{name}` {step.opset}",
                notes=[f"{when}, `{name}` is input {position}"],
                help=f"pass `{name}` as a constant input; if the opset number was changed by hand, "
                "export again at that opset or use `onnx.version_converter`",
            )
        match = closest(name, schema.attribute_types)
        known = quoted(sorted(schema.attribute_types), limit=9)
        return Wording(
            notes=[f"its attributes are {known}" if known else "it takes no attributes"],
            help=other_opset_help(step, fitting)
            or (f"did you mean `{match}`?" if match else "remove the attribute where the node is made"),
        )
