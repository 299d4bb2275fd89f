"""The fit figure: a panel for each response or for each group, with residuals below and a legend above."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from mcfit.analysis.fit_view.view import View
from mcfit.chain.stored import StoredChain
from mcfit.config.settings import PlotSettings, inches
from mcfit.errors import InputError, argument
from mcfit.limits import MAX_FIGURE_PAGES
from mcfit.output.figures.fit_marks import MEDIAN
from mcfit.output.figures.fit_painter import Painter
from mcfit.output.figures.layout import PanelRow, Sheet
from mcfit.output.figures.style import (
    FigurePage,
    em,
    find_fonts,
    literal,
    mathtext,
    page_name,
    size_of,
    style,
)

_PANELS_PER_PAGE = 36
# Inches: the width of the figure, and of each further panel where many stand side by side.
_WIDTH, _SMALL_WIDTH, _LARGE_WIDTH = 6.6, 1.65, 3.1
# A panel's height over its width, and the residuals' height over the panel's.
_ASPECT, _SMALL_ASPECT, _RESIDUAL_SHARE = 0.56, 0.72, 0.3
# In ems.
_MARGINS, _TITLE, _LEGEND_ROW, _TICKS, _AXIS_LABEL = 7.0, 1.8, 1.35, 1.9, 1.8


class _Block(NamedTuple):
    """Some rows of the figure, and what draws in their panels."""

    rows: list[PanelRow]
    draw: Callable[[Sequence[list[Axes]]], None]
    panel_width: float


def fit_pages(chain: StoredChain, views: Sequence[View], plot: PlotSettings) -> Iterator[FigurePage]:
    """Draw the responses of one table, over several pages if they have many groups."""
    name = f"fit_{views[0].words.dataset}" if views[0].words.dataset else "fit"
    with style(plot.style, plot.font_size):
        painters = [Painter(chain, view, plot) for view in views]
    count = max(painter.count if painter.has_panels else 1 for painter in painters)
    per_page = max(_PANELS_PER_PAGE // len(painters), 1)
    shown = min(count, per_page * MAX_FIGURE_PAGES)
    pages = np.array_split(np.arange(shown), math.ceil(shown / per_page))
    for index, groups in enumerate(pages):
        with style(plot.style, plot.font_size):
            figure = _figure(painters, groups.tolist(), plot)
            remarks = find_fonts(figure)
        remarks += dict.fromkeys(remark for painter in painters for remark in painter.remarks())
        remarks += [f"Only the first {shown} of {count:,} groups are drawn."] * (shown < count)
        yield FigurePage(page_name(name, index, len(pages)), figure, remarks)


def fit_in_axes(chain: StoredChain, view: View, plot: PlotSettings, axes: Axes) -> FigurePage:
    """Draw into the user's own axes, beside any fit that is there. Residuals are added only if asked for."""
    if plot.layout == "panels":
        raise InputError(f"plot.layout: panels need a figure of their own. Leave out {argument('ax')}.")
    earlier = sum(line.get_gid() == MEDIAN for line in axes.lines)
    with style(plot.style, plot.font_size):
        painter = Painter(chain, view, plot._replace(layout="overlay"), first_look=earlier)
        y = painter.y_span()
        if axes.has_data():
            painter.x, y = painter.x.widened(axes.dataLim.intervalx), y.widened(axes.dataLim.intervaly)
        painter.draw(axes, y)
        axes.set_ylabel(painter.y_label)
        lowest = axes
        if plot.residuals and painter.residuals:
            from mpl_toolkits.axes_grid1 import make_axes_locatable  # type: ignore[import-untyped]

            lowest = make_axes_locatable(axes).append_axes("bottom", f"{_RESIDUAL_SHARE:.0%}", pad=0.1)
            _draw_residuals(painter, axes, lowest)
        painter.label_x(lowest)
        if plot.title:
            axes.set_title(mathtext(plot.title))
        handles = painter.handles(size_of(axes)[0])
        if not axes.get_legend():
            _name_entries(axes.legend(handles, ["entry"] * len(handles)), handles)
        figure = axes.figure.figure
        return FigurePage("fit", figure, find_fonts(figure) + painter.remarks())


