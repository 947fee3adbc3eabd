from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Function, Node, Rule, Severity, fold_many, quoted

from .._frames import in_function

_IMPORTS = '"": 18, "local": 1'
_SECOND = f'<domain: "local", opset_import: [{_IMPORTS}]> G (a) => (b) {{{{ b = {{}}(a) }}}}'


class RecursiveFunction(Rule):
    """A local function calls itself, directly or through others.

    Runtimes expand functions in place, so ONNX forbids recursion, even behind an `If` and even in a
    function that nothing calls. It can arise when two different modules are exported under one function
    name. Give them different names, or write the recursion as a loop.

    A function may call others, and be called any number of times.
    """

    name = "recursive-function"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(in_function("b = local.F(a)", call="y = Neg(x)", imports=_IMPORTS), at="b"),
        Example(
            in_function(
                "b = local.G(a)", call="y = Neg(x)", imports=_IMPORTS, more=_SECOND.format("local.F")
            ),
            at="b",
        ),
    )
    passing = (
        Example(in_function("h = local.G(a) b = local.G(h)", imports=_IMPORTS, more=_SECOND.format("Relu"))),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(
            self.finding(
                f"function `{names[0]}` calls itself",
                node,
                key=f"`{names[0]}`",
                notes=[f"the calls go through {quoted(names[1:])}"] if names[1:] else [],
                help="give different functions different names, or write the recursion as a Loop",
            )
            for node, names in _recursions(context)
        )


def _recursions(context: Context) -> Iterator[tuple[Node, list[str]]]:
    """The call that closes each circle, and the functions in it."""
    model = context.model

    def calls(function: Function) -> Iterator[tuple[Node, Function]]:
        nodes = (node for graph in function.body.walk() for node in graph.nodes)
        return ((node, callee) for node in nodes if (callee := model.function_called_by(node)))

    seen: set[Function] = set()
    for start in model.functions:
        open_calls = {} if start in seen else {start: calls(start)}
        seen.add(start)
        is_reported = False
        while open_calls:
            node, callee = next(next(reversed(open_calls.values())), (None, None))
            if node is None or callee is None:
                open_calls.popitem()
            elif callee not in seen:
                seen.add(callee)
                open_calls[callee] = calls(callee)
            elif callee in open_calls and not is_reported:
                is_reported, chain = True, list(open_calls)
                yield node, [function.name for function in chain[chain.index(callee) :]]
