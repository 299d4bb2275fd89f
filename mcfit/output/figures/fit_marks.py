"""The marks of the fit figure: data, error bars, limits, curves, bands and residuals."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.path import Path as Outline

from mcfit.analysis.fit_view.view import Curves, Points, select
from mcfit.arrays import FloatArray
from mcfit.limits import MAX_ERROR_BARS
from mcfit.output.figures.scales import BREAK, AxisRange
from mcfit.output.figures.style import COLOURS

BAND_ALPHAS = {"predictive": 0.16, "credible": 0.42}
ENVELOPE_ALPHA = 0.2
HISTOGRAM_COLOUR = (0.5, 0.5, 0.5, 0.28)
MEDIAN = "median"  # the gid of a median curve
_COMPONENT_COLOURS = (COLOURS[5], COLOURS[2], COLOURS[3], COLOURS[1], COLOURS[7])
_COMPONENT_DASHES = ("--", "-.", ":")
_MARKERS = "os^DvP<X>"
# With more than this, the points would hide the bands.
_MOST_IN_FRONT = 2000
_ARROW_POINTS = 11
# Points per square inch at which the curve goes in front of them.
_CROWDED = 15
# Cycles per inch at which a curve is drawn thin, and at which it becomes an envelope.
_FINE_CYCLES, _MOST_CYCLES = 4, 10
_ENVELOPE_STEPS = 150


class Look(NamedTuple):
    """Groups differ in marker as well as colour, so that they survive printing in grey."""

    curve: Any
    data: Any
    marker: str = "o"


def ink() -> Any:
    return rcParams["text.color"]


def group_look(index: int) -> Look:
    colours = rcParams["axes.prop_cycle"].by_key().get("color", COLOURS)
    colour = colours[index % len(colours)]
    return Look(colour, colour, _MARKERS[index % len(_MARKERS)])


def component_line(index: int) -> dict[str, Any]:
    return {
        "color": _COMPONENT_COLOURS[index % len(_COMPONENT_COLOURS)],
        "linestyle": _COMPONENT_DASHES[index % len(_COMPONENT_DASHES)],
    }


def cycles_in(values: FloatArray) -> float:
    """Count a curve's swings up and down, leaving out those too small to see."""
    values = values[np.isfinite(values)]
    if len(values) < 3:
        return 0
    turns = values[1:-1][np.diff(np.diff(values) > 0)]
    return np.count_nonzero(np.abs(np.diff(turns)) > 0.03 * np.ptp(values)) / 2


def cycles_per_inch(x: FloatArray, y: FloatArray, span: AxisRange, inches: float) -> float:
    """`inches` is the width of the panel, of which the curve may cross only a part."""
    shares = np.nan_to_num(span.shares(x))
    return cycles_in(y) / (inches * max(np.ptp(shares), 0.1)) if len(x) else 0


def is_blur(curves: Curves, span: AxisRange, inches: float) -> bool:
    """Tell whether a curve has too many cycles to draw."""
    return cycles_per_inch(curves.x, curves.median, span, inches) > _MOST_CYCLES


