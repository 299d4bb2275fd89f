"""Choosing which of a chain's parameters to draw, and the axis and histogram of each."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcfit.analysis.modes import valleys
from mcfit.analysis.statistics import marginal
from mcfit.analysis.summary import interval_of
from mcfit.arrays import FloatArray
from mcfit.chain.stored import StoredChain
from mcfit.errors import InputError
from mcfit.files.writing import PathLike
from mcfit.output.figures.style import COLOURS, DARK, PALE, Scale, label_for, save_figure, scale_for
from mcfit.rounding import plus_minus

# A parameter with a log-scale prior is drawn in log if its interval spans more than this factor.
_LOG_BEYOND = 20
# The axis leaves out this share of draws at each end, so that a few far ones do not squash the rest.
_CLIPPED = 0.001
_PADDING = 0.06


class Quantity(NamedTuple):
    """A parameter or derived value, ready to draw: every number is already on `scale`."""

    name: str
    label: str
    estimate: str  # "mean ± sd", in the user's units
    scale: Scale
    draws: FloatArray  # (chain, draw)
    limits: tuple[float, float]
    marks: FloatArray  # the interval's lower end, the median and the upper end


def selected_names(chain: StoredChain, parameters: Sequence[str] | None, most: int) -> list[str]:
    """Expand the names asked for, where a family's name stands for its members.

    With none asked for, choose up to `most`: the ungrouped parameters, then members of each family in turn.
    """
    if not chain.draws.size:
        raise InputError("The chain has no draws to plot yet. Continue the run with --resume.")
    if parameters:
        return list(dict.fromkeys(name for asked in parameters for name in _members(chain, asked)))
    families: dict[str | None, list[str]] = {}
    for name in chain.names:
        families.setdefault(chain.about(name).family, []).append(name)
    ungrouped = families.pop(None, [])
    in_turn = filter(None, itertools.chain(*itertools.zip_longest(*families.values())))
    chosen = set([*ungrouped, *in_turn][:most])
    return [name for name in chain.names if name in chosen]


def _members(chain: StoredChain, asked: str) -> list[str]:
    members = [name for name in chain.names + chain.derived_names if name.startswith(f"{asked}[")]
    if asked in chain or not members:
        chain[asked]  # An unknown name raises here, with a suggestion.
        return [asked]
    return members


def pages(names: list[str], most: int) -> list[list[str]]:
    """Split names into the fewest pages of nearly equal length."""
    count = -(-len(names) // most)
    return [names[len(names) * page // count : len(names) * (page + 1) // count] for page in range(count)]


def page_name(kind: str, index: int, count: int) -> str:
    """Name pages kind, kind_2, kind_3, ..., so that the first has the same name however many there are."""
    return f"{kind}_{index + 1:0{len(str(count))}}" if index else kind


def save_pages(figures: Iterable[Figure], count: int, folder: PathLike, kind: str, format: str) -> list[Path]:
    """Save `count` pages, each as it arrives, and return the paths."""
    return [
        save_figure(figure, folder, page_name(kind, index, count), format)
        for index, figure in enumerate(figures)
    ]


def quantity(chain: StoredChain, name: str) -> Quantity:
    ordered = marginal(chain[name])
    tail = (1 - interval_of(chain)) / 2
    points = np.nan_to_num(ordered.quantiles([0, _CLIPPED, tail, 0.5, 1 - tail, 1 - _CLIPPED, 1]))
    is_log = bool(chain.about(name).log_scale and points[0] > 0 and points[4] > _LOG_BEYOND * points[2])
    shown = Scale(is_log=is_log)(points)
    # Heavy tails are cut at a few interval widths, but never at the cost of a distant mode.
    is_multimodal = bool(valleys(ordered.values, ordered.values.size))
    reach = np.inf if is_multimodal else 2 * (shown[4] - shown[2]) or np.inf
    low, high = max(shown[1], shown[2] - reach), min(shown[5], shown[4] + reach)
    padding = _PADDING * (high - low) or 0.1 * abs(low) or 1.0
    limits = np.array([low - padding, high + padding])
    scale = scale_for(*limits)
    low, high = scale(limits)
    scale = scale._replace(is_log=is_log)
    label = label_for(name, chain.labels)
    estimate = plus_minus(*ordered.moments()).replace("-", "−")
    return Quantity(name, label, estimate, scale, scale(chain[name]), (low, high), scale(points[2:5]))


def draw_histogram(axes: Axes, one: Quantity) -> None:
    """Draw the histogram with its interval shaded and its median marked."""
    values = one.draws[np.isfinite(one.draws)]
    # Bins end where the draws do, so that a bound shows as a cliff and not as a half-filled bin.
    low = max(one.limits[0], values.min(initial=one.limits[1]))
    high = min(one.limits[1], values.max(initial=one.limits[0]))
    if not low < high:
        low, high = one.limits
    bins = int(np.clip(2 * values.size ** (1 / 3), 15, 80))
    counts, edges = np.histogram(values - low, bins, (0, high - low))
    heights, edges = counts / max(counts.max(), 1), edges + low
    outline = np.repeat(edges, 2), np.pad(np.repeat(heights, 2), 1)
    lower, median, upper = one.marks
    axes.set(xlim=one.limits, ylim=(0, 1.08), yticks=[])
    axes.fill(np.clip(outline[0], lower, upper), outline[1], color=PALE, linewidth=0)
    axes.plot(*outline, color=COLOURS[0])
    axes.plot([median, median], [0, 1.08], color=DARK, linewidth=0.8, linestyle="--")
    axes.spines["left"].set_visible(False)
