"""An axis of the fit figure, linear or logarithmic. Values are converted, so the axes stay linear."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axis import Axis

from mcfit.arrays import FloatArray
from mcfit.output.figures.style import Scale, power_of_ten, round_ticks, scale_for, set_ticks

_PADDING = 0.04
# What a logarithmic axis cannot reach is drawn this many of its heights away, where it is clipped.
_FAR = 2


class Ruler(NamedTuple):
    scale: Scale
    low: float
    high: float

    def __call__(self, values: FloatArray) -> FloatArray:
        """Place values; NaN where a logarithmic axis has no place for them."""
        return self.scale(np.where(values > 0, values, np.nan) if self.scale.is_log else values)

    def clipped(self, values: FloatArray) -> FloatArray:
        """Place the ends of bands and bars, which may lie far off the axis."""
        placed = self.scale(np.maximum(values, 0) if self.scale.is_log else values)
        reach = _FAR * (self.high - self.low)
        return np.clip(placed, self.low - reach, self.high + reach)

    def limits(self) -> FloatArray:
        """Return the axis's ends in the data's units."""
        ends = np.array([self.low, self.high])
        return 10**ends if self.scale.is_log else ends * 10.0**self.scale.exponent + self.scale.offset

    def label(self, label: str) -> str:
        return self.scale._replace(is_log=False).label(label)

    def mark(self, axis: Axis, most: int) -> None:
        if not self.scale.is_log:
            set_ticks(axis, self.low, self.high, most)
            return
        ticks = _log_ticks(self.low, self.high, most)
        is_plain = all(1e-4 <= tick <= 1e5 for tick in ticks)
        axis.set_ticks(
            np.log10(ticks), [f"{tick:,.10g}" if is_plain else _scientific(tick) for tick in ticks]
        )


def ruler_for(
    values: FloatArray, is_log: bool, extras: FloatArray | None = None, stretch: float = 0
) -> Ruler:
    """Span all of `values`, and `extras` too as far as `stretch` times that span on each side."""

    def placed(numbers: FloatArray) -> FloatArray:
        shown = Scale(is_log=is_log)(numbers)
        return shown[np.isfinite(shown)]

    main = placed(values)
    low, high = (main.min(), main.max()) if main.size else (0.0, 1.0)
    if extras is not None:
        more, reach = placed(extras), stretch * (high - low) or np.inf
        # A band that touches zero would stretch a logarithmic axis without end.
        low = max(more.min(initial=low), low - (min(reach, 0.5) if is_log and stretch <= 1 else reach))
        high = min(more.max(initial=high), high + reach)
    padding = _PADDING * (high - low) or 0.1 * abs(low) or 1.0
    limits = np.array([low - padding, high + padding])
    if is_log:
        return Ruler(Scale(is_log=True), *limits)
    scale = scale_for(*limits)
    return Ruler(scale, *scale(limits))


def _log_ticks(low: float, high: float, most: int) -> list[float]:
    decades = range(math.ceil(low), math.floor(high) + 1)
    if len(decades) > 2:
        return [10.0**power for power in decades[:: math.ceil(len(decades) / most)]]
    for steps in ((1, 2, 5), (1, 3), (1,)):
        candidates = [
            step * 10.0**power for power in range(decades.start - 1, decades.stop) for step in steps
        ]
        ticks = [tick for tick in candidates if low <= math.log10(tick) <= high]
        if len(ticks) <= most:
            break
    return ticks if len(ticks) > 1 else round_ticks(10**low, 10**high, min(most, 4))


def _scientific(value: float) -> str:
    mantissa, _, power = f"{value:.9e}".partition("e")
    return f"{float(mantissa):.10g}×{power_of_ten(int(power))}".removeprefix("1×")
