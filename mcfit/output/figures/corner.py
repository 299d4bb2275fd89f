"""The corner figure: a histogram of each parameter, and the joint posterior of each pair.

A set of axes costs more to build than anything drawn in it, so the whole grid is one set of axes measured
in panels, and each kind of mark is one collection.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from contourpy import FillType, contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path as Outline
from numpy.typing import NDArray

from mcfit.analysis.summary import interval_of
from mcfit.arrays import FloatArray
from mcfit.chain.stored import StoredChain
from mcfit.limits import MAX_CORNER_PARAMETERS
from mcfit.output.figures.layout import add_panel, room_for
from mcfit.output.figures.quantities import (
    PlottedQuantity,
    draw_histogram,
    pages,
    plotted_quantity,
    selected_names,
)
from mcfit.output.figures.scales import set_span, ticks_of
from mcfit.output.figures.style import (
    COLOURS,
    DARK,
    PALE,
    FigurePage,
    evenly_spaced,
    find_fonts,
    page_name,
    style,
)

_MOST_PER_PAGE = 16
# The probability inside each contour, outermost first, and its colour.
_REGIONS = {0.95: PALE, 0.68: "#3F94C8"}
_CELLS = 96
_MOST_DRAWS = 100_000
_MOST_DOTS = 3000

# Inches.
_LEFT, _BOTTOM, _TOP, _RIGHT = 1.1, 1.0, 0.45, 0.3
# The distance from panel to panel, in their sides.
_PITCH = 1.07


class _Scale(NamedTuple):
    label: str
    ticks: dict[float, str]  # by their places within a panel


def corner_pages(chain: StoredChain, parameters: Sequence[str] = ()) -> Iterator[FigurePage]:
    paged = pages(selected_names(chain, parameters, MAX_CORNER_PARAMETERS), _MOST_PER_PAGE)
    for index, names in enumerate(paged):
        with style():
            figure = _figure(chain, names)
            remarks = find_fonts(figure)
        if not parameters and len(names) < len(chain.names):
            remarks.append(f"The corner figure shows {len(names)} of the {len(chain.names):,} parameters.")
        yield FigurePage(page_name("corner", index, len(paged)), figure, remarks)


def _figure(chain: StoredChain, names: Sequence[str]) -> Figure:
    quantities = [plotted_quantity(chain, name) for name in names]
    count = len(quantities)
    side = float(np.clip(5.4 / count, 1.25, 2.8))
    extent = (count - 1) * _PITCH + 1
    figure = Figure(figsize=(_LEFT + side * extent + _RIGHT, _TOP + side * extent + _BOTTOM))
    grid = add_panel(figure, _LEFT, _TOP, side * extent, side * extent)
    grid.set(xlim=(0, extent), ylim=(0, extent))
    grid.spines[:].set_visible(False)
    _draw_pairs(grid, quantities)
    scales = []
    for index, one in enumerate(quantities):
        shift = side * _PITCH * index
        diagonal = add_panel(figure, _LEFT + shift, _TOP + shift, side, side)
        draw_histogram(diagonal, one)
        scales.append(_scale_of(diagonal, one))
        diagonal.set_xticks([])
        diagonal.xaxis.get_offset_text().set_visible(False)
        diagonal.patch.set_visible(False)
        # A long title starts at its panel's edge, as there is room only to the right.
        is_long = len(one.estimate) > 13 * side
        diagonal.set_title(
            f"{one.label}\n{one.estimate}",
            fontsize=7 if is_long else 8.5,
            pad=3,
            loc="left" if max(len(one.name), len(one.estimate)) > 18 * side else "center",
        )
    _draw_scales(grid, scales, side)
    if count > 1:
        _draw_legend(figure, chain)
    return figure


def _corner_of(row: int, column: int, count: int) -> FloatArray:
    return np.array([column, count - 1 - row]) * _PITCH


def _draw_pairs(grid: Axes, quantities: list[PlottedQuantity]) -> None:
    kept = evenly_spaced(quantities[0].draws.size, _MOST_DRAWS)
    columns = [one.span.shares(one.draws.ravel()[kept]) for one in quantities]
    regions: list[list[Outline]] = [[] for _ in _REGIONS]
    dots = [np.empty((0, 2))]
    for column, row in itertools.combinations(range(len(quantities)), 2):
        corner = _corner_of(row, column, len(quantities))
        points = np.column_stack([columns[column], columns[row]])
        points = points[((points > 0) & (points < 1)).all(axis=1)]
        dots.append(corner + points[evenly_spaced(len(points), _MOST_DOTS)])
        for outlines, found in zip(regions, credible_regions(points, list(_REGIONS)), strict=True):
            outlines += [Outline(corner + np.asarray(outline.vertices), outline.codes) for outline in found]
    grid.plot(
        *np.concatenate(dots).T,
        ".",
        color="0.45",
        markersize=1.2,
        markeredgewidth=0,
        zorder=1,
        rasterized=True,
    )
    for outlines, colour in zip(regions, _REGIONS.values(), strict=True):
        filled = PathCollection(outlines, facecolors=colour, edgecolors=COLOURS[0], linewidths=0.6, zorder=2)
        grid.add_collection(filled, autolim=False)


def credible_regions(points: FloatArray, probabilities: list[float]) -> list[list[Outline]]:
    """Outline the densest regions that hold each probability of `points`, which lie in the unit square."""
    if len(points) < 10 or not (np.ptp(points, axis=0) > 0).all():
        return [[] for _ in probabilities]
    # The density is estimated across and along the pair's trend, so that a thin ridge is not smeared.
    x, y = points.T
    slope = float(np.mean((x - x.mean()) * (y - y.mean())) / x.var())
    sheared = np.column_stack([x, y - slope * x])
    low, span = sheared.min(axis=0), np.maximum(np.ptp(sheared, axis=0), 1e-9)
    cells = np.minimum(((sheared - low) / span * _CELLS).astype(np.intp), _CELLS - 1)
    counts = np.bincount(cells[:, 1] * _CELLS + cells[:, 0], minlength=_CELLS**2).reshape(_CELLS, _CELLS)
    density = _smoother(cells[:, 1]) @ counts @ _smoother(cells[:, 0]).T
    # Levels are set by the draws themselves, so smoothing does not inflate the regions.
    heights = np.sort(density[cells[:, 1], cells[:, 0]])
    centres = np.concatenate([[0], (np.arange(_CELLS) + 0.5) / _CELLS, [1]])
    across, up = np.meshgrid(low[0] + span[0] * centres, low[1] + span[1] * centres)
    up = np.clip(up + slope * across, y.min(), y.max())
    contours = contour_generator(across, up, np.pad(density, 1, "edge"), fill_type=FillType.OuterCode)
    levels = (heights[int((1 - probability) * heights.size)] for probability in probabilities)
    return [list(map(Outline, *contours.filled(level, np.inf))) for level in levels]


def _smoother(cells: NDArray[np.intp]) -> FloatArray:
    """Return a Gaussian blur as a matrix, scaled at the edges so that density at a bound is not lost."""
    # The shortest span that holds a quarter of the draws measures one mode, however far apart the modes are.
    ordered = np.sort(cells)
    quarter = ordered.size // 4
    sd = (ordered[quarter:] - ordered[:-quarter]).min() / 0.64
    width = max(1.2 * sd * ordered.size ** (-1 / 6), 0.7)
    index = np.arange(_CELLS)
    kernel = np.exp(-0.5 * np.minimum(((index[:, None] - index) / width) ** 2, 100))
    return kernel / kernel.sum(axis=1, keepdims=True)


def _draw_scales(grid: Axes, scales: list[_Scale], side: float) -> None:
    """Frame the panels, with ticks and labels along the bottom and the left."""
    count, ticks = len(scales), [scale.ticks for scale in scales]
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    length = 0.035 / side
    lines = []
    for column, row in itertools.combinations(range(count), 2):
        corner = _corner_of(row, column, count)
        lines.append(corner + square)
        lines += [corner + np.array([[place, 0], [place, length]]) for place in ticks[column]]
        lines += [corner + np.array([[0, place], [length, place]]) for place in ticks[row]]
    grid.add_collection(LineCollection(lines, colors="black", linewidths=0.7, clip_on=False), autolim=False)

    room_left = room_for(text for one in ticks[1:] for text in one.values())
    # Labels slanted at 45° reach down less far than they are long.
    room_below = 0.1 + 0.72 * room_for(text for one in ticks for text in one.values())
    across: dict[float, str] = {}
    up: dict[float, str] = {}
    for index, (label, _) in enumerate(scales):
        left, bottom = _corner_of(index, index, count)
        size = 9 if len(label.partition("\n")[0]) < 14 * side else 6.5
        across |= {left + place: text for place, text in ticks[index].items()}
        grid.text(left + 0.5, -room_below / side, label, ha="center", va="top", fontsize=size)
        if index:
            up |= {bottom + place: text for place, text in ticks[index].items()}
            grid.text(
                -room_left / side,
                bottom + 0.5,
                label,
                ha="right",
                va="center",
                rotation=90,
                ma="center",
                fontsize=size,
            )
    grid.set_xticks(list(across), list(across.values()), rotation=45, ha="right", rotation_mode="anchor")
    grid.set_yticks(list(up), list(up.values()))
    grid.tick_params(length=2.5, pad=2)


def _scale_of(diagonal: Axes, one: PlottedQuantity) -> _Scale:
    """Take the ticks that Matplotlib gives the histogram, for the whole row and column."""
    set_span(diagonal.xaxis, one.span, most=4)
    ticks = ticks_of(diagonal.xaxis)
    places = one.span.shares(np.array(list(ticks))).tolist()
    inside = {
        place: text for place, text in zip(places, ticks.values(), strict=True) if abs(place - 0.5) < 0.48
    }
    offset = diagonal.xaxis.get_major_formatter().get_offset()
    return _Scale(f"{one.label}\n({offset})" if offset else one.label, inside)


def _draw_legend(figure: Figure, chain: StoredChain) -> None:
    handles = [
        *(
            Patch(facecolor=colour, edgecolor=COLOURS[0], linewidth=0.6, label=f"{probability:.0%} region")
            for probability, colour in reversed(_REGIONS.items())
        ),
        Line2D(
            [],
            [],
            color=DARK,
            linewidth=0.8,
            linestyle="--",
            label=f"Median, in {100 * interval_of(chain):g}% interval",
        ),
    ]
    figure.legend(handles=handles, loc="upper right", borderaxespad=2.5)
