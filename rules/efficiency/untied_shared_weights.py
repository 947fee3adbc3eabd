from collections.abc import Hashable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    Fix,
    Graph,
    GraphRole,
    Node,
    Repeats,
    Rule,
    Severity,
    Summary,
    Tensor,
    counted,
    dtypes,
    format_bytes,
    format_shape,
    quoted,
    summarise,
)

from ._copies import are_equal, are_transposes

# Tensors with one fingerprint and different contents are rare; this keeps the comparisons linear.
_MOST_ORIGINALS = 8
_MOST_FINDINGS = 2

_TABLE = np.arange(32 * 64, dtype=np.float32).reshape(32, 64)
_SQUARE = _TABLE[:, :32]


class _Stored(NamedTuple):
    name: str
    tensor: Tensor
    graph: Graph
    holder: Node | None


class _Copy(NamedTuple):
    original: _Stored
    copy: _Stored
    is_transposed: bool


def _two(first: Any, second: Any) -> Example:
    text = """
        g (int64[N] ids) => (float[N, V] y) {
            embedded = Gather(embed, ids)
            y = MatMul(embedded, project)
        }"""
    return Example(text, at="project", weights={"embed": first, "project": second})


class UntiedSharedWeights(Rule):
    """One weight is stored twice, as an equal or a transposed copy.

    A weight that the source model shares, such as an embedding that is also the output projection, was
    exported as two tensors. The file and the memory that it takes are larger than needed, and training
    or quantizing the ONNX model lets the two drift apart.

    `onnxlint fix` ties them again. To avoid the copy, share the parameter itself
    (`head.weight = embed.weight`), and export without constant folding, which stores a transposed copy.

    Left alone are tensors of fewer than `min-elements` elements (1,024), and those filled with one value.
    """

    name = "untied-shared-weights"
    category = "efficiency"
    severity = Severity.INFO
    per_scenario = False
    default_options: ClassVar = {"min-elements": 1024}
    failing = (_two(_TABLE, _TABLE.T), _two(_SQUARE, _SQUARE), _two(_SQUARE, _SQUARE.T))
    passing = (
        _two(_TABLE, _TABLE.reshape(64, 32)),
        _two(_SQUARE, _SQUARE + 1),
        _two(_SQUARE[:4, :4], _SQUARE[:4, :4]),
        _two(_SQUARE * 0, _SQUARE * 0),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        ranked = self._ranked(context)
        for position, copies in enumerate(ranked[:_MOST_FINDINGS], start=1):
            yield self._finding(context, copies, ranked[position:] if position == _MOST_FINDINGS else [])

    def fix_chains(self, context: Context) -> Iterator[list[Finding]]:
        for copies in self._ranked(context):
            yield [self._finding(context, [found], []) for found in copies if _can_be_tied(context, found)]

    def _ranked(self, context: Context) -> list[list[_Copy]]:
        """The copies of each weight, those that waste the most first."""
        alike: dict[Hashable, list[_Stored]] = {}
        for stored in _used_tensors(context, max(self.options["min-elements"], 2)):
            alike.setdefault((stored.tensor.dtype, *sorted(stored.tensor.shape)), []).append(stored)
        groups = [group for group in alike.values() if len(group) > 1]
        if not groups or not context.may_read_weights(self.name):
            return []
        by_original: dict[_Stored, list[_Copy]] = {}
        for group in groups:
            for found in _copies(context, group):
                by_original.setdefault(found.original, []).append(found)
        return sorted(by_original.values(), key=_waste, reverse=True)

    def _finding(self, context: Context, copies: list[_Copy], unreported: list[list[_Copy]]) -> Finding:
        original, copy, is_transposed = first = min(
            copies, key=lambda found: not _can_be_tied(context, found)
        )
        kind = "a transposed copy" if is_transposed else "a copy"
        notes: list[str | Repeats] = [
            f"each takes {format_bytes(copy.tensor.nbytes)}, and they are no longer one parameter"
        ]
        if others := [found.copy.name for found in copies if found is not first]:
            notes.append(
                Repeats(
                    f"it has {counted(len(others), 'more copy', 'more copies')}: {quoted(others)}",
                    len(others),
                )
            )
        if unreported:
            names = quoted(group[0].original.name for group in unreported)
            waste = format_bytes(sum(map(_waste, unreported)))
            notes.append(
                Repeats(
                    f"copies of {counted(len(unreported), 'more weight')} take another {waste}: {names}",
                    len(unreported),
                )
            )
        arguments = {"keep": original.name, "drop": copy.name, "transposed": is_transposed}
        fix = Fix("tie-weights", "store it once", safe=True, arguments=arguments)
        return self.finding(
            f"`{copy.name}` is {kind} of `{original.name}` {format_shape(original.tensor.shape)}",
            copy.holder or next(iter(copy.graph.consumers.get(copy.name, ())), None),
            key=f"`{copy.name}` {kind} `{original.name}` {format_shape(original.tensor.shape)}",
            tensor=copy.name,
            notes=notes,
            help="tie the two, so that both layers read one tensor",
            fix=fix if _can_be_tied(context, first) else None,
        )


def _used_tensors(context: Context, least: float) -> Iterator[_Stored]:
    """The dense numeric weights that an output depends on; those of outer graphs come first."""
    for graph in context.model.graphs:
        # What initialises a weight for training is a copy by design.
        if graph.role == GraphRole.INITIALIZATION:
            continue
        constants = (
            (node.outputs[0], node.attributes.get("value"), node)
            for node in graph.nodes
            if node.op_type == "Constant" and not node.domain and node.outputs
        )
        for name, tensor, holder in (*((*item, None) for item in graph.initializers.items()), *constants):
            if type(tensor) is not Tensor or tensor.size < least or name not in graph.live:
                continue
            if tensor.dtype in dtypes.FLOATS or tensor.dtype in dtypes.INTEGERS:
                yield _Stored(name, tensor, graph, holder)


def _copies(context: Context, group: list[_Stored]) -> Iterator[_Copy]:
    originals: dict[Hashable, list[_Stored]] = {}
    for stored in group:
        summary = _summary(context, stored.tensor)
        if summary is None or not (
            summary.is_varied or (summary.infinities and summary.infinities < summary.size)
        ):
            continue
        candidates = originals.setdefault((summary.lowest, summary.highest, summary.checksum), [])
        for original in candidates:
            is_equal = are_equal(original.tensor, stored.tensor)
            if is_equal or are_transposes(original.tensor, stored.tensor):
                yield _Copy(original, stored, is_transposed=not is_equal)
                break
        else:
            if len(candidates) < _MOST_ORIGINALS:
                candidates.append(stored)
            else:
                context.skip(UntiedSharedWeights.name, "too many weights look alike to compare them all")


def _summary(context: Context, tensor: Tensor) -> Summary | None:
    if tensor.dtype in dtypes.FLOATS or (dtypes.bits(tensor.dtype or "") or 0) >= 8 or tensor.problem:
        return context.summary(tensor)
    # Unpacking 4-bit integers is slow, and their first chunk is enough to find the equal ones.
    return summarise([next(tensor.chunks())])


def _waste(copies: list[_Copy]) -> int:
    return sum(found.copy.tensor.nbytes for found in copies)


def _can_be_tied(context: Context, found: _Copy) -> bool:
    """Whether the copy's readers can see the original, and nobody can change one of the two alone."""
    original, copy, _ = found
    if context.model.training or copy.graph.defining_graph(original.name) is not original.graph:
        return False
    if original.holder is not None and original.graph is not copy.graph:
        return False
    names = original.name, copy.name
    # A fix names its tensors, so each name must mean one tensor in the whole file.
    return all(item.graph.interface.isdisjoint(names) for item in (original, copy)) and all(
        sum(item.name in graph.defined for graph in context.model.graphs) == 1 for item in (original, copy)
    )
