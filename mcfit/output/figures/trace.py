"""The trace figure: each parameter's path, autocorrelation and histogram."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from mcfit.analysis.summary import interval_of
from mcfit.chain.stored import StoredChain
from mcfit.diagnostics import autocorrelation
from mcfit.limits import MAX_TRACE_PARAMETERS
from mcfit.output.figures.layout import add_panel, room_for
from mcfit.output.figures.quantities import (
    PlottedQuantity,
    draw_histogram,
    pages,
    plotted_quantity,
    selected_names,
)
from mcfit.output.figures.scales import AxisRange, set_span, span_of, ticks_of
from mcfit.output.figures.style import COLOURS, DARK, FigurePage, evenly_spaced, find_fonts, page_name, style

_ROWS_PER_PAGE = 8
# More chains or points than these only hide one another.
_MOST_CHAINS = 6
_MOST_POINTS = 600
_FEWEST_LAGS = 20
_MOST_LAGS = 2000
# The autocorrelation is shown to three times the lag at which it falls below this.
_DECORRELATED = 0.1
# The axis stretches by at most this many of its heights to show the approach during burn-in.
_MOST_STRETCH = 1.5

# Inches: each column's left edge and width, and the rows.
_COLUMNS = ((1.1, 3.4), (5.0, 1.4), (6.65, 1.9))
_WIDTH, _TOP, _ROW_HEIGHT, _ROW_GAP, _BOTTOM = 8.8, 0.4, 1.05, 0.62, 0.0


def trace_pages(chain: StoredChain, parameters: Sequence[str] = ()) -> Iterator[FigurePage]:
    paged = pages(selected_names(chain, parameters, MAX_TRACE_PARAMETERS), _ROWS_PER_PAGE)
    for index, names in enumerate(paged):
        with style():
            figure = _figure(chain, names)
            remarks = find_fonts(figure)
        yield FigurePage(page_name("trace", index, len(paged)), figure, remarks)


def _figure(chain: StoredChain, names: Sequence[str]) -> Figure:
    figure = Figure(figsize=(_WIDTH, _TOP + len(names) * (_ROW_HEIGHT + _ROW_GAP) + _BOTTOM))
    quantities = [plotted_quantity(chain, name) for name in names]
    correlations = [
        autocorrelation(one.draws, min(_MOST_LAGS, one.draws.shape[1] // 2 + 1)) for one in quantities
    ]
    lags = max(map(_lags_to_show, correlations))
    for row, (one, correlation) in enumerate(zip(quantities, correlations, strict=True)):
        top = _TOP + row * (_ROW_HEIGHT + _ROW_GAP)
        path, decay, histogram = (
            add_panel(figure, left, top, width, _ROW_HEIGHT) for left, width in _COLUMNS
        )
        _draw_path(path, chain, one)
        _draw_autocorrelation(decay, correlation[: lags + 1], chain.run.thin)
        draw_histogram(histogram, one)
        histogram.set_xlabel(one.label, fontsize=8, loc="left" if _has_offset(histogram) else "center")
        if row == 0:
            path.set_title(_trace_title(chain))
            decay.set_title("Autocorrelation")
            histogram.set_title(f"Median and {100 * interval_of(chain):g}% interval")
        if row == len(names) - 1:
            path.set_xlabel("Iteration")
            decay.set_xlabel("Lag (iterations)")
        else:  # The rows share these axes.
            path.tick_params(labelbottom=False)
            decay.tick_params(labelbottom=False)
    paths = figure.axes[:: len(_COLUMNS)]
    room = room_for(label for path in paths for label in ticks_of(path.yaxis).values())
    for path in paths:
        path.yaxis.set_label_coords(-room / _COLUMNS[0][1], 0.5)
    return figure


def _has_offset(axes: Axes) -> bool:
    """Tell whether the x axis prints a factor or an offset at its right end."""
    ticks_of(axes.xaxis)
    return bool(axes.xaxis.get_major_formatter().get_offset())


def _trace_title(chain: StoredChain) -> str:
    title = "Resampled draws" if chain.weighted else "Trace"
    if len(chain.draws) > _MOST_CHAINS:
        title += f" of {_MOST_CHAINS} of the {len(chain.draws)} chains"
    return f"{title} (burn-in shaded)" if chain.run.burn else title


def _draw_path(axes: Axes, chain: StoredChain, one: PlottedQuantity) -> None:
    early_iterations, early = chain.burn_in
    if one.name in chain.names:
        early = early[:, :, chain.names.index(one.name)]
    else:
        early_iterations, early = early_iterations[:0], one.draws[:, :0]
    # The chains that stray furthest are the ones worth seeing.
    straying = np.abs(one.draws.mean(axis=1) - one.marks[1])
    chains = np.sort(np.argsort(-straying)[:_MOST_CHAINS])
    end = int(chain.iterations[-1])
    before = evenly_spaced(early_iterations.size, max(_MOST_POINTS * chain.run.burn // end, 50))
    after = evenly_spaced(one.draws.shape[1], _MOST_POINTS)
    iterations = np.concatenate([early_iterations[before], chain.iterations[after]])
    paths = np.concatenate([early[chains, before], one.draws[chains, after]], axis=1)

    span = span_of(np.array(one.span[:2]), one.span.is_log, paths.ravel(), _MOST_STRETCH)
    set_span(axes.xaxis, AxisRange(0, end))
    set_span(axes.yaxis, span)
    axes.plot(iterations, paths.T, linewidth=0.45, alpha=0.75)
    if chain.run.burn:
        axes.axvspan(0, chain.run.burn, color="0.88", linewidth=0, zorder=0)
        axes.axvline(chain.run.burn, color=DARK, linewidth=0.7, linestyle=":")
    axes.set_ylabel(one.label, fontsize=9 if len(one.name) < 20 else 7)


def _lags_to_show(correlation: NDArray[np.float64]) -> int:
    is_gone = ~(correlation > _DECORRELATED)
    return max(_FEWEST_LAGS, 3 * int(is_gone.argmax())) if is_gone.any() else correlation.size


def _draw_autocorrelation(axes: Axes, correlation: NDArray[np.float64], thin: int) -> None:
    lags = thin * np.arange(correlation.size)
    end = max(int(lags[-1]), 1)
    axes.set(ylim=(min(-0.15, np.nan_to_num(correlation).min() - 0.05), 1.05))
    axes.plot([0, end], [0, 0], color="0.6", linewidth=0.6)
    axes.plot(lags, correlation, color=COLOURS[0], linewidth=1.2)
    if np.isnan(correlation).all():
        axes.text(end / 2, 0.5, "undefined", ha="center", color="0.4")
    set_span(axes.xaxis, AxisRange(0, end))
    axes.set_yticks([0, 0.5, 1], ["0", "0.5", "1"])
