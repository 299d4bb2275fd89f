"""Most models are linear in their amplitudes and offsets, which are then Gaussian given the rest.

The search solves for them and for the noise scale (variable projection). The samplers replace them by
standard normal variables, which straightens the curved ridge between an amplitude and a rate.
"""

import math
from typing import NamedTuple

import numpy as np

from mcfit.arrays import (
    ROUNDING,
    BoolArray,
    FloatArray,
    IntArray,
    any_along,
    diagonal,
    factor_of_vectors,
    in_chunks,
    solve_upper,
    zero_matrices,
)
from mcfit.inference.coordinates.natural import Evaluated, Natural
from mcfit.inference.costs import factor_seconds
from mcfit.target import Cost, LinearStructure, LinearSystem, defined

_CHUNK_VALUES = 250_000


class Projection(NamedTuple):
    """Arrays have an entry for each of `linear.indices`, in the user's units."""

    linear: LinearStructure
    free: BoolArray  # those that are solved for
    scale: int | None  # the noise scale, if it is solved for
    # The centre and 1 / sd of a weak Gaussian prior, which keeps the answer defined where data say nothing.
    centre: FloatArray
    root: FloatArray
    lower: FloatArray
    upper: FloatArray

    @property
    def axes(self) -> IntArray:
        """All the parameters that are solved for."""
        free = self.linear.indices[self.free]
        return free if self.scale is None else np.concatenate([free, [self.scale]])

    def only(self, free: BoolArray) -> "Projection":
        """Solve for no others than these. A wave's amplitude and phase go together."""
        free = self.free & free
        free[self.linear.waves] = np.all(free[self.linear.waves], axis=1, keepdims=True)
        return self._replace(free=free)

    def coefficients(self, user: FloatArray) -> FloatArray:
        values = user[:, self.linear.indices]
        if self.linear.waves.size:
            amplitudes, phases = self.linear.waves.T
            waves = values[:, amplitudes] * np.exp(1j * values[:, phases])
            values[:, amplitudes], values[:, phases] = waves.real, waves.imag
        return values

    def parameters(self, coefficients: FloatArray) -> FloatArray:
        """Return the values of the free parameters."""
        values = coefficients
        if self.linear.waves.size:
            values, (amplitudes, phases) = coefficients.copy(), self.linear.waves.T
            waves = values[:, amplitudes] + 1j * values[:, phases]
            values[:, amplitudes], values[:, phases] = np.abs(waves), np.angle(waves)
        return values[:, self.free]

    def cost(self, evaluation: Cost) -> Cost:
        count = len(self.free) + 1
        passes = (0 if self.linear.constant else 1 + 0.15 * count) + (not self.linear.exact)
        return Cost(passes * evaluation.point + factor_seconds(count), (1 + passes) * evaluation.call)

    def best(self, natural: Natural, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Set the solved parameters to their best values within their bounds. Return the log density too."""
        return in_chunks(lambda some: self._best(natural, some), points, self.chunk)

    @property
    def chunk(self) -> int:
        return _CHUNK_VALUES // (len(self.free) + 1) ** 2

    def _best(self, natural: Natural, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        user, indices = natural.to_user(points), self.linear.indices
        system, space = self.system(natural, user), natural.target.space

        def set_scale(misfits: FloatArray) -> None:
            if (axis := self.scale) is not None:
                rounding = 1e-17 * np.abs(system.factor[:, :, -1]).max(axis=1) + 1e-150
                scale = np.maximum(misfits, rounding) / math.sqrt(self.linear.rows)
                user[:, axis] = scale.clip(space.lower[axis], space.upper[axis])

        set_scale(system.factor[:, -1, -1])
        if self.free.any():
            free, values = indices[self.free], self.parameters(self._within_bounds(system, user))
            user[:, free] = values.clip(space.lower[free], space.upper[free])
        for ordered in natural.target.structure.ordered:
            user[:, ordered] = np.sort(user[:, ordered], axis=1)
        if self.scale is not None:
            set_scale(np.sqrt(_squared_residuals(system, self.coefficients(user))))
        solved, axes = points.copy(), self.axes
        solved[:, axes] = natural.from_user(user).clip(natural.lower, natural.upper)[:, axes]
        return solved, natural.completed(solved, user, self.log_posterior(natural, system, user))

    def _within_bounds(self, system: LinearSystem, user: FloatArray) -> FloatArray:
        """Hold the parameters that pass a bound at it, and solve again for the others."""
        values = found = self.coefficients(user)
        rows, factors, held = np.arange(len(user)), system.factor, ~self.free
        while True:
            best = solve_upper(*self.gaussian(factors, user, held, values))
            values = np.where(held, values, best.clip(self.lower, self.upper))
            found[rows], outside = values, ((best < self.lower) | (best > self.upper)) & ~held
            held = held | outside
            if not (outside.any() and (again := any_along(outside, 1) & any_along(~held, 1)).any()):
                return found
            rows, held = rows[again], held[again]
            factors, user, values = factors[again], user[again], values[again]

    def system(self, natural: Natural, user: FloatArray) -> LinearSystem:
        """A guide may call the user's own code, which must not see a point that the priors exclude."""
        if self.linear.exact or (allowed := natural.target.log_prior(user) > -np.inf).all():
            return self.linear.system(user)
        factor = np.tile(np.eye(len(self.free) + 1), (len(user), 1, 1))
        factor[allowed] = self.linear.system(user[allowed]).factor
        return LinearSystem(factor, np.zeros(len(user)))

    def gaussian(
        self, factors: FloatArray, user: FloatArray, held: BoolArray, values: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return R and b, where the linear parameters have precision RᵀR and mean R⁻¹b.

        That is given the `held` ones, which have `values`, and which come out as standard normal.
        """
        (count, size), root = values.shape, self.root
        scale = 1 if self.linear.scale is None else user[:, self.linear.scale, None, None]
        vectors = zero_matrices(count, size + 1, 2 * size + 1)
        np.divide(factors.swapaxes(1, 2), scale, out=vectors[:, :, : size + 1])
        basis, observed = vectors[:, :size, : size + 1], vectors[:, size, : size + 1]
        if held.any():
            observed -= np.einsum("pk,pkr->pr", np.where(held, values, 0), basis)
            basis *= ~held[..., None]
        if not root.all():
            lengths = np.sqrt(np.einsum("pkr,pkr->pk", basis, basis))
            root = np.where(root > 0, root, np.where(lengths > 0, ROUNDING * lengths, 1))
        diagonal(vectors[:, :size, size + 1 :])[...] = np.where(held, 1, root)
        vectors[:, size, size + 1 :] = np.where(held, 0, root * self.centre)
        factor = factor_of_vectors(vectors)
        return factor[:, :size, :size], factor[:, :size, size]

    def log_posterior(self, natural: Natural, system: LinearSystem, user: FloatArray) -> FloatArray:
        """An exact system gives the likelihood with no further pass over the rows."""
        if not self.linear.exact:
            return natural.target(user)
        scale = 1.0 if self.linear.scale is None else user[:, self.linear.scale]
        misfit = _squared_residuals(system, self.coefficients(user)) / (2 * scale**2)
        log_likelihood = system.log_normaliser - misfit - self.linear.rows * np.log(scale)
        return defined(natural.target.log_prior(user) + log_likelihood)


def _squared_residuals(system: LinearSystem, values: FloatArray) -> FloatArray:
    basis = system.factor[:, :, :-1]
    fits = values @ basis[0].T if len(basis) < len(values) else np.einsum("prk,pk->pr", basis, values)
    residuals = fits - system.factor[:, :, -1]
    return np.einsum("pr,pr->p", residuals, residuals)


class Standardised:
    """Coordinates in which the solved parameters are near standard normal, whatever the rest are."""

    def __init__(
        self,
        natural: Natural,
        projection: Projection,
        best: FloatArray,
        sds: FloatArray,
        scale_prior: tuple[float, float],
    ) -> None:
        """`sds` are the best fit's errors given the rest. `scale_prior` is log σ's centre and 1 / sd."""
        self._natural, self._projection, self._scale_prior = natural, projection, scale_prior
        self.solved, self._reference = projection.axes, best[projection.axes]
        self._indices, self._free = projection.linear.indices, projection.free
        amplitudes = projection.linear.waves[:, 0]
        self._amplitudes = self._indices[amplitudes[self._free[amplitudes]]]
        self._knees = 1.3 * (sds * natural.slopes(natural.to_user(best[None])[0]))[self._amplitudes]
        self.cost, self._chunk = projection.cost(natural.cost), projection.chunk

    def _others(self, points: FloatArray) -> FloatArray:
        """Return the user's values of the other parameters."""
        points = points.copy()
        points[:, self.solved] = self._reference
        return self._natural.to_user(points)

    def _system(self, user: FloatArray) -> LinearSystem:
        return self._projection.system(self._natural, user)

    def _log_scale(self, system: LinearSystem, axis: int) -> tuple[FloatArray, float]:
        """Return the centre and sd of log σ given the rest."""
        centre, root = self._scale_prior
        data, prior = 2 * max(self._projection.linear.rows - len(self._free), 1), root**2
        estimate = np.log(np.maximum(system.factor[:, -1, -1], 1e-150) / np.sqrt(data / 2))
        mean = (data * estimate + prior * centre) / (data + prior)
        return mean.clip(self._natural.lower[axis], self._natural.upper[axis]), (data + prior) ** -0.5

    def _gaussian(self, system: LinearSystem, user: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self._projection.gaussian(
            system.factor, user, ~self._free, self._projection.coefficients(user)
        )

    def _from_standard(
        self, system: LinearSystem, user: FloatArray, standard: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the coefficients, and the log Jacobian."""
        factor, shift = self._gaussian(system, user)
        return solve_upper(factor, shift + standard), -np.log(factor.diagonal(0, 1, 2)).sum(axis=1)

    def _to_standard(self, system: LinearSystem, user: FloatArray) -> FloatArray:
        factor, shift = self._gaussian(system, user)
        return np.einsum("prk,pk->pr", factor, self._projection.coefficients(user)) - shift

    def evaluate(self, points: FloatArray, _: object = None) -> Evaluated:
        return in_chunks(self._evaluate, points, self._chunk)

    def _evaluate(self, points: FloatArray) -> Evaluated:
        system = self._system(user := self._others(points))
        natural, log_jacobian = points.copy(), np.zeros(len(points))
        natural[:, self.solved] = 0
        if (axis := self._projection.scale) is not None:
            centre, sd = self._log_scale(system, axis)
            natural[:, axis] = centre + sd * points[:, axis]
            user[:, axis] = np.exp(natural[:, axis])
            log_jacobian += np.log(sd)
        if self._free.any():
            linear, log_volume = self._from_standard(system, user, points[:, self._indices] * self._free)
            user[:, self._indices[self._free]] = self._projection.parameters(linear)
            if self._amplitudes.size:
                # A prior that is flat in A crowds as 1 / A at the origin, and so this draws points inwards.
                radii = user[:, self._amplitudes]
                spans = np.hypot(radii, self._knees)
                user[:, self._amplitudes] = radii**2 / spans
                log_jacobian += np.log((spans**2 + self._knees**2) / spans**3).sum(axis=1)
            log_jacobian += log_volume
        log_posterior = self._projection.log_posterior(self._natural, system, user)
        values = self._natural.completed(natural, user, log_posterior + log_jacobian)
        return Evaluated(points, values, user, log_posterior)

    def from_user(self, user: FloatArray) -> FloatArray:
        return in_chunks(self._from_user, user, self._chunk)

    def _from_user(self, user: FloatArray) -> FloatArray:
        points = self._natural.from_user(user)
        system = self._system(self._others(points))
        if (axis := self._projection.scale) is not None:
            centre, sd = self._log_scale(system, axis)
            points[:, axis] = (points[:, axis] - centre) / sd
        if self._free.any():
            user, squares = user.copy(), user[:, self._amplitudes] ** 2
            user[:, self._amplitudes] = np.sqrt(
                squares / 2 + np.sqrt(squares**2 / 4 + squares * self._knees**2)
            )
            standard = self._to_standard(system, user)
            points[:, self._indices[self._free]] = standard[:, self._free]
        return points
