"""Follows infinite constants to the first step at which they do harm. A mask never gets to one."""

from collections.abc import Iterator
from enum import StrEnum, auto
from typing import NamedTuple

from onnxlint.plugin import Context, Facts, Repeats, Step, Trait, counted, dtypes, quoted

from ._nonfinite import Source, nonfinite_attributes, nonfinite_sources


class State(StrEnum):
    STORED = auto()
    ADDED = auto()  # to activations
    SELECTED = auto()  # put in place of some


class Infinity(NamedTuple):
    source: Source
    signs: frozenset[int]
    overflowed_at: Step | None = None
    """The cast to float16 that made it, if the stored value is finite."""
    state: State = State.STORED


class Harm(NamedTuple):
    infinity: Infinity
    step: Step
    effect: str
    """Completes a sentence whose subject is the step."""

    @property
    def is_overflow(self) -> bool:
        return self.infinity.overflowed_at is not None or self.infinity.source.facts.dtype == "float16"

    @property
    def key(self) -> str:
        source = self.infinity.source
        if self.infinity.overflowed_at is not None:
            return f"{self.largest:.3g} `{source.facts.name}`"
        return source.key(source.summary.infinities)

    @property
    def largest(self) -> float:
        return max(self.infinity.source.summary.lowest, self.infinity.source.summary.highest, key=abs)

    @property
    def message(self) -> str:
        source = self.infinity.source
        if self.infinity.overflowed_at is not None:
            return f"{self.largest:.3g} in `{source.facts.name}` becomes infinite when it is cast to float16"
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


def others_note(harms: list[Harm]) -> list[Repeats]:
    names = list(dict.fromkeys(harm.infinity.source.facts.name for harm in harms))[1:]
    return (
        [Repeats(f"the same holds for {counted(len(names), 'other tensor')}: {quoted(names)}", len(names))]
        if names
        else []
    )


def harmful_infinities(context: Context) -> list[Harm]:
    """One harm for each infinite constant that does any."""
    starts = dict(_starts(context))
    harms: dict[Facts, Harm] = {}

    def record(infinity: Infinity, step: Step, effect: str) -> None:
        harms.setdefault(infinity.source.facts, Harm(infinity, step, effect))

    def through(step: Step, facts: Facts, infinity: Infinity) -> Infinity | None:
        outcome = _outcome(context, step, facts, infinity)
        if isinstance(outcome, str):
            record(infinity, step, outcome)
            return None
        return outcome

    marks = context.propagate(starts, through, lambda infinity: infinity.state != State.SELECTED)
    for facts in context.inference.main.results:
        # A bias of -inf bans a class; nothing is meant by one of +inf among learned values.
        found = marks.get(facts)
        if (
            found
            and facts.step
            and found.state == State.ADDED
            and 1 in found.signs
            and (found.source.summary.is_varied or found.source.computed_by)
        ):
            record(found, facts.step, f"passes it on to the output `{facts.name}`")
    for step, source in context.shared(nonfinite_attributes):
        # A classifier's intercept of -inf bans a class.
        is_ban = source.facts.name in ("intercepts", "base_values") and not source.summary.positive_infinities
        if not source.summary.nans and not is_ban:
            record(Infinity(source, _signs(source)), step, "computes with it, which gives infinity or NaN")
    return list(harms.values())


def _starts(context: Context) -> Iterator[tuple[Facts, Infinity]]:
    for source in nonfinite_sources(context):
        # With NaN beside it, `nan-weight` has the graver thing to say.
        if not source.summary.nans:
            yield source.facts, Infinity(source, _signs(source))
    for step in context.running("Cast", "CastLike"):
        if step.output().dtype == "float16" and step.input(0).dtype != "float16":
            constant = context.constant(step.output())
            if constant is not None and constant.values.infinities and not constant.stored.infinities:
                stored = context.source_of(step.input(0))
                signs = _signs(Source(stored, constant.values))
                yield step.output(), Infinity(Source(stored, constant.stored), signs, step)


def _signs(source: Source) -> frozenset[int]:
    counts = {1: source.summary.positive_infinities, -1: source.summary.negative_infinities}
    return frozenset(sign for sign, count in counts.items() if count)


def _outcome(context: Context, step: Step, facts: Facts, infinity: Infinity) -> Infinity | str | None:
    """What a step makes of an infinite input: another infinity, harm in words, or a finite result."""
    name, index = step.operator, step.inputs.index(facts) if facts in step.inputs else None
    if step.is_a(Trait.MOVES, Trait.PICKS, Trait.JOINS, "If"):
        return infinity
    if step.is_a(Trait.PLACES):
        return infinity._replace(state=State.SELECTED)
    if name == "Neg":
        return _negated(infinity)
    if name in ("Add", "Sum", "Sub") or (index is not None and step.roles.bias == index):
        infinity = _negated(infinity) if name == "Sub" and index == 1 else infinity
        is_added = infinity.state == State.STORED and context.depends_on_data(step.output())
        return infinity._replace(state=State.ADDED) if is_added else infinity
    if name == "Mul" or (name == "Div" and index == 0):
        return _scaled(context, step, step.input(1 if index == 0 else 0), infinity)
    if name in ("Softmax", "LogSoftmax"):
        return (
            "subtracts inf from inf, which gives NaN"
            if 1 in infinity.signs and infinity.state != State.SELECTED
            else None
        )
    if step.is_a(Trait.RECTIFIES):
        return infinity._replace(signs=frozenset({1})) if 1 in infinity.signs else None
    if name == "BatchNormalization" and index == 4:
        return "divides by that variance, so the channel ignores its input"
    if infinity.state != State.SELECTED and (step.is_a(Trait.LAYER) or index in step.roles.weights):
        return "mixes it into its results, which become infinite or NaN"
    return None


def _negated(infinity: Infinity) -> Infinity:
    return infinity._replace(signs=frozenset(-sign for sign in infinity.signs))


def _scaled(context: Context, step: Step, factor: Facts, infinity: Infinity) -> Infinity | str | None:
    constant = context.constant(factor)
    if constant is not None and constant.values.nearest_zero != 0:
        signs = {1 if value > 0 else -1 for value in (constant.values.lowest, constant.values.highest)}
        return infinity._replace(signs=frozenset(a * b for a in infinity.signs for b in signs))
    if step.operator == "Div":
        return None
    if constant is not None or _is_mask(context, factor):
        return f"multiplies it by the zeros in `{factor.name}`, and 0 * inf is NaN"
    if infinity.state == State.STORED and context.depends_on_data(factor):
        return f"multiplies `{factor.name}` by it, which gives infinity, or NaN where that is 0"
    return None


def _is_mask(context: Context, facts: Facts) -> bool:
    """Whether a tensor is made of truth values or a triangle, so that it is sure to have zeros."""
    facts = context.source_of(facts)
    if facts.step is not None and facts.made_by("Sub"):
        one, mask = (context.source_of(facts.step.input(index)) for index in (0, 1))
        return one.values == (1,) and (mask.dtype not in dtypes.FLOATS or mask.made_by("Trilu", "EyeLike"))
    return facts.dtype == "bool" or facts.made_by("Trilu", "EyeLike")
