"""The Gaussian of a wholly linear model's parameters, for any noise scale, from one factorisation.

Along the axes that make both the data's and the priors' precision diagonal, the noise scale only changes
each axis's sd. A point then costs a product with one matrix, and no factorisation of its own.
"""

import numpy as np

from mcfit.arrays import FloatArray, diagonal, inverse_of
from mcfit.inference.coordinates.linear import Projection, Standardised
from mcfit.inference.coordinates.natural import Natural
from mcfit.inference.costs import product_seconds, value_seconds
from mcfit.target import Cost, LinearSystem

_CHUNK_VALUES = 250_000


class ConstantStandardised(Standardised):
    """For a system that is the same at every point, with all its parameters free."""

    def __init__(
        self,
        natural: Natural,
        projection: Projection,
        best: FloatArray,
        sds: FloatArray,
        scale_prior: tuple[float, float],
    ) -> None:
        super().__init__(natural, projection, best, sds, scale_prior)
        self._best, size = natural.to_user(best[None]), len(projection.free)
        self._only = projection.system(natural, self._best)
        (factor,), (shift,) = self._gaussian(self._only, self._best)
        inverse = inverse_of(factor)
        prior = projection.root[:, None] * inverse
        shares, rotation = np.linalg.eigh(prior.T @ prior)
        self._axes, self._to_axes = inverse @ rotation, rotation.T @ factor
        self._prior_shares = np.clip(shares, 0, 1)  # of the precision at the best fit
        self._prior_pull = (projection.root * projection.centre) @ prior @ rotation
        self._data_pull = shift @ rotation - self._prior_pull
        self._log_volume = -np.log(diagonal(factor)).sum()
        self._chunk = _CHUNK_VALUES // size
        rows_cost = 0 if projection.linear.exact else natural.cost.point
        self.cost = Cost(rows_cost + 2 * (value_seconds(size) + product_seconds(size)), 2 * natural.cost.call)

    def _system(self, user: FloatArray) -> LinearSystem:
        return self._only

    def _along_axes(self, user: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the means and sds."""
        scale = self._projection.linear.scale
        gains = np.ones((1, 1)) if scale is None else (self._best[0, scale] / user[:, scale, None]) ** 2
        precisions = gains * (1 - self._prior_shares) + self._prior_shares
        return (gains * self._data_pull + self._prior_pull) / precisions, 1 / np.sqrt(precisions)

    def _from_standard(
        self, system: LinearSystem, user: FloatArray, standard: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        means, sds = self._along_axes(user)
        return (means + sds * standard) @ self._axes.T, self._log_volume + np.log(sds).sum(axis=1)

    def _to_standard(self, system: LinearSystem, user: FloatArray) -> FloatArray:
        means, sds = self._along_axes(user)
        return (self._projection.coefficients(user) @ self._to_axes.T - means) / sds
