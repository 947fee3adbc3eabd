"""An optimization profile as flags of `trtexec`."""

import shlex
from collections.abc import Callable, Iterator

from onnxlint.contract import Analysis
from onnxlint.errors import UsageError
from onnxlint.formats.escaping import log_text
from onnxlint.inference import Scenario
from onnxlint.targets.tensorrt.profile import Profile, accepted_profile, range_of, shape_inputs
from onnxlint.text import quoted

_FLAGS = ("--minShapes", "--optShapes", "--maxShapes")


def trtexec_flags(analysis: Analysis, tell: Callable[[str], object]) -> str:
    """One line for a shell. `tell` gets what the user should know about it."""
    profile = accepted_profile(analysis)
    if profile is None:
        raise UsageError("no input sizes were found that work; `onnxlint check --target tensorrt` says why")
    # trtexec takes the values of an input that decides a shape in place of its own shape.
    values = {name: _values_of(analysis, name) for name in shape_inputs(analysis.under(Scenario()).inference)}
    ends = [{**shapes, **values} for shapes in profile]
    for name in ends[0]:
        if not name.isprintable() or {",", "'"} & set(name) or log_text(f"={name}:") != f"={name}:":
            raise UsageError(f"the name of input `{name}` cannot be given to trtexec; rename the input")
    for note in _notes(analysis, profile):
        tell(f"note: {note}")
    if not ends[0]:
        tell("note: no input has a dynamic axis, so trtexec needs no shapes")
        return ""
    lists = (",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in end.items()) for end in ends)
    return shlex.join(f"{flag}={shapes}" for flag, shapes in zip(_FLAGS, lists, strict=True))


def _values_of(analysis: Analysis, name: str) -> tuple[int, ...]:
    given = analysis.inference.inputs.values.get(name)
    if given is None:
        raise UsageError(f"the values of input `{name}` decide a shape, so trtexec needs them; give --value")
    return tuple(given.reshape(-1).tolist())


def _notes(analysis: Analysis, profile: Profile) -> Iterator[str]:
    contract, guessed = analysis.contract, []
    for name, axis in contract.axes.items():
        lowest, highest = range_of(axis, profile)
        sizes = contract.sizes(name)
        if axis.named_by_user and (lowest != axis.lowest or axis.highest not in (None, highest)):
            span = f"is {lowest}" if lowest == highest else f"goes from {lowest} to {highest}"
            yield f"`{name}` {span} only, since each of the three shapes must work"
        elif axis.highest is None and len(sizes.values) > 1:
            guessed.append(name)
        elif not axis.named_by_user:
            yield f"`{name}` is declared dynamic, but works only at {lowest}"
        if lowest < highest and sizes.has_gaps:
            yield f"not every size in between works: {sizes.spell_out(name)}"
    if guessed:
        yield f"the range of {quoted(guessed)} is a guess; name yours with `--dim {guessed[0]}=MIN..MAX`"
    if rankless := [name for name, info in analysis.inference.inputs.infos.items() if info.shape is None]:
        yield f"no tensor shape is declared for {quoted(rankless)}, which is left out"
    if unchecked := sorted({gap.step.operator for gap in analysis.inference.gaps}):
        yield f"what {quoted(unchecked)} needs of the sizes is unknown"
    yield from contract.limitations()
