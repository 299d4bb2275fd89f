"""A batch at a glance: each parameter across the curves, and small fits in a grid or as their plate."""

import math
import re
from array import array
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mcfit.analysis.fit_view.view import Curves, select
from mcfit.analysis.precomputed import rough_view
from mcfit.arrays import FloatArray
from mcfit.chain.format import read_chain
from mcfit.limits import MAX_OVERVIEW_FITS
from mcfit.output.figures.layout import add_panel
from mcfit.output.figures.scales import AxisRange, set_span, span_of
from mcfit.output.figures.style import (
    COLOURS,
    DARK,
    FigurePage,
    evenly_spaced,
    find_fonts,
    label_for,
    literal,
    size_of,
    style,
)

_MOST_ACROSS = 12
_MOST_PARAMETERS = 12
_MOST_NAMED_TICKS = 24
_MOST_POINTS = 300
_FEW_POINTS = 60
_MOST_GROUPS = 12
# An axis is logarithmic if its values span more than this factor.
_LOG_BEYOND = 200
_ALARM = COLOURS[5]
# The rows A to P and columns 1 to 24 of the largest common plate.
_WELL = r"(?i)([A-P])0?([1-9]|1\d|2[0-4])"

# Inches.
_LEFT, _RIGHT, _TOP, _BOTTOM = 0.3, 0.3, 0.55, 0.2
_LEAST_WIDTH, _LEAST_PANEL_WIDTH = 7.0, 3.2
_CELL_WIDTH, _CELL_HEIGHT, _CELL_GAP, _CELL_TITLE = 1.05, 0.72, 0.1, 0.22
_PANEL_HEIGHT, _PANEL_INDENT, _PANEL_FOOT = 1.4, 0.75, 0.65
_HEADING = 0.3


