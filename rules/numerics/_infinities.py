"""Follows infinite constants to the first step at which they do harm. A mask never gets to one."""

from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.plugin import Context, Facts, Repeats, Step, counted, dtypes, quoted

from .._flow import LAYERS, MOVES, is_data, made_by, operators, running, source_of_values
from ._constants import constant_behind
from ._nonfinite import Source, nonfinite_attributes, nonfinite_sources
from ._spreading import spread

_CARRY = MOVES | operators("Concat Gather GatherElements GatherND Slice Split Trilu")
_SELECT = operators("Pad ScatterElements ScatterND Where")
_BIAS_INDEX = {"Conv": 2, "ConvTranspose": 2, "Gemm": 2, "BatchNormalization": 2, "LayerNormalization": 2}
_KEEP_POSITIVE = operators("Elu Exp Gelu GlobalMaxPool LeakyRelu MaxPool Relu Softplus")
_FUSED_WEIGHTS = {
    "com.microsoft.Attention": (1, 2),
    "com.microsoft.BiasGelu": (1,),
    "com.microsoft.EmbedLayerNormalization": (2, 3, 4, 5, 6),
    "com.microsoft.FastGelu": (1,),
}


class Infinity(NamedTuple):
    source: Source
    signs: frozenset[int]
    overflowed_at: Step | None = None
    """The cast to float16 that made it, if the stored value is finite."""
    state: str = "stored"
    """stored, added (to activations), or selected (put in place of some)."""


class Harm(NamedTuple):
    infinity: Infinity
    step: Step
    effect: str
    """Completes a sentence whose subject is the step."""

    @property
    def is_overflow(self) -> bool:
        return self.infinity.overflowed_at is not None or self.infinity.source.facts.dtype == "float16"

    @property
    def message(self) -> str:
        source = self.infinity.source
        if self.infinity.overflowed_at is not None:
            largest = max(source.summary.lowest, source.summary.highest, key=abs)
            return f"{largest:.3g} in `{source.facts.name}` becomes infinite when it is cast to float16"
        spelled = " or ".join("inf" if sign > 0 else "-inf" for sign in sorted(_signs(source)))
        text = source.describe(source.summary.infinities, spelled)
        return (
            text
            if source.summary.is_varied
            else f"{text}, which spoils the results of {self.step.node.op_type}"
        )

    @property
    def note(self) -> str:
        return f"`{self.step.node.label}` ({self.step.node.op_type}) {self.effect}"


def others_note(harms: list[Harm]) -> list[str]:
    names = list(dict.fromkeys(harm.infinity.source.facts.name for harm in harms))[1:]
    return (
        [Repeats(f"the same holds for {counted(len(names), 'other tensor')}: {quoted(names)}", len(names))]
        if names
        else []
    )


def harmful_infinities(context: Context, check: str) -> list[Harm]:
    """One harm for each infinite constant that does any."""
    starts = dict(_starts(context, check))
    harms: dict[Facts, Harm] = {}

    def record(infinity: Infinity, step: Step, effect: str) -> None:
        harms.setdefault(infinity.source.facts, Harm(infinity, step, effect))

    def through(step: Step, facts: Facts, infinity: Infinity) -> Infinity | None:
        outcome = _outcome(context, step, facts, infinity, check)
        if isinstance(outcome, str):
            record(infinity, step, outcome)
            return None
        return outcome

    marks = spread(context, starts, through, lambda infinity: infinity.state != "selected")
    for facts in context.inference.main.results:
        # A bias of -inf bans a class; nothing is meant by one of +inf among learned values.
        found = marks.get(facts)
        if (
            found
            and facts.step
            and found.state == "added"
            and 1 in found.signs
            and found.source.summary.is_varied
        ):
            record(found, facts.step, f"passes it on to the output `{facts.name}`")
    for step, source in context.shared(nonfinite_attributes):
        # A classifier's intercept of -inf bans a class.
        is_ban = source.facts.name in ("intercepts", "base_values") and not source.summary.positive_infinities
        if not source.summary.nans and not is_ban:
            record(Infinity(source, _signs(source)), step, "computes with it, which gives infinity or NaN")
    return list(harms.values())


