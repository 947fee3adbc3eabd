from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Fix, Rule, Severity, counted, quoted

from .._frames import in_function

_IMPORTS = '"": 18, "local": 1'
_SECOND = '<domain: "local", opset_import: ["": 18]> G (a) => (b) { b = Abs(a) }'


class UnusedFunction(Rule):
    """The file defines a local function that nothing calls.

    Inliners and exporters leave such definitions behind. They do no harm in onnxruntime, but a tool that
    does not support functions may refuse the model, and their nodes are not inferred or checked against
    their operators. `onnxlint fix` removes them.

    A function is in use if the main graph reaches it, also through subgraphs and other functions.
    """

    name = "unused-function"
    category = "structure"
    severity = Severity.INFO
    per_scenario = False
    failing = (
        Example(in_function("b = Relu(a)", call="y = Relu(x)"), at=Example.MODEL),
        Example(
            in_function("b = local.G(a)", call="y = Relu(x)", imports=_IMPORTS, more=_SECOND),
            at=Example.MODEL,
        ),
    )
    passing = (Example(in_function("b = local.G(a)", imports=_IMPORTS, more=_SECOND)),)

    def check(self, context: Context) -> Iterator[Finding]:
        if names := [function.name for function in context.model.unused_functions]:
            yield self.finding(
                f"nothing calls {counted(len(names), 'function')}: {quoted(names)}",
                key=f"{len(names)} {quoted(names)}",
                help="remove the unused definitions",
                fix=Fix("remove-unused-functions", "remove the functions that nothing calls", safe=True),
            )
