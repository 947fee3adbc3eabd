"""Chooses how `onnxlint fix` mends a tensor of the wrong float type, so that no value is lost on the way.

Widening is always exact, but each widened tensor takes a part of the model out of float16. So a tensor is narrowed
where it fits or where it meets the model's float16 activations, and otherwise its partners are widened.
"""

import math

from onnxlint.plugin import (
    AttributeReference,
    Context,
    Facts,
    Fix,
    Graph,
    Model,
    Step,
    Trait,
    ValueKind,
    dtypes,
    meant_ratio,
    schema_for,
)

from ._scales import constant_scales, scales_position
from ._type_sources import declared_dtype, once_per_model, type_source

# For each type: its smallest positive number, the largest up to which it holds every integer, and its largest.
_LIMITS = {
    "float16": (2.0**-24, 2.0**11, 65504.0),
    "bfloat16": (2.0**-133, 2.0**8, 3.38e38),
    "float32": (2.0**-149, 2.0**24, 3.4028235e38),
    "float64": (0.0, 2.0**53, math.inf),
}
# A larger weight is cast while the model loads, and stays in the file as it is.
_LARGEST_REWRITTEN = 1 << 16
_CARRIERS = (
    Trait.ELEMENTWISE,
    Trait.MOVES,
    Trait.PICKS,
    Trait.JOINS,
    Trait.PLACES,
    Trait.REDUCES,
    Trait.PRODUCT,
)


def repair_mismatch(context: Context, step: Step, odd: Facts, other: Facts) -> Fix | None:
    """For two inputs of a step that must have one type."""
    if ValueKind.SEQUENCE in (odd.kind, other.kind):
        return _repair_sequence(context, step, *((odd, other) if odd.element else (other, odd)))
    if (odd.dtype, other.dtype) == ("int32", "int64"):
        return _convert(context, step, odd, "int64")
    narrow, wide = (other, odd) if _is_wider(odd.dtype, other.dtype) else (odd, other)
    if not (narrow.dtype and wide.dtype and _is_wider(wide.dtype, narrow.dtype)):
        return None
    # After a widening, the narrow side may look like the odd one, although it is the model's own type.
    is_own_type = wide is odd or _is_converted(context, narrow.dtype)
    if is_own_type and _takes(step, wide, narrow.dtype) and _should_narrow(context, wide, narrow):
        peers = (step.input(position) for position in _alike(step, wide))
        if not any(_exceeds(context, peer, narrow.dtype) for peer in peers if peer is not wide):
            return _convert(context, step, wide, narrow.dtype)
    # Widened one by one, the first could be narrowed again for the sake of the next.
    positions = _alike(step, narrow)
    if len(set(map(step.input, positions))) > 1 and _is_variadic(step):
        return _cast_inputs(step, positions, wide.dtype, True)
    return _convert(context, step, narrow, wide.dtype)


def repair_input(context: Context, step: Step, position: int, allowed: frozenset[str]) -> Fix | None:
    """For an input that was converted, although its operator takes no float of that width."""
    facts = step.input(position)
    if facts.kind != ValueKind.TENSOR or "float32" not in allowed or not _is_wider("float32", facts.dtype):
        return None
    if position != scales_position(step):
        return _convert(context, step, facts, "float32")
    # The last bit of a scale can decide a size, and the conversion has rounded it.
    scales = constant_scales(context, step)
    if scales is None or not all(map(math.isfinite, scales)):
        return _convert(context, step, facts, "float32", safe=False)
    ratios = [meant_ratio(scale, facts.dtype) for scale in scales]
    if ratios == scales:
        return _convert(context, step, facts, "float32")
    arguments = {"position": position, "values": list(map(float, ratios)), "dtype": "float32"}
    description = f"store the scales as float32, taking them for [{', '.join(map(str, ratios))}]"
    return _at_node(step, "set-input", description, False, arguments)


def repair_result(
    context: Context, facts: Facts, name: str, wanted: str | None, role: str | None = None
) -> Fix | None:
    """For what a graph returns as `name`. `role` names the graph, if it is a subgraph of the finding's node."""
    is_narrowed = _is_wider(facts.dtype, wanted)
    if (
        facts.kind != ValueKind.TENSOR
        or wanted is None
        or not (is_narrowed or _is_wider(wanted, facts.dtype))
    ):
        return None
    safe = not (is_narrowed and _exceeds(context, facts, wanted))
    arguments = {"tensor": name, "dtype": wanted, "subgraph": role}
    return Fix("cast-output", f"cast the result to {wanted}", safe, arguments)


