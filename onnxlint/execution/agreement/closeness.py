"""Whether a provider's tensor is close enough to the CPU's, at a glance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxlint.execution.agreement.cpu_side import CpuSide
from onnxlint.execution.comparison.differences import (
    EXACT,
    Difference,
    Tolerance,
    difference,
    is_float,
    tensors_in,
)
from onnxlint.execution.comparison.judging import floors_for
from onnxlint.execution.comparison.signal import FLOAT16, Floors, cosine_at, lowest_signal
from onnxlint.execution.narrow.emulation import LARGEST, floored
from onnxlint.execution.options import RunOptions
from onnxlint.inference import Inference

# A few wrong elements leave the ratio of a large tensor high, so none may be off by more than this many times
# what the ratio allows the largest.
_OUTLIER = 5
# Kernels that also sum in float16 were seen to be 16 times as far off as rounding each result makes the CPU.
_SUMMING = 64
_TF32 = FLOAT16._replace(cosine=cosine_at(30), snr=30)


@dataclass(frozen=True)
class Closeness:
    tolerance: Tolerance
    floors: Floors | None
    """Where the provider rounds coarsely. Its kernels may sum so too, so it is judged as a lossy conversion is."""
    is_narrow: bool

    @classmethod
    def of(cls, inference: Inference, cpu: CpuSide, options: RunOptions) -> Closeness:
        tolerance = Tolerance.of(inference, options)
        floors = floors_for(inference) or (_TF32 if cpu.coarsens_products else None)
        return cls(tolerance, None if tolerance.is_given else floors, cpu.is_narrow)

    @property
    def of_rows(self) -> Tolerance:
        """For elements that can only be paired one by one."""
        return self.tolerance if self.floors is None else Tolerance(10 ** (-self.floors.snr / 20))

    def comparable(self, value: Any) -> Any:
        return floored(value) if self.is_narrow else value

    def are_close_amounts(self, actual: Any, reference: Any) -> bool:
        """For integers that were rounded from floats, such as pixels or samples of sound."""
        sides = [
            side for side in (actual, reference) if isinstance(side, np.ndarray) and side.dtype.kind in "iu"
        ]
        if len(sides) < 2 or self.tolerance.is_given:
            return False
        return replace(self, is_narrow=False).difference(*(side.astype(np.float64) for side in sides)) is None

    def difference(self, actual: Any, reference: Any, coarse: Any = None) -> Difference | None:
        """`coarse` is the CPU's value if it rounds as the provider does. It shows whether some elements are touchy."""
        actual, reference = self.comparable(actual), self.comparable(reference)
        found = difference(actual, reference, self.tolerance)
        if found is None or self.floors is None or found.is_discrete or found.largest == np.inf:
            return found
        kept = lowest_signal(actual, reference)
        if kept is None or kept.snr < self.floors.snr:
            return found
        sizes = np.concatenate([np.abs(item).ravel() for item in tensors_in(reference) if is_float(item)])
        largest = sizes[sizes < (LARGEST if self.is_narrow else np.inf)].max(initial=0)
        allowed = _OUTLIER * self.of_rows.relative * largest
        noise = None if coarse is None else difference(self.comparable(coarse), reference, EXACT)
        if noise is not None and noise.largest < np.inf:
            allowed = max(allowed, _SUMMING * noise.largest)
        return None if found.largest <= allowed else found
