"""Means of replicates, or of bins along x, with their standard errors."""

import numpy as np

from mcfit.analysis.fit_view.view import Points, select, stacked_rows


@np.errstate(all="ignore")
def averaged(points: Points, keys: np.ndarray) -> Points:
    """Average the points of each group that share a key. Limits are no measurements, and stay as they are.

    Points with error bars are weighted by them. Others take their standard error from their own scatter.
    """
    is_exact = (points.limit == 0) & np.isfinite(points.x + points.y)
    exact: Points = select(points, is_exact)
    pairs = np.column_stack([exact.group, keys[is_exact]])
    _, first, of_point, counts = np.unique(
        pairs, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    has_bars = bool((exact.y_error > 0).all())
    weights = exact.y_error**-2.0 if has_bars else np.ones(len(exact.y))
    totals = np.bincount(of_point, weights)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(of_point, weights * values) / totals

    # Within a bin the curve changes too, which is no scatter. The residuals leave that out.
    misses = exact.y if np.isnan(exact.miss).any() else exact.miss
    variances = mean((misses - mean(misses)[of_point]) ** 2) / (counts - 1)
    means = Points(
        group=exact.group[first],
        x=mean(exact.x),
        y=mean(exact.y),
        x_error=np.where(counts == 1, exact.x_error[first], np.nan),
        y_error=np.sqrt(1 / totals if has_bars else variances),
        limit=np.zeros(len(first)),
        residual=np.bincount(of_point, np.sqrt(weights) * exact.residual) / np.sqrt(totals),
        miss=mean(exact.miss),
        bar_shift=np.where(counts == 1, exact.bar_shift[first], 0),
    )
    return stacked_rows([means, select(points, points.limit != 0)])
