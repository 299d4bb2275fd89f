"""Histograms of an unbinned fit's column, to set beside its fitted density."""

from collections.abc import Sequence

import numpy as np

from mcfit.analysis.fit_view.view import Curves, Points, select, stacked_rows
from mcfit.arrays import FloatArray, IntArray

# A normalised density holds about this much probability within the range of its own data.
_NORMALISED = (0.5, 1.1)


def histograms(
    values: FloatArray, groups: Sequence[IntArray], curves: Curves, rescale: bool
) -> tuple[str, Points, Curves] | None:
    """Return a remark, the bins and the curves; or None if the curves cannot be densities."""
    parts, scales = [], np.ones(len(curves.x))
    for group, rows in enumerate(groups):
        own: Curves = select(curves, curves.group == group)
        heights = np.nan_to_num(own.median, posinf=0)
        below = np.append(0, np.cumsum(np.diff(own.x) * (heights[1:] + heights[:-1]) / 2))
        if rescale and not _NORMALISED[0] < below[-1] < _NORMALISED[1]:
            if not 0 < below[-1] < np.inf:
                return None
            scales[curves.group == group] = 1 / below[-1]
            below /= below[-1]
        edges = _edges(values[rows])
        shares = np.diff(np.interp(edges, own.x, below))
        if _are_whole(values[rows]) and edges[1] - edges[0] == 1:
            shares = np.interp(edges[1:] - 0.5, own.x, heights * scales[curves.group == group])
        parts.append(_bins(group, np.histogram(values[rows], edges)[0], edges, shares))
    scaled = curves._replace(
        median=curves.median * scales,
        lower=curves.lower * scales,
        upper=curves.upper * scales,
        components=curves.components * scales[:, None],
    )
    remark = "" if (scales == 1).all() else "The density is not normalised, so it is scaled to the histogram."
    return remark, stacked_rows(parts), scaled


def _are_whole(values: FloatArray) -> bool:
    return bool((values == np.rint(values)).all())


def _edges(values: FloatArray) -> FloatArray:
    count = int(np.clip(3 * len(values) ** (1 / 3), 5, 150))
    low, high = values.min(), values.max()
    if _are_whole(values) or low == high:
        # Each bin must hold the same number of possible values.
        width = np.ceil((high - low + 1) / count)
        return low - 0.5 + width * np.arange(np.ceil((high - low + 1) / width) + 1)
    return np.linspace(low, high, count + 1)


def _bins(group: int, counts: IntArray, edges: FloatArray, shares: FloatArray) -> Points:
    """A bin's x error is half its width."""
    widths, expected = np.diff(edges), counts.sum() * shares
    per_count = 1 / (counts.sum() * widths)
    return Points(
        np.full(len(counts), group),
        edges[:-1] + widths / 2,
        counts * per_count,
        widths / 2,
        np.sqrt(counts) * per_count,
        np.zeros(len(counts)),
        (counts - expected) / np.sqrt(expected),
        (counts - expected) * per_count,
        np.zeros(len(counts)),
    )
