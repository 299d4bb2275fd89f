"""A batch at a glance: each parameter across the curves, and small fits in a grid."""

import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mcfit.analysis.fit_view.view import Curves, View, select
from mcfit.analysis.precomputed import views
from mcfit.arrays import FloatArray
from mcfit.chain.format import read_chain
from mcfit.chain.restore import model_of
from mcfit.limits import MAX_OVERVIEW_FITS
from mcfit.output.figures.ruler import Ruler, ruler_for
from mcfit.output.figures.style import (
    COLOURS,
    DARK,
    add_panel,
    label_for,
    literal,
    save_figure,
    style,
    thinned,
)

_MOST_ACROSS = 12
_MOST_PARAMETERS = 12
_MOST_NAMED_TICKS = 24
_MOST_POINTS = _MOST_DRAWS = 300
_MOST_GROUPS = 12
# An axis is logarithmic if its values span more than this factor.
_LOG_BEYOND = 200
_ALARM = COLOURS[5]

# Inches.
_LEFT, _RIGHT, _TOP, _BOTTOM = 0.3, 0.3, 0.5, 0.2
_LEAST_WIDTH, _LEAST_PANEL_WIDTH = 7.0, 3.2
_CELL_WIDTH, _CELL_HEIGHT, _CELL_GAP, _CELL_TITLE = 1.05, 0.72, 0.1, 0.22
_PANEL_HEIGHT, _PANEL_INDENT, _PANEL_FOOT = 1.4, 0.75, 0.55
_HEADING = 0.3


