"""Panels laid out in inches, since Matplotlib's layout engines cost more than the drawing."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcfit.errors import InputError
from mcfit.output.figures.scales import ticks_of
from mcfit.output.figures.style import em, size_of

# In ems: what an axis label takes, and the margins before the tick labels are known.
_LABEL, _LEFT, _RIGHT, _GAP = 1.7, 5.5, 1.6, 3.0


class PanelRow(NamedTuple):
    """Panels side by side. The sizes are in inches."""

    panels: int
    across: int  # how many would fill the row
    height: float
    above: float  # for titles
    below: float  # for the x axis


def add_panel(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Add axes at a place given in inches from the figure's top left corner."""
    across, down = figure.get_size_inches()
    axes = figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))
    # Fixed places save measuring the ticks of every panel, for labels that it may not have.
    axes.xaxis.set_label_coords(0.5, -2.1 * em() / height)
    axes.yaxis.set_label_coords(-4 * em() / width, 0.5)
    return axes


def room_for(labels: Iterable[str]) -> float:
    """Estimate the inches from an axis to the far side of its longest tick label."""
    return em() * (1.1 + 0.56 * max(map(len, labels), default=0))


class Sheet:
    """A figure with rows of panels."""

    def __init__(self, rows: Sequence[PanelRow], top: float, width: float, height: float | None) -> None:
        """The rows stretch or shrink to fill a `height` that is given."""
        self._rows, self._width = rows, width
        margins, natural = top + sum(row.above + row.below for row in rows), sum(row.height for row in rows)
        height = height or margins + natural
        stretch = (height - margins) / natural
        narrowest = self._panel_width(max(row.across for row in rows), _LEFT * em(), _GAP * em())
        if min(narrowest, stretch * max(row.height for row in rows)) < 1.5 * em():
            raise InputError(
                "The figure has no room for its panels. Raise plot.width or plot.height, lower "
                "plot.font_size, or set plot.layout to overlay."
            )
        self.figure = Figure(figsize=(width, height))
        self.panels: list[list[Axes]] = []
        for row in rows:
            top += row.above
            self.panels.append(
                [add_panel(self.figure, 0, top, 1, stretch * row.height) for _ in range(row.panels)]
            )
            top += stretch * row.height + row.below
        self._place(_LEFT * em(), _GAP * em())

    def _panel_width(self, across: int, left: float, gap: float) -> float:
        return (self._width - left - _RIGHT * em() + gap) / across - gap

    def _place(self, left: float, gap: float) -> None:
        for row, panels in zip(self._rows, self.panels, strict=True):
            width = max(self._panel_width(row.across, left, gap), em())
            for column, axes in enumerate(panels):
                if not axes.figure:  # it was removed
                    continue
                box = axes.get_position(original=True)
                start = left + column * (width + gap)
                axes.set_position((start / self._width, box.y0, width / self._width, box.height))

    def fit_margins(self) -> float:
        """Make just enough room for the y axes, now that they are drawn. Return the left margin."""
        outer = [panels[0] for panels in self.panels if panels[0].figure]
        inner = [axes for panels in self.panels for axes in panels[1:] if axes.figure]
        left_room, inner_room = (max(map(_tick_room, axes), default=0.0) for axes in (outer, inner))
        left = left_room + _LABEL * em()
        self._place(left, inner_room + em() * (0.4 + _LABEL * any(axes.get_ylabel() for axes in inner)))
        for group, room in ((outer, left_room), (inner, inner_room)):
            for axes in group:
                width = size_of(axes)[0]
                axes.yaxis.set_label_coords(-room / width, axes.yaxis.label.get_position()[1])
        return left


def _tick_room(axes: Axes) -> float:
    is_labelled = axes.yaxis.get_tick_params().get("labelleft", True)
    return room_for(ticks_of(axes.yaxis).values() if is_labelled else [])
