"""An axis's range and scale. Matplotlib places the ticks.

Its labels are respelled in Unicode, since loading mathtext would take as long as drawing the figure.
"""

import math
import re
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import LogFormatter, LogLocator, MaxNLocator, NullLocator, ScalarFormatter

from mcfit.arrays import FloatArray
from mcfit.output.figures.style import em, size_of

_PADDING = 0.04
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# A log axis that spans less than this factor has too few round values, and takes a linear one's ticks.
_LEAST_LOG_RATIO = 8
# Beside a zero, the break lies here, and the axis begins here, as shares of the log part's lower end.
BREAK, _ZERO_MARGIN = 0.7, 0.45
# For ticks that are years, months, days, hours, minutes or seconds apart.
_DATE_FORMATS = {
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"],
    "zero_formats": ["%Y", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"],
    "offset_formats": ["", "%Y", "%Y", *["%d %b %Y"] * 3],
}


class AxisRange(NamedTuple):
    """The range of an axis, in the data's units."""

    low: float
    high: float
    is_log: bool = False
    has_zero: bool = False  # which stands left of a break in a log axis
    is_date: bool = False  # in Matplotlib's days

    def clipped(self, values: FloatArray) -> FloatArray:
        """Bring the ends of bands and bars, which may be infinite or below a log axis, within reach."""
        if self.is_log:
            return np.clip(values, 0 if self.has_zero else self.low / 1e9, self.high * 1e9)
        reach = 1000 * (self.high - self.low)
        return np.clip(values, self.low - reach, self.high + reach)

    def widened(self, values: FloatArray) -> "AxisRange":
        values = values[
            np.isfinite(placed(values, self.is_log)) & (values >= self.low if self.has_zero else True)
        ]
        return self._replace(low=values.min(initial=self.low), high=values.max(initial=self.high))

    def shares(self, values: FloatArray) -> FloatArray:
        """Return how far along the axis the values lie, from 0 to 1."""
        low, high = placed(np.array([self.low, self.high]), self.is_log)
        shares = (placed(values, self.is_log) - low) / (high - low)
        return np.where(values == 0, 0, shares) if self.has_zero else shares


def placed(values: FloatArray, is_log: bool) -> FloatArray:
    return np.log10(np.where(values > 0, values, np.nan)) if is_log else values


def span_of(
    values: FloatArray, is_log: bool, extras: FloatArray | None = None, stretch: float = 0
) -> AxisRange:
    """Span all of `values`, and `extras` too as far as `stretch` times that span on each side."""

    def shown(numbers: FloatArray) -> FloatArray:
        return placed(numbers, is_log)[np.isfinite(placed(numbers, is_log))]

    main = shown(values)
    low, high = (main.min(), main.max()) if main.size else (0.0, 1.0)
    if extras is not None:
        more, reach = shown(extras), stretch * (high - low) or np.inf
        # A band that touches zero would stretch a log axis without end.
        low = max(more.min(initial=low), low - (min(reach, 0.5) if is_log and stretch <= 1 else reach))
        high = min(more.max(initial=high), high + reach)
    padding = _PADDING * (high - low) or 0.1 * abs(low) or 1.0
    ends = np.array([low - padding, high + padding])
    low, high = 10 ** ends.clip(-290, 290) if is_log else ends
    return AxisRange(float(low), float(high), is_log)


def set_span(axis: Axis, span: AxisRange, minor: bool = False, most: int | None = None) -> None:
    """Set an axis's scale and range, with about `most` ticks, or as many as it has room for."""
    axes, is_x = axis.axes, isinstance(axis, XAxis)
    inches = size_of(axes)[0 if is_x else 1]
    most = most or int(np.clip(inches / (em() * (4.2 if is_x else 2.2)), 2, 8))
    if span.has_zero:
        _break_at_zero(axes, span)
    else:
        if span.is_log or axis.get_scale() != "linear":
            (axes.set_xscale if is_x else axes.set_yscale)("log" if span.is_log else "linear")
        (axes.set_xlim if is_x else axes.set_ylim)(span.low, span.high)
    if span.is_date:
        locator = dates.AutoDateLocator(minticks=min(most, 3), maxticks=max(most + 1, 7))  # type: ignore[no-untyped-call]
        axis.axis_date()
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, **_DATE_FORMATS))  # type: ignore[no-untyped-call]
    elif span.is_log and span.high > _LEAST_LOG_RATIO * span.low:
        _set_log_ticks(axis, span, most, minor)
    else:
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 4, 5, 10]))
        axis.set_major_formatter(_Numbers())
        axis.set_minor_locator(NullLocator())


