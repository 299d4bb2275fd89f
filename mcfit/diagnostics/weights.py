"""Importance weights: their worth, and Pareto smoothing after Vehtari et al. (2024), JMLR 25(72)."""

import math

import numpy as np

from mcfit.arrays import FloatArray

# The shortest tail that a Pareto distribution is fitted to.
_MIN_TAIL = 5
# The shape of a uniform distribution, reported for a tail too level to fit.
_BOUNDED_SHAPE = -1.0
# Weights that differ by less than this fraction differ by rounding alone.
_ROUNDING = 1e-6
# A tail of tied weights is harmless if it starts within this fraction of the largest.
_HARMLESS_CUTOFF = 0.1
# Rows are smoothed in blocks of about this many weights, which bounds the memory.
_BLOCK_SIZE = 250_000


def normalised_weights(log_weights: FloatArray) -> FloatArray:
    """Return weights that sum to 1 along the last axis, or are all 0 if no draw has any."""
    return np.exp(_log_normalised(log_weights))


def weight_ess(log_weights: FloatArray) -> float:
    """Return Kish's effective sample size, (Σw)² / Σw²; 0 if no draw has any weight."""
    squares = float(np.square(normalised_weights(log_weights)).sum())
    return 1 / squares if squares > 0 else 0.0


def pareto_threshold(count: int) -> float:
    """Return the largest Pareto k at which `count` weighted draws can be trusted."""
    return min(1 - 1 / math.log10(count), 0.7) if count > 1 else -math.inf


def pareto_smooth(log_weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Map log weights (..., draw) to smoothed, normalised ones and the Pareto k (...) of their tail.

    Draws at -inf stay there and are not counted. k is inf where too few draws have weight to tell.
    """
    *leading, count = log_weights.shape
    rows = _log_normalised(log_weights).reshape(math.prod(leading), count)
    shapes = np.empty(len(rows))
    finite = np.isfinite(rows)
    complete = finite.all(axis=1)
    sections = max(1, min(int(complete.sum()), rows.size // _BLOCK_SIZE))
    for block in np.array_split(np.flatnonzero(complete), sections):
        rows[block], shapes[block] = _smooth(rows[block])
    for index in np.flatnonzero(~complete):
        smoothed, shape = _smooth(rows[index, finite[index]][None])
        rows[index, finite[index]], shapes[index] = smoothed[0], shape[0]
    return rows.reshape(log_weights.shape), shapes.reshape(leading)


def _log_normalised(log_weights: FloatArray) -> FloatArray:
    largest = log_weights.max(axis=-1, keepdims=True, initial=-np.inf)
    shifted = log_weights - np.where(np.isfinite(largest), largest, 0)
    total = np.exp(shifted).sum(axis=-1, keepdims=True)
    return shifted - np.log(np.where(total > 0, total, 1))


def _smooth(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Replace the largest finite log weights of each row by the quantiles of a fitted tail."""
    count = rows.shape[1]
    length = int(min(count / 5, 3 * math.sqrt(count)))
    if length < _MIN_TAIL:
        return rows, np.full(len(rows), np.inf)
    rows = rows - rows.max(axis=1, keepdims=True)
    top = np.argpartition(rows, -length - 1, axis=1)[:, -length - 1 :]
    top = np.take_along_axis(top, np.take_along_axis(rows, top, axis=1).argsort(axis=1), axis=1)
    weights = np.exp(np.take_along_axis(rows, top, axis=1))
    cutoff = weights[:, :1]
    with np.errstate(all="ignore"):
        shape, scale = _fit_pareto(weights[:, 1:] - cutoff)
        log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
        quantiles = np.log(np.minimum(cutoff + scale * np.expm1(-shape * log_survival) / shape, 1))
    fitted = np.isfinite(quantiles).all(axis=1) & (cutoff[:, 0] < 1 - _ROUNDING)
    rows[np.flatnonzero(fitted)[:, None], top[fitted, 1:]] = quantiles[fitted]
    unfitted_shape = np.where(cutoff[:, 0] > _HARMLESS_CUTOFF, _BOUNDED_SHAPE, np.inf)
    return _log_normalised(rows), np.where(fitted, shape[:, 0], unfitted_shape)


def _fit_pareto(excess: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Fit a generalised Pareto shape and scale, each (row, 1), to sorted rows (Zhang and Stephens 2009)."""
    length = excess.shape[1]
    points = 30 + math.isqrt(length)
    quartile = excess[:, [int(length / 4 + 0.5) - 1]]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, :, None] * excess[:, None, :]).mean(axis=2)
    profile = length * (np.log(-grid / shapes) - shapes - 1)
    rate = (grid * normalised_weights(profile)).sum(axis=1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    # A prior worth 10 draws at k = 0.5 steadies short tails.
    return (length * shape + 5) / (length + 10), -shape / rate
