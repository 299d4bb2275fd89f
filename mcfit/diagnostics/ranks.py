"""Ranks and their normal scores, without SciPy, whose import takes longer than a typical fit."""

import numpy as np

from mcfit.arrays import FloatArray, IntArray

# Acklam's rational approximation to the normal quantile, good to about 1e-9.
_TAIL_BELOW = 0.02425
_CENTRE_NUMERATOR = (
    -39.69683028665376, 220.9460984245205, -275.9285104469687,
    138.3577518672690, -30.66479806614716, 2.506628277459239,
)  # fmt: skip
_CENTRE_DENOMINATOR = (
    -54.47609879822406, 161.5858368580409, -155.6989798598866,
    66.80131188771972, -13.28068155288572, 1.0,
)  # fmt: skip
_TAIL_NUMERATOR = (
    -7.784894002430293e-3, -0.3223964580411365, -2.400758277161838,
    -2.549732539343734, 4.374664141464968, 2.938163982698783,
)  # fmt: skip
_TAIL_DENOMINATOR = (7.784695709041462e-3, 0.3224671290700398, 2.445134137142996, 3.754408661907416, 1.0)


def score_table(count: int) -> FloatArray:
    """Return Blom's normal scores for the ranks 1, 1.5, 2, ..., `count`. Ties give the half ranks."""
    probability = (1 + np.arange(count) / 2 - 3 / 8) / (count + 1 / 4)
    split = np.searchsorted(probability, _TAIL_BELOW)
    root = np.sqrt(-2 * np.log(probability[:split]))
    tail = np.polyval(_TAIL_NUMERATOR, root) / np.polyval(_TAIL_DENOMINATOR, root)
    offset = probability[split:] - 0.5
    centre = offset * np.polyval(_CENTRE_NUMERATOR, offset**2) / np.polyval(_CENTRE_DENOMINATOR, offset**2)
    lower_half = np.concatenate([tail, centre])
    return np.concatenate([lower_half, -lower_half[-2::-1]])


def doubled_ranks(ordered: FloatArray, order: IntArray) -> IntArray:
    """Return twice each value's rank, counted from 0. Ties share their middle rank.

    `ordered` holds the values sorted, and `order` their positions before that.
    """
    is_edge = np.ones(len(ordered) + 1, dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    edges, ranks = is_edge.nonzero()[0], np.empty(len(ordered), dtype=np.intp)
    ranks[order] = (edges[:-1] + edges[1:] - 1).take(is_edge[:-1].astype(np.intp).cumsum() - 1)
    return ranks
