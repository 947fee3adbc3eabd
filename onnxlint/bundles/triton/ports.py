"""A model's inputs and outputs as Triton's backend learns them from onnxruntime."""

from __future__ import annotations

from typing import NamedTuple

from onnxlint.graph import ValueInfo, ValueKind
from onnxlint.inference import Inference
from onnxlint.inference.dims import Shape, SymbolKind, has_symbols

DYNAMIC = -1
_DATA_TYPES = {
    "float16": "TYPE_FP16",
    "float32": "TYPE_FP32",
    "float64": "TYPE_FP64",
    "bfloat16": "TYPE_BF16",
    **{name: f"TYPE_{name.upper()}" for name in ("bool", "string")},
    **{f"{sign}int{bits}": f"TYPE_{sign.upper()}INT{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


class Port(NamedTuple):
    info: ValueInfo
    sizes: tuple[int, ...]
    """-1 for a dynamic axis. Empty for a scalar, and also where onnxruntime does not know the rank."""
    has_rank: bool
    inferred: Shape | None
    """What it really is, as far as that is known. onnxruntime's optimiser finds out some of that."""
    is_contradicted: bool = False
    """Whether inference may refute the declared shape. onnxruntime then keeps either, or neither."""

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def is_tensor(self) -> bool:
        return self.info.type is None or self.info.type.kind == ValueKind.TENSOR

    @property
    def data_type(self) -> str | None:
        """As a configuration spells it; None if it has no word for it."""
        return _DATA_TYPES.get(self.info.dtype or "") if self.is_tensor else None

    @property
    def is_batchable(self) -> bool:
        return self.sizes[:1] == (DYNAMIC,)

    @property
    def may_be_fixed_at_load(self) -> bool:
        """Whether onnxruntime may find a number for the first axis after all."""
        return self.is_contradicted or isinstance((self.inferred or [None])[0], int)

    def may_be_seen_as(self, sizes: tuple[int, ...]) -> bool:
        """Whether onnxruntime may arrive at this shape once it has folded constants and run its own operators."""
        if self.is_contradicted or not self.has_rank:
            return True
        if len(sizes) != len(self.sizes):
            return False
        inferred = self.inferred or sizes
        return all(
            size == seen or (seen == DYNAMIC and (size == real or has_symbols(real, SymbolKind.UNKNOWN)))
            for size, seen, real in zip(sizes, self.sizes, inferred, strict=True)
        )


def sizes_of(info: ValueInfo) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else DYNAMIC for size in info.shape or ())


def input_port(info: ValueInfo) -> Port:
    return Port(info, sizes_of(info), info.shape is not None, None)


def output_port(inference: Inference, info: ValueInfo) -> Port:
    seen, facts = (
        inference.loader.sizes(inference.model.graph, info.name),
        inference.main.facts.get(info.name),
    )
    sizes = tuple(DYNAMIC if size is None or size < 0 else size for size in seen or ())
    real = facts.shape if facts is not None and facts.is_trusted else None
    if real is None or seen is None:
        return Port(info, sizes, seen is not None, real, inference.failure is not None)
    refuted = (
        isinstance(found, int) and size not in (found, DYNAMIC)
        for size, found in zip(sizes, real, strict=True)
    )
    return Port(info, sizes, True, real, len(sizes) != len(real) or any(refuted))
