from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, ClassVar

from onnxlint.plugin import Context, Example, Finding, Node, counted, quoted

from ._budget import Budget

_MODEL = """
    g (float[N] x, bool c) => (float[N] y) {
        y = If(c) <
            then_branch = a () => (float[N] p) { p = com.microsoft.Gelu(x) },
            else_branch = b () => (float[N] q) { q = Erf(x) }>
    }"""


def _forbidding(*operators: str, at: str | None = None) -> Example:
    return Example(_MODEL, at=at, lint={"options": {"forbidden-operator": {"operators": operators}}})


class ForbiddenOperator(Budget):
    """The model uses an operator that the team has ruled out.

    List in `operators` those that your accelerator or converter cannot take. `"Loop"` is that operator
    in any domain, `"com.microsoft.Attention"` is one of one domain, `"ai.onnx.Gelu"` one of the default
    domain, and `*` matches anything, as in `"com.microsoft.*"` or `"Random*"`. Subgraphs and functions
    are searched too.

    Rewrite the layer in the source model, or switch off the optimisation that brought the operator in.
    """

    name = "forbidden-operator"
    default_options: ClassVar = {"operators": ()}
    failing = (
        _forbidding("If", "Loop", at="y"),
        _forbidding("ai.onnx.Erf", at="q"),
        _forbidding("Gelu", at="p"),
        _forbidding("com.microsoft.*", at="p"),
    )
    passing = (_forbidding("Loop", "Random*"), _forbidding("ai.onnx.Gelu", "com.microsoft.Erf"))

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(options)
        self._patterns = [name.strip().replace("::", ".") for name in self.names("operators")]

    def check(self, context: Context) -> Iterator[Finding]:
        users: dict[tuple[str, str], list[Node]] = {}
        for node in context.model.nodes:
            users.setdefault((node.domain, node.op_type), []).append(node)
        for (domain, op_type), nodes in users.items():
            spellings = op_type, f"{domain or 'ai.onnx'}.{op_type}"
            # Case is ignored, so that `nonzero` cannot pass a model with NonZero.
            matches = [
                pattern
                for pattern in self._patterns
                if fnmatchcase(spellings["." in pattern].lower(), pattern.lower())
            ]
            if not matches:
                continue
            name = spellings[bool(domain)]
            notes = [f"it is used by {counted(len(nodes), 'node')}: {quoted(node.label for node in nodes)}"]
            if matches[0] != name:
                notes.append(f"it matches `{matches[0]}`")
            yield self.finding(
                f"the operator `{name}` is forbidden",
                nodes[0],
                key=f"`{name}`",
                notes=notes,
                help="rewrite this layer in the source model, or take the operator off the `operators` list",
            )
