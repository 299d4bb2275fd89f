"""The fit figure: the data, the curve with its credible and predictive bands, and the residuals."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mcfit.analysis.fit_view.view import Curves, Points, View, select
from mcfit.analysis.summary import interval_of
from mcfit.chain.restore import is_prior_only
from mcfit.chain.stored import StoredChain
from mcfit.files.writing import PathLike
from mcfit.limits import MAX_FIGURE_PAGES, MAX_OVERLAID_GROUPS
from mcfit.output.figures.fit_marks import (
    CREDIBLE_ALPHA,
    HISTOGRAM_COLOUR,
    PREDICTIVE_ALPHA,
    Look,
    Panel,
    arrow,
    component_line,
    group_look,
)
from mcfit.output.figures.quantities import save_pages
from mcfit.output.figures.ruler import Ruler, ruler_for
from mcfit.output.figures.style import DARK, Scale, add_panel, label_for, literal, room_for, style

# They share it only if one of them fills this much of its height.
_LEAST_HEIGHT = 0.1
_PANELS_PER_PAGE = 36
_MOST_NAMED_TICKS = 60
# A curve that turns more often than this is a solid band on the page.
_MOST_TURNS = 400
# How far the bands may stretch the y axis, in heights of the data.
_STRETCH, _PRIOR_STRETCH = 0.5, 20

# Inches.
_LEFT, _RIGHT, _BOTTOM = 0.95, 0.25, 0.55
_WIDTH, _HEIGHT, _RESIDUAL_HEIGHT, _GAP = 5.6, 3.1, 0.95, 0.14
_CELL_WIDTH, _CELL_HEIGHT, _CELL_GAP_ACROSS, _CELL_GAP_DOWN = 1.3, 0.95, 0.5, 0.3
_LARGE_CELL = (2.55, 1.8)  # two across fill the width of a single panel
_LEGEND_ROW = 0.19


def plot_fit(
    chain: StoredChain,
    view: View,
    folder: PathLike,
    format: str = "png",
    logx: bool = False,
    logy: bool = False,
) -> list[Path]:
    """Save one dataset's figure, over several pages if it has many groups, and return the paths."""
    name = f"fit_{view.words.dataset}" if view.words.dataset else "fit"
    figures = fit_figures(chain, view, logx, logy)
    return save_pages(figures, len(figures), folder, name, format)


@style()
def fit_figures(chain: StoredChain, view: View, logx: bool = False, logy: bool = False) -> list[Figure]:
    painter = _Painter(chain, view, logx, logy)
    count = len(view.names.groups)
    if painter.shares_panel:
        return [painter.single()]
    shown = np.arange(min(count, _PANELS_PER_PAGE * MAX_FIGURE_PAGES))
    pages = np.array_split(shown, math.ceil(len(shown) / _PANELS_PER_PAGE))
    return [painter.multiple(page.tolist()) for page in pages]


