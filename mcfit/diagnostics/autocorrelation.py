"""Autocorrelation, and the effective sample size that follows from it."""

import math
from collections.abc import Iterator

import numpy as np

from mcfit.arrays import FloatArray

# Well-mixed chains decorrelate within a few lags, where direct sums beat an FFT.
_DIRECT_LAGS = (8, 16, 32, 64, 160)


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
    most_lags = 2 * max((length - 1) // 2, 1)
    for covariance in _growing_autocovariance(centred, most_lags):
        if covariance[0] + between == 0:
            return float(series.size)
        within = covariance[0] * length / (length - 1)
        correlation = 1 - (within - covariance) / (covariance[0] + between)
        correlation[0] = 1
        pairs = correlation[::2] + correlation[1::2]
        ended = (pairs <= 0).nonzero()[0]
        if ended.size:
            break
    # Geyer's initial monotone sequence.
    end = ended[0] if ended.size else pairs.size - 1
    time = 2 * np.minimum.accumulate(pairs[:end]).sum() - 1 + max(correlation[2 * end], 0)
    return float(series.size / max(time, 1 / math.log10(series.size)))


def _growing_autocovariance(centred: FloatArray, most_lags: int) -> Iterator[FloatArray]:
    """Yield the autocovariance at ever more lags, for as long as the caller wants them."""
    chains, length = centred.shape
    # With the chains interleaved, each lag is one dot product.
    flat, sums = centred.T.ravel(), list[float]()
    for lags in (lags for lags in _DIRECT_LAGS if lags < most_lags):
        sums += [flat[lag * chains :].dot(flat[: (length - lag) * chains]) for lag in range(len(sums), lags)]
        yield np.array(sums) / centred.size
    yield _autocovariance(centred, most_lags)


def _autocovariance(centred: FloatArray, lags: int) -> FloatArray:
    """Average the autocovariances of centred chains."""
    length = centred.shape[1]
    size = 1 << (length + lags - 1).bit_length()
    spectrum = np.fft.rfft(centred, size)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=0)
    return np.fft.irfft(power, size)[:lags] / centred.size