class Overview:
    """Gathers a few numbers for each curve, and draws the fits from their saved chains."""

    def __init__(
        self,
        names: Sequence[str],
        labels: Mapping[str, str],
        interval: float,
        by: str | None = None,
        group: str | None = None,
    ) -> None:
        """`by` is the column that labels the curves, and `group` the one that arranges them."""
        # Members of a family come last, so that they do not crowd out the rest.
        self._names = sorted(names, key=lambda name: "[" in name)[:_MOST_PARAMETERS]
        self._labels, self._interval, self._by, self._group = labels, interval, by, group
        self._curves: list[str] = []
        self._groups: list[str] = []
        self._statuses: list[str] = []
        self._chains: list[Path | None] = []
        self._estimates = array("d")  # (curve, name, 3)

    def add(
        self,
        label: str,
        status: str,
        statistics: Mapping[str, Mapping[str, float | None]],
        chain: Path | None,
        group: str = "",
    ) -> None:
        self._curves.append(label)
        self._groups.append(group)
        self._statuses.append(status)
        if len(self._chains) < MAX_OVERVIEW_FITS:
            self._chains.append(chain)
        values = (
            statistics.get(name, {}).get(key) for name in self._names for key in ("lower", "median", "upper")
        )
        self._estimates.extend(math.nan if value is None else value for value in values)

    @style()
    def page(self) -> FigurePage:
        cells = self._cells()
        down, across = (cells.max(axis=0) + 1).tolist()
        width = max(_LEAST_WIDTH, across * (_CELL_WIDTH + _CELL_GAP) - _CELL_GAP)
        panels_down = math.ceil(len(self._names) / (width // _LEAST_PANEL_WIDTH))
        panels_across = math.ceil(len(self._names) / panels_down)
        places, x, names = self._x_axis()
        foot = _PANEL_FOOT + 0.35 * _are_long(names)
        upper, lower = panels_down * (_PANEL_HEIGHT + foot), down * (_CELL_HEIGHT + _CELL_TITLE)
        figure = Figure(figsize=(_LEFT + width + _RIGHT, _TOP + upper + _HEADING + lower + _BOTTOM))
        estimates = np.reshape(self._estimates, (len(self._curves), len(self._names), 3))
        pitch = width / panels_across
        for index, name in enumerate(self._names):
            row, column = divmod(index, panels_across)
            corner = (_LEFT + column * pitch + _PANEL_INDENT, _TOP + row * (_PANEL_HEIGHT + foot))
            axes = add_panel(figure, *corner, pitch - _PANEL_INDENT - 0.1, _PANEL_HEIGHT)
            self._mark_x(axes, x, names)
            self._draw_parameter(axes, name, places, estimates[:, index])
        self._draw_fits(add_panel(figure, _LEFT, _TOP + upper + _HEADING, width, lower), cells)
        self._draw_key(figure)
        shown, count = len(self._chains), len(self._curves)
        remarks = [f"The overview draws the first {shown} of {count:,} fits."] * (shown < count)
        return FigurePage("overview", figure, remarks + find_fonts(figure))

    def _cells(self) -> np.ndarray:
        """Return each small fit's (row, column): its well's, or else group by group."""
        count = len(self._chains)
        if (wells := _wells(self._curves[:count])) is not None:
            return wells
        across = min(_MOST_ACROSS, max(6, math.ceil(math.sqrt(1.5 * count))))
        groups = np.array(self._groups[:count])
        order = [group for group in _in_order(self._groups) if group in groups]
        cells, place = np.zeros((count, 2), dtype=int), 0
        for group in order:
            members = np.flatnonzero(groups == group)
            cells[members] = np.column_stack(np.divmod(place + np.arange(len(members)), across))
            place += len(members)
            # Many small groups would leave the rows nearly empty.
            place += -place % across if len(order) <= _MOST_GROUPS else 0
        return cells

    def _x_axis(self) -> tuple[FloatArray, AxisRange, dict[int, str]]:
        """Return each curve's place along the parameters' panels, the axis, and its named ticks if any."""
        if self._group:
            order = {group: place for place, group in enumerate(_in_order(self._groups))}
            places = np.array([order[group] for group in self._groups], dtype=float)
            for place in order.values():
                members = places == place
                places[members] += np.linspace(-0.3, 0.3, members.sum() + 2)[1:-1]
            names = dict(enumerate(order))
        elif (values := _numbers(self._curves)) is not None:
            return values, span_of(values, _spans_decades(values)), {}
        else:
            places, names = np.arange(1.0, len(self._curves) + 1), dict(enumerate(self._curves, 1))
        span = AxisRange(min(names) - 0.6, max(names) + 0.6)
        if len(names) <= _MOST_NAMED_TICKS:
            return places, span, names
        is_named = self._group or _wells(self._curves) is not None
        return places, span, dict(list(names.items())[evenly_spaced(len(names), 8)]) if is_named else {}

    def _mark_x(self, axes: Axes, span: AxisRange, names: dict[int, str]) -> None:
        set_span(axes.xaxis, span)
        if names:
            slant: dict[str, Any] = (
                {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if _are_long(names) else {}
            )
            axes.set_xticks(list(names), [_shortened(name, 12) for name in names.values()], size=7, **slant)
        if not names and _numbers(self._curves) is None:
            axes.set_xlabel("curve, in input order")
        elif (column := self._group or self._by) and not _are_long(names):
            axes.set_xlabel(label_for(column, self._labels))

    def _draw_parameter(self, axes: Axes, name: str, places: FloatArray, estimates: FloatArray) -> None:
        is_ok = np.array(self._statuses) == "ok"
        # Curves that did not converge may be far off, and must not squash the rest.
        trusted = estimates[is_ok] if np.isfinite(estimates[is_ok]).any() else estimates
        y = span_of(trusted[:, 1], _spans_decades(trusted[:, 1]), trusted.ravel(), 2)
        set_span(axes.yaxis, y)
        axes.set_ylabel(label_for(name, self._labels))
        size = 4 if len(places) <= 30 else 2.5 if len(places) <= 100 else 1.5
        for chosen, colour, marker in [(is_ok, COLOURS[0], "o"), (~is_ok, _ALARM, "x")]:
            lower, median, upper = np.clip(estimates[chosen].T, y.low, y.high)
            axes.vlines(places[chosen], lower, upper, colour, linewidth=size / 4, alpha=0.6)
            axes.plot(places[chosen], median, marker, color=colour, markersize=size, clip_on=False)
        if self._group:
            usable = is_ok & np.isfinite(estimates[:, 1])
            centres = np.unique(np.rint(places[usable]))
            means = [estimates[usable & (np.rint(places) == centre), 1].mean() for centre in centres]
            axes.hlines(means, centres - 0.38, centres + 0.38, DARK, linewidth=1.2, zorder=3)

    def _draw_fits(self, axes: Axes, cells: np.ndarray) -> None:
        """Draw every cell in one set of axes measured in inches, as each further set costs 10 ms."""
        width, height = size_of(axes)
        axes.set(xlim=(0, width), ylim=(-height, 0))
        axes.set_axis_off()
        axes.set_title("Fits, each on its own scale", loc="left")
        pitch = (width + _CELL_GAP) / max(cells[:, 1].max() + 1, 6)
        for index, (path, (row, column)) in enumerate(zip(self._chains, cells, strict=True)):
            left, bottom = column * pitch, -(row + 1) * (_CELL_HEIGHT + _CELL_TITLE)
            box = np.array([[left, left + pitch - _CELL_GAP], [bottom, bottom + _CELL_HEIGHT]])
            status = self._statuses[index]
            edge, ink = ("#BBBBBB", DARK) if status == "ok" else (_ALARM, _ALARM)
            axes.plot(box[0, [0, 1, 1, 0, 0]], box[1, [0, 0, 1, 1, 0]], color=edge, lw=0.6, clip_on=False)
            label, group = self._curves[index], self._groups[index]
            title = f"{_shortened(label, 8)}: {_shortened(group, 10)}" if group else _shortened(label, 17)
            axes.text(left, box[1, 1] + 0.04, title, fontsize=7, color=ink)
            if path:
                _draw_fit(axes, box, path)
            if status != "ok":
                words, (x, y) = status.replace("_", " "), box.mean(axis=1)
                axes.text(x, y, words, ha="center", va="center", fontsize=7, color=_ALARM)

    def _draw_key(self, figure: Figure) -> None:
        estimate = f"median and {100 * self._interval:.4g}% interval"
        handles = [Line2D([], [], color=COLOURS[0], marker="o", markersize=4, label=estimate)]
        if self._group:
            handles.append(Line2D([], [], color=DARK, linewidth=1.2, label="group's mean"))
        for status, marker in [("not_converged", "x"), ("failed", "")]:
            if count := self._statuses.count(status):
                label = f"{count:,} {status.replace('_', ' ')}"
                handles.append(Line2D([], [], color=_ALARM, marker=marker, linestyle="", label=label))
        figure.legend(handles=handles, loc="upper left", ncols=len(handles))


def _draw_fit(axes: Axes, box: FloatArray, path: Path) -> None:
    view, plot = rough_view(read_chain(path))
    if not view:
        return
    points = select(
        view.points, np.arange(len(view.points.x))[evenly_spaced(len(view.points.x), _MOST_POINTS)]
    )
    logx = view.suits_log_x() and view.words.kind == "curve" if plot.logx is None else plot.logx
    x = span_of(points.x, logx)._replace(has_zero=logx)
    y = span_of(points.y, bool(plot.logy), view.curves.median, 0.2)
    places = _placed(points.x, x, box[0]), _placed(points.y, y, box[1])
    size, order = (4, 3) if len(points.x) <= _FEW_POINTS else (1.8, 2)
    axes.plot(*places, ".", color=DARK, markersize=size, markeredgewidth=0, alpha=0.8, zorder=order)
    for group in np.unique(view.curves.group)[:_MOST_GROUPS]:
        curves: Curves = select(view.curves, view.curves.group == group)
        along, colour = _placed(curves.x, x, box[0]), COLOURS[group % len(COLOURS)]
        lower, median, upper = (
            _placed(part, y, box[1]) for part in (curves.lower, curves.median, curves.upper)
        )
        axes.fill_between(along, lower, upper, color=colour, alpha=0.3, linewidth=0)
        axes.plot(along, median, color=colour, linewidth=0.8)


def _placed(values: FloatArray, span: AxisRange, ends: FloatArray) -> FloatArray:
    return np.interp(span.shares(values), (0, 1), ends)


def _wells(labels: Sequence[str]) -> np.ndarray | None:
    """Return each label's (row, column) from the first in use, if all are wells that fill much of a plate."""
    found = [re.fullmatch(_WELL, label) for label in labels]
    cells = np.array([(ord(well[1].upper()), int(well[2])) for well in found if well])
    if len(np.unique(cells, axis=0)) < len(labels):
        return None
    cells -= cells.min(axis=0)
    return cells if (cells.max(axis=0) + 1).prod() <= max(96, 2 * len(labels)) else None


def _numbers(labels: Sequence[str]) -> FloatArray | None:
    """Labels that are distinct numbers, such as temperatures, make an axis."""
    try:
        values = np.array([float(label) for label in labels])
    except ValueError:
        return None
    return values if np.isfinite(values).all() and len(np.unique(values)) == len(values) > 1 else None


def _in_order(groups: Sequence[str]) -> list[str]:
    """List each group once: rising if they are numbers, and otherwise as they first come."""
    names = list(dict.fromkeys(groups))
    return names if _numbers(names) is None else sorted(names, key=float)


def _are_long(names: Mapping[int, str]) -> bool:
    return len(names) * max(map(len, names.values()), default=0) > 36


def _spans_decades(values: FloatArray) -> bool:
    values = values[np.isfinite(values)]
    return bool(values.size and values.min() > 0 and values.max() > _LOG_BEYOND * values.min())


def _shortened(label: str, most: int) -> str:
    """Keep the end, which is where the paths of a batch differ."""
    return literal(label if len(label) <= most else f"…{label[1 - most :]}")