class Overview:
    """Gathers a few numbers for each curve, and draws the fits from their saved chains."""

    def __init__(
        self, names: Sequence[str], labels: Mapping[str, str], interval: float, by: str | None = None
    ) -> None:
        # Members of a family come last, so that they do not crowd out the rest.
        self._names = sorted(names, key=lambda name: "[" in name)[:_MOST_PARAMETERS]
        self._labels, self._interval, self._by = labels, interval, by
        self._curves: list[str] = []
        self._statuses: list[str] = []
        self._chains: list[Path | None] = []
        self._estimates = array("d")  # (curve, name, 3)

    def add(
        self,
        label: str,
        status: str,
        statistics: Mapping[str, Mapping[str, float | None]],
        chain: Path | None,
    ) -> None:
        self._curves.append(label)
        self._statuses.append(status)
        if len(self._chains) < MAX_OVERVIEW_FITS:
            self._chains.append(chain)
        values = (
            statistics.get(name, {}).get(key) for name in self._names for key in ("lower", "median", "upper")
        )
        self._estimates.extend(math.nan if value is None else value for value in values)

    @style()
    def save(self, folder: Path) -> Path:
        across = min(_MOST_ACROSS, max(6, math.ceil(math.sqrt(1.5 * len(self._chains)))))
        width = max(_LEAST_WIDTH, across * (_CELL_WIDTH + _CELL_GAP) - _CELL_GAP)
        panels_down = math.ceil(len(self._names) / (width // _LEAST_PANEL_WIDTH))
        panels_across = math.ceil(len(self._names) / panels_down)
        foot = _PANEL_FOOT + 0.4 * self._has_named_ticks()
        upper = panels_down * (_PANEL_HEIGHT + foot)
        lower = math.ceil(len(self._chains) / across) * (_CELL_HEIGHT + _CELL_TITLE)
        figure = Figure(figsize=(_LEFT + width + _RIGHT, _TOP + upper + _HEADING + lower + _BOTTOM))
        estimates = np.reshape(self._estimates, (len(self._curves), len(self._names), 3))
        pitch = width / panels_across
        for index, name in enumerate(self._names):
            down, right = divmod(index, panels_across)
            corner = (_LEFT + right * pitch + _PANEL_INDENT, _TOP + down * (_PANEL_HEIGHT + foot))
            axes = add_panel(figure, *corner, pitch - _PANEL_INDENT - 0.1, _PANEL_HEIGHT)
            self._draw_parameter(axes, name, estimates[:, index])
        self._draw_fits(add_panel(figure, _LEFT, _TOP + upper + _HEADING, width, lower), across)
        self._draw_key(figure)
        return save_figure(figure, folder, "overview")

    def _label_values(self) -> FloatArray | None:
        """Labels that are all numbers, such as temperatures, make an axis."""
        try:
            values = np.array([float(label) for label in self._curves])
        except ValueError:
            return None
        is_axis = np.isfinite(values).all() and len(np.unique(values)) == len(values) > 1
        return values if is_axis else None

    def _has_named_ticks(self) -> bool:
        return len(self._curves) <= _MOST_NAMED_TICKS and self._label_values() is None

    def _draw_parameter(self, axes: Axes, name: str, estimates: FloatArray) -> None:
        count, values = len(self._curves), self._label_values()
        places = np.arange(1.0, count + 1) if values is None else values
        x = ruler_for(places, values is not None and _spans_decades(values))
        is_ok = np.array(self._statuses) == "ok"
        # Curves that did not converge may be far off, and must not squash the rest.
        trusted = estimates[is_ok] if np.isfinite(estimates[is_ok]).any() else estimates
        y = ruler_for(trusted[:, 1], _spans_decades(trusted[:, 1]), trusted.ravel(), 2)
        size = 4 if count <= 100 else 1.5
        for chosen, colour, marker in [(is_ok, COLOURS[0], "o"), (~is_ok, _ALARM, "x")]:
            lower, median, upper = (np.clip(y(column), y.low, y.high) for column in estimates[chosen].T)
            axes.vlines(x(places[chosen]), lower, upper, colour, linewidth=size / 4, alpha=0.6)
            axes.plot(x(places[chosen]), median, marker, color=colour, markersize=size, clip_on=False)
        axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
        y.mark(axes.yaxis, 5)
        axes.set_ylabel(y.label(label_for(name, self._labels)))
        if self._has_named_ticks():
            names = [_shortened(label, 12) for label in self._curves]
            axes.set_xticks(x(places), names, rotation=60, ha="right", rotation_mode="anchor", fontsize=7)
            axes.set_xlim(0.4, count + 0.6)
        else:
            x.mark(axes.xaxis, 6)
            meaning = (
                "curve, in input order" if values is None else label_for(self._by or "label", self._labels)
            )
            axes.set_xlabel(x.label(meaning))

    def _draw_fits(self, axes: Axes, across: int) -> None:
        """Draw every cell in one set of axes measured in inches, as each further set costs 10 ms."""
        width, height = np.array(axes.bbox.size) / axes.figure.dpi
        axes.set(xlim=(0, width), ylim=(-height, 0))
        axes.set_axis_off()
        shown, count = len(self._chains), len(self._curves)
        heading = "Fits" if shown == count else f"The first {shown} of {count:,} fits"
        axes.set_title(f"{heading}, each on its own scale", loc="left")
        pitch = (width + _CELL_GAP) / across
        for index, path in enumerate(self._chains):
            down, right = divmod(index, across)
            left, bottom = right * pitch, -(down + 1) * (_CELL_HEIGHT + _CELL_TITLE)
            box = np.array([[left, left + pitch - _CELL_GAP], [bottom, bottom + _CELL_HEIGHT]])
            status = self._statuses[index]
            edge, ink = ("#BBBBBB", DARK) if status == "ok" else (_ALARM, _ALARM)
            axes.plot(box[0, [0, 1, 1, 0, 0]], box[1, [0, 0, 1, 1, 0]], color=edge, lw=0.6, clip_on=False)
            axes.text(left, box[1, 1] + 0.04, _shortened(self._curves[index], 17), fontsize=7, color=ink)
            if path:
                _draw_fit(axes, box, path)
            if status != "ok":
                words, (x, y) = status.replace("_", " "), box.mean(axis=1)
                axes.text(x, y, words, ha="center", va="center", fontsize=7, color=_ALARM)

    def _draw_key(self, figure: Figure) -> None:
        estimate = f"median and {100 * self._interval:.4g}% interval"
        handles = [Line2D([], [], color=COLOURS[0], marker="o", markersize=4, label=estimate)]
        for status, marker in [("not_converged", "x"), ("failed", "")]:
            if count := self._statuses.count(status):
                label = f"{count:,} {status.replace('_', ' ')}"
                handles.append(Line2D([], [], color=_ALARM, marker=marker, linestyle="", label=label))
        figure.legend(handles=handles, loc="upper left", ncols=len(handles))


def _draw_fit(axes: Axes, box: FloatArray, path: Path) -> None:
    chain = read_chain(path)
    kept = thinned(chain.draws.shape[1], math.ceil(_MOST_DRAWS / len(chain.draws)))
    chain = replace(chain, draws=chain.draws[:, kept], log_posterior=chain.log_posterior[:, kept])
    model = model_of(chain)
    view: View | None = next(iter(views(chain, model)), None) if chain.draws.size else None
    if not view:
        return
    points = select(view.points, np.arange(len(view.points.x))[thinned(len(view.points.x), _MOST_POINTS)])
    x = ruler_for(points.x, model.config.plot.logx)
    y = ruler_for(points.y, model.config.plot.logy, view.curves.median, 0.2)
    places = _placed(points.x, x, box[0]), _placed(points.y, y, box[1])
    axes.plot(*places, ".", color=DARK, markersize=1.8, markeredgewidth=0, alpha=0.7)
    for group in np.unique(view.curves.group)[:_MOST_GROUPS]:
        curves: Curves = select(view.curves, view.curves.group == group)
        along, colour = _placed(curves.x, x, box[0]), COLOURS[group % len(COLOURS)]
        lower, median, upper = (
            _placed(part, y, box[1]) for part in (curves.lower, curves.median, curves.upper)
        )
        axes.fill_between(along, lower, upper, color=colour, alpha=0.3, linewidth=0)
        axes.plot(along, median, color=colour, linewidth=0.8)


def _placed(values: FloatArray, ruler: Ruler, ends: FloatArray) -> FloatArray:
    return np.interp(ruler(values), (ruler.low, ruler.high), ends)


def _spans_decades(values: FloatArray) -> bool:
    values = values[np.isfinite(values)]
    return bool(values.size and values.min() > 0 and values.max() > _LOG_BEYOND * values.min())


def _shortened(label: str, most: int) -> str:
    """Keep the end, which is where the paths of a batch differ."""
    return literal(label if len(label) <= most else f"…{label[1 - most :]}")
