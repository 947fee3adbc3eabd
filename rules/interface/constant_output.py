from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, fold_many

from .._frames import in_branch

_BOTH = "g (float[2] x) => (float[2] y, float[2] z) {{ y = Relu(x) z = {} }}"


class ConstantOutput(Rule):
    """An output depends on none of the model's inputs.

    It is the same for every call. Usually the trace was cut, by `.numpy()`, `.data`, `.item()` or
    `torch.tensor(x)`, and the exporter stored the example's result; its `TracerWarning` names the line.
    Keep the computation in tensor operations. If the output is a table on purpose, such as anchors, ignore
    this rule for it.

    Random outputs and empty placeholders are left alone, and a model without any input is left to
    `no-inputs`.
    """

    name = "constant-output"
    category = "interface"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        Example(_BOTH.format("Softmax(w)"), weights={"w": (2,)}, at="z"),
        Example("g (float[2] x) => (float[2] w) { }", weights={"w": (2,)}, at="w"),
    )
    passing = (
        Example(_BOTH.format("RandomNormal<shape = [2]>()")),
        Example(_BOTH.format("Constant<value = float[0] {}>()")),
        Example(in_branch("a = Neg(x)", before="k = Constant<value = bool {1}>()").replace("If(c)", "If(k)")),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        graph = context.model.graph
        if not graph.required_inputs:
            return iter(())
        facts = context.inference.main.facts
        findings = (
            self.finding(
                f"output `{name}` depends on no input, so it is the same for every call",
                graph.producers.get(name),
                key=f"`{name}`",
                tensor=name,
                help="look for `.numpy()`, `.data`, `.item()` or `torch.tensor(x)` on the way to this output, "
                "which make the exporter store the example's result",
            )
            for name in dict.fromkeys(info.name for info in graph.outputs)
            if name in facts and facts[name].static_size != 0 and not context.may_vary(facts[name])
        )
        return fold_many(findings)