def repair_branches(context: Context, returned: dict[Graph, Facts], index: int) -> Fix | None:
    """Where a branch declares another type than it returns, the repair of that comes first."""
    if len(returned) != 2 or any(g.outputs[index].dtype not in (None, f.dtype) for g, f in returned.items()):
        return None
    graphs = sorted(returned, key=lambda graph: dtypes.bits(returned[graph].dtype or "") or 0)
    narrow, wide = (returned[graph] for graph in graphs)
    if not _is_wider(wide.dtype, narrow.dtype):
        return None
    dtype = narrow.dtype or ""
    narrows = _is_converted(context, dtype) and not _exceeds(context, wide, dtype)
    graph, wanted = (graphs[1], dtype) if narrows else (graphs[0], wide.dtype)
    return repair_result(context, returned[graph], graph.outputs[index].name, wanted, graph.role)


def repair_argument(context: Context, step: Step, position: int, wanted: str | None) -> Fix | None:
    """For an input that has to take a given type, such as the one that a loop's body declares for it."""
    facts = step.input(position)
    is_narrowed = _is_wider(facts.dtype, wanted)
    if wanted is None or not (is_narrowed or _is_wider(wanted, facts.dtype)):
        return None
    safe = not (is_narrowed and _exceeds(context, facts, wanted))
    return _cast_inputs(step, [position], wanted, safe)


def _is_wider(first: str | None, second: str | None) -> bool:
    if first not in _LIMITS or second not in _LIMITS:
        return False
    return (dtypes.bits(first or "") or 0) > (dtypes.bits(second or "") or 0)


def _takes(step: Step, facts: Facts, dtype: str) -> bool:
    """Whether the operator allows this input another type. If not, the next repair would undo this one."""
    parameter = step.schema.input(step.inputs.index(facts)) if step.schema else None
    return parameter is None or dtype in parameter.allowed


def _is_converted(context: Context, dtype: str) -> bool:
    """Whether most of the model's floats are stored in this type."""
    sizes = _stored_sizes(context.model)
    return 2 * sizes.get(dtype, 0) > sum(sizes.values())


@once_per_model
def _stored_sizes(model: Model) -> dict[str | None, int]:
    sizes: dict[str | None, int] = {}
    for _, tensor, _ in model.tensors():
        if tensor.dtype in _LIMITS:
            sizes[tensor.dtype] = sizes.get(tensor.dtype, 0) + tensor.size
    return sizes


def _should_narrow(context: Context, wide: Facts, narrow: Facts) -> bool:
    dtype = narrow.dtype or ""
    if _exceeds(context, wide, dtype):
        return False
    if _counts(context, wide):
        return _fits(context, wide, dtype)
    # A stretch that was cast up, as for the squares of a norm, goes on past a scalar such as its epsilon. It ends at
    # `.to(x.dtype)`, which was exported as a Cast that changes nothing.
    is_scalar = context.source_of(narrow).static_size == 1 and not context.depends_on_data(narrow)
    is_ended = wide.step is not None and wide.made_by("Cast") and wide.step.input(0).dtype == wide.dtype
    is_cast_up = any(source.dtype == dtype for source in _sources(context, wide))
    return is_ended or not is_scalar or (not is_cast_up and _fits(context, wide, dtype))


def _fits(context: Context, facts: Facts, dtype: str) -> bool:
    """Whether narrowing costs no more than the rounding of a float."""
    _, whole, largest = _LIMITS[dtype]
    if context.source_of(facts).made_by(Trait.RANDOM):
        return True
    if context.constant(facts) is not None and not _counts(context, facts):
        return True
    span = context.occurring(facts)
    if span is not None and all(isinstance(end, int | float) and abs(end) <= whole for end in span[:2]):
        return True
    return context.interval(facts).magnitude <= (whole if _counts(context, facts) else largest)


def _counts(context: Context, facts: Facts) -> bool:
    """Whether it is made of sizes, positions or other integers alone, which float16 counts only up to 2,048."""
    sources = _sources(context, facts)
    integers = [item for item in sources if item.dtype in dtypes.INTEGERS]
    return bool(integers) and not any(
        item.dtype in _LIMITS and context.depends_on_data(item) for item in sources
    )


def _exceeds(context: Context, facts: Facts, dtype: str) -> bool:
    """Whether it is made from a constant that the type would turn into an infinity or a zero."""
    smallest, _, largest = _LIMITS[dtype]
    if context.interval(facts).magnitude <= largest and context.constant(facts) is None:
        return False
    for source in _sources(context, facts):
        constant = context.constant(source) if source.dtype == facts.dtype else None
        magnitude = max(-constant.values.lowest, constant.values.highest) if constant else 0
        if magnitude > largest or (0 < magnitude < smallest and context.constant(facts) is not None):
            return True
    return False


