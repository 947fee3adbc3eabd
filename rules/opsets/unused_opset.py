from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Fix, Rule, Severity, quoted

from .._frames import in_function

_RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"


class UnusedOpset(Rule):
    """The model imports a domain that none of its nodes uses.

    onnxruntime's optimizer lists every domain that it knows, and inliners leave the domains of the
    functions that they removed. Other runtimes and converters may refuse a model over a domain that they do
    not know, used or not. `onnxlint fix` removes the entries.

    The default domain is always left alone.
    """

    name = "unused-opset"
    category = "opsets"
    severity = Severity.INFO
    per_scenario = False
    failing = (
        Example(f'<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1]> {_RELU}', at=Example.MODEL),
    )
    passing = (
        Example("g (float[2] x) => (float[2] y) { y = com.microsoft.Gelu(x) }"),
        Example(in_function("b = Relu(a)")),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        model, runtime = context.model, context.deployment.runtime
        used = {
            "",
            *{node.domain for node in model.nodes},
            *(function.domain for function in model.functions),
        }
        unused = [
            domain
            for domain, version in model.opsets.items()
            # One that is too new has an error of its own.
            if domain not in used and version <= (runtime.max_opset_of(domain) or version)
        ]
        if unused:
            yield self.finding(
                f"the model imports {quoted(unused)}, which no node uses",
                key=quoted(unused),
                help="remove the unused entries from `opset_import`",
                fix=Fix("remove-unused-opsets", "remove the unused imports", True, {"domains": unused}),
            )
