from collections.abc import Iterator

from onnxlint.plugin import (
    FEW,
    Context,
    Example,
    Finding,
    Rule,
    Severity,
    closest,
    fold_many,
    runtime_for,
    schema_for,
    standard_operators,
)

from .._frames import in_branch, in_function
from ._operators import Standing, Use, domain_label, uses

_OTHER_DOMAINS = ("", "com.microsoft", "ai.onnx.ml")
_PLUGIN = "g (float[2] x) => (float[2] y) { y = BatchedNMS_TRT(x) }"


class UnknownOperator(Rule):
    """A node names an operator or local function that its domain does not have.

    The name is misspelt, the node has the wrong domain, the operator is newer than the runtime, or it is a
    plugin of another runtime such as TensorRT. For a local function, its definition was lost: a script that
    builds a new model around an old graph must also copy `model.functions`.

    If your runtime adds operators to such a domain, list it in `custom-domains`; the default domain is
    `ai.onnx`. Domains that onnxruntime does not know at all are left to `unregistered-custom-operator`.
    """

    name = "unknown-operator"
    category = "opsets"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example("g (float[2] x) => (float[2] y) { y = ReLU(x) }", at="y"),
        Example(in_branch("a = FastGelu(x)"), at="a"),
        Example("g (float[2] x) => (float[2] y) { y = com.microsoft.Relu6(x) }", at="y"),
        Example(in_function("b = Relu(a)", call="y = local.G(x)"), at="y"),
        Example(_PLUGIN, at="y"),
    )
    passing = (
        Example("g (float[2] x) => (float[2] y) { y = com.microsoft.FastGelu(x) }"),
        Example("g (float[2] x) => (float[2] y) { y = SimplifiedLayerNormalization(x, x) }"),
        Example(_PLUGIN, lint={"custom_domains": ["ai.onnx"]}),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        version = context.deployment.runtime.version
        return fold_many(
            self.finding(
                f"onnxruntime {version} has no operator `{use.operator}`, and no local function defines it",
                use.nodes[0],
                key=f"`{use.operator}`",
                notes=[*use.notes, *(_hints(context, use) if position < FEW else ())],
                help="correct the operator or its domain; if your runtime provides it, "
                f"add `{domain_label(use.domain)}` to `custom-domains`",
            )
            for position, use in enumerate(uses(context, Standing.UNKNOWN))
        )


def _hints(context: Context, use: Use) -> Iterator[str]:
    newest = runtime_for(None)
    homes = [d for d in _OTHER_DOMAINS if newest.knows(d, use.op_type, newest.max_opset_of(d) or 1)]
    names = [function.name for function in context.model.functions if function.domain == use.domain]
    if newest.knows(use.domain, use.op_type, use.opset):
        yield f"onnxruntime {newest.version} has it"
    elif schema_for(use.domain, use.op_type, use.opset):
        yield "it is part of the ONNX standard, but this runtime does not implement it"
    elif use.op_type in names:
        yield f"a function has that name, but not the overload `{use.nodes[0].overload}`"
    elif homes and use.domain not in homes:
        yield f"there is an operator of that name in the domain `{domain_label(homes[0])}`"
    elif "trt" in use.op_type.lower():
        yield "it looks like a TensorRT plugin, which only TensorRT can run"
    else:
        names += standard_operators(use.domain)
        if match := closest(use.op_type[:200], names):
            yield f"the nearest name is `{match}`"
