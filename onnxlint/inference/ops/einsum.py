"""Einsum."""

import re
from collections import Counter
from typing import NoReturn

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import any_of, equal
from onnxlint.inference.dims import Dim, Shape
from onnxlint.inference.ops._broadcasting import broadcast
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Trait

_KIND = "einsum-mismatch"
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
_DIFFERS = "index `{label}` of {op} `{equation}` is {left} in one place and {right} in another"


@operator("Einsum", traits=Trait.PRODUCT | Trait.LAYER)
def einsum(op: Call) -> Shape:
    equation = op.attribute("equation")
    if not isinstance(equation, str):
        raise Unknown
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(op.inputs):
        _reject(op, f"has {len(terms)} terms for {len(op.inputs)} inputs")
    sizes: dict[str, Dim] = {}
    batches: list[Shape] = []
    for index, term in enumerate(terms):
        labelled, batch = _read_operand(op, index, term)
        batches.append(batch)
        for label, size in labelled.items():
            sizes[label] = _joined(op, label, sizes.get(label, size), size)
    if not arrow:
        output = "..." + "".join(
            sorted(c for c, count in Counter(inputs).items() if count == 1 and c in sizes)
        )
    before, ellipsis, after = _parse(op, output)
    for label in before + after:
        if label not in sizes or output.count(label) > 1:
            _reject(op, f"has the output index `{label}` {'twice' if label in sizes else 'in no input'}")
    batch = broadcast(op, *batches, kind=_KIND)
    return *(sizes[c] for c in before), *(batch if ellipsis else ()), *(sizes[c] for c in after)


def _read_operand(op: Call, index: int, term: str) -> tuple[dict[str, Dim], Shape]:
    """The size of each letter in one input, and the sizes that its ellipsis stands for."""
    before, ellipsis, after = _parse(op, term)
    named, shape = len(before + after), op.input(index).shape
    if shape is None:
        shape = op.shape(index, rank=None if ellipsis else named)
    if len(shape) < named or (len(shape) > named and not ellipsis):
        _reject(op, f"names {named} axes in `{term}`, but input {index} has rank {len(shape)}")
    end = len(shape) - len(after)
    sizes: dict[str, Dim] = {}
    for label, size in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
        # A diagonal does not broadcast.
        known = sizes.get(label, size)
        sizes[label] = op.equal(known, size, _KIND, _DIFFERS, label=label, equation=op.attribute("equation"))
    return sizes, shape[len(before) : end]


def _joined(op: Call, label: str, left: Dim, right: Dim) -> Dim:
    fits = any_of(equal(left, right), equal(left, 1), equal(right, 1))
    op.require(fits, _KIND, _DIFFERS, label=label, equation=op.attribute("equation"), left=left, right=right)
    if left == 1 and right != 1:
        # The loader takes the first size of an index, and the kernel the larger.
        op.part_from_loader(f"expand the operand in which `{label}` has size 1")
    return broadcast(op, (left,), (right,), kind=_KIND)[0]


def _parse(op: Call, term: str) -> tuple[str, bool, str]:
    match = _TERM.fullmatch(term)
    if match is None:
        _reject(op, f"has the malformed term `{term}`")
    return match[1], bool(match[2]), match[3]


def _reject(op: Call, problem: str) -> NoReturn:
    op.fail(_KIND, "{op} `{equation}` {problem}", equation=op.attribute("equation"), problem=problem)