class Panel(NamedTuple):
    axes: Axes
    x: AxisRange
    y: AxisRange
    crowd: float  # points per square inch, which sets their size
    inches: float  # the width

    def draw_bands(self, curves: Curves, look: Look, bands: list[str]) -> None:
        curves = self._broken(curves)
        for band in bands:
            lower, upper = map(self.y.clipped, _ends(curves, band))
            x, alpha = curves.x, BAND_ALPHAS[band]
            if is_blur(curves, self.x, self.inches):
                # The envelope of the median stands for the credible band.
                if band == "credible":
                    continue
                x, lower, upper = _envelope(x, lower, upper, cycles_in(curves.median))
            self.axes.fill_between(x, lower, upper, color=look.curve, alpha=alpha, linewidth=0, zorder=1)

    def draw_median(self, curves: Curves, look: Look) -> None:
        curves = self._broken(curves)
        for index, component in enumerate(curves.components.T):
            self._line(curves.x, component, linewidth=0.9, zorder=2, **component_line(index))
        order = 4 if self.crowd > _CROWDED else 2
        self._line(curves.x, curves.median, color=look.curve, linewidth=1.3, zorder=order, gid=MEDIAN)

    def _line(self, x: FloatArray, y: FloatArray, **line: Any) -> None:
        y, density = self.y.clipped(y), cycles_per_inch(x, y, self.x, self.inches)
        if density > _FINE_CYCLES:
            line |= {"linewidth": 0.5, "zorder": 2}
        if density <= _MOST_CYCLES:
            self.axes.plot(x, y, **line)
            return
        x, lower, upper = _envelope(x, y, y, cycles_in(y))
        self.axes.fill_between(x, lower, upper, color=line["color"], alpha=ENVELOPE_ALPHA, lw=0, zorder=1)
        self.axes.plot(x, np.column_stack([lower, upper]), **line)

    def _broken(self, curves: Curves) -> Curves:
        """Beside a break in the axis, hold the value at zero level, and resume where the log part begins."""
        if not self.x.has_zero:
            return select(curves, curves.x > 0) if self.x.is_log else curves
        zero, rest = np.flatnonzero(curves.x == 0)[:1], np.flatnonzero(curves.x >= self.x.low)
        if not zero.size:
            return select(curves, rest)
        stub = self.x.low * np.array([-0.3, 0.3, BREAK])
        broken: Curves = select(curves, np.concatenate([zero, zero, zero, rest]))
        for heights in broken[2:]:
            heights[2] = np.nan
        return broken._replace(x=np.concatenate([stub, curves.x[rest]]))

    def draw_intervals(self, curves: Curves, look: Look, bands: list[str], with_median: bool) -> None:
        """Draw the bands row by row, where neighbours in x need not have similar fits."""
        width = float(np.clip(40 * self.inches / len(np.unique(curves.x)), 1.0, 9 if with_median else 3))
        paper = np.array(to_rgb(self.axes.get_facecolor()))
        for band in bands:
            lower, upper = map(self.y.clipped, _ends(curves, band))
            # Opaque, or bars that overlap would pass for the darker band.
            alpha = BAND_ALPHAS[band]
            tint = tuple(paper + alpha * (np.array(to_rgb(look.curve)) - paper))
            self.axes.vlines(curves.x, lower, upper, color=tint, linewidth=width, zorder=1 + alpha)
        if with_median:
            self.axes.plot(curves.x, curves.median, "_", color=look.curve, markersize=width + 2, mew=1.3)

    def draw_points(self, points: Points, look: Look) -> None:
        points = select(points, points.x > 0) if self.x.is_log and not self.x.has_zero else points
        if self.y.is_log and (below := points.y <= 0).any():
            edge: dict[str, Any] = {"transform": self.axes.get_xaxis_transform(), "clip_on": False, "ls": ""}
            self.axes.plot(points.x[below], np.zeros(below.sum()), marker=7, ms=4, color=look.data, **edge)
            points = select(points, ~below)
        x, y, exact = points.x, points.y, points.limit == 0
        if len(x) <= MAX_ERROR_BARS:
            self.draw_bars(
                x[exact], (y + np.nan_to_num(points.bar_shift))[exact], points.y_error[exact], look
            )
            self._segments(tuple(self.x.clipped(x + side * points.x_error) for side in (-1, 1)), (y, y), look)
        self.draw_dots(x[exact], y[exact], look, behind=len(x) > _MOST_IN_FRONT)
        for direction in (-1, 1):
            if (marked := points.limit == direction).any():
                marker, size = arrow(direction), 2 * _ARROW_POINTS
                self.axes.plot(
                    x[marked], y[marked], ls="", marker=marker, ms=size, mew=0.8, color=look.data, mfc="none"
                )

    def draw_histogram(self, bins: Points, look: Look, filled: bool) -> None:
        x = self.x.clipped(np.column_stack([bins.x - bins.x_error, bins.x + bins.x_error]).ravel())
        y = self.y.clipped(np.repeat(bins.y, 2))
        if filled:
            floor = self.y.clipped(np.zeros(1))
            self.axes.fill_between(x, floor, y, color=HISTOGRAM_COLOUR, linewidth=0, zorder=0)
        self.axes.plot(x, y, color=look.data, linewidth=0.6, zorder=1.5)
        self.draw_bars(bins.x, bins.y, bins.y_error, look)

    def draw_dots(self, x: FloatArray, y: FloatArray, look: Look, behind: bool = False) -> None:
        size = float(np.clip(5.2 * max(self.crowd, 1) ** -0.2, 1.6, 4.2))
        self.axes.plot(
            x,
            y,
            linestyle="",
            marker=look.marker,
            markersize=size,
            markeredgewidth=0,
            color=look.data,
            alpha=0.3 if behind else 0.9 if len(x) <= MAX_ERROR_BARS else 0.55,
            zorder=0.9 if behind else 3,
            rasterized=len(x) > _MOST_IN_FRONT,
        )

    def draw_bars(self, x: FloatArray, y: FloatArray, errors: FloatArray, look: Look) -> None:
        self._segments((x, x), (self.y.clipped(y - errors), self.y.clipped(y + errors)), look)

    def _segments(self, x: tuple[FloatArray, ...], y: tuple[FloatArray, ...], look: Look) -> None:
        """Draw many segments as one broken line, which is far quicker than a line for each."""
        if (np.isfinite(x[0]) & np.isfinite(y[0])).any():
            gaps = np.full(len(x[0]), np.nan)
            broken = (np.column_stack([*ends, gaps]).ravel() for ends in (x, y))
            self.axes.plot(*broken, color=look.data, linewidth=0.6, alpha=0.8, zorder=2.5)


def _ends(curves: Curves, band: str) -> tuple[FloatArray, FloatArray]:
    if band == "credible":
        return curves.lower, curves.upper
    return curves.predictive_lower, curves.predictive_upper


def _envelope(
    x: FloatArray, lower: FloatArray, upper: FloatArray, cycles: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Join the lowest values of each stretch of a cycle or more, and the highest."""
    defined = np.flatnonzero(np.isfinite(lower + upper))
    if not defined.size:
        return x, lower, upper
    stretches = np.array_split(defined, int(np.clip(cycles / 1.3, 1, min(_ENVELOPE_STEPS, len(defined)))))
    troughs = [rows[lower[rows].argmin()] for rows in stretches]
    peaks = [rows[upper[rows].argmax()] for rows in stretches]
    places = x[np.unique([defined[0], *troughs, *peaks, defined[-1]])]
    return places, np.interp(places, x[troughs], lower[troughs]), np.interp(places, x[peaks], upper[peaks])


def arrow(direction: int) -> Outline:
    """Return a marker: a bar at the limit, and an arrow towards where the true value lies."""
    strokes = [(-0.2, 0), (0.2, 0), (0, 0), (0, 0.8), (-0.15, 0.55), (0, 0.8), (0.15, 0.55)]
    move, line = Outline.MOVETO, Outline.LINETO
    return Outline(np.multiply(strokes, (1, direction)), [move, line, move, line, move, line, line])
