from collections.abc import Callable, Iterable, Iterator
from typing import Any

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, closest

from ._bindings import bindings

_MODEL = "g (float[N, 2] x) => (float[N, 2] y, float[2] next) { y = Mul(x, weight) next = Neg(weight) }"
_GRADIENT = """
    g (float[2] x) => (float[2] slope) {{
        product = Mul(x, weight)
        slope = ai.onnx.preview.training.Gradient<xs = ["{}"], zs = ["x"], y = "product">(weight, x)
    }}
"""
_WEIGHTS = {"weight": (2,)}


def _bind(key: str, output: str) -> Callable[[Any], object]:
    return lambda model: model.training_info.add().update_binding.add(key=key, value=output)


class UnknownTrainingBinding(Rule):
    """A training binding or a Gradient names a tensor that does not exist.

    Bindings and Gradient refer to tensors by name, so a misspelt name means that a parameter is never
    updated, or that shared weights get only part of their gradient. A binding's key must be an
    initializer, and its value an output of the training step. Correct the name; the finding suggests
    the nearest one.

    Initializers of the algorithm graph, such as an optimizer's state, are valid keys.
    """

    name = "unknown-training-binding"
    category = "training"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(_GRADIENT.format("weights"), at="weights", weights=_WEIGHTS),
        Example(_MODEL, at="weights", weights=_WEIGHTS, edit=_bind("weights", "next")),
        Example(_MODEL, at="nxt", weights=_WEIGHTS, edit=_bind("weight", "nxt")),
    )
    passing = (
        Example(_GRADIENT.format("weight"), weights=_WEIGHTS),
        Example(_MODEL, weights=_WEIGHTS, edit=_bind("weight", "next")),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        for binding in bindings(context):
            if binding.stored is None:
                message = f"the {binding.kind} binding names `{binding.key}`, which is no initializer"
                yield self.finding(
                    message,
                    key=f"{binding.kind} `{binding.key}`",
                    tensor=binding.key,
                    help=_suggestion(binding.key, binding.initializers),
                )
            if binding.value is None:
                message = f"`{binding.key}` is bound to `{binding.output}`, which is no {binding.kind} output"
                yield self.finding(
                    message,
                    key=f"`{binding.key}` `{binding.output}`",
                    tensor=binding.output,
                    help=_suggestion(binding.output, binding.outputs),
                )
        for step in context.steps("ai.onnx.preview.training.Gradient"):
            graph = step.node.graph
            for attribute in ("xs", "zs", "y"):
                value = step.attributes.get(attribute, ())
                for name in value if isinstance(value, tuple) else (value,):
                    if isinstance(name, str) and graph.defining_graph(name) is None:
                        message = f"`{attribute}` of Gradient names `{name}`, which is no tensor of the model"
                        help = _suggestion(name, sorted(graph.defined | context.model.graph.defined))
                        yield self.finding(
                            message, step, key=f"`{attribute}` `{name}`", tensor=name, help=help
                        )


def _suggestion(name: str, candidates: Iterable[str]) -> str:
    match = closest(name, candidates)
    return f"did you mean `{match}`?" if match else "correct the name, or remove what refers to it"