def _starts(context: Context, check: str) -> Iterator[tuple[Facts, Infinity]]:
    for source in nonfinite_sources(context, check):
        # With NaN beside it, `nan-weight` has the graver thing to say.
        if not source.summary.nans:
            yield source.facts, Infinity(source, _signs(source))
    for step in running(context, "Cast", "CastLike"):
        if step.output().dtype == "float16" and step.input(0).dtype != "float16":
            constant = constant_behind(context, step.output(), check)
            if constant is not None and constant.values.infinities and not constant.stored.infinities:
                stored = source_of_values(step.input(0))
                signs = _signs(Source(stored, constant.values))
                yield step.output(), Infinity(Source(stored, constant.stored), signs, step)


def _signs(source: Source) -> frozenset[int]:
    counts = {1: source.summary.positive_infinities, -1: source.summary.negative_infinities}
    return frozenset(sign for sign, count in counts.items() if count)


def _outcome(
    context: Context, step: Step, facts: Facts, infinity: Infinity, check: str
) -> Infinity | str | None:
    """What a step makes of an infinite input: another infinity, harm in words, or a finite result."""
    name, index = step.operator, step.inputs.index(facts) if facts in step.inputs else None
    if name in _CARRY or name == "If":
        return infinity
    if name in _SELECT:
        return infinity._replace(state="selected")
    if name == "Neg":
        return _negated(infinity)
    if name in ("Add", "Sum", "Sub") or (index is not None and _BIAS_INDEX.get(name) == index):
        infinity = _negated(infinity) if name == "Sub" and index == 1 else infinity
        is_added = infinity.state == "stored" and is_data(context, step.output())
        return infinity._replace(state="added") if is_added else infinity
    if name == "Mul" or (name == "Div" and index == 0):
        return _scaled(context, step, step.input(1 if index == 0 else 0), infinity, check)
    if name in ("Softmax", "LogSoftmax"):
        return (
            "subtracts inf from inf, which gives NaN"
            if 1 in infinity.signs and infinity.state != "selected"
            else None
        )
    if name in _KEEP_POSITIVE:
        return infinity._replace(signs=frozenset({1})) if 1 in infinity.signs else None
    if name == "BatchNormalization" and index == 4:
        return "divides by that variance, so the channel ignores its input"
    if infinity.state != "selected" and (name in LAYERS or index in _FUSED_WEIGHTS.get(name, ())):
        return "mixes it into its results, which become infinite or NaN"
    return None


def _negated(infinity: Infinity) -> Infinity:
    return infinity._replace(signs=frozenset(-sign for sign in infinity.signs))


def _scaled(
    context: Context, step: Step, factor: Facts, infinity: Infinity, check: str
) -> Infinity | str | None:
    constant = constant_behind(context, factor, check)
    if constant is not None and constant.values.nearest_zero != 0:
        signs = {1 if value > 0 else -1 for value in (constant.values.lowest, constant.values.highest)}
        return infinity._replace(signs=frozenset(a * b for a in infinity.signs for b in signs))
    if step.operator == "Div":
        return None
    if constant is not None or _is_mask(factor):
        return f"multiplies it by the zeros in `{factor.name}`, and 0 * inf is NaN"
    if infinity.state == "stored" and is_data(context, factor):
        return f"multiplies `{factor.name}` by it, which gives infinity, or NaN where that is 0"
    return None


def _is_mask(facts: Facts) -> bool:
    """Whether a tensor is made of truth values or a triangle, so that it is sure to have zeros."""
    facts = source_of_values(facts)
    if facts.step is not None and made_by(facts) == "Sub":
        one, mask = (source_of_values(facts.step.input(index)) for index in (0, 1))
        return one.values == (1,) and (
            mask.dtype not in dtypes.FLOATS or made_by(mask) in ("Trilu", "EyeLike")
        )
    return facts.dtype == "bool" or made_by(facts) in ("Trilu", "EyeLike")
