from collections.abc import Iterator

from onnxlint.plugin import (
    AttributeReference,
    Context,
    Example,
    Finding,
    Function,
    Node,
    Rule,
    Severity,
    Step,
    counted,
    fold_many,
    grouped,
    standing_for,
)

from .._breaches import error_if
from .._frames import in_function

_SLOPED = "b = LeakyRelu<alpha: float = @slope>(a)"
_HELP = "make the call agree with the function's definition"


class FunctionCallMismatch(Rule):
    """A call does not fit the local function that it names.

    The call has too many inputs, leaves out one that the body needs, has another number of outputs, or
    passes an attribute that the function lacks or uses as another type. It happens when a function is
    replaced by another version of itself. Mend the call, or export the model again as a whole.

    A call may leave out inputs that the body uses only as optional ones. An attribute that the function
    does not declare is ignored by the runtime, which makes it a warning.
    """

    name = "function-call-mismatch"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(in_function("b = Relu(a)", call="y = local.F(x, x)"), at="y"),
        Example(in_function("b = Add(a, bias)", signature="(a, bias) => (b)"), at="y"),
        Example(in_function("b = Relu(a) c = Abs(a)", signature="(a) => (b, c)"), at="y"),
        Example(
            in_function(_SLOPED, signature="<slope> (a) => (b)", call="y = local.F<slope = 1>(x)"), at="y"
        ),
        Example(in_function("b = Relu(a)", call="y = local.F<slope = 0.1>(x)"), at="y", severity="warning"),
    )
    passing = (
        Example(in_function("b = Clip(a, low)", signature="(a, low) => (b)")),
        Example(in_function(_SLOPED, signature="<slope> (a) => (b)", call="y = local.F<slope = 0.1>(x)")),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        findings = self._findings(context) if context.model.functions else ()
        alike = grouped(findings, lambda finding: (finding.message, finding.severity))
        return fold_many(
            standing_for(first, [item.node or item.tensor or "?" for item in others])
            for first, *others in alike
        )

    def _findings(self, context: Context) -> Iterator[Finding]:
        problems: dict[Node, tuple[str, bool]] = {}
        for step in context.steps():
            if step.scope.omitted and (name := _omitted_but_required(step)):
                call = next(node for node in reversed(step.scope.path) if context.model.function_run_by(node))
                problems[call] = f"leaves out input `{name}`, which its {step.node.op_type} needs", True
        used_as = {function: _attribute_types(function) for function in context.model.functions}
        for node in context.model.nodes:
            if function := context.model.function_run_by(node):
                problem = problems.get(node) or next(_problems(node, function, used_as[function]), None)
                if problem is not None:
                    severity = error_if(problem[1] and context.loader.loads(node.graph))
                    message = f"the call of `{function.name}` {problem[0]}"
                    yield self.finding(message, node, help=_HELP, severity=severity)


def _problems(node: Node, function: Function, used_as: dict[str, str]) -> Iterator[tuple[str, bool]]:
    takes, returns = len(function.body.inputs), len(function.body.outputs)
    if len(node.inputs) > takes:
        yield f"has {counted(len(node.inputs), 'input')}, but the function takes {takes}", True
    if len(node.outputs) != returns:
        yield f"has {counted(len(node.outputs), 'output')}, but the function returns {returns}", True
    for name, kind in node.attribute_types.items():
        if used_as.get(name, kind) != kind:
            yield f"passes `{name}` as {kind}, but the function uses it as {used_as[name]}", True
    for name in node.attributes:
        if name not in function.attribute_names and name not in used_as:
            yield f"sets `{name}`, which the function does not declare", False


def _attribute_types(function: Function) -> dict[str, str]:
    """The type that the body expects of each attribute that it refers to. A Constant takes any."""
    return {
        value.name: node.attribute_types[name]
        for graph in function.body.walk()
        for node in graph.nodes
        for name, value in node.attributes.items()
        if isinstance(value, AttributeReference) and node.attribute_types[name] != "UNDEFINED"
        if node.op_type != "Constant"
    }


def _omitted_but_required(step: Step) -> str | None:
    node = step.node
    schema = step.schema
    for index, name in enumerate(node.inputs):
        parameter = schema.input(index) if schema and name and step.inputs[index] is None else None
        if parameter is not None and not parameter.optional:
            return name
    return None
