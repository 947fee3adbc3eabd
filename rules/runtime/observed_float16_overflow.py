from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, Rule, Severity, counted

from ._failures import place

_MOST_EFFECTS = 2


class ObservedFloat16Overflow(Rule):
    """A float16 tensor overflowed in a run, and that changed an output.

    float16 ends at 65,504. The CPU provider computes it in float32, which hides an overflow, so `--run cpu` also
    stores each tensor as a GPU would. The finding names the first node whose overflow changes an output, also where
    the infinity turns into zeros later, as when a norm divides by it. An infinity that only masks is left alone.

    `onnxlint fix --unsafe --feed` keeps the region in float32. `onnxlint precision`, on the float32 model, lists the
    nodes for a converter to leave alone.

    It is a warning with `--target cpu`, whose provider really hides it; in a spelled-out layer norm, which
    onnxruntime fuses; and where only made-up floats that are not small and positive bring it about.
    """

    name = "observed-float16-overflow"
    category = "runtime"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterator[Finding]:
        item = context.execution.overflow if context.execution else None
        if item is None or item.node is None:
            return
        effects = [f"`{name}` then {effect}" for name, effect in item.effects.items()][:_MOST_EFFECTS]
        others = [f"{counted(item.others, 'other tensor')} would overflow too"] if item.others else []
        excuses = {
            "the CPU provider computes this in float32, which hides it; a GPU does not": context.target
            == "cpu",
            "onnxruntime's optimizer fuses this layer norm, which hides it; other runtimes may not": item.is_fused,
            "the input values were made up and may be the cause; check with `--feed`": item.made_up,
        }
        yield self.finding(
            f"{item.node.op_type} overflows float16: `{item.tensor}` reaches {item.value:,.6g}, beyond 65,504",
            place(context, item.node),
            key=f"`{item.tensor}`",
            notes=[
                *effects,
                *others,
                f"observed {item.setting}, with tensors stored as a GPU would",
                *(note for note, applies in excuses.items() if applies),
            ],
            help="keep this region in float32: `onnxlint fix --unsafe --feed` does that, "
            "and `onnxlint precision` on the float32 model lists the nodes for a converter",
            severity=Severity.WARNING if any(excuses.values()) else Severity.ERROR,
        )
