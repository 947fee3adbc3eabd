"""Asks one model's facts and contract what it takes and gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import StrEnum, auto
from functools import cached_property
from typing import NamedTuple

from onnxlint.bundles.hugging_face.parts import Part
from onnxlint.contract import Contract, Witness
from onnxlint.contract.sizes import Sizes
from onnxlint.contract.values import position_requirements, value_limits
from onnxlint.execution.decoding.signature import Lengths, Purpose, Signature
from onnxlint.inference import Inference
from onnxlint.inference.conditions import all_of, equal
from onnxlint.inference.dims import Dim, symbols_of
from onnxlint.inference.evaluation import Evaluator
from onnxlint.inference.origins import is_batch
from onnxlint.inference.requirements import Requirement
from onnxlint.text import format_shape


class Tensor(NamedTuple):
    name: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    """A size that varies has its name."""
    is_certain: bool = True
    """False where the file merely claims the shape."""

    def __str__(self) -> str:
        return f"{self.dtype or '?'}{format_shape(self.shape)}"

    @property
    def width(self) -> int | None:
        return last if self.shape and isinstance(last := self.shape[-1], int) else None


class Refusal(NamedTuple):
    """Why a model does not take some sizes."""

    requirement: Requirement | None
    """None where its signature rules them out."""
    is_certain: bool = True
    """False where odd values escape it, or where it rests on a claim of the file."""


class MisfitKind(StrEnum):
    TYPE = auto()
    RANK = auto()
    SIZE = auto()


class Misfit(NamedTuple):
    """Why an input does not take a tensor."""

    kind: MisfitKind
    axes: tuple[int, ...] = ()
    refusal: Refusal = Refusal(None)


class Fitting:
    def __init__(
        self, part: Part, inference: Inference, contract: Contract, infer_at: Callable[[Witness], Inference]
    ) -> None:
        self.part = part
        self.signature = Signature(inference, contract)
        self.output_names = [info.name for info in inference.model.graph.outputs]
        self._inference = inference
        self._contract = contract
        self._infer_at = infer_at
        self._calls: dict[Lengths, Inference | None] = {}

    @property
    def tokens(self) -> str | None:
        return next(iter(self.signature.named(Purpose.TOKENS)), None)

    @cached_property
    def rows(self) -> int | None:
        """The first token that has no embedding."""
        limit = value_limits(self._inference).get(self.tokens) if self.tokens else None
        return None if limit is None else limit.below

    def input(self, name: str) -> Tensor:
        info = self.signature.inputs[name]
        return Tensor(name, info.dtype, info.shape)

    def output(self, name: str, inference: Inference | None = None) -> Tensor:
        """At every size that works, or else in the one call that `inference` is of."""
        facts = (inference or self._inference).main.results[self.output_names.index(name)]
        shape = None if facts.shape is None else tuple(map(self._size, facts.shape))
        return Tensor(name, facts.dtype, shape, facts.is_trusted)

    def call(self, lengths: Lengths) -> Inference | None:
        """The facts of a call with one sample. None if it fails, or if an input has no shape."""
        if lengths not in self._calls:
            witness = self.signature.call(lengths)
            inference = None if witness is None else self._infer_at(witness)
            self._calls[lengths] = None if inference is None or _refusal(inference) else inference
        return self._calls[lengths]

    def refusal_of_prompt(self, length: int) -> Refusal | None:
        witness = self.signature.call(Lengths(length))
        return None if witness is None else _refusal(self._infer_at(witness))

    @cached_property
    def takes_some_prompt(self) -> bool:
        """False where the model wants more than an empty cache and the usual inputs."""
        sizes = self._lengths
        return sizes is not None and self.works and not self.refusal_of_prompt(int(sizes.values[0]))

    def longest_prompt(self, failing: int) -> int | None:
        """The longest that works below one that fails. None if there is none, or if there are gaps."""
        sizes = self._lengths
        if sizes is None or sizes.has_gaps or (working := int(sizes.values[0])) >= failing:
            return None
        # The contract's own largest size is mostly the answer, so it is tried first.
        guesses = [int(sizes.values[-1]), int(sizes.values[-1]) + 1]
        while failing - working > 1:
            middle = next((guess for guess in guesses if working < guess < failing), (working + failing) // 2)
            working, failing = (working, middle) if self.refusal_of_prompt(middle) else (middle, failing)
        return working

    @cached_property
    def works(self) -> bool:
        """False for a model that fails at the plainest sizes, as its own report says."""
        point = None if self._inference.failure else self._contract.find(True)
        return point is not None and self._infer_at(self._contract.witness_at(point)).failure is None

    def refusal(self, name: str, sizes: Mapping[int, int]) -> Refusal | None:
        """If an input has these sizes along some axes, whatever the other sizes are."""
        shape, contract = self._inference.inputs.shapes[name], self._contract
        if shape is None:
            return None
        if any(isinstance(shape[axis], int) and shape[axis] != size for axis, size in sizes.items()):
            return Refusal(None)
        named = {str(shape[axis]): size for axis, size in sizes.items() if not isinstance(shape[axis], int)}
        if not named or not self.works:
            return None
        point = contract.find(all_of(*(equal(shape[axis], size) for axis, size in sizes.items())))
        given = list(contract.shapes_at(point or contract.find(True) or contract.natural)[name])
        for axis, size in sizes.items():
            given[axis] = size
        # The axes of the other inputs stay open, so that a failure holds whatever they are.
        refusal = _refusal(self._infer_at(Witness({name: tuple(given)}, {})))
        chosen = {str(dim) for dim in shape if not isinstance(dim, int) and not is_batch(dim)} - {*named}
        is_forced = all(len(contract.sizes(axis).values) == 1 for axis in chosen)
        is_ruled_out = any(
            size <= contract.sizes(axis).tried[-1] and size not in contract.sizes(axis)
            for axis, size in named.items()
        )
        return refusal if refusal is None or is_forced or is_ruled_out else refusal._replace(is_certain=False)

    def misfit(self, name: str, given: Tensor, *, by_signature: bool = False) -> Misfit | None:
        """`by_signature` leaves out what the nodes ask of the axes that are declared dynamic."""
        taken = self.input(name)
        if given.dtype and taken.dtype and given.dtype != taken.dtype:
            return Misfit(MisfitKind.TYPE)
        if given.shape is None or taken.shape is None:
            return None
        if len(given.shape) != len(taken.shape):
            return Misfit(MisfitKind.RANK)
        sizes = {axis: size for axis, size in enumerate(given.shape) if isinstance(size, int)}
        fixed = [axis for axis in sizes if isinstance(taken.shape[axis], int)]
        if clashing := tuple(axis for axis in fixed if taken.shape[axis] != sizes[axis]):
            return Misfit(MisfitKind.SIZE, clashing)
        refusal = None if by_signature else self.refusal(name, sizes)
        return refusal and Misfit(MisfitKind.SIZE, refusal=refusal)

    @cached_property
    def _lengths(self) -> Sizes | None:
        shape = self._inference.inputs.shapes.get(self.tokens or "") or ()
        axes = [symbol.text for dim in shape[-1:] for symbol in symbols_of(dim)]
        sizes = self._contract.sizes(axes[0]) if axes else None
        return sizes if sizes is not None and len(sizes.values) else None

    def _size(self, dim: Dim) -> int | str:
        if isinstance(dim, int):
            return int(dim)
        contract, names = self._contract, [symbol.text for symbol in symbols_of(dim)]
        if all(name in contract.axes and len(contract.sizes(name).values) == 1 for name in names):
            return int(Evaluator({name: int(contract.sizes(name).values[0]) for name in names}).dim(dim))
        return str(dim)


def _refusal(inference: Inference) -> Refusal | None:
    if inference.inputs.contradictions:
        return Refusal(None)
    if inference.failure is not None:
        return Refusal(inference.failure)
    likely = (
        *(item for item in inference.violations if not item.advisory and not item.choices),
        *(item for item in position_requirements(inference) if item.guarded is False),
    )
    return Refusal(likely[0], is_certain=False) if likely else None
