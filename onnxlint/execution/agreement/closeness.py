"""Whether a provider's tensor is close enough to the CPU's, at a glance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxlint.execution.comparison.differences import Difference, Tolerance, difference, is_float, tensors_in
from onnxlint.execution.comparison.signal import Floors, lowest_signal
from onnxlint.execution.narrow.emulation import LARGEST, floored

# A few wrong elements leave the ratio of a large tensor high, so none may be off by this share of the largest.
_OUTLIER = 0.5


@dataclass(frozen=True)
class Closeness:
    tolerance: Tolerance
    floors: Floors | None
    """Of a model in a narrow type. Its kernels may sum in that type too, so it is judged as a lossy conversion is."""

    @property
    def of_rows(self) -> Tolerance:
        """For elements that can only be paired one by one."""
        return self.tolerance if self.floors is None else Tolerance(10 ** (-self.floors.snr / 20))

    def difference(self, actual: Any, reference: Any, slack: float = 0) -> Difference | None:
        if self.floors is not None:
            actual, reference = floored(actual), floored(reference)
        found = difference(actual, reference, self.tolerance.widened(slack))
        if found is None or self.floors is None or found.is_discrete or found.largest == np.inf:
            return found
        kept = lowest_signal(actual, reference)
        sizes = np.concatenate([np.abs(item).ravel() for item in tensors_in(reference) if is_float(item)])
        largest = sizes[sizes < LARGEST].max(initial=0)
        is_kept = kept is not None and kept.snr >= self.floors.snr and found.largest <= _OUTLIER * largest
        return None if is_kept else found