def _figure(painters: Sequence[Painter], groups: list[int], plot: PlotSettings) -> Figure:
    whole = [painter for painter in painters if not painter.has_panels]
    split = [painter for painter in painters if painter.has_panels and groups[0] < painter.count]
    whole = whole if groups[0] == 0 else []
    across = min(6, math.ceil(math.sqrt(len(groups))))
    side_by_side = len(whole) if len(whole) < 4 else 2 if len(whole) == 4 else 3
    natural = max(_WIDTH, across * _SMALL_WIDTH, side_by_side * _LARGE_WIDTH)
    width = inches(plot.width) if plot.width else natural
    if width < natural:
        across = max(1, min(across, round(width / (12 * em()))))
        side_by_side = max(1, min(side_by_side, round(width / (20 * em()))))

    blocks = [
        _large_panels(whole[first : first + side_by_side], side_by_side, width)
        for first in range(0, len(whole), side_by_side or 1)
    ]
    blocks += [
        _small_panels(each, [group for group in groups if group < each.count], across, width)
        for each in split
    ]
    panel_width = blocks[-1].panel_width
    entries = (handle for painter in (*whole, *split) for handle in painter.handles(panel_width, groups))
    handles = list({handle.get_label(): handle for handle in entries}.values())
    title = mathtext(plot.title) if plot.title else literal(painters[0].view.words.dataset)
    columns = _legend_columns(handles, width - 5.5 * em())
    legend_top = em() * (0.5 + _TITLE * bool(title))
    top = legend_top + em() * _LEGEND_ROW * math.ceil(len(handles) / columns)

    sheet = Sheet(
        [row for block in blocks for row in block.rows],
        top,
        width,
        inches(plot.height) if plot.height else None,
    )
    panels = iter(sheet.panels)
    for block in blocks:
        block.draw([next(panels) for _ in block.rows])
    left = min(sheet.fit_margins(), 5.5 * em()) / width
    figure, height = sheet.figure, sheet.figure.get_figheight()
    if title:
        figure.suptitle(title, x=left, y=1 - 0.5 * em() / height, ha="left", fontsize=76 * em())
    _add_legend(figure, handles, columns, (left, 1 - legend_top / height))
    return figure


def _large_panels(painters: Sequence[Painter], across: int, width: float) -> _Block:
    """Give each response one panel, for all its groups."""
    panel_width = width / across - _MARGINS * em()
    height = panel_width * (_ASPECT if panel_width > 4 else _SMALL_ASPECT)
    foot = em() * _AXIS_LABEL + max(
        em() * _TICKS, *(painter.room_for_names(panel_width) for painter in painters)
    )
    rows = [PanelRow(len(painters), across, height, 1.3 * em(), foot)]
    if any(painter.residuals for painter in painters):
        strip = PanelRow(len(painters), across, max(_RESIDUAL_SHARE * height, 4 * em()), 1.2 * em(), foot)
        rows = [rows[0]._replace(below=0), strip]
    return _Block(rows, partial(_draw_large, painters), panel_width)


def _draw_large(painters: Sequence[Painter], panels: Sequence[list[Axes]]) -> None:
    for painter, main, *strips in zip(painters, *panels, strict=True):
        if strips and not painter.residuals:
            _absorb(main, strips.pop())
        painter.draw(main, painter.y_span())
        main.set_ylabel(painter.y_label)
        for strip in strips:
            _draw_residuals(painter, main, strip)
        painter.label_x([main, *strips][-1])


def _absorb(main: Axes, strip: Axes) -> None:
    """Give a panel the room of the strip below it."""
    box, bottom = main.get_position(), strip.get_position().y0
    main.set_position((box.x0, bottom, box.width, box.y1 - bottom))
    main.xaxis.set_label_coords(0.5, -2.1 * em() / size_of(main)[1])
    strip.remove()


