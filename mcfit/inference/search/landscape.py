"""The posterior as a search sees it: bounds, prior widths, and parameters that can be solved for."""

from copy import copy
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray, diagonal, factor_of_vectors
from mcfit.inference.coordinates.natural import Natural
from mcfit.inference.search.conditional import given_rest, in_batches, log_likelihood, squared_residuals
from mcfit.target import LinearSystem, Target, defined

# A linear parameter with a logarithmic prior stays linear only this many sds from zero. Nearer,
# its probability spreads over decades.
_CLEAR_OF_ZERO = 8
# Mass is sought out to this many times the fitted scale. A plateau too low to matter there is ignored.
FAR = 1e12


class Polished(NamedTuple):
    points: FloatArray
    values: FloatArray
    log_volume: FloatArray  # of the solved parameters, up to a constant


def _centre_and_spread(draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Summarise sorted draws by a Gaussian that is wide enough for heavy tails."""
    far_low, low, centre, high, far_high = draws[
        (np.array([0.01, 0.16, 0.5, 0.84, 0.99]) * len(draws)).astype(int)
    ]
    return centre, np.maximum((high - low) / 2, (far_high - far_low) / 4.65)


class Landscape:
    """Works in natural coordinates. With `jacobian` off, its maxima are those in the user's units."""

    def __init__(self, target: Target, *, jacobian: bool = True) -> None:
        self.target, self.space, self._jacobian = target, target.space, jacobian
        self.density = Natural(target, jacobian=jacobian)
        self.lower, self.upper = self.density.lower, self.density.upper
        self.size = len(self.lower)
        guesses = target.guess(np.random.default_rng(0), 512)
        guesses = guesses[np.isfinite(guesses).all(axis=1)]
        guesses = np.sort(guesses if len(guesses) else np.ones((1, self.size)), axis=0)
        self.guesses = np.maximum(
            self.density.from_user(guesses), np.where(self.space.log_scale, -700, -np.inf)
        )
        self.centre, spread = _centre_and_spread(self.guesses)
        # 1 / sd of a Gaussian that stands in for the prior's curvature; zero if the prior is improper.
        self.prior_root = np.where(self.space.proper & (spread > 0), 1 / spread, 0)
        self.linear = target.linear
        self.solved = np.zeros(self.size, dtype=bool)
        if self.linear:
            indices = self.linear.indices
            self.solved[indices] = True
            centre, spread = _centre_and_spread(guesses[:, indices])
            logarithmic = self.space.log_scale[indices]
            weak = np.where(logarithmic, 10 * guesses[-1, indices], spread)
            root = np.where(self.space.proper[indices] & (weak > 0), 1 / weak, 0)
            self.linear_prior = np.where(logarithmic | (root == 0), 0, centre), root
            floor = np.maximum(self.space.lower[indices], 1e-3 * guesses[0, indices])
            self._linear_bounds = (
                np.where(logarithmic, floor, self.space.lower[indices]),
                self.space.upper[indices],
            )
        self.scale = (
            self.linear.scale if self.linear and self.space.log_scale[self.linear.scale or 0] else None
        )

    def on(self, target: Target, *, jacobian: bool | None = None) -> "Landscape":
        """Return the same landscape for other rows, or for the likelihood alone."""
        other = copy(self)
        other.target, other.linear = target, target.linear
        other.density = Natural(target, jacobian=self._jacobian if jacobian is None else jacobian)
        return other

    def around(self, point: FloatArray, sd: FloatArray) -> "Landscape":
        """Return the landscape as best seen from this fit."""
        other = copy(self)
        if self.linear:
            other.linear = self.linear.around(self.density.to_user(point[None])[0])
            other.solved = self.solved & ~(self.space.log_scale & (sd * _CLEAR_OF_ZERO > 1))
            # An improper prior is explored only so far: an amplitude could otherwise make up for any misfit.
            indices, (centre, root) = self.linear.indices, self.linear_prior
            reach = FAR * np.maximum(np.abs(point), sd)[indices]
            other.linear_prior = (
                centre,
                np.where(self.space.proper[indices] | self.space.log_scale[indices], root, 1 / reach),
            )
        return other

    def inside_poles(self, lower: BoolArray, upper: BoolArray) -> "Landscape":
        """Return the landscape that keeps clear of bounds where the density is infinite."""
        other = copy(self)
        margins = 1e-3 * self.typical_widths
        other.lower, other.upper = (
            np.where(lower, self.lower + margins, self.lower),
            np.where(upper, self.upper - margins, self.upper),
        )
        return other

    @property
    def typical_widths(self) -> FloatArray:
        return self.guesses[-1 - len(self.guesses) // 4] - self.guesses[len(self.guesses) // 4]

    def unregularised(self) -> "Landscape":
        """Return the landscape without stand-ins for the priors, for the last digits of a maximum."""
        other = copy(self)
        other.prior_root = np.zeros(self.size)
        if self.linear:
            other.linear_prior = (np.zeros(len(self.linear.indices)),) * 2
        return other

    def solving(self, mask: BoolArray) -> "Landscape":
        """Return the landscape that solves only for these parameters, and not for the noise scale."""
        other = copy(self)
        other.solved, other.scale = self.solved & mask, None
        return other

    @property
    def nonlinear(self) -> IntArray:
        return np.array([axis for axis in np.flatnonzero(~self.solved) if axis != self.scale], dtype=np.intp)

    @property
    def can_solve(self) -> bool:
        return self.scale is not None or bool(self.solved.any())

    def polish(self, points: FloatArray) -> Polished:
        """Return the better of each point and the point with the solvable parameters solved for."""
        values = self.density(points)
        if not self.can_solve:
            return Polished(points, values, np.zeros(len(points)))
        solved = self.solve(points)
        better = solved.values > values
        return Polished(
            np.where(better[:, None], solved.points, points),
            np.maximum(solved.values, values),
            solved.log_volume,
        )

    def profile(self, points: FloatArray) -> Polished:
        """As `polish`, but trusting an exact solution unless it breaks a constraint."""
        if not (self.can_solve and self.linear and self.linear.exact):
            return self.polish(points)
        solved = self.solve(points)
        if (refused := solved.values == -np.inf).any():
            solved.points[refused], solved.values[refused] = points[refused], self.density(points[refused])
        return solved

    def solve(self, points: FloatArray) -> Polished:
        """Set the linear parameters and the noise scale to their best values within their bounds."""
        assert self.linear
        return Polished(*in_batches(self._solve, points, self.linear))

    def _solve(self, points: FloatArray) -> Polished:
        linear = self.linear
        assert linear
        user = self.density.to_user(points)
        if not linear.exact:
            return self._solve_allowed(points, user)
        system = linear.system(user)
        log_volume = self._set_best(user, system)
        solved = self._in_place_of(points, user)
        values = self.target.log_prior(user) + log_likelihood(linear, system, user)
        return Polished(solved, defined(values + self.density.log_jacobian(solved)), log_volume)

    def _solve_allowed(self, points: FloatArray, user: FloatArray) -> Polished:
        """A guide may call the user's own code, which must not see a point that the priors exclude."""
        assert self.linear
        allowed = self.target.log_prior(user) > -np.inf
        inside, log_volume = user[allowed], np.zeros(len(points))
        log_volume[allowed] = self._set_best(inside, self.linear.system(inside))
        user[allowed] = inside
        solved = self._in_place_of(points, user)
        return Polished(solved, self.density(solved), log_volume)

    def _in_place_of(self, points: FloatArray, user: FloatArray) -> FloatArray:
        changed = self.solved.copy()
        if self.scale is not None:
            changed[self.scale] = True
        return np.where(changed, np.clip(self.density.from_user(user), self.lower, self.upper), points)

    def _scale_for(self, squares: FloatArray, user: FloatArray, system: LinearSystem) -> FloatArray:
        assert self.linear
        if self.scale is None:
            return np.ones(len(user)) if self.linear.scale is None else user[:, self.linear.scale]
        rounding = 1e-17 * np.abs(system.factor[:, :, -1]).max(axis=1) + 1e-150
        scale = np.maximum(np.sqrt(squares), rounding) / np.sqrt(self.linear.rows)
        return np.clip(scale, self.space.lower[self.scale], self.space.upper[self.scale])

    def _set_best(self, user: FloatArray, system: LinearSystem) -> FloatArray:
        assert self.linear
        indices, free = self.linear.indices, self.solved[self.linear.indices]
        values, log_volume = user[:, indices], np.zeros(len(user))
        if free.any():
            scale = self._scale_for(system.factor[:, -1, -1] ** 2, user, system)
            gaussian = given_rest(system, scale, self.linear_prior, ~free, values)
            values = self._bounded(system, scale, np.where(free, gaussian.at(), values), ~free)
            user[:, indices] = values
            roots = diagonal(gaussian.factor) * np.where(self.space.log_scale[indices], values, 1)
            log_volume = -np.log(np.maximum(roots, self.prior_root[indices])[:, free]).sum(axis=1)
        if self.scale is not None:
            user[:, self.scale] = self._scale_for(squared_residuals(system, values), user, system)
        return np.nan_to_num(log_volume, posinf=0, neginf=0)

    def _bounded(
        self, system: LinearSystem, scale: FloatArray, values: FloatArray, held: BoolArray
    ) -> FloatArray:
        """Hold the parameters that pass a bound at it, and solve again for the others."""
        held = np.tile(held, (len(values), 1))
        for _ in range(3):
            clipped = np.where(held, values, np.clip(values, *self._linear_bounds))
            outside = np.abs(clipped - values) > 0
            held |= outside
            values = clipped
            if not (rows := np.flatnonzero(outside.any(axis=1) & ~held.all(axis=1))).size:
                return values
            part = LinearSystem(system.factor[rows], system.log_normaliser[rows])
            best = given_rest(part, scale[rows], self.linear_prior, held[rows], values[rows]).at()
            values[rows] = np.where(held[rows], values[rows], best)
        return np.where(held, values, np.clip(values, *self._linear_bounds))

    def curvature(self, points: FloatArray) -> FloatArray:
        return self.density.curvature(points) if self.target.rows else self._curvature_by_differences(points)

    def _curvature_by_differences(self, points: FloatArray) -> FloatArray:
        """With no rows there is no Fisher information, so use the Hessian, made positive."""
        widths = np.minimum(np.maximum(np.abs(points), 1e-3), 1 / self.prior_root)
        steps = np.maximum(1e-5 * widths, 1e-13 * np.abs(points))
        steps = np.where(points + steps > self.upper, -steps, steps)
        moved = points[:, None] + steps[:, None] * np.eye(self.size)
        slopes = self.density.gradient(moved.reshape(-1, self.size))[1].reshape(moved.shape)
        hessian = np.nan_to_num(
            (slopes - self.density.gradient(points)[1][:, None]) / steps[..., None], posinf=0, neginf=0
        )
        lengths = np.sqrt(np.abs(diagonal(hessian)))
        lengths = np.where(lengths > 0, lengths, 1)[..., None]
        sizes, axes = np.linalg.eigh(
            (hessian + hessian.swapaxes(1, 2)) / 2 / lengths / lengths.swapaxes(1, 2)
        )
        axes = axes * lengths
        return factor_of_vectors(axes * np.sqrt(np.abs(sizes))[:, None])
