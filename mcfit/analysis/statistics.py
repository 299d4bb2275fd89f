"""Means, intervals and correlations of draws, weighted or not, in any units."""

import math
from functools import cached_property

import numpy as np

from mcfit.arrays import FloatArray, IntArray, each_column
from mcfit.diagnostics import Diagnostics
from mcfit.diagnostics.ranks import doubled_ranks
from mcfit.records import Estimates, plain


class MarginalDraws:
    """One quantity's finite values in rising order, with weights that sum to 1 or None for equal ones."""

    def __init__(self, values: FloatArray, weights: FloatArray | None = None, undefined: float = 0.0) -> None:
        """`undefined` is the share of the weight where the quantity is NaN or infinite."""
        self.values, self.weights, self.undefined = values, weights, undefined

    @cached_property
    def moments(self) -> tuple[float, float]:
        if not self.values.size:
            return math.nan, math.nan
        (mean,), (sd,) = moments_of_sorted(self.values[None], self.weights)
        return float(mean), 0.0 if math.isnan(sd) else float(sd)

    def quantiles(self, levels: FloatArray | list[float]) -> FloatArray:
        if not self.values.size:
            return np.full(len(levels), np.nan)
        if self.weights is not None:
            return np.interp(levels, self.weights.cumsum() - self.weights / 2, self.values)
        return quantiles_of_sorted(self.values[None], np.asarray(levels))[:, 0]

    def estimates(self, probability: float, shortest: bool) -> Estimates:
        (mean, sd), (median, lower, upper) = self.moments, self.quantiles(band_levels(probability))
        if shortest:
            lower, upper = self.interval(probability, shortest)
        return plain(Estimates(mean=mean, sd=sd, median=median, lower=lower, upper=upper))

    def interval(self, probability: float, shortest: bool = False) -> tuple[float, float]:
        """Return the equal-tailed interval that holds `probability`, or the shortest one."""
        count = self.values.size
        if not shortest or not count:
            lower, upper = self.quantiles(band_levels(probability)[1:])
            return float(lower), float(upper)
        mass = np.arange(count + 1) / count if self.weights is None else np.append(0, self.weights.cumsum())
        # The slack keeps rounding in the sums from adding a draw.
        ends = np.searchsorted(mass[1:], mass[:-1] + probability * (1 - 1e-9))
        ends = ends[ends < count]
        start = np.argmin(self.values[ends] - self.values[: ends.size])
        return float(self.values[start]), float(self.values[ends[start]])


def marginal(values: FloatArray, weights: FloatArray | None = None) -> MarginalDraws:
    """Sort `values`, leaving out those that are not finite or have no weight."""
    values = values.ravel()
    finite = np.isfinite(values)
    if weights is None:
        kept = np.sort(values if finite.all() else values[finite])
        return MarginalDraws(kept, None, 1 - kept.size / values.size if values.size else 0.0)
    used = np.flatnonzero(finite & (weights > 0))
    used = used[values[used].argsort()]
    return MarginalDraws(values[used], weights[used] / weights[used].sum(), float(weights[~finite].sum()))


def band_levels(interval: float) -> FloatArray:
    """Return the levels of the median, and of the lower and upper ends of an equal-tailed interval."""
    return np.array([0.5, (1 - interval) / 2, (1 + interval) / 2])


def _defined_counts(ordered: FloatArray) -> IntArray:
    if np.isnan(ordered[:, -1]).any():
        return (~np.isnan(ordered)).sum(axis=1)
    return np.full(len(ordered), ordered.shape[1])


def quantiles_of_sorted(
    ordered: FloatArray, levels: FloatArray, *, stratified: bool = False, whole: bool = False
) -> FloatArray:
    """Map (row, draw), rising with NaN last, to (level, row). `whole` picks a draw, and never a blend.

    If the draws are `stratified`, one from each of n equally likely ranges, draw i stands at (i + ½) / n.
    """
    counts = _defined_counts(ordered)
    last = np.maximum(counts - 1, 0)
    position = np.clip(levels[:, None] * counts - 0.5, 0, last) if stratified else levels[:, None] * last
    below = (np.rint(position) if whole else position).astype(np.intp)
    rows = np.arange(len(ordered))
    low, high = ordered[rows, below], ordered[rows, np.minimum(below + 1, last)]
    return low if whole else np.where(low == high, low, low + (position - below) * (high - low))


@np.errstate(all="ignore")
def moments_of_sorted(
    ordered: FloatArray, weights: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Return each row's mean and sd, without overflow at 1e200 or lost digits at 1.7e9."""
    counts, rows = _defined_counts(ordered), np.arange(len(ordered))
    origin = ordered[rows, counts // 2 if weights is None else weights.argmax()]
    extent = np.maximum(ordered[rows, counts - 1] - ordered[:, 0], 1e-300)
    shifted = ordered - origin[:, None]
    shifted /= extent[:, None]
    if (counts < ordered.shape[1]).any():
        shifted[np.isnan(ordered)] = 0
    if weights is None:
        mean = shifted.sum(axis=1) / counts
        variance = (np.vecdot(shifted, shifted) - counts * mean**2) / np.maximum(counts - 1, 0)
    else:
        mean = shifted @ weights
        variance = shifted**2 @ weights - mean**2
    return origin + extent * mean, extent * np.sqrt(np.maximum(variance, 0))


def correlation_matrix(values: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Correlate the columns of (point, parameter). A constant column gives NaN."""
    if weights is not None:
        values, weights = values[weights > 0], weights[weights > 0]
    if not len(values):
        return np.full((values.shape[1],) * 2, np.nan)
    with np.errstate(all="ignore"):
        rows = np.empty(values.shape[::-1])
        for row, column in zip(rows, each_column(values), strict=True):
            row[:] = column - column[0]
            row /= np.abs(row).max()
            row -= row.mean() if weights is None else row @ weights / weights.sum()
        if weights is not None:
            rows *= np.sqrt(weights)
        products = rows @ rows.T
        variances = np.diag(products)
        return np.clip(products / np.sqrt(np.outer(variances, variances)), -1, 1)


def ranks(values: FloatArray) -> FloatArray:
    """Return the share of the values that lie below each. Ties share their middle rank."""
    order = np.argsort(values)
    return (doubled_ranks(values[order], order) + 1) / (2 * len(values))


def rank_correlation(first: FloatArray, second: FloatArray) -> float:
    """Return Spearman's correlation; NaN if either is constant."""
    return float(correlation_matrix(np.column_stack([ranks(first), ranks(second)]))[0, 1])


def weighted_diagnostics(marginals: list[MarginalDraws]) -> Diagnostics:
    """Judge importance sampling by its weights: resampled draws look well mixed however few they are."""
    results = np.full((4, len(marginals)), np.nan)
    for index, one in enumerate(marginals):
        mean, sd = one.moments
        if one.weights is None or not one.values.size:
            continue
        squares = one.weights**2
        results[1, index] = 1 / squares.sum()
        if sd > 0:
            results[2, index] = min(_tail_ess(one.weights, level) for level in (0.05, 0.95))
            # The delta method for a ratio of sums (Owen, "Monte Carlo theory", chapter 9).
            results[3, index] = sd * math.sqrt((squares * ((one.values - mean) / sd) ** 2).sum())
    return Diagnostics(*results)


def _tail_ess(weights: FloatArray, level: float) -> float:
    """Count the independent draws that would place the quantile at `level` as well."""
    below = weights.cumsum() - weights / 2 <= level
    return level * (1 - level) / float(((weights * (below - level)) ** 2).sum())
