from collections.abc import Iterator, Sequence
from dataclasses import replace

from onnxlint.plugin import Along, Cause, Context, Finding, Infidelity, Rule, Severity, quoted

from ._failures import place

_MOST_OUTPUTS = 3
_MOST_SIZES = 6
_HELP = {
    Cause.SIZE: "tracing keeps one side of a Python `if` on a size, unrolls a loop over it, and makes `int(size)` "
    "a constant; compute with the size as a tensor, use `torch.cond`, or name the sizes that work with `--dim`",
    Cause.VALUES: "tracing keeps one side of a Python `if` on a tensor, and makes `.item()` a constant; "
    "use `torch.where` or `torch.cond`, and keep values as tensors",
    Cause.WEIGHTS: "this layer has other weights than the reference's, or reads them otherwise; "
    "export again from the checkpoint that you compare with",
    Cause.PRECISION: "the signal is lost here: calibrate on inputs that are preprocessed as these are, or leave "
    "this layer in a wider type; `--min-cosine`, `--min-snr` and `--min-top1` set what is enough",
    Cause.INPUT_ORDER: "the two agree when the inputs are passed in the model's order, so `input_names` does not "
    "follow the order of the parameters; export again with the names in that order",
    Cause.REFUSAL: "change the model so that it takes this input, or name the sizes that it must take with `--dim`",
    Cause.OPERATION: "the two compute something else here: compare this operation's attributes and constants, "
    "and look for a setting that changed after the export",
}
# The advice on tracing suits only a reference that was traced.
_HELP_BETWEEN_OTHERS = {
    Cause.SIZE: "look for a size that a conversion turned into a constant, at or before this node",
    Cause.VALUES: "compare how the two treat these values here: a conversion may have dropped an attribute or a case",
}


class ReferenceMismatch(Rule):
    """The model computes something else than its reference.

    The worst export runs, agrees on its example, and is wrong elsewhere: tracing froze a branch, a length or a
    mask. With `--reference`, the model is held against the module, function or model that it came from, on your
    feed, on other values, and at other sizes. A difference is shrunk to a small input, and traced to the first
    module and node whose input agrees and whose output does not. An input that only the model refuses counts too.

    A conversion to float16 or to integers is judged by cosine, signal-to-noise ratio and top-1 agreement, and a
    quantized model only on inputs that you supply.
    """

    name = "reference-mismatch"
    category = "runtime"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterator[Finding]:
        fidelity = context.execution.fidelity if context.execution else None
        if fidelity is None or (item := fidelity.mismatch) is None:
            return
        if item.refusal is not None:
            message = f"the model fails{_when(item)}, where the {item.noun} runs: {item.refusal}"
        else:
            verb = "differs" if len(item.outputs) == 1 else "differ"
            message = f"{quoted(item.outputs)} {verb} from the {item.noun}'s{_when(item)}"
        finding = self.finding(
            message,
            place(context, item.node),
            key=f"{quoted(item.outputs)} {item.cause}",
            notes=_notes(item),
            help=_HELP[item.cause] if item.noun == "module" else (_HELP | _HELP_BETWEEN_OTHERS)[item.cause],
            witness=item.inputs,
        )
        yield replace(
            finding, source=item.source or finding.source, layer_signals=tuple(item.layers), confirmed=True
        )


def _when(item: Infidelity) -> str:
    along = item.along
    if along is None:
        return (
            f" when {item.variation}" if item.variation else " on other values" * (item.cause == Cause.VALUES)
        )
    return (
        f" from {along.axis} = {along.threshold} on"
        if along.threshold
        else f" at {along.axis} = {_some(along.differing)}"
    )


def _notes(item: Infidelity) -> Iterator[str]:
    if item.along is not None:
        yield _agreement(item.along)
    elif item.cause == Cause.VALUES:
        yield "they agree on the example"
    elif item.is_on_example:
        yield "they differ on the feed itself"
    if item.noun == "module" and item.source is not None and item.source.module:
        yield f"`{item.source.module}` is the first module whose output departs: its input agrees"
    yield from [f"`{name}` {text}" for name, text in item.outputs.items()][:_MOST_OUTPUTS]
    if item.saved_to:
        yield f"its inputs are saved; replay them with `--feed {item.saved_to}`"
    elif item.cause != Cause.SIZE and not item.is_on_example:
        yield "`--save-inputs FILE.npz` keeps these inputs, for `--feed` to replay"


def _agreement(along: Along) -> str:
    sizes = along.agreeing
    if along.threshold and len(sizes) > 2:
        span = f"from {along.axis} = {sizes[0]} to {sizes[-1]}"
        return f"they agree at the {len(sizes)} sizes tried {span}; the example has {along.example}"
    return f"they agree at {along.axis} = {_some(sizes)}; the example has {along.example}"


def _some(sizes: Sequence[int]) -> str:
    return ", ".join(map(str, sizes[:_MOST_SIZES])) + (", ..." if len(sizes) > _MOST_SIZES else "")
