from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, Rule, Severity, format_shape

from ._failures import place

_REMEDIES = {
    "declared": "declare the axes that vary as dynamic, each under a name of its own, and export again",
    "inferred": "the runtime departs from the ONNX specification here, or onnxlint's inference does",
}


class UnexpectedOutputShape(Rule):
    """An output's real shape contradicts the one that the file declares, or that inference gives.

    Callers allocate buffers, and servers batch requests, by the declared shape. With `--run`, each output
    is held against it: the rank, fixed sizes, and names that an input axis also bears.

    It is only an `info` where inference alone shows the declaration to be wrong, or where a generated
    parameter, such as a target shape, may have set the size. The empty placeholders that one branch of a
    merged decoder returns are left alone.
    """

    name = "unexpected-output-shape"
    category = "runtime"
    severity = Severity.WARNING

    def check(self, context: Context) -> Iterator[Finding]:
        found = context.execution.wrong_shapes if context.execution else []
        for minor in (False, True):
            if group := [item for item in found if (item.foreseen or item.made_up) == minor]:
                first = group[0]
                claims = [
                    f"`{item.output}` is {item.source} {format_shape(item.expected)}, "
                    f"but comes out as {format_shape(item.actual)}"
                    for item in group
                ]
                more = [f"and {len(claims) - 4} more outputs"] if len(claims) > 4 else []
                if first.made_up:
                    more.append("made-up input values may have set this shape; check with `--feed`")
                yield self.finding(
                    claims[0],
                    place(context, first.node),
                    key=f"`{first.output}` {format_shape(first.expected)} {format_shape(first.actual)}",
                    tensor=first.output,
                    notes=[f"observed {first.setting}", *claims[1:4], *more],
                    help=_REMEDIES[first.source],
                    severity=Severity.INFO if minor else None,
                )
