"""What the tables of a model ask of its inputs' values, and through positions of their lengths."""

from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.dataflow.flow import DataFlow
from onnxlint.dataflow.ordinary import OrdinaryValues
from onnxlint.dataflow.uses import LOOKUPS, rows_at, table_of
from onnxlint.graph import dtypes
from onnxlint.inference import Inference
from onnxlint.inference.conditions import at_most
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.requirements import Requirement
from onnxlint.inference.traits import Trait

_PAST_THE_TABLE = "position {index} is past the {size} rows of `{table}`"


class ValueLimit(NamedTuple):
    below: int
    step: Step


def value_limits(inference: Inference) -> dict[str, ValueLimit]:
    """For each input that is looked up as it is, or shifted by a constant, the first value that has no row."""
    flow, limits = DataFlow(inference), dict[str, ValueLimit]()
    for step, position, rows in _lookups(inference):
        for facts, shift in _shifted_sources(flow, step.input(position)):
            name = facts.name
            is_input = name in inference.inputs.infos and inference.main.facts.get(name) is facts
            if (
                is_input
                and facts.dtype in dtypes.INTEGERS
                and (name not in limits or rows - shift < limits[name].below)
            ):
                limits[name] = ValueLimit(rows - shift, step)
    return {name: limits[name] for name in inference.inputs.infos if name in limits}


def position_requirements(inference: Inference) -> list[Requirement]:
    """What lookups need when positions count up, be they fed, or counted from a mask or from the tokens."""
    flow = DataFlow(inference)
    ordinary, bounds, found = OrdinaryValues(flow), inference.inputs.declared_bounds(), {}
    for step, position, rows in _lookups(inference):
        span, table = ordinary.of(step.input(position)), table_of(step, position)
        if span is None or not (span.inputs or span.counts_up):
            continue
        if isinstance(span.highest, float) or flow.depends_on_data(table):
            continue
        condition = bounds.simplify(at_most(span.highest, rows - 1))
        if condition is not True and condition not in found:
            operands = {
                "index": span.highest,
                "size": rows,
                "table": flow.source_of(table).name,
                "inputs": sorted(span.inputs),
            }
            found[condition] = Requirement(
                "index-out-of-range", step, condition, _PAST_THE_TABLE, operands, step.scope.guard
            )
    return list(found.values())


def _lookups(inference: Inference) -> Iterator[tuple[Step, int, int]]:
    """Each lookup with indices that inference knows nothing of, the input that holds those, and the rows."""
    for step in inference.steps_of(*LOOKUPS):
        for position, facts in enumerate(step.inputs):
            is_open = (
                facts is not None
                and facts.stored is None
                and facts.ranges is None
                and facts.dtype in dtypes.INTEGERS
            )
            if is_open and not _is_folded(facts) and (rows := rows_at(step, position)) and step.runs:
                yield step, position, rows


def _is_folded(facts: Facts | None) -> bool:
    return facts is not None and bool(facts.values) and isinstance((facts.values or ())[0], int)


def _shifted_sources(flow: DataFlow, index: Facts) -> Iterator[tuple[Facts, int]]:
    pending, seen = [(index, 0)], {index}
    for facts, shift in pending:
        flow.spend()
        step, earlier = facts.step, []
        if step is None:
            yield facts, shift
        elif step.is_a(Trait.MOVES, "Concat"):
            earlier = [(item, shift) for item in step.value_inputs if item.dtype in dtypes.INTEGERS]
        elif step.is_a("Add", "Sub"):
            for at in (0, 1) if step.is_a("Add") else (0,):
                values = step.input(1 - at).values or ()
                if len(values) == 1 and isinstance(values[0], int):
                    earlier = [(step.input(at), shift + (values[0] if step.is_a("Add") else -values[0]))]
        pending += [item for item in earlier if item[0] not in seen]
        seen.update(item[0] for item in earlier)
