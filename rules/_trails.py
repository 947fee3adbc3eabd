"""Says where a size came from, for the notes of any rule."""

from collections.abc import Collection, Iterator

from onnxlint.plugin import (
    Context,
    Node,
    Origin,
    OriginKind,
    Requirement,
    Step,
    SymbolKind,
    Wording,
    format_shape,
    origin_of,
    quoted,
    symbols_of,
)

_SIZE_OPERANDS = ("left", "right", "size", "index", "count", "new_count", "rest")
_LONGEST_TRAIL = 8


def describe_inputs(step: Step, limit: int = 3, involved: Collection[int] = ()) -> str:
    """`x is [batch, 8]; w is [4, 4]`. Of many inputs, the involved ones are shown before the first ones."""
    given = [index for index, facts in enumerate(step.inputs) if facts]
    shown = sorted(sorted(given, key=lambda index: index not in involved)[:limit])
    return "; ".join(f"`{step.node.inputs[i]}` is {format_shape(step.input(i).shape)}" for i in shown)


def involved_inputs(requirement: Requirement) -> list[int]:
    """The positions of the input that a requirement names, and of those that have the sizes that clash."""
    origins = set(map(origin_of, sizes_in(requirement)))
    return [
        index
        for index, facts in enumerate(requirement.step.inputs)
        if index == input_index(requirement)
        or (facts and not origins.isdisjoint(map(origin_of, facts.shape or ())))
    ]


def input_index(requirement: Requirement) -> int | None:
    """The input that a requirement names. For one kind, `index` is a position in the data instead."""
    index = requirement.operands.get("index")
    return index if type(index) is int and requirement.kind != "index-out-of-range" else None


def changes_of(size: object) -> list[Origin]:
    """Where a size began, and each step of its trail that changed it."""
    origin = origin_of(size)
    steps = origin.trail() if origin else []
    return [step for step in steps if step.continues is None or step.size != step.continues.size]


def trail(context: Context, size: object, noun: str = "size") -> str | None:
    """Where a size began, and the nodes that changed it since."""
    origin = origin_of(size)
    if origin is None:
        return None
    first, *later = origin.trail()
    start = _beginning(context, first)
    if start is None:
        return None
    changes = changes_of(size)[1:]
    if not changes:
        passed = list(dict.fromkeys(step.node.label for step in later if step.node))
        return f"{noun} {size} comes from {start}" + (
            f", unchanged through {quoted(passed)}" if passed else ""
        )
    shown = [f"{step.size} (`{step.node.label}`)" for step in changes if step.node]
    if len(shown) > _LONGEST_TRAIL:
        shown[2 : 2 - _LONGEST_TRAIL] = ["..."]
    return f"{noun} {size} comes from {start}: {' -> '.join([str(first.size), *shown])}"


def sizes_in(requirement: Requirement) -> list[object]:
    """The sizes that a requirement holds against each other."""
    return [
        requirement.operands[name] for name in _SIZE_OPERANDS if origin_of(requirement.operands.get(name))
    ]


def cause_of(*sizes: object) -> Node | None:
    """The earliest node that had a hand in these sizes."""
    origins = (step for origin in map(origin_of, sizes) if origin for step in origin.trail())
    return next((origin.node for origin in origins if origin.node), None)


def evidence(context: Context, requirement: Requirement, help: str | None = None) -> Wording:
    """The usual wording: the inputs' shapes, the trails of the sizes, and the sizes that would work."""
    notes = [
        describe_inputs(requirement.step, involved=involved_inputs(requirement)),
        *trails(context, requirement),
        *working_sizes(context, requirement),
    ]
    return Wording(notes=filter(None, notes), help=help, cause=cause_of(*sizes_in(requirement)))


def trails(context: Context, requirement: Requirement) -> list[str]:
    """The trails of the two sizes that clash. One that the failing node made up itself has none."""
    found = []
    for name in _SIZE_OPERANDS:
        origin = origin_of(size := requirement.operands.get(name))
        if origin is not None and (
            origin.node is not requirement.step.node or origin.parents or origin.continues
        ):
            found.append(trail(context, size, "index" if name == "index" else "size"))
    return list(dict.fromkeys(filter(None, found)))[:2]


def clipping(requirement: Requirement) -> list[str]:
    """Why a pool whose window does not fit may have seemed to work."""
    note = "onnxruntime's CPU kernel does not refuse this: it clips the window, and returns size 1 or 0"
    return [note] if requirement.operands.get("is_clipped") is True else []


def working_sizes(context: Context, requirement: Requirement) -> Iterator[str]:
    """Where the sizes that the user named are at fault, the ones that work."""
    if requirement.at_load or not (context.scenario.shapes or context.scenario.dims):
        return
    contract = context.unrestricted_contract
    clauses = [clause for clause in contract.clauses if clause.requirement.step.node is requirement.step.node]
    for clause in clauses[:2]:
        if clause.sizes is None:
            yield f"the model needs {clause.text}"
            continue
        name = clause.axes[0]
        place, sizes = contract.axes[name].places[0], contract.sizes(name, clause.choices)
        given = (context.inference.inputs.shapes[place.input] or ())[place.axis]
        if not isinstance(given, int):
            yield f"the model needs {sizes.describe(name)}"
        elif not sizes.admits(given):
            nearest = f"; the nearest to {given}: {' or '.join(map(str, sizes.nearest(given)))}"
            yield f"the model needs {sizes.describe(name)}{nearest if sizes.has_gaps else ''}"


def _beginning(context: Context, origin: Origin) -> str | None:
    if origin.kind == OriginKind.INPUT:
        shape = context.inference.inputs.infos[origin.tensor].shape
        return f"axis {origin.axis} of input `{origin.tensor}` {format_shape(shape)}"
    if origin.kind == OriginKind.WEIGHT and origin.stored is not None:
        kind = "constant" if origin.node else "weight"
        return f"axis {origin.axis} of the {kind} `{origin.tensor}` {format_shape(origin.stored.shape)}"
    if origin.kind == OriginKind.CONTENTS:
        return f"the constant `{origin.tensor}`"
    roots = [
        root for root in origin.ancestors() if root.kind != OriginKind.NODE and root.size not in (1, -1, 0)
    ]
    if len(roots) == 1 and roots[0].size == origin.size:
        return _beginning(context, roots[0])
    if origin.node is None:
        return None
    if any(symbol.kind == SymbolKind.DATA for symbol in symbols_of(origin.size)):
        return f"`{origin.node.label}` ({origin.node.op_type}), and depends on the data"
    names = dict.fromkeys(root.tensor for root in roots)
    return f"`{origin.node.label}` ({origin.node.op_type})" + (
        f", computed from {quoted(names)}" if names else ""
    )
