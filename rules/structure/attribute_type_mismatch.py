from onnxlint.plugin import Context, Example, Requirement, Wording

from .._frames import in_branch
from .._signatures import _SignatureRule

_SPELLINGS = {
    "FLOAT": "a float, such as 1.0",
    "INT": "a single integer, such as 1",
    "FLOATS": "a list of floats, such as [1.0]",
    "INTS": "a list of integers, such as [1]",
    "TENSOR": "a tensor, made with `onnx.numpy_helper.from_array`",
}


class AttributeTypeMismatch(_SignatureRule):
    """An attribute holds another kind of value than its operator expects.

    `onnx.helper.make_node` takes the kind from the Python value, so `alpha=1` is an integer where a float
    is needed, and `axes=1` is no list. In a PyTorch symbolic function the suffix decides: `alpha_f`,
    `axis_i`, `mode_s`. Mend the value where the node is made.

    Older forms of an operator are held against the signature of their own opset.
    """

    name = "attribute-type-mismatch"
    category = "structure"
    failing = (
        Example("g (float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 1>(x) }", at="y"),
        Example("g (float[2] x) => (float[1] y) { y = ReduceMean<axes = 0>(x) }", opset=13, at="y"),
        Example(in_branch("a = Softmax<axis = [0]>(x)"), at="a"),
    )
    passing = (Example("g (float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 1.0>(x) }"),)

    def word(self, context: Context, requirement: Requirement) -> Wording:
        name, expected = requirement.operands["name"], requirement.operands["expected"]
        return Wording(help=f"where the node is made, give `{name}` as {_SPELLINGS.get(expected, expected)}")
