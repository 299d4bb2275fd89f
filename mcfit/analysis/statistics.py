"""Means, intervals and correlations of draws, weighted or not, in any units."""

import math
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.diagnostics import Diagnostics, autocorrelation


class Marginal(NamedTuple):
    """One quantity's finite values in rising order, with weights that sum to 1 or None for equal ones."""

    values: FloatArray
    weights: FloatArray | None
    undefined: float  # The share of the weight where the quantity is NaN or infinite.

    def moments(self) -> tuple[float, float]:
        return mean_and_sd(self.values, self.weights)

    def quantiles(self, levels: FloatArray | list[float]) -> FloatArray:
        count = self.values.size
        if not count:
            return np.full(len(levels), np.nan)
        if self.weights is not None:
            return np.interp(levels, self.weights.cumsum() - self.weights / 2, self.values)
        position = np.asarray(levels) * (count - 1)
        below = position.astype(np.intp)
        low, high = self.values[below], self.values[np.minimum(below + 1, count - 1)]
        return low + (position - below) * (high - low)

    def interval(self, probability: float, shortest: bool = False) -> tuple[float, float]:
        """Return the equal-tailed interval that holds `probability`, or the shortest one."""
        count = self.values.size
        if not shortest or not count:
            lower, upper = self.quantiles([(1 - probability) / 2, (1 + probability) / 2])
            return float(lower), float(upper)
        mass = np.arange(count + 1) / count if self.weights is None else np.append(0, self.weights.cumsum())
        # The slack keeps rounding in the sums from adding a draw.
        ends = np.searchsorted(mass[1:], mass[:-1] + probability * (1 - 1e-9))
        ends = ends[ends < count]
        start = np.argmin(self.values[ends] - self.values[: ends.size])
        return float(self.values[start]), float(self.values[ends[start]])


def marginal(values: FloatArray, weights: FloatArray | None = None) -> Marginal:
    """Sort `values`, leaving out those that are not finite or have no weight."""
    values = values.ravel()
    finite = np.isfinite(values)
    if weights is None:
        kept = np.sort(values[finite])
        return Marginal(kept, None, 1 - kept.size / values.size if values.size else 0.0)
    used = np.flatnonzero(finite & (weights > 0))
    used = used[values[used].argsort()]
    return Marginal(values[used], weights[used] / weights[used].sum(), float(weights[~finite].sum()))


def mean_and_sd(values: FloatArray, weights: FloatArray | None = None) -> tuple[float, float]:
    """Return the mean and sd, without overflow at 1e200 or lost digits at 1.7e9."""
    if not values.size:
        return math.nan, math.nan
    origin = float(values[values.size // 2 if weights is None else weights.argmax()])
    shifted = values - origin
    extent = float(np.abs(shifted).max())
    if extent == 0:
        return origin, 0.0
    shifted /= extent
    if weights is None:
        return origin + extent * float(shifted.mean()), extent * float(shifted.std(ddof=1))
    mean = float((weights * shifted).sum())
    return origin + extent * mean, extent * math.sqrt((weights * (shifted - mean) ** 2).sum())


def correlation_matrix(values: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Correlate the columns of (point, parameter). A constant column gives NaN."""
    if weights is not None:
        values, weights = values[weights > 0], weights[weights > 0]
    if not len(values):
        return np.full((values.shape[1],) * 2, np.nan)
    with np.errstate(all="ignore"):
        rows = np.subtract(values.T, values[:1].T, order="C")
        rows /= np.maximum(rows.max(axis=1), -rows.min(axis=1))[:, None]
        rows -= np.average(rows, axis=1, weights=weights, keepdims=True)
        if weights is not None:
            rows *= np.sqrt(weights)
        products = rows @ rows.T
        variances = np.diag(products)
        return np.clip(products / np.sqrt(np.outer(variances, variances)), -1, 1)


def weighted_diagnostics(marginals: list[Marginal]) -> Diagnostics:
    """Judge importance sampling by its weights: resampled draws look well mixed however few they are."""
    results = np.full((4, len(marginals)), np.nan)
    for index, one in enumerate(marginals):
        mean, sd = one.moments()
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


def reliable_autocorrelation(draws: FloatArray, most_lags: int) -> FloatArray:
    """Return the autocorrelation of (chain, draw), as far as half the draws: later lags are mostly noise."""
    return autocorrelation(draws, min(most_lags, draws.shape[1] // 2 + 1))