def _draw_residuals(painter: Painter, main: Axes, strip: Axes) -> None:
    strip.sharex(main)
    painter.draw_residuals(strip)
    _hide_x_labels(main)


def _hide_x_labels(axes: Axes) -> None:
    axes.tick_params(which="both", labelbottom=False)
    axes.xaxis.get_offset_text().set_visible(False)


def _small_panels(painter: Painter, groups: list[int], across: int, width: float) -> _Block:
    """Give each group a panel, with all their residuals in one strip below."""
    panel_width = (width - 4 * em()) / across - 3 * em()
    height = _SMALL_ASPECT * panel_width
    counts = [len(groups[first : first + across]) for first in range(0, len(groups), across)]
    rows = [PanelRow(count, across, height, _TITLE * em(), 0.3 * em()) for count in counts]
    foot = em() * (_TICKS + _AXIS_LABEL)
    if len(rows) > 1 and counts[-1] < across:
        rows[-2] = rows[-2]._replace(below=em() * 0.8)
    rows[-1] = rows[-1]._replace(below=em() * _TICKS if painter.residuals else foot)
    rows += [PanelRow(1, 1, 6.5 * em(), 1.2 * em(), foot)] if painter.residuals else []
    return _Block(rows, partial(_draw_small, painter, groups), panel_width)


def _draw_small(painter: Painter, groups: list[int], panels: Sequence[list[Axes]]) -> None:
    rows = panels[:-1] if painter.residuals else panels
    across, shared = len(rows[0]), painter.y_span() if painter.shares_y else None
    for place, (group, axes) in enumerate(zip(groups, (axes for row in rows for axes in row), strict=True)):
        painter.draw(axes, shared or painter.y_span([group]), group)
        size, room = 62 * em(), 120 * size_of(axes)[0]
        axes.tick_params(labelsize=0.9 * size, length=2, pad=1.5)
        axes.set_title(
            name := painter.group_name(group), fontsize=max(min(size, room / len(name or " ")), 4), pad=2
        )
        if place + across < len(groups):
            axes.set_xticks([])
        if shared and place % across:
            axes.tick_params(labelleft=False)
            axes.yaxis.get_offset_text().set_visible(False)
    first, last = rows[0][0].get_position(), rows[-1][0].get_position()
    rows[0][0].set_ylabel(painter.y_label, y=((first.y1 + last.y0) / 2 - first.y0) / first.height)
    if painter.residuals:
        painter.draw_residuals(panels[-1][0], groups)
    for axes in panels[-1]:
        painter.label_x(axes)


def _legend_columns(handles: Sequence[Artist], width: float) -> int:
    """Return the most columns that fit, filled downwards as Matplotlib fills them."""
    lengths = np.array([len(str(handle.get_label())) for handle in handles])
    for columns in range(len(handles), 1, -1):
        if em() * sum(3.0 + 0.49 * part.max() for part in np.array_split(lengths, columns)) <= width + em():
            return math.ceil(len(handles) / math.ceil(len(handles) / columns))
    return 1


def _add_legend(figure: Figure, handles: list[Artist], columns: int, corner: tuple[float, float]) -> None:
    """Above the panels, where it can hide no data."""
    legend = figure.legend(
        handles,
        ["entry"] * len(handles),
        loc="upper left",
        bbox_to_anchor=corner,
        ncols=columns,
        frameon=False,
        borderaxespad=0,
        borderpad=0,
        columnspacing=1.2,
        handlelength=1.6,
        handletextpad=0.6,
    )
    _name_entries(legend, handles)


def _name_entries(legend: Legend, handles: Sequence[Artist]) -> None:
    """Given the labels at first, Matplotlib would leave out one that starts with an underscore."""
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set_text(handle.get_label())
