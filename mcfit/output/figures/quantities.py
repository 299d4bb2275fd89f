"""Choosing which of a chain's parameters to draw, and the axis and histogram of each."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from mcfit.analysis.modes import valleys
from mcfit.analysis.statistics import marginal
from mcfit.analysis.summary import chosen_names, interval_of
from mcfit.arrays import FloatArray
from mcfit.chain.stored import StoredChain
from mcfit.errors import InputError, argument
from mcfit.output.figures.scales import AxisRange, placed, set_span
from mcfit.output.figures.style import COLOURS, DARK, PALE, label_for
from mcfit.rounding import plus_minus

# A parameter with a log-scale prior is drawn in log if its interval spans more than this factor.
_LOG_BEYOND = 20
# The axis leaves out this share of draws at each end, so that a few far ones do not squash the rest.
_CLIPPED = 0.001
_PADDING = 0.06


class PlottedQuantity(NamedTuple):
    """A parameter or derived value, ready to draw."""

    name: str
    label: str
    estimate: str  # "mean ± sd"
    draws: FloatArray  # (chain, draw)
    span: AxisRange
    marks: FloatArray  # the interval's lower end, the median and the upper end


def selected_names(chain: StoredChain, parameters: Sequence[str] | None, most: int) -> list[str]:
    """Expand the names asked for, where a family's name stands for its members.

    With none asked for, choose up to `most`: the ungrouped parameters, then members of each family in turn.
    """
    if not chain.draws.size:
        raise InputError(f"The chain has no draws to plot yet. Continue the run with {argument('resume')}.")
    if parameters:
        return chosen_names(parameters, chain.names + chain.derived_names)
    families: dict[str | None, list[str]] = {}
    for name in chain.names:
        families.setdefault(chain.about(name).family, []).append(name)
    ungrouped = families.pop(None, [])
    in_turn = filter(None, itertools.chain(*itertools.zip_longest(*families.values())))
    chosen = set([*ungrouped, *in_turn][:most])
    return [name for name in chain.names if name in chosen]


def pages(names: list[str], most: int) -> list[list[str]]:
    """Split names into the fewest pages of nearly equal length."""
    count = -(-len(names) // most)
    return [names[len(names) * page // count : len(names) * (page + 1) // count] for page in range(count)]


def plotted_quantity(chain: StoredChain, name: str) -> PlottedQuantity:
    ordered = marginal(chain[name])
    tail = (1 - interval_of(chain)) / 2
    points = np.nan_to_num(ordered.quantiles([0, _CLIPPED, tail, 0.5, 1 - tail, 1 - _CLIPPED, 1]))
    is_log = bool(chain.about(name).log_scale and points[0] > 0 and points[4] > _LOG_BEYOND * points[2])
    shown = placed(points, is_log)
    # Heavy tails are cut at a few interval widths, but never at the cost of a distant mode.
    is_multimodal = bool(valleys(ordered.values, ordered.values.size))
    reach = np.inf if is_multimodal else 2 * (shown[4] - shown[2]) or np.inf
    low, high = max(shown[1], shown[2] - reach), min(shown[5], shown[4] + reach)
    padding = _PADDING * (high - low) or 0.1 * abs(low) or 1.0
    ends = np.array([low - padding, high + padding])
    low, high = 10 ** ends.clip(-300, 300) if is_log else ends
    estimate = plus_minus(*ordered.moments).replace("-", "−")
    return PlottedQuantity(
        name, label_for(name, chain.labels), estimate, chain[name], AxisRange(low, high, is_log), points[2:5]
    )


def draw_histogram(axes: Axes, one: PlottedQuantity) -> None:
    """Draw the histogram with its interval shaded and its median marked."""
    shares = one.span.shares(one.draws)
    shares = shares[np.isfinite(shares)]
    # Bins end where the draws do, so that a bound shows as a cliff and not as a half-filled bin.
    ends = max(0, shares.min(initial=1)), min(1, shares.max(initial=0))
    bins = int(np.clip(2 * shares.size ** (1 / 3), 15, 80))
    counts, edges = np.histogram(shares, bins, ends if ends[0] < ends[1] else (0, 1))
    edges = np.interp(edges, (0, 1), placed(np.array(one.span[:2]), one.span.is_log))
    x = np.repeat(10**edges if one.span.is_log else edges, 2)
    heights = np.pad(np.repeat(counts / max(counts.max(), 1), 2), 1)
    lower, median, upper = one.marks
    set_span(axes.xaxis, one.span)
    axes.set(ylim=(0, 1.08), yticks=[])
    axes.fill(np.clip(x, lower, upper), heights, color=PALE, linewidth=0)
    axes.plot(x, heights, color=COLOURS[0])
    axes.plot([median, median], [0, 1.08], color=DARK, linewidth=0.8, linestyle="--")
    axes.spines["left"].set_visible(False)
