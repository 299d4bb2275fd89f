"""Draws one response's data, curves and residuals into given axes, with defaults for the `plot` keys."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mcfit.analysis.fit_view.view import Curves, Points, View, averaged, select
from mcfit.analysis.summary import interval_of
from mcfit.chain.stored import StoredChain
from mcfit.config.settings import PlotSettings
from mcfit.errors import InputError, counted
from mcfit.limits import MAX_ERROR_BARS, MAX_OVERLAID_GROUPS
from mcfit.output.figures import fit_marks as marks
from mcfit.output.figures.fit_marks import Look, Panel, group_look, ink
from mcfit.output.figures.layout import room_for
from mcfit.output.figures.scales import AxisRange, placed, set_span, span_of
from mcfit.output.figures.style import em, label_for, literal, size_of

# Groups share a panel only if one fills this much of its height, and a y axis if all fill this much.
_LEAST_OVERLAID, _LEAST_SHARED = 0.1, 0.25
_MOST_NAMED_TICKS = 60
# How far the bands may stretch the y axis, in heights of the data.
_STRETCH, _PRIOR_STRETCH = 1, 20
_SECONDS_PER_DAY = 86400
_BANDS = {
    "both": ["predictive", "credible"],
    "credible": ["credible"],
    "predictive": ["predictive"],
    "none": [],
}


class Painter:
    def __init__(self, chain: StoredChain, view: View, plot: PlotSettings, first_look: int = 0) -> None:
        self.view = view = _in_days(view) if view.words.x_unit == "date" else view
        self.kind, self.count = view.words.kind, len(view.names.groups)
        self._plot, self._chain, self._first_look = plot, chain, first_look
        self._is_line = self.kind in ("curve", "density", "plane")
        self.logx, self.logy = self._log_axes()
        self.has_panels = self._has_panels()
        self._is_overlaid = self.count > 1 and not self.has_panels and self.kind != "groups"
        self._is_one_curve = self._is_overlaid and view.has_one_curve()
        self.x = self._x_span()
        self._is_averaged = bool(plot.bins or plot.points == "mean") and self.kind not in ("density", "plane")
        self.points = self._averages() if self._is_averaged else view.points
        self._shows_all = self._is_averaged and plot.points == "all"
        self._bands = _BANDS[plot.bands or ("credible" if self._is_overlaid or self._is_averaged else "both")]
        self.residuals = self._residual_kind()
        self._has_envelope = False

    def _log_axes(self) -> tuple[bool, bool]:
        plot, points = self._plot, self.view.points
        if self.kind == "parity":
            return (bool(plot.logx or plot.logy),) * 2
        if self.kind == "plane":
            return False, False
        logx = self.view.suits_log_x() if plot.logx is None else plot.logx
        is_bode = self.view.words.part == "magnitude" and logx and 0 < 10 * points.y.min() < points.y.max()
        logy = bool(is_bode) if plot.logy is None else plot.logy
        has_scale = self.kind != "groups" and not self.view.words.x_unit
        return logx and has_scale, logy and self.view.words.part != "phase"

    def _has_panels(self) -> bool:
        if self.count == 1 or self.kind == "groups":
            return False
        if self._plot.layout:
            return self._plot.layout == "panels"
        most = MAX_OVERLAID_GROUPS * (2 if self.view.has_one_curve() else 1)
        return self.kind != "parity" and (self.count > most or 0 < max(self._heights) < _LEAST_OVERLAID)

    @cached_property
    def _heights(self) -> list[float]:
        """Return the share of the data's whole range that each group fills."""
        y = placed(self.view.points.y, self.logy)
        y, group = y[np.isfinite(y)], self.view.points.group[np.isfinite(y)]
        return [np.ptp(y[group == index]) / (np.ptp(y) or 1) for index in np.unique(group)] or [0]

    @property
    def shares_y(self) -> bool:
        return min(self._heights) >= _LEAST_SHARED if self._plot.share_y is None else self._plot.share_y

    def _averages(self) -> Points:
        points, bins = self.view.points, self._plot.bins
        if not bins:
            return averaged(points, points.x)
        along = np.nan_to_num(placed(points.x, self.logx), nan=-np.inf)
        edges = np.linspace(along[np.isfinite(along)].min(initial=np.inf), along.max(), bins + 1)[:-1]
        # Groups that share a curve are averaged together, as a group of their own.
        pooled = points._replace(group=np.full(len(along), -1)) if self._is_one_curve else points
        return averaged(pooled, np.searchsorted(edges, along, side="right"))

    def _residual_kind(self) -> str | None:
        kind = self._plot.residuals or "standardised"
        if kind == "none" or self.kind == "plane" or self._chain.run.is_prior_only:
            return None
        if kind == "absolute" and np.isnan(self.view.points.miss).all():
            raise InputError("plot.residuals: this chain holds no absolute residuals. Run the fit again.")
        return kind

    def _x_span(self) -> AxisRange:
        points = self.view.points
        if self.kind == "groups":
            return AxisRange(-0.6, self.count - 0.4)
        has_zero = self.logx and self.kind in ("curve", "rows") and bool((points.x == 0).any())
        ends = [points.x - points.x_error, points.x + points.x_error, *[self.view.curves.x] * (not has_zero)]
        span = span_of(points.x, self.logx, np.concatenate(ends), 0.1)
        return span._replace(has_zero=has_zero, is_date=self.view.words.x_unit == "date")

    def y_span(self, groups: Sequence[int] | None = None) -> AxisRange:
        points, curves = self.view.points if self._shows_all else self.points, self.view.curves
        if groups is not None and (chosen := np.isin(points.group, groups)).any():
            points, curves = select(points, chosen), select(curves, np.isin(curves.group, groups))
        values = np.append(points.y, 0.0) if self.kind == "density" else points.y
        # An arrow needs room beyond its limit.
        tips = (
            points.y * 3.0**points.limit if self.logy else points.y + 0.07 * np.ptp(points.y) * points.limit
        )
        extras = [points.y - points.y_error, points.y + points.y_error, curves.median, *curves.components.T]
        extras += [curves.lower, curves.upper] * ("credible" in self._bands)
        extras += [curves.predictive_lower, curves.predictive_upper] * ("predictive" in self._bands)
        stretch = _PRIOR_STRETCH if self._chain.run.is_prior_only else _STRETCH
        span = span_of(np.append(values, tips), self.logy, np.concatenate(extras), stretch)
        return span._replace(low=0.0) if self.kind == "density" and not self.logy else span

    def _look(self, group: int) -> Look:
        if self._is_overlaid and group >= 0:
            return group_look(self._first_look + group)
        look = group_look(self._first_look)
        if self._is_one_curve:
            return Look(ink(), ink())
        return look if self._first_look else look._replace(data=ink())

    def _layers(self, part: Points | Curves) -> list[tuple[np.ndarray, Look]]:
        """Split rows into those of each look."""
        groups = np.unique(part.group) if self._is_overlaid else part.group[:0]
        layers = [(part.group == group, self._look(group)) for group in groups]
        return layers or [(np.ones(len(part.x), dtype=bool), self._look(-1))]

    def _panel(self, axes: Axes, y: AxisRange, points: int) -> Panel:
        set_span(axes.xaxis, self.x, minor=not self.has_panels)
        set_span(axes.yaxis, y, minor=not self.has_panels)
        if self.kind == "groups":
            axes.set_xticks([])
        width, height = size_of(axes)
        return Panel(axes, self.x, y, points / (width * height), width)

    def draw(self, axes: Axes, y: AxisRange, group: int | None = None) -> None:
        """Draw the data and the fit of one group, or of all."""
        points, every, curves = self.points, self.view.points, self.view.curves
        if group is not None:
            points, every = (select(part, part.group == group) for part in (points, every))
            curves = select(curves, curves.group == group)
        panel = self._panel(axes, y, len(points.x))
        for index, (rows, look) in enumerate(self._layers(curves)):
            self._draw_fit(panel, select(curves, rows), look, is_first=index == 0)
        if self.kind == "parity":
            axes.plot(self.x[:2], self.x[:2], color=self._look(-1).curve, linewidth=1.3, zorder=2)
        if self.kind == "plane":
            # With free limits, Matplotlib widens one axis to make the units equal.
            axes.set_aspect("equal", adjustable="datalim")
            axes.autoscale()
        for rows, look in self._layers(every) if self._shows_all else []:
            crowded = panel._replace(crowd=panel.crowd * len(every.x) / max(len(points.x), 1))
            crowded.draw_dots(every.x[rows], every.y[rows], look, behind=True)
        for rows, look in self._layers(points):
            if self.kind == "density":
                panel.draw_histogram(select(points, rows), look, filled=not self._is_overlaid)
            else:
                panel.draw_points(select(points, rows), look)

    def _draw_fit(self, panel: Panel, curves: Curves, look: Look, is_first: bool) -> None:
        if not len(curves.x):
            return
        if not self._is_line:
            panel.draw_intervals(curves, look, self._bands, with_median=self.kind != "parity")
            return
        self._has_envelope |= marks.is_blur(curves, self.x, panel.inches)
        if self._is_one_curve:
            # Only the noise differs from group to group.
            panel.draw_bands(curves, look, [band for band in self._bands if band == "predictive"])
            if is_first:
                panel.draw_bands(
                    curves, Look("0.6", ink()), [band for band in self._bands if band == "credible"]
                )
                panel.draw_median(curves, self._look(-1))
        else:
            panel.draw_bands(curves, look, self._bands)
            panel.draw_median(curves, look)

    def draw_residuals(self, axes: Axes, groups: Sequence[int] | None = None) -> None:
        points = self.points if groups is None else select(self.points, np.isin(self.points.group, groups))
        is_absolute = self.residuals == "absolute"
        values = points.miss if is_absolute else points.residual
        reach = 1.1 * np.abs(values[np.isfinite(values)]).max(initial=0 if is_absolute else 2.5)
        panel = self._panel(axes, span_of(np.array([-reach, reach]), False), len(values) // 3)
        if not is_absolute:
            axes.axhspan(-2, 2, color="0.5", alpha=0.14, linewidth=0, zorder=0)
        axes.axhline(0, color="0.45", linewidth=0.7, zorder=1)
        for rows, look in self._layers(points):
            panel.draw_dots(points.x[rows], values[rows], look)
            if is_absolute and len(values) <= MAX_ERROR_BARS:
                middles = values + np.nan_to_num(points.bar_shift)
                panel.draw_bars(points.x[rows], middles[rows], points.y_error[rows], look)
        is_short = size_of(axes)[1] < 5.5 * em()
        label = "Res." if is_short else "Residual"
        axes.set_ylabel(label if is_absolute else f"{label} / σ")

    def _label(self, name: str) -> str:
        is_flipped = name.startswith("−") and name not in self._chain.labels
        return "−" * is_flipped + label_for(name[is_flipped:], self._chain.labels)

    @property
    def y_label(self) -> str:
        return self._label(self.view.words.y)

    def group_name(self, group: int) -> str:
        """A bare number says too little, so it follows its column's name."""
        name = str(self.view.names.groups[group])
        is_number = all(part.lstrip("-").replace(".", "").isdecimal() for part in name.split(", "))
        return f"{self._label(self.view.words.group)} = {name}" if is_number else self._label(name)

    def _named_ticks(self) -> dict[int, str]:
        places = range(
            0, self.count if self.kind == "groups" else 0, math.ceil(self.count / _MOST_NAMED_TICKS)
        )
        return {place: literal(str(self.view.names.groups[place])) for place in places}

    def room_for_names(self, width: float) -> float:
        """Return the inches that groups' names take below the x axis, if they have to stand upright."""
        names = self._named_ticks().values()
        return room_for(names) if (room_for(names) - em()) * len(names) > width else 0.0

    def label_x(self, axes: Axes) -> None:
        label = self._label(self.view.words.x)
        axes.set_xlabel(f"Fitted {label}" if self.kind == "parity" else label)
        if names := self._named_ticks():
            width, height = size_of(axes)
            room, size = self.room_for_names(width), min(64 * em(), 60 * width / len(names))
            axes.set_xticks(list(names), list(names.values()), rotation=90 if room else 0, fontsize=size)
            if room:
                axes.xaxis.set_label_coords(0.5, -(room + 0.5 * em()) / height)

    def handles(self, width: float, groups: Sequence[int] = ()) -> list[Artist]:
        """Return the legend's entries, for panels of about this width. `groups` are those with a panel."""
        curves = self.view.curves
        shown = select(curves, np.isin(curves.group, groups)) if self.has_panels else curves
        return [*self._data_handles(), *self._fit_handles(shown, width)]

    def _data_handles(self) -> list[Artist]:
        handles: list[Artist] = []
        is_pooled = bool((self.points.group < 0).any())
        for group in range(self.count if self._is_overlaid and (self._shows_all or not is_pooled) else 0):
            look, line = self._look(group), "" if self._is_one_curve or not self._is_line else "-"
            label = self.group_name(group)
            handles.append(Line2D([], [], color=look.data, marker=look.marker, ms=4, ls=line, label=label))
        dot = self._look(-1)
        if self.kind == "density":
            bars = Patch(facecolor=marks.HISTOGRAM_COLOUR, edgecolor=ink(), linewidth=0.6, label="Data")
            return handles or [bars]
        if not handles and (self._shows_all or not self._is_averaged):
            alpha = 0.3 if self._shows_all else 1
            handles.append(
                Line2D([], [], color=dot.data, marker=dot.marker, ms=3.5, ls="", alpha=alpha, label="Data")
            )
        if self._is_averaged:
            label = "Binned mean ± SE" if self._plot.bins else "Mean ± SE"
            handles.append(Line2D([], [], color=dot.data, marker=dot.marker, ms=4, ls="", label=label))
        for direction, name in ((-1, "Upper limit"), (1, "Lower limit")):
            if (self.points.limit == direction).any():
                mark = marks.arrow(direction)
                handles.append(Line2D([], [], color=ink(), marker=mark, ms=12, ls="", mfc="none", label=name))
        if self.logy and self.kind != "density" and (self.points.y <= 0).any():
            handles.append(Line2D([], [], color=ink(), marker=7, ms=4, ls="", label="≤ 0"))
        return handles

    def _fit_handles(self, curves: Curves, width: float) -> list[Artist]:
        is_prior = self._chain.run.is_prior_only
        colour = "0.4" if self._is_overlaid else self._look(-1).curve
        blurs = [
            marks.is_blur(select(curves, curves.group == group), self.x, width)
            for group in np.unique(curves.group)
        ]
        is_envelope = self._is_line and all(blurs)
        handles: list[Artist] = []
        if self._is_line and any(blurs):
            handles.append(Patch(color=colour, alpha=marks.ENVELOPE_ALPHA, label="Envelope of the fit"))
        if not is_envelope:
            label = "Prior median" if is_prior else "Median fit"
            handles.append(Line2D([], [], color=colour, linewidth=1.3, label=label))
        percent = f"{100 * interval_of(self._chain):g}%{' prior' * is_prior}"
        is_drawn = {
            "credible": np.isfinite(curves.upper).any() and not is_envelope,
            "predictive": np.isfinite(curves.predictive_upper).any(),
        }
        for band in (band for band in reversed(self._bands) if is_drawn[band]):
            handles.append(
                Patch(color=colour, alpha=marks.BAND_ALPHAS[band], lw=0, label=f"{percent} {band}")
            )
        for index, name in enumerate(self.view.names.components.tolist() if self._is_line else []):
            handles.append(Line2D([], [], lw=0.9, label=self._label(name), **marks.component_line(index)))
        return handles

    def remarks(self) -> list[str]:
        """Say what the panels that were drawn leave out."""
        remarks = [self.view.words.remark] if self.view.words.remark else []
        if self.logx and (hidden := int((self.view.points.x < 0).sum())):
            remarks.append(f"The log axis leaves out {counted(hidden, 'point')} below zero.")
        if self._has_envelope:
            remarks.append(
                "The curve has too many cycles to draw, so its envelope is shown. To fold it, set plot.x "
                "to a formula such as mod(t, period)."
            )
        return remarks


def _in_days(view: View) -> View:
    """Matplotlib counts dates in days."""
    start = dates.date2num(np.datetime64("1970-01-01"))  # type: ignore[no-untyped-call]
    points, curves = view.points, view.curves
    return view._replace(
        points=points._replace(
            x=start + points.x / _SECONDS_PER_DAY, x_error=points.x_error / _SECONDS_PER_DAY
        ),
        curves=curves._replace(x=start + curves.x / _SECONDS_PER_DAY),
    )
