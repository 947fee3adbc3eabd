from collections import Counter
from collections.abc import Iterable, Iterator

from onnxlint.plugin import (
    AttributeReference,
    Context,
    Example,
    Finding,
    Function,
    Rule,
    Severity,
    fold_many,
    grouped,
    newest_opset,
    runtime_for,
)

from .._breaches import error_if
from .._frames import in_function

_AGAIN = '<domain: "local", opset_import: ["": 18]> F (a) => (b) { b = Abs(a) }'
_STANDARD = """
    <ir_version: 10, opset_import: ["": 18]>
    g (float[2] x) => (float[2] y) { y = Swishy(x) }
    <domain: "", opset_import: ["": 18]>
    Swishy (a) => (b) { b = Relu(a) }"""

Problem = tuple[str, str, bool]
"""What is wrong with a function, the remedy, and whether the runtime refuses it."""


class MalformedFunction(Rule):
    """A local function is defined twice, or its signature is inconsistent.

    Each output of a function must be a distinct tensor that one of its nodes computes, and the attributes
    that its nodes refer to must be declared. Merging two models that each bring the same function defines
    it twice. Mend the definition, or inline the functions with `onnx.inliner.inline_local_functions`.

    Functions may share a name if their domains or overloads differ.
    """

    name = "malformed-function"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(in_function("b = Relu(a)", more=_AGAIN), at=Example.MODEL),
        Example(in_function("", signature="(a) => (a)"), at=Example.MODEL),
        Example(
            in_function("b = Relu(a)", signature="(a) => (b, b)", call="y, z = local.F(x)"), at=Example.MODEL
        ),
        Example(_STANDARD, at=Example.MODEL),
        Example(in_function("b = LeakyRelu<alpha: float = @slope>(a)"), at=Example.MODEL, severity="warning"),
        Example(
            in_function("b = Relu(a)", signature="<k, k> (a) => (b)"), at=Example.MODEL, severity="warning"
        ),
    )
    passing = (
        Example(in_function("b = Identity(a)")),
        Example(in_function("b = Relu(a)", more=_AGAIN.replace('"local"', '"other"'))),
        Example(in_function("b = LeakyRelu<alpha: float = @slope>(a)", signature="<slope> (a) => (b)")),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for alike in grouped(context.model.functions, lambda item: (item.domain, item.name, item.overload)):
            problems = list(_problems(context, alike[-1]))
            if len(alike) > 1:
                problems.append(
                    (f"is defined {len(alike)} times", "keep one definition, or rename them", True)
                )
            for problem, help, refused in problems:
                yield self.finding(
                    f"function `{alike[0].name}` {problem}", help=help, severity=error_if(refused)
                )


def _problems(context: Context, function: Function) -> Iterator[Problem]:
    body = function.body
    inputs, outputs = {info.name for info in body.inputs}, [info.name for info in body.outputs]
    copy = "compute each output with a node of its own, if only an Identity"
    if not function.name:
        yield "has no name", "name it, or remove it", False
    for name in outputs:
        if name in inputs and name not in body.producers:
            yield f"returns its input `{name}` directly", copy, True
    for name in _repeated(outputs):
        yield f"returns `{name}` twice", copy, True
    for name in _repeated(function.attribute_names):
        yield f"declares its attribute `{name}` twice", "declare each attribute once", False
    if newest_opset(function.domain) is not None:
        is_builtin = runtime_for(None).knows("", function.name, context.model.opsets.get("", 1))
        refused = not function.domain and context.loader.loads(body) and not is_builtin
        yield "is defined in a domain of the standard", "move it to a domain of your own", refused
    references = {
        value.name
        for graph in body.walk()
        for node in graph.nodes
        for value in node.attributes.values()
        if isinstance(value, AttributeReference)
    }
    for name in sorted(references - set(function.attribute_names)):
        yield (
            f"uses an attribute `{name}` that it does not declare",
            "add it to the function's attributes",
            False,
        )


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