class _Painter:
    def __init__(self, chain: StoredChain, view: View, logx: bool, logy: bool) -> None:
        self.view, self.kind = view, view.words.kind
        self.is_prior, self.interval = is_prior_only(chain), interval_of(chain)
        self.labels = chain.labels
        self.logy = logy or (logx and self.kind == "parity")
        self.logx = self.logy if self.kind == "parity" else logx and self.kind != "groups"
        self.x = self._x_ruler()
        count = len(view.names.groups)
        self.shares_panel = self.kind in ("groups", "parity") or (
            count <= MAX_OVERLAID_GROUPS and not self._are_far_apart()
        )
        is_overlaid = self.shares_panel and 1 < count <= MAX_OVERLAID_GROUPS and self.kind != "groups"
        self.looks = [group_look(index) for index in range(count)] if is_overlaid else []

    def _are_far_apart(self) -> bool:
        """Whether the offsets between the groups would flatten every one of them."""
        points = self.view.points
        y = Scale(is_log=self.logy)(points.y)
        y, group = y[np.isfinite(y)], points.group[np.isfinite(y)]
        heights = [np.ptp(y[group == index]) for index in np.unique(group)]
        return len(heights) > 1 and bool(0 < max(heights) < _LEAST_HEIGHT * np.ptp(y))

    def _x_ruler(self) -> Ruler:
        points = self.view.points
        if self.kind == "groups":
            return Ruler(Scale(), -0.6, len(self.view.names.groups) - 0.4)
        ends = np.concatenate([points.x - points.x_error, points.x + points.x_error, self.view.curves.x])
        return ruler_for(points.x, self.logx, ends, 0.1)

    def _y_ruler(self, points: Points, curves: Curves) -> Ruler:
        values = np.append(points.y, 0.0) if self.kind == "density" else points.y
        # An arrow needs room beyond its limit.
        tips = (
            points.y * 3.0**points.limit if self.logy else points.y + 0.07 * np.ptp(points.y) * points.limit
        )
        bars = [points.y - points.y_error, points.y + points.y_error]
        bands = [curves.lower, curves.upper, curves.predictive_lower, curves.predictive_upper]
        extras = np.concatenate([*bars, *bands, curves.components.ravel()])
        stretch = _PRIOR_STRETCH if self.is_prior else _STRETCH
        ruler = ruler_for(np.append(values, tips), self.logy, extras, stretch)
        return ruler._replace(low=0.0) if self.kind == "density" and not self.logy else ruler

    def single(self) -> Figure:
        """Draw every group in one panel, with the residuals below it."""
        handles = self._handles()
        top = self._legend_height(handles, _WIDTH)
        names = self._named_ticks()
        bottom = _BOTTOM + (room_for(names) - 0.2 if self._are_crowded(names) else 0)
        below = 0 if self.is_prior else _GAP + _RESIDUAL_HEIGHT
        figure = Figure(figsize=(_LEFT + _WIDTH + _RIGHT, top + _HEIGHT + below + bottom))
        y = self._y_ruler(self.view.points, self.view.curves)
        main = self._panel(figure, (_LEFT, top, _WIDTH, _HEIGHT), y, len(self.view.points.x))
        for points, curves, look in self._layers():
            self._draw(main, points, curves, look)
        if self.kind == "parity":
            line = self.x.limits()
            main.axes.plot(self.x(line), y(line), color=Look().curve, linewidth=1.3, zorder=2)
        y.mark(main.axes.yaxis, 7)
        main.axes.set_ylabel(y.label(self._label(self.view.words.y)))
        last = main.axes
        if not self.is_prior:
            self._mark_x(main.axes, 8)
            main.axes.tick_params(labelbottom=False)
            last = self._residuals(figure, top + _HEIGHT + _GAP, _WIDTH, self.view.points)
        self._finish_x(last)
        room = max(room_for(text.get_text() for text in axes.get_yticklabels()) for axes in figure.axes)
        for axes in figure.axes:
            axes.yaxis.set_label_coords(-min(room, _LEFT - 0.2) / _WIDTH, 0.5)
        grouping = f"by {self._label(self.view.words.group)}" if self.looks else ""
        self._legend(figure, handles, _WIDTH, [grouping, *self._remarks()])
        return figure

    def multiple(self, groups: Sequence[int]) -> Figure:
        """Draw a small panel for each group, with all their residuals below."""
        across = min(6, math.ceil(math.sqrt(len(groups))))
        cell = _LARGE_CELL if across < 3 else (_CELL_WIDTH, _CELL_HEIGHT)
        down = math.ceil(len(groups) / across)
        pitch_x, pitch_y = cell[0] + _CELL_GAP_ACROSS, cell[1] + _CELL_GAP_DOWN
        width, handles = across * pitch_x - _CELL_GAP_ACROSS, self._handles()
        top = self._legend_height(handles, width) + _CELL_GAP_DOWN / 2
        height = down * pitch_y - _CELL_GAP_DOWN
        below = 0 if self.is_prior else 0.45 + _RESIDUAL_HEIGHT
        figure = Figure(figsize=(_LEFT + width + _RIGHT, top + height + below + _BOTTOM))
        points: Points = select(self.view.points, np.isin(self.view.points.group, groups))
        # Each panel has its own range, but one unit serves all, so that one label does.
        whole = self._y_ruler(points if len(points.x) else self.view.points, self.view.curves)
        for place, group in enumerate(groups):
            box = (_LEFT + place % across * pitch_x, top + place // across * pitch_y)
            axes = self._cell(figure, (*box, *cell), group, whole)
            if place + across >= len(groups):
                self._mark_x(axes, 4)
            else:
                axes.set_xticks([])
        size = figure.get_size_inches()
        y_label = whole.label(self._label(self.view.words.y))
        figure.text(0.2 / size[0], 1 - (top + height / 2) / size[1], y_label, rotation=90, va="center")
        if self.is_prior:
            figure.text((_LEFT + width / 2) / size[0], 0.12 / size[1], self._x_label(), ha="center")
        else:
            self._finish_x(self._residuals(figure, top + height + 0.45, width, points))
        count = len(self.view.names.groups)
        which = f": {groups[0] + 1} to {groups[-1] + 1} of {count}" if len(groups) < count else ""
        self._legend(
            figure, handles, width, [f"by {self._label(self.view.words.group)}{which}", *self._remarks()]
        )
        return figure

    def _cell(self, figure: Figure, box: tuple[float, ...], group: int, whole: Ruler) -> Axes:
        points, curves = self._of_group(group)
        y = whole
        if len(points.x):
            own = self._y_ruler(points, curves)
            y = own if self.logy else Ruler(whole.scale, *whole.scale(own.limits()))
        panel = self._panel(figure, box, y, len(points.x))
        self._draw(panel, points, curves, Look())
        panel.axes.tick_params(labelsize=7, length=2, pad=1.5)
        y.mark(panel.axes.yaxis, 3)
        title = literal(str(self.view.names.groups[group]))
        panel.axes.set_title(title, fontsize=8 if len(title) < 22 else 5.5, pad=2)
        return panel.axes

    def _of_group(self, group: int) -> tuple[Points, Curves]:
        points, curves = self.view.points, self.view.curves
        return select(points, points.group == group), select(curves, curves.group == group)

    def _layers(self) -> list[tuple[Points, Curves, Look]]:
        if not self.looks:
            return [(self.view.points, self.view.curves, Look())]
        return [(*self._of_group(group), look) for group, look in enumerate(self.looks)]

    def _panel(self, figure: Figure, box: tuple[float, ...], y: Ruler, points: int) -> Panel:
        axes = add_panel(figure, *box)
        axes.set(xlim=self.x[1:], ylim=y[1:])
        # Fixed places save measuring the ticks of every panel for labels that it may not have.
        axes.xaxis.set_label_coords(0.5, -0.27 / box[3])
        axes.yaxis.set_label_coords(-0.5 / box[2], 0.5)
        return Panel(axes, self.x, y, points / (box[2] * box[3]))

    def _draw(self, panel: Panel, points: Points, curves: Curves, look: Look) -> None:
        if self.kind in ("curve", "density"):
            panel.draw_curves(curves, look)
        elif len(curves.x):
            panel.draw_intervals(curves, look, with_median=self.kind != "parity")
        if self.kind == "density":
            panel.draw_histogram(points, look, filled=not self.looks)
        else:
            panel.draw_points(points, look)

    def _residuals(self, figure: Figure, top: float, width: float, points: Points) -> Axes:
        reach = 1.1 * np.abs(points.residual[np.isfinite(points.residual)]).max(initial=2.5)
        y = ruler_for(np.array([-reach, reach]), False)
        panel = self._panel(figure, (_LEFT, top, width, _RESIDUAL_HEIGHT), y, len(points.x) // 3)
        panel.axes.axhspan(*y(np.array([-2.0, 2.0])), color="0.93", linewidth=0, zorder=0)
        panel.axes.axhline(0, color="0.45", linewidth=0.7, zorder=1)
        for group, look in enumerate(self.looks or [Look()]):
            own = points.group == group if self.looks else slice(None)
            panel.draw_dots(self.x(points.x[own]), y(points.residual[own]), look)
        y.mark(panel.axes.yaxis, 4)
        panel.axes.set_ylabel(y.label("Residual / σ"))
        return panel.axes

    def _label(self, name: str) -> str:
        return label_for(name, self.labels)

    def _x_label(self) -> str:
        label = self._label(self.view.words.x)
        return self.x.label(f"Fitted {label}" if self.kind == "parity" else label)

    def _named_ticks(self) -> list[str]:
        names: list[str] = self.view.names.groups.tolist() if self.kind == "groups" else []
        return [literal(name) for name in names[:: math.ceil(len(names) / _MOST_NAMED_TICKS) or 1]]

    def _are_crowded(self, names: Sequence[str]) -> bool:
        return bool(names) and (room_for(names) - 0.1) * len(names) > _WIDTH

    def _mark_x(self, axes: Axes, most: int) -> None:
        if self.kind != "groups":
            self.x.mark(axes.xaxis, most)
        else:
            axes.set_xticks([])

    def _finish_x(self, axes: Axes) -> None:
        self._mark_x(axes, 8)
        axes.set_xlabel(self._x_label())
        if names := self._named_ticks():
            count, crowded = len(self.view.names.groups), self._are_crowded(names)
            places = np.arange(count)[:: math.ceil(count / _MOST_NAMED_TICKS)]
            axes.set_xticks(places, names, rotation=90 * crowded, fontsize=6 if len(names) > 35 else 8)
            if crowded:
                inches = axes.bbox.height / axes.figure.dpi
                axes.xaxis.set_label_coords(0.5, -(room_for(names) + 0.07) / inches)

    def _handles(self) -> list[Artist]:
        view, colour = self.view, "0.3" if self.looks else Look().curve
        percent = f"{100 * self.interval:g}% {'prior ' if self.is_prior else ''}"
        handles: list[Artist] = [
            Line2D([], [], color=look.data, marker=look.marker, ms=4, label=literal(str(name)))
            for name, look in zip(view.names.groups, self.looks, strict=False)
        ]
        if not handles and self.kind == "density":
            handles.append(Patch(facecolor=HISTOGRAM_COLOUR, edgecolor=DARK, linewidth=0.6, label="Data"))
        elif not handles:
            handles.append(Line2D([], [], color=DARK, marker="o", ms=3.5, ls="", label="Data"))
        for direction, name in ((-1, "Upper limit"), (1, "Lower limit")):
            if (view.points.limit == direction).any():
                mark = arrow(direction)
                handles.append(Line2D([], [], color=DARK, marker=mark, ms=12, ls="", mfc="none", label=name))
        middle = "Prior median" if self.is_prior else "Median fit"
        handles.append(Line2D([], [], color=colour, linewidth=1.3, label=middle))
        handles.append(Patch(color=colour, alpha=CREDIBLE_ALPHA, linewidth=0, label=f"{percent}credible"))
        if np.isfinite(view.curves.predictive_upper).any():
            handles.append(Patch(color=colour, alpha=PREDICTIVE_ALPHA, lw=0, label=f"{percent}predictive"))
        if self.kind in ("curve", "density"):
            for index, name in enumerate(view.names.components.tolist()):
                handles.append(Line2D([], [], lw=0.9, label=self._label(name), **component_line(index)))
        return handles

    def _remarks(self) -> list[str]:
        points = self.view.points
        hidden = int(((self.logx & (points.x <= 0)) | (self.logy & (points.y <= 0))).sum())
        lost = f"{hidden:,} not above zero left out" if hidden and self.kind != "density" else ""
        turns = np.count_nonzero(np.diff(np.diff(self.view.curves.median) > 0)) / len(self.view.names.groups)
        is_blur = self.kind == "curve" and turns > _MOST_TURNS
        return [self.view.words.remark, lost, "to see one cycle, fold with plot.x" if is_blur else ""]

    def _legend_height(self, handles: Sequence[Artist], width: float) -> float:
        return 0.32 + _LEGEND_ROW * math.ceil(len(handles) / _legend_columns(handles, width))

    def _legend(self, figure: Figure, handles: list[Artist], width: float, remarks: Sequence[str]) -> None:
        """Above the panels, where it can hide no data."""
        across, down = figure.get_size_inches()
        # matplotlib would leave out a label that starts with an underscore.
        legend = figure.legend(
            handles,
            ["entry"] * len(handles),
            loc="upper left",
            bbox_to_anchor=(_LEFT / across, 1 - 0.24 / down),
            ncols=_legend_columns(handles, width),
            borderaxespad=0,
            borderpad=0,
            columnspacing=1.4,
            handlelength=1.7,
        )
        for text, handle in zip(legend.get_texts(), handles, strict=True):
            text.set_text(handle.get_label())
        if title := "; ".join(filter(None, [literal(self.view.words.dataset), *remarks])):
            figure.text(_LEFT / across, 1 - 0.16 / down, title, fontsize=8, color="0.3")


def _legend_columns(handles: Sequence[Artist], width: float) -> int:
    widest = 0.42 + 0.06 * max(len(str(handle.get_label())) for handle in handles)
    return max(1, min(len(handles), int((width + _RIGHT) / widest)))