def _sources(context: Context, facts: Facts) -> list[Facts]:
    """Where the stretch of its own type that leads to a tensor begins."""
    found, queue, seen = [], [facts], {facts}
    for current in queue:
        context.spend()
        step = current.step
        if step is None or current.dtype != facts.dtype or not step.is_a(*_CARRIERS):
            found.append(current)
            continue
        operands = step.value_inputs
        operands = operands if step.is_a(Trait.COPIES) else [f for f in operands if f.dtype == facts.dtype]
        fresh = [item for item in dict.fromkeys(operands) if item not in seen]
        seen.update(fresh)
        queue += fresh
    return found


def _convert(context: Context, step: Step, facts: Facts, dtype: str, *, safe: bool = True) -> Fix | None:
    """Give a step this input in another type, and all its others that must match it."""
    source = type_source(context, facts)
    if _can_retype(context, step, facts, source, dtype):
        what = "make the Cast give" if source.made_by("Cast") else "store the constant as"
        return Fix("set-type", f"{what} {dtype}", safe, {"tensor": source.name, "dtype": dtype})
    return _cast_inputs(step, _alike(step, facts), dtype, safe)


def _is_variadic(step: Step) -> bool:
    return step.schema is not None and any(parameter.variadic for parameter in step.schema.inputs)


def _alike(step: Step, facts: Facts) -> list[int]:
    """The positions of this input, and of those that have its type and must match it."""
    schema = schema_for(step.node.domain, step.node.op_type, step.opset)
    parameters = [schema.input(position) if schema else None for position in range(len(step.inputs))]
    index = step.inputs.index(facts)
    variables = [parameter.variable if parameter else "" for parameter in parameters]
    return [
        position
        for position, variable in enumerate(variables)
        if step.input(position).dtype == facts.dtype
        and variable == variables[index]
        and (variable or step.input(position) is facts)
    ]


def _can_retype(context: Context, reader: Step, facts: Facts, source: Facts, dtype: str) -> bool:
    """Whether the Cast or constant that sets a type can change, without a loss to its other readers."""
    maker = source.step
    if reader.scope.lookup(source.name) is not source:
        return False
    if maker is None:
        graph = reader.scope.graph.defining_graph(source.name)
        if source.stored is None or graph is None or source.name in graph.interface or context.model.training:
            return False
    elif not maker.is_a("Cast", "Constant", "ConstantOfShape") or any(
        isinstance(value, AttributeReference) for value in maker.node.attributes.values()
    ):
        return False
    if source.stored is not None and (source.stored.size > _LARGEST_REWRITTEN or source.stored.problem):
        return False
    path = [facts]
    while path[-1] is not source:
        mover = path[-1].step
        if mover is None or not mover.is_a(Trait.MOVES, Trait.PICKS) or mover.is_a("CastLike"):
            return False
        path.append(mover.input(0))
    if any(map(context.is_output, path)) or reader.inputs.count(facts) > 1:
        return False
    is_shared = any(len(context.consumers(item)) > 1 for item in path)
    # A converter that relabelled a mask has prepared all its readers for the new type.
    is_relabelled = (
        dtype in _LIMITS and declared_dtype(context, source) == dtype and _fits(context, source, dtype)
    )
    is_cast_up = maker is not None and maker.is_a("Cast") and maker.input(0).dtype in _LIMITS
    return not is_shared or (is_relabelled and not is_cast_up)


def _repair_sequence(context: Context, step: Step, sequence: Facts, item: Facts) -> Fix | None:
    """A list that starts empty has its type from an attribute, which converters overlook."""
    element, scope = sequence.element, step.scope
    if element is None or item.kind != ValueKind.TENSOR or not {element.dtype, item.dtype} <= _LIMITS.keys():
        return None
    start: Facts | None = sequence
    while start is not None and start.step is None and scope.outer is not None:
        owner = scope.graph.owner
        if owner is not None and owner.op_type == "Loop" and start in scope.parameters:
            start = scope.outer.lookup(owner.inputs[scope.parameters.index(start)])
        scope = scope.outer
    declared = step.scope.graph.declared.get(step.output().name)
    is_relabelled = (
        declared and declared.type and declared.type.element and declared.type.element.dtype == item.dtype
    )
    if start is None or not start.made_by("SequenceEmpty") or not is_relabelled:
        return repair_argument(context, step, step.inputs.index(item), element.dtype)
    return Fix(
        "set-type", f"start the list as {item.dtype}", True, {"tensor": start.name, "dtype": item.dtype}
    )


def _cast_inputs(step: Step, positions: list[int], dtype: str, safe: bool) -> Fix | None:
    return _at_node(
        step,
        "cast-inputs",
        f"cast the {step.input(positions[0]).dtype} input to {dtype}",
        safe,
        {"positions": positions, "dtype": dtype},
    )


def _at_node(
    step: Step, action: str, description: str, safe: bool, arguments: dict[str, object]
) -> Fix | None:
    output = next(filter(None, step.node.outputs), None)
    return None if output is None else Fix(action, description, safe, {"output": output, **arguments})
