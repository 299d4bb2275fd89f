"""Autocorrelation, and the effective sample size that follows from it."""

import math
from collections.abc import Iterator

import numpy as np

from mcfit.arrays import FloatArray

# Well-mixed chains decorrelate within a few lags, where direct sums beat an FFT.
_DIRECT_LAGS = 160


def autocorrelation(series: FloatArray, lags: int) -> FloatArray:
    """Return the autocorrelation of (chain, draw) at the first `lags` lags; NaN if no chain moves."""
    shifted = series - series[:, :1]
    extent = np.abs(shifted).max()
    lags = min(lags, series.shape[1])
    if not 0 < extent < np.inf:
        return np.full(lags, np.nan)
    shifted /= extent
    covariance = _autocovariance(shifted - shifted.mean(axis=1, keepdims=True), lags)
    return covariance / covariance[0]


def variance(values: FloatArray) -> float:
    """Return np.var(values, ddof=1), or 0 for one value, in a third of NumPy's time."""
    centred = values - values.sum() / values.size
    return float(np.vdot(centred, centred)) / max(values.size - 1, 1)


def effective_size(series: FloatArray) -> float:
    """Return the ESS for the mean of (chain, draw), by Vehtari et al. (2021), eqs. 10 to 13."""
    length = series.shape[1]
    means = series.sum(axis=1, keepdims=True) / length
    centred, between = series - means, variance(means)
    # The last lags rest on too few products to use.
    covariances = _autocovariances(centred, 2 * max((length - 1) // 2, 1))
    first = next(covariances)
    if first + between == 0:
        return float(series.size)
    within = first * length / (length - 1)
    correlations = (1 - (within - covariance) / (first + between) for covariance in covariances)
    # Geyer's initial monotone sequence, of the sums of pairs of lags.
    even, pair, least, total = 1.0, 1 + next(correlations), math.inf, 0.0
    while not pair <= 0 and (later := next(correlations, None)) is not None:
        total += (least := min(pair, least))
        even, pair = later, later + next(correlations)
    return series.size / max(2 * total - 1 + max(even, 0), 1 / math.log10(series.size))


def _autocovariances(centred: FloatArray, most_lags: int) -> Iterator[float]:
    """Yield the autocovariance lag by lag, for as long as the caller wants it."""
    # With the chains interleaved, each lag is one dot product.
    flat, chains = centred.T.ravel(), len(centred)
    for lag in range(min(_DIRECT_LAGS, most_lags)):
        yield float(flat[lag * chains :].dot(flat[: flat.size - lag * chains])) / flat.size
    if most_lags > _DIRECT_LAGS:
        yield from _autocovariance(centred, most_lags)[_DIRECT_LAGS:].tolist()


def _autocovariance(centred: FloatArray, lags: int) -> FloatArray:
    """Average the autocovariances of centred chains."""
    length = centred.shape[1]
    size = 1 << (length + lags - 1).bit_length()
    spectrum = np.fft.rfft(centred, size)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=0)
    return np.fft.irfft(power, size)[:lags] / centred.size
