from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Fix, Rule, Severity, counted, quoted

from .._frames import in_function
from .._loading import called_function, is_loaded, root_of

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
        model = context.model
        idle = [function for function in model.functions if not is_loaded(context, function.body)]
        if not idle:
            return
        pending = [graph for graph in model.graphs if root_of(graph).role in ("algorithm", "initialization")]
        used = {(f.domain, f.name, f.overload) for f in model.functions if is_loaded(context, f.body)}
        while pending:
            for node in pending.pop().nodes:
                key = node.domain, node.op_type, node.overload
                if key not in used and (function := called_function(context, node)):
                    used.add(key)
                    pending += function.body.walk()
        if names := [f.name for f in idle if (f.domain, f.name, f.overload) not in used]:
            yield self.finding(
                f"nothing calls {counted(len(names), 'function')}: {quoted(names)}",
                help="remove the unused definitions",
                fix=Fix("remove-unused-functions", "remove the functions that nothing calls", safe=True),
            )
