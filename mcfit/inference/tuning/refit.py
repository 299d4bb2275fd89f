"""Fits a mixture to weighted points, by expectation-maximisation."""

import numpy as np

from mcfit.arrays import FloatArray, log_sum
from mcfit.inference.mixture import Mixture, degrees_for, roots_of_scatter

# A component's weight changes as if it had been right about this many more points.
_PRIOR_COUNT = 1.0
_LEAST_WEIGHT = 2e-5
_FEWEST_POINTS = 4  # to reshape a component
_LEAST_TRUST = 0.05


def _reshaped(whitened: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the shift and the root that fit (parameter, point) values, which a perfect fit makes standard.

    They are shrunk towards no change, so that a few points cannot collapse a component.
    """
    size, count = len(whitened), weights.sum() ** 2 / (weights**2).sum()
    # Fitting as if the tails were lighter than they are leaves the proposal a little too wide.
    degrees = 3 * degrees_for(size)
    pull = weights / weights.sum() * (degrees + size) / (degrees + (whitened**2).sum(axis=0))
    shift = whitened @ pull / pull.sum()
    vectors = (whitened - shift[:, None]) * np.sqrt(pull)
    # The share of the change that sampling noise cannot explain (Ledoit and Wolf 2004).
    change = ((vectors @ vectors.T - np.eye(size)) ** 2).sum() + 2 * (shift**2).sum()
    trust = max(1 - size * (size + 3) / (count * change + 1e-300), _LEAST_TRUST) / (1 + (size + 2) / count)
    vectors = np.hstack([vectors * np.sqrt(trust), np.sqrt(1 - trust) * np.eye(size)])
    return trust * shift, roots_of_scatter(vectors[None])[0]


def refit(mixture: Mixture, points: FloatArray, weights: FloatArray) -> Mixture:
    """Take one step. A weight of 1 is worth one independent draw."""
    parts, columns = mixture.log_parts(points), np.ascontiguousarray(points.T)
    shares = np.exp(parts - log_sum(parts)) * weights
    counts, means, roots = shares.sum(axis=1), mixture.means.copy(), mixture.roots.copy()
    for number in np.flatnonzero(counts > _FEWEST_POINTS) if mixture.size else ():
        rows = np.flatnonzero(shares[number] > 1e-3 * shares[number].max())
        whitened = mixture.whitened(columns.take(rows, axis=1), slice(number, number + 1))[0]
        shift, root = _reshaped(whitened, shares[number, rows])
        means[number] += mixture.axes[number] @ shift
        roots[number] = root @ roots[number]
    masses = mixture.weights * (counts + _PRIOR_COUNT) / (mixture.weights * counts.sum() + _PRIOR_COUNT)
    refitted = Mixture(masses, means, roots, mixture.degrees, mixture.angles)
    return refitted.take(np.flatnonzero(masses > _LEAST_WEIGHT * masses.sum()))
