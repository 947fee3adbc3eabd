"""How much of the signal each layer of a lossy conversion keeps."""

import math

from onnxlint.diagnostics.findings import Finding
from onnxlint.formats.layer_plot import Point, layer_plot

# Above this, a layer differs by float32's rounding alone; below that, all is lost alike.
_HIGHEST, _LOWEST = 80, -40


def plot(finding: Finding) -> str:
    values = [snr for _, snr in finding.layer_signals if not math.isnan(snr)]
    telling = [max(snr, _LOWEST) for snr in values if -math.inf < snr <= _HIGHEST]
    low, high = min([0, *telling]), max([20, *telling])
    step = 10 if high - low <= 70 else 20
    levels = range(math.floor(low / step) * step, math.ceil(high / step) * step + 1, step)
    ticks: dict[float, str] = {level: f"{level} dB" for level in levels}
    if any(snr > levels[-1] for snr in values):
        ticks[levels[-1] + step] = "intact"
    if any(snr < levels[0] for snr in values):
        ticks[levels[0]] = f"≤ {levels[0]} dB"
    blamed = finding.place and finding.place.label
    points = [
        Point(name, None if math.isnan(snr) else snr, _words(snr), name == blamed)
        for name, snr in finding.layer_signals
    ]
    legend = "; the red one is blamed" if any(point.is_marked for point in points) else ""
    return layer_plot(
        points,
        ticks,
        label="The signal-to-noise ratio after each node",
        caption=f"signal-to-noise ratio after each node, in the order of computing{legend}",
        calls_out=True,
    )


def _words(snr: float) -> str:
    return f"{snr:.1f} dB" if math.isfinite(snr) else "exact" if snr > 0 else "lost"
