"""The marks of the fit figure: data, error bars, limits, curves, bands and residuals."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.path import Path as Outline

from mcfit.analysis.fit_view.view import Curves, Points
from mcfit.arrays import FloatArray
from mcfit.limits import MAX_ERROR_BARS
from mcfit.output.figures.ruler import Ruler
from mcfit.output.figures.style import COLOURS, DARK

PREDICTIVE_ALPHA, CREDIBLE_ALPHA = 0.16, 0.42
HISTOGRAM_COLOUR = "0.86"
_COMPONENT_COLOURS = (COLOURS[5], COLOURS[2], COLOURS[3], COLOURS[1], COLOURS[7])
_COMPONENT_DASHES = ("--", "-.", ":")
# And with more than this, the points would hide the bands.
_MOST_IN_FRONT = 2000
_ARROW_POINTS = 11
_MOST_BOLD_PLACES = 1500
# Points per square inch at which the curve goes in front of them.
_CROWDED = 15


class Look(NamedTuple):
    """Groups differ in marker as well as colour, so that they survive printing in grey."""

    curve: str = COLOURS[0]
    data: str = DARK
    marker: str = "o"


def group_look(index: int) -> Look:
    return Look(COLOURS[index], COLOURS[index], "os^D"[index])


def component_line(index: int) -> dict[str, Any]:
    return {
        "color": _COMPONENT_COLOURS[index % len(_COMPONENT_COLOURS)],
        "linestyle": _COMPONENT_DASHES[index % len(_COMPONENT_DASHES)],
    }


class Panel(NamedTuple):
    axes: Axes
    x: Ruler
    y: Ruler
    crowd: float  # points per square inch, which sets their size

    def draw_curves(self, curves: Curves, look: Look) -> None:
        x = self.x(curves.x)
        for lower, upper, alpha in _bands(curves):
            ends = self.y.clipped(lower), self.y.clipped(upper)
            self.axes.fill_between(x, *ends, color=look.curve, alpha=alpha, linewidth=0, zorder=1)
        for index, component in enumerate(curves.components.T):
            self.axes.plot(x, self.y.clipped(component), linewidth=0.9, zorder=3, **component_line(index))
        # Thin lines keep fast oscillations apart.
        is_fine = len(x) > _MOST_BOLD_PLACES
        width = 0.4 if is_fine else 1.3
        order = 4 if self.crowd > _CROWDED and not is_fine else 2
        self.axes.plot(x, self.y.clipped(curves.median), color=look.curve, linewidth=width, zorder=order)

    def draw_intervals(self, curves: Curves, look: Look, with_median: bool) -> None:
        """Draw the bands row by row, where neighbours in x need not have similar fits."""
        x, inches = self.x(curves.x), self.axes.bbox.width / self.axes.figure.dpi
        width = float(np.clip(40 * inches / len(np.unique(x)), 1.0, 9 if with_median else 3))
        for lower, upper, alpha in _bands(curves):
            ends = self.y.clipped(lower), self.y.clipped(upper)
            # Opaque, or bars that overlap would pass for the darker band.
            tint = tuple(1 - alpha * (1 - np.array(to_rgb(look.curve))))
            self.axes.vlines(x, *ends, color=tint, linewidth=width, zorder=1 + alpha)
        if with_median:
            self.axes.plot(x, self.y(curves.median), "_", color=look.curve, markersize=width + 2, mew=1.3)

    def draw_points(self, points: Points, look: Look) -> None:
        x, y, exact = self.x(points.x), self.y(points.y), points.limit == 0
        if len(x) <= MAX_ERROR_BARS:
            heights = self.y.clipped(points.y - points.y_error), self.y.clipped(points.y + points.y_error)
            widths = self.x.clipped(points.x - points.x_error), self.x.clipped(points.x + points.x_error)
            self._segments((x[exact], x[exact]), (heights[0][exact], heights[1][exact]), look.data)
            self._segments(widths, (y, y), look.data)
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
        heights = self.y.clipped(bins.y - bins.y_error), self.y.clipped(bins.y + bins.y_error)
        self._segments((self.x(bins.x), self.x(bins.x)), heights, look.data)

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
            alpha=0.3 if behind else 1 if len(x) <= MAX_ERROR_BARS else 0.6,
            zorder=0.5 if behind else 3,
            rasterized=len(x) > _MOST_IN_FRONT,
        )

    def _segments(
        self, x: tuple[FloatArray, FloatArray], y: tuple[FloatArray, FloatArray], colour: str
    ) -> None:
        """Draw many segments as one broken line, which is far quicker than a line for each."""
        if (np.isfinite(x[0]) & np.isfinite(y[0])).any():
            gaps = np.full(len(x[0]), np.nan)
            broken = (np.column_stack([*ends, gaps]).ravel() for ends in (x, y))
            self.axes.plot(*broken, color=colour, linewidth=0.6, alpha=0.8, zorder=2.5)


def _bands(curves: Curves) -> list[tuple[FloatArray, FloatArray, float]]:
    return [
        (curves.predictive_lower, curves.predictive_upper, PREDICTIVE_ALPHA),
        (curves.lower, curves.upper, CREDIBLE_ALPHA),
    ]


def arrow(direction: int) -> Outline:
    """Return a marker: a bar at the limit, and an arrow towards where the true value lies."""
    strokes = [(-0.2, 0), (0.2, 0), (0, 0), (0, 0.8), (-0.15, 0.55), (0, 0.8), (0.15, 0.55)]
    move, line = Outline.MOVETO, Outline.LINETO
    return Outline(np.multiply(strokes, (1, direction)), [move, line, move, line, move, line, line])
