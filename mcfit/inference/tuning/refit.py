"""Fits a mixture to weighted points, by expectation-maximisation."""

import numpy as np

from mcfit.arrays import FloatArray, cholesky
from mcfit.inference.mixture import Mixture, degrees_for

# A component's weight changes as if it had been right about this many more points.
_PRIOR_COUNT = 10.0
_LEAST_WEIGHT = 2e-5
_POINTS_PER_AXIS = 3  # that it takes to reshape a component
_LEAST_TRUST = 0.05
_LIGHTER_TAILS = 3  # times the degrees of freedom. Fitting as if so leaves the proposal a little too wide.
_LEAST_PULL = 3e-3  # of a point on a component, as a share of the greatest, below which it is left out


def as_counts(weights: FloatArray) -> FloatArray:
    """Scale weights so that 1 is worth an independent draw."""
    return np.asarray(weights * weights.sum() / (weights**2).sum())


def _reshaped(whitened: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the shift and the scatter of (parameter, point) values, which a perfect fit makes standard.

    They are shrunk towards no change, so that a few points cannot collapse a component.
    """
    size, weights = len(whitened), weights / weights.sum()
    degrees, count = _LIGHTER_TAILS * degrees_for(size), 1 / (weights @ weights)
    pull = weights * (degrees + size) / (degrees + np.einsum("ip,ip->p", whitened, whitened))
    shift = whitened @ pull / pull.sum()
    vectors = (whitened - shift[:, None]) * np.sqrt(pull)
    change = vectors @ vectors.T - np.eye(size)
    # The share of the change that sampling noise cannot explain (Ledoit and Wolf 2004).
    noise = size * (size + 3) / (count * (np.vdot(change, change) + 2 * shift @ shift) + 1e-300)
    trust = max(1 - noise, _LEAST_TRUST) / (1 + (size + 2) / count)
    return trust * shift, np.eye(size) + trust * change


def refit(mixture: Mixture, points: FloatArray, weights: FloatArray) -> Mixture:
    """Take one step. A weight of 1 is worth one independent draw."""
    shares = mixture.log_parts(points)
    shares -= shares.max(axis=0)
    np.exp(shares, out=shares)
    shares *= weights / shares.sum(axis=0)
    counts, shifts = shares.sum(axis=1), np.zeros(mixture.means.shape)
    scatters = np.tile(np.eye(mixture.size), (len(mixture), 1, 1))
    for number in np.flatnonzero(counts > _POINTS_PER_AXIS * (mixture.size + 1)) if mixture.size else ():
        rows = np.flatnonzero(shares[number] > _LEAST_PULL * shares[number].max())
        whitened = mixture.whitened(points[rows], slice(number, number + 1))[0]
        shifts[number], scatters[number] = _reshaped(whitened, shares[number, rows])
    means = mixture.means + np.einsum("kij,kj->ki", mixture.axes, shifts)
    roots = cholesky(np.asarray(np.linalg.inv(scatters), dtype=np.float64))[0] @ mixture.roots
    masses = mixture.weights * (counts + _PRIOR_COUNT) / (mixture.weights * counts.sum() + _PRIOR_COUNT)
    refitted = Mixture(masses, means, roots, mixture.degrees, mixture.angles)
    return refitted.take(np.flatnonzero(masses > _LEAST_WEIGHT * masses.sum()))
