from onnxlint.plugin import Context, Example, Requirement, RequirementRule, Wording

from .._trails import evidence


class UnmetRequirement(RequirementRule):
    """A node's inputs do not meet its operator's requirements.

    This reports the failures that have no rule of their own, those of plugins' shape functions included.
    The message says what the operator needs, and the notes where the sizes came from. Mend the layer that
    produced them in the source model, and export again.
    """

    name = "unmet-requirement"
    category = "shapes"
    failing = (Example("g (float[2, 3] x) => (float y) { y = Det(x) }", at="y"),)
    passing = (Example("g (float[3, 3] x) => (float y) { y = Det(x) }"),)

    def accepts(self, context: Context, requirement: Requirement) -> bool:
        return not context.has_own_rule(requirement)

    def word(self, context: Context, requirement: Requirement) -> Wording:
        return evidence(
            context, requirement, "check the layers that produce these inputs in the source model"
        )