def _set_log_ticks(axis: Axis, span: AxisRange, most: int, minor: bool) -> None:
    decades = math.log10(span.high / span.low)
    steps = (1.0,) if decades > 2.3 else (1.0, 2.0, 5.0) if 3 * decades <= most + 1 else (1.0, 3.0)
    start = span.low if span.has_zero else 0
    axis.set_major_locator(_LogTicks(start, subs=steps, numticks=most + 2))
    axis.set_major_formatter(_LogNumbers(is_plain=span.low > 1e-4 and span.high < 1e5))
    has_minor = minor and decades < most
    axis.set_minor_locator(_LogTicks(start, subs=range(2, 10), numticks=99) if has_minor else NullLocator())
    axis.set_minor_formatter("")


def _break_at_zero(axes: Axes, span: AxisRange) -> None:
    """A symmetric log scale is linear near zero. Only zero is shown of that part, and the spine is cut."""
    decades = math.log10(span.high / span.low)
    axes.set_xscale("symlog", linthresh=span.low, linscale=0.07 * decades)
    axes.set_xlim(-_ZERO_MARGIN * span.low, span.high)
    place: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False, "zorder": 5}
    ends, spine = span.low * (BREAK + np.array([-0.09, 0.09])), axes.spines["bottom"]
    axes.plot(ends, [0, 0], color=axes.get_facecolor(), linewidth=3, solid_capstyle="butt", **place)
    slash = [(-0.5, -1), (0.5, 1)]
    axes.plot(
        ends,
        [0, 0],
        ls="",
        marker=slash,
        ms=6,
        mew=spine.get_linewidth(),
        color=spine.get_edgecolor(),
        **place,
    )


class _LogTicks(LogLocator):
    """With `start` above zero, no tick lies below it but zero itself."""

    def __init__(self, start: float, **options: Any) -> None:
        super().__init__(**options)
        self._start = start

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = np.asarray(super().tick_values(max(vmin, self._start), vmax))
        # Matplotlib would build the ticks beyond the ends too.
        ticks = ticks[(ticks >= max(vmin, self._start)) & (ticks <= vmax)]
        return np.append(0, ticks) if self._start else ticks


class _LogNumbers(LogFormatter):
    def __init__(self, is_plain: bool) -> None:
        super().__init__()
        self._is_plain = is_plain

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:,.10g}" if self._is_plain or not x else _with_powers(f"{x:.0e}")


class _Numbers(ScalarFormatter):
    def __init__(self) -> None:
        super().__init__(useMathText=False)
        self.set_powerlimits((-4, 7))

    def get_offset(self) -> str:
        """Return, for example, '×10⁻³ + 1.7×10⁹'."""
        parts = re.fullmatch(r"(1e-?\d+)?(?:([-+])(.+))?", super().get_offset().replace("−", "-"))
        assert parts
        factor, sign, offset = parts.groups("")
        # Four or five digits, as in a year, are clearer written out.
        offset = f"{float(offset):.10g}" if offset and 1e-3 < float(offset) < 1e7 else _with_powers(offset)
        return " ".join(filter(None, [factor and f"×{_with_powers(factor)}", sign.replace("-", "−"), offset]))


def _with_powers(number: str) -> str:
    """Write 2e-05 as 2×10⁻⁵."""
    mantissa, _, power = number.partition("e")
    return f"{mantissa}×10{str(int(power)).translate(_SUPERSCRIPTS)}".removeprefix("1×") if power else number


def ticks_of(axis: Axis) -> dict[float, str]:
    """Map the major ticks that are in view to their labels."""
    (low, high), places = sorted(axis.get_view_interval()), list(axis.get_majorticklocs())
    labels = axis.get_major_formatter().format_ticks(places)
    return {place: label for place, label in zip(places, labels, strict=True) if low <= place <= high}
