from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, Rule, Severity

from ._failures import place


class NonFiniteOutput(Rule):
    """An output holds NaN or Inf.

    With `--run`, the values are followed back to the first node that produces them. Typical causes are a
    division by zero, the logarithm or root of a negative number, a row that a mask hides completely, and
    overflow in float16. Add an epsilon, clamp the argument, or keep that layer in float32.

    NaN is an error if it comes of your own `--feed`, or of the weights alone. It is a warning if generated
    values reach the node, and an `info` if plainer ones give finite results. Inf is at most a warning, and
    a stored -inf that masks part of an output is left alone, as is whatever `--expect` holds too.

    Generated inputs are also varied: all zeros, masks padded on either side, and one index repeated. NaN on
    such an input is a warning that names it.
    """

    name = "non-finite-output"
    category = "runtime"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterator[Finding]:
        inputs = {info.name for info in context.model.graph.required_inputs}
        for item in context.execution.non_finite if context.execution else ():
            if item.value == "Inf" and item.stored_in is not None and item.count < item.size:
                continue
            if (
                context.execution
                and context.execution.overflow
                and item.output in context.execution.overflow.effects
            ):
                continue
            notes = [f"{item.count:,} of {item.size:,} elements, observed {item.setting}"]
            severity = Severity.ERROR if item.value == "NaN" and not item.made_up else Severity.WARNING
            remedy = "add an epsilon or clamp the argument here, or keep this layer in float32"
            if item.stored_in is not None:
                origin = f", which `{item.stored_in}` holds from the start"
                remedy = f"mend `{item.stored_in}` at its source"
                if item.stored_in in inputs:
                    severity = Severity.INFO
                elif item.node is not None and item.node.op_type == "Where":
                    # `where(missing, nan, x)` fills in NaN on purpose.
                    severity = Severity.WARNING
            else:
                origin = f", first produced by {item.node.op_type}" if item.node else ""
            if item.overflow is not None:
                notes.append(f"it is made from the Inf that `{item.overflow.label}` produces")
            when = f" when {item.awkward}" if item.awkward else ""
            if item.awkward:
                severity = Severity.WARNING
                notes.append("ordinary values give no NaN")
                if item.node is not None and item.node.op_type == "Softmax":
                    remedy = "a row is masked completely; mask with a large finite number in place of -inf"
            elif item.avoided:
                severity = Severity.INFO
                notes.append("the input values were made up, and small positive ones give finite results")
            elif item.made_up:
                notes.append("the input values were made up and may be the cause; check with `--feed`")
            yield self.finding(
                f"`{item.output}` holds {item.value}{when}{origin}",
                place(context, item.node),
                key=f"`{item.output}` {item.value}{when}",
                tensor=None if item.node else item.output,
                notes=notes,
                help=remedy,
                severity=severity,
                cause=item.overflow,
            )
