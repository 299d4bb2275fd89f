"""Coordinates in which the linear parameters and the noise scale are standard normal given the rest.

This is only a change of variables, but it straightens the curved ridges between an amplitude and
a rate that defeat every sampler.
"""

import numpy as np

from mcfit.arrays import FloatArray, diagonal
from mcfit.inference.coordinates.natural import Evaluated, Natural
from mcfit.inference.search.conditional import Gaussian, given_rest, in_batches, log_likelihood
from mcfit.inference.search.landscape import Landscape
from mcfit.target import LinearSystem, LogDensity, defined


class Standardised:
    def __init__(self, landscape: Landscape, reference: FloatArray, restriction: LogDensity | None) -> None:
        """`reference` is a good fit in natural coordinates, where a guide's slopes are taken."""
        assert landscape.linear
        self._landscape, self._linear = landscape, landscape.linear
        self._natural = Natural(landscape.target, restriction)
        self._free = landscape.solved[self._linear.indices]
        self._solved = self._linear.indices[self._free]
        self._changed = np.append(self._solved, [] if landscape.scale is None else [landscape.scale]).astype(
            np.intp
        )
        self._reference = reference[self._changed]
        self._logarithmic = np.flatnonzero(landscape.space.log_scale & ~landscape.solved)
        passes = (0 if self._linear.constant else 1 + 0.07 * len(self._free)) + (not self._linear.exact)
        self.nanoseconds = passes * self._natural.nanoseconds + 300 + 12 * len(self._free) ** 2

    def _system(self, points: FloatArray) -> tuple[FloatArray, LinearSystem]:
        """Return the user's values of the other parameters, and the system that they give."""
        points = points.copy()
        points[:, self._changed] = self._reference
        user = self._natural.to_user(points)
        if self._linear.exact:
            return user, self._linear.system(user)
        # A guide may call the user's own code, which must not see a point that the priors exclude.
        allowed = self._landscape.target.log_prior(user) > -np.inf
        system = self._linear.system(user[allowed])
        factor = np.tile(np.eye(len(self._free) + 1), (len(user), 1, 1))
        factor[allowed] = system.factor
        return user, LinearSystem(factor, np.zeros(len(user)))

    def _log_scale(self, system: LinearSystem) -> tuple[FloatArray, float]:
        """Return the centre and sd of log σ given the rest."""
        landscape, axis = self._landscape, self._landscape.scale
        data, prior = 2 * max(self._linear.rows - len(self._free), 1), landscape.prior_root[axis] ** 2
        estimate = np.log(np.maximum(system.factor[:, -1, -1], 1e-150) / np.sqrt(data / 2))
        centre = (data * estimate + prior * landscape.centre[axis]) / (data + prior)
        return np.clip(centre, landscape.lower[axis], landscape.upper[axis]), (data + prior) ** -0.5

    def _gaussian(self, system: LinearSystem, user: FloatArray) -> Gaussian:
        scale = np.ones(len(user)) if self._linear.scale is None else user[:, self._linear.scale]
        return given_rest(
            system, scale, self._landscape.linear_prior, ~self._free, user[:, self._linear.indices]
        )

    def _transform(self, points: FloatArray) -> tuple[FloatArray, FloatArray, LinearSystem]:
        user, system = self._system(points)
        log_jacobian = np.zeros(len(points))
        if (axis := self._landscape.scale) is not None:
            centre, sd = self._log_scale(system)
            user[:, axis] = np.exp(centre + sd * points[:, axis])
            log_jacobian += np.log(sd)
        if self._solved.size:
            gaussian = self._gaussian(system, user)
            user[:, self._solved] = gaussian.at(points[:, self._linear.indices] * self._free)[:, self._free]
            log_jacobian -= np.log(diagonal(gaussian.factor)).sum(axis=1)
        return user, log_jacobian + np.log(user[:, self._logarithmic]).sum(axis=1), system

    def evaluate(self, points: FloatArray) -> Evaluated:
        return Evaluated(*in_batches(self._evaluate, points, self._linear))

    def _evaluate(self, points: FloatArray) -> Evaluated:
        user, log_jacobian, system = self._transform(points)
        target = self._landscape.target
        if self._linear.exact:
            log_posterior = defined(target.log_prior(user) + log_likelihood(self._linear, system, user))
        else:
            log_posterior = target(user)
        return Evaluated(self._natural.restricted(user, log_posterior + log_jacobian), user, log_posterior)

    def __call__(self, points: FloatArray) -> FloatArray:
        return self.evaluate(points).values

    def to_user(self, points: FloatArray) -> FloatArray:
        return in_batches(lambda some: self._transform(some)[:1], points, self._linear)[0]

    def from_user(self, user: FloatArray) -> FloatArray:
        return in_batches(lambda some: (self._from_user(some),), user, self._linear)[0]

    def _from_user(self, user: FloatArray) -> FloatArray:
        points = self._natural.from_user(user)
        system = self._system(points)[1]
        if (axis := self._landscape.scale) is not None:
            centre, sd = self._log_scale(system)
            points[:, axis] = (points[:, axis] - centre) / sd
        if self._solved.size:
            gaussian = self._gaussian(system, user)
            standard = (
                np.einsum("prk,pk->pr", gaussian.factor, user[:, self._linear.indices]) - gaussian.shift
            )
            points[:, self._solved] = standard[:, self._free]
        return points
