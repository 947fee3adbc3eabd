from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Requirement, RequirementRule, Wording, format_shape

from .._trails import cause_of
from ._bindings import bindings

_HELP = "take the gradient with respect to the parameter that it updates; check the names on both sides"


class GradientShapeMismatch(RequirementRule):
    """A parameter is paired with a gradient, optimizer state or update of another shape.

    This is checked for Gradient, Adam, Adagrad and Momentum, and for the bindings of `training_info`. It
    usually means that the gradient was taken with respect to another parameter than the one being
    updated: compare the names in the Gradient node's `xs` with the optimizer's inputs.

    A gradient or state that broadcasts to the parameter's shape is allowed by the specification.
    """

    name = "gradient-shape-mismatch"
    category = "training"
    failing = (
        Example(
            """
            g (float rate, int64 count, float[12, 8] grad) => (float[8, 5] w2, float[8, 5] h2) {
                w2, h2 = ai.onnx.preview.training.Adagrad(rate, count, w, grad, h)
            }
            """,
            weights={"w": (8, 5), "h": (8, 5)},
            at="w2",
        ),
    )
    passing = (
        Example(
            """
            g (float rate, int64 count, float[8, 5] grad) => (float[8, 5] w2, float[8, 5] h2) {
                w2, h2 = ai.onnx.preview.training.Adagrad(rate, count, w, grad, h)
            }
            """,
            weights={"w": (8, 5), "h": (8, 5)},
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        yield from super().check(context)
        for binding in bindings(context):
            stored, value = binding.stored, binding.value
            if stored is None or value is None or value.shape is None or value.doubts:
                continue
            differs = len(value.shape) != len(stored.shape) or any(
                isinstance(new, int) and new != old
                for new, old in zip(value.shape, stored.shape, strict=True)
            )
            if differs:
                yield self.finding(
                    f"the {binding.kind} binding replaces `{binding.key}` {format_shape(stored.shape)} "
                    f"with `{binding.output}` {format_shape(value.shape)}",
                    value.step,
                    key=f"{binding.kind} `{binding.key}` {format_shape(stored.shape)} "
                    f"`{binding.output}` {format_shape(value.shape)}",
                    tensor=binding.key,
                    help="bind each parameter to the output that was computed for it",
                )

    def word(self, context: Context, requirement: Requirement) -> Wording:
        found = requirement.operands.get("found", ())
        gradients = [facts for facts in requirement.step.inputs if facts and facts.shape is found]
        notes = [
            f"`{facts.name}` is the gradient for `{facts.step.attributes['xs'][facts.step.outputs.index(facts)]}`"
            for facts in gradients
            if facts.step and facts.step.node.op_type == "Gradient"
        ]
        return Wording(notes=notes, help=_HELP, cause=cause_of(*found))
