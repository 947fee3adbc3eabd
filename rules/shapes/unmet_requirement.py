from onnxlint.plugin import Context, Example, Requirement

from ._base import ShapeRule

_BY_KIND = {
    "attention-shape-mismatch": "check the node's head counts and the layout of its inputs against the source model; "
    "if an optimizer fused it, give that the model's own `num_heads` and `hidden_size`",
    "empty-input": "find the step that leaves this input empty, or pass the node over when it is",
    "indivisible-size": "pad or crop the input to a multiple of the divisor",
    "integer-division-by-zero": "keep the divisor above 0; an integer division before it may have rounded it down",
    "invalid-argument": "correct that argument where it is computed in the source model",
    "scan-state-mismatch": "return each state from the body in the shape that it came in",
}


class UnmetRequirement(ShapeRule):
    """A node's inputs do not meet its operator's requirements.

    This reports the failures that have no rule of their own, those of plugins' shape functions included.
    The message says what the operator needs, and the notes where the sizes came from. Mend the layer that
    produced them in the source model, and export again.
    """

    name = "unmet-requirement"
    failing = (Example("g (float[2, 3] x) => (float y) { y = Det(x) }", at="y"),)
    passing = (Example("g (float[3, 3] x) => (float y) { y = Det(x) }"),)

    def accepts(self, context: Context, requirement: Requirement) -> bool:
        return not context.has_own_rule(requirement)

    def help(self, context: Context, requirement: Requirement) -> str:
        if isinstance(requirement.operands.get("expected"), tuple):
            return "bring that input to the shape that the operator reads (`reshape`, `permute`, `expand`)"
        return _BY_KIND.get(requirement.kind, self.remedy)
