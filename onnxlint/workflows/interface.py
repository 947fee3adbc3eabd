"""Compares what two models declare to their callers: inputs, outputs and versions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnxlint.contract import Analysis
from onnxlint.graph import Model, ValueInfo, ValueType
from onnxlint.inference.dims import depends_on_inputs_only
from onnxlint.text import counted, format_shape, quoted
from onnxlint.workflows.changes import Change

# Before this IR version every weight had to be listed as an input, and could not be fed.
_IR_WITH_OPTIONAL_INPUTS = 4


class Pairing(NamedTuple):
    pairs: list[tuple[ValueInfo, ValueInfo]]
    """In the old order."""
    removed: list[ValueInfo]
    added: list[ValueInfo]


def pair_inputs(old: Model, new: Model) -> Pairing:
    """The inputs that callers had to feed. One that has a default now is still the same input."""
    return _pair(old.graph.required_inputs, new.graph.required_inputs, old.graph.inputs, _feedable(new))


def pair_outputs(old: Model, new: Model) -> Pairing:
    return _pair(old.graph.outputs, new.graph.outputs, old.graph.outputs, new.graph.outputs)


def input_changes(old: Model, new: Model, pairing: Pairing) -> Iterator[Change]:
    """All but the dynamic axes that became fixed, which come with a witness from the contract."""
    for info in pairing.removed:
        yield Change("input-removed", f"input `{info.name}` is gone")
    optional = {info.name: info for info in _feedable(old) if info.name in old.graph.initializers}
    for info in pairing.added:
        what = "had a default and is required now" if info.name in optional else "is new and required"
        yield Change("input-added", f"input `{info.name}` {what}")
    feedable = {info.name: info for info in _feedable(new)}
    if gone := [name for name in optional if name not in feedable]:
        yield Change("input-removed", f"{counted(len(gone), 'optional input')} gone: {quoted(gone)}")
    required = {info.name for info in old.graph.required_inputs}
    if defaults := [name for name in feedable if name in new.graph.initializers and name not in optional]:
        notes = [f"`{name}` was required before" for name in defaults if name in required]
        message = f"{counted(len(defaults), 'optional input')} more: {quoted(defaults)}"
        yield Change("input-optional", message, breaking=False, notes=tuple(notes))
    still_required = [pair for pair in pairing.pairs if pair[1].name not in new.graph.initializers]
    yield from _order_changes("input", still_required, new.graph.required_inputs)
    still_optional = [(info, feedable[name]) for name, info in optional.items() if name in feedable]
    for before, after in (*pairing.pairs, *still_optional):
        yield from _declaration_changes("input", before, after)
        yield from _input_shape_changes(before, after)


def output_changes(old: Analysis, new: Analysis, pairing: Pairing) -> Iterator[Change]:
    for info in pairing.removed:
        yield Change("output-removed", f"output `{info.name}` is gone")
    for info in pairing.added:
        yield Change("output-added", f"output `{info.name}` is new", breaking=False)
    outputs = new.model.graph.outputs
    # An output that comes in ahead of others moves them too. One that is gone has been reported.
    if not pairing.removed and [after for _, after in pairing.pairs] != list(outputs[: len(pairing.pairs)]):
        yield _reordered("output", old.model.graph.outputs, outputs)
    else:
        yield from _order_changes("output", pairing.pairs, outputs)
    for before, after in pairing.pairs:
        yield from _declaration_changes("output", before, after)
        yield from _output_shape_changes(old, new, before, after)


def version_changes(old: Model, new: Model) -> Iterator[Change]:
    note = ("a runtime that loaded the old model may be too old for the new one",)
    if new.ir_version != old.ir_version:
        is_higher = new.ir_version > old.ir_version
        message = f"the IR version went from {old.ir_version} to {new.ir_version}"
        yield Change("ir-version", message, is_higher, note if is_higher else ())
    used = {node.domain for node in new.nodes if new.function_called_by(node) is None}
    before, after = _highest_opsets(old), _highest_opsets(new)
    for domain, version in after.items():
        name = f"the opset of `{domain}`" if domain else "the opset"
        if domain not in before and domain in used:
            message = f"operators of `{domain or 'ai.onnx'}` are used now, at opset {version}"
            yield Change("domain-added", message, breaking=False)
        elif before.get(domain, version) != version:
            is_higher = version > before[domain]
            yield Change(
                "opset", f"{name} went from {before[domain]} to {version}", is_higher, note * is_higher
            )


def _highest_opsets(model: Model) -> dict[str, int]:
    opsets = dict(model.opsets)
    for function in model.functions:
        opsets |= {domain: max(version, opsets.get(domain, 0)) for domain, version in function.opsets.items()}
    return opsets


def _feedable(model: Model) -> Sequence[ValueInfo]:
    return model.graph.inputs if model.ir_version >= _IR_WITH_OPTIONAL_INPUTS else model.graph.required_inputs


def _pair(
    old: Sequence[ValueInfo],
    new: Sequence[ValueInfo],
    all_old: Sequence[ValueInfo],
    all_new: Sequence[ValueInfo],
) -> Pairing:
    """By name; failing that, a name that went and one that came in its place are one that was renamed."""
    by_name, old_names = {info.name: info for info in all_new}, {info.name for info in all_old}
    pairs, removed = [], []
    for position, info in enumerate(old):
        if info.name in by_name:
            pairs.append((info, by_name[info.name]))
        elif position < len(new) and new[position].name not in old_names:
            pairs.append((info, new[position]))
        else:
            removed.append(info)
    paired = {after.name for _, after in pairs}
    return Pairing(pairs, removed, [info for info in new if info.name not in paired])


def _order_changes(
    side: str, pairs: Sequence[tuple[ValueInfo, ValueInfo]], new: Sequence[ValueInfo]
) -> Iterator[Change]:
    positions = {info.name: position for position, info in enumerate(new)}
    order = [positions[after.name] for _, after in pairs]
    if order != sorted(order):
        yield _reordered(side, [before for before, _ in pairs], new)


def _reordered(side: str, old: Sequence[ValueInfo], new: Sequence[ValueInfo]) -> Change:
    orders = [
        f"{when}: {quoted((info.name for info in infos), limit=12)}"
        for when, infos in (("was", old), ("is", new))
    ]
    message = f"the {side}s are in another order, which breaks callers that go by position"
    return Change(f"{side}s-reordered", message, notes=tuple(orders))


def _declaration_changes(side: str, before: ValueInfo, after: ValueInfo) -> Iterator[Change]:
    if before.name != after.name:
        yield Change(f"{side}-renamed", f"{side} `{before.name}` is called `{after.name}` now")
    types = before.type_name, after.type_name
    if types[0] != types[1] and "?" not in "".join(types):
        yield Change(f"{side}-retyped", f"{side} `{after.name}` was {types[0]} and is {types[1]}")


def _input_shape_changes(before: ValueInfo, after: ValueInfo) -> Iterator[Change]:
    old, new = _element_shape(before.type), _element_shape(after.type)
    shapes = (f"was {format_shape(old)} and is {format_shape(new)}",)
    if new is None:
        if old is not None:
            yield Change("input-widened", f"input `{after.name}` takes any rank now", False, shapes)
    elif old is None or len(old) != len(new):
        ranks = f"{'any rank' if old is None else f'rank {len(old)}'} and has rank {len(new)}"
        yield Change("input-rank", f"input `{after.name}` had {ranks}", notes=shapes)
    else:
        for axis, (first, second) in enumerate(zip(old, new, strict=True)):
            where = f"axis {axis} of input `{after.name}`"
            if isinstance(first, int) and not isinstance(second, int):
                yield Change("input-widened", f"{where} is dynamic now", False, shapes)
            elif isinstance(first, int) and first != second:
                yield Change("input-resized", f"{where} was {first} and is {second}", notes=shapes)
            elif isinstance(second, int) and first != second and before.shape is None:
                yield Change(
                    "input-axis-fixed", f"{where} was dynamic and is fixed at {second}", notes=shapes
                )


def _element_shape(declared: ValueType | None) -> tuple[int | str | None, ...] | None:
    """The shape of a tensor, or of the tensors in a sequence, map or optional."""
    while declared is not None and declared.element is not None:
        declared = declared.element
    return declared.shape if declared else None


def _output_shape_changes(
    old: Analysis, new: Analysis, before: ValueInfo, after: ValueInfo
) -> Iterator[Change]:
    first, second = _output_shape(old, before), _output_shape(new, after)
    if first is None or second is None:
        return
    shapes = (f"was {format_shape(first)} and is {format_shape(second)}",)
    if len(first) != len(second):
        message = f"output `{after.name}` had rank {len(first)} and has rank {len(second)}"
        yield Change("output-rank", message, notes=shapes)
        return
    declared = after.shape if after.shape is not None and len(after.shape) == len(second) else second
    was_declared = before.shape if before.shape is not None and len(before.shape) == len(first) else first
    for axis, (was, now) in enumerate(zip(first, second, strict=True)):
        where = f"axis {axis} of output `{after.name}`"
        if isinstance(was, int) and isinstance(now, int) and was != now:
            yield Change("output-resized", f"{where} was {was} and is {now}", notes=shapes)
        elif (
            not isinstance(was, int)
            and isinstance(declared[axis], int)
            and declared[axis] != was_declared[axis]
        ):
            yield Change("output-axis-fixed", f"{where} was dynamic and is fixed at {declared[axis]}")


def _output_shape(analysis: Analysis, info: ValueInfo) -> list[int | str | None] | None:
    """What the output really is as far as inference knows, and else what the file declares."""
    facts, declared = analysis.inference.main.facts.get(info.name), _element_shape(info.type)
    if facts is None or facts.shape is None:
        return None if declared is None else list(declared)
    if declared is None or len(declared) != len(facts.shape):
        declared = (None,) * len(facts.shape)
    return [
        int(dim) if isinstance(dim, int) else str(dim) if depends_on_inputs_only(dim) else claim
        for dim, claim in zip(facts.shape, declared, strict=True)
    ]
