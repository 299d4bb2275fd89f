"""The likelihood near a best fit: local climbs, standard errors, and how much worse another fit is."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray, solve_lower, solve_upper, with_diagonal
from mcfit.formula.tree import parameters_in
from mcfit.jobs.init.parameters import Parameter, curves_of
from mcfit.model.dataset import Dataset
from mcfit.model.frame import indices_of
from mcfit.model.model import Model
from mcfit.posterior.posterior import Posterior

# Each is tried only where those before it gained nothing. The first leaves Gauss-Newton's step as it is.
_DAMPINGS = (1e-11, 1e-3, 0.05, 1.0, 10.0)
_MOST_ROWS_COMPARED = 2000
MOST_FOLDS = 30.0  # of e, by which one step may multiply a value


class _Sample(NamedTuple):
    """One response, at no more rows than it takes to compare curves."""

    curve: Callable[[FloatArray], Sequence[FloatArray]]
    residuals: Callable[[FloatArray], Sequence[FloatArray]]
    units: FloatArray  # the response's range, once for each of those rows
    rows: int  # in all


def _sample(dataset: Dataset) -> _Sample:
    assert dataset.response and dataset.model and dataset.likelihood.residual
    frame = dataset.frame
    if frame.rows > _MOST_ROWS_COMPARED and not dataset.couples_rows:
        # At random, because a stride would alias a periodic curve.
        frame = frame.take(np.sort(np.random.default_rng(0).choice(frame.rows, _MOST_ROWS_COMPARED, False)))
    units = np.full(frame.rows, np.ptp(frame.constant(dataset.response)) or 1)
    curve, residuals = frame.compile([dataset.model]), frame.compile([dataset.likelihood.residual])
    return _Sample(curve, residuals, units, dataset.frame.rows)


class Surface:
    def __init__(self, model: Model, jobs: int) -> None:
        self.model = model
        self.density = Posterior(model, jobs)
        self.lower, self.upper = self.density.space.lower.copy(), self.density.space.upper.copy()
        self.in_curve = np.isin(np.arange(len(self.lower)), indices_of(*parameters_in(*curves_of(model))))
        self.rows = self.density.rows
        self.dof = max(self.rows - int(self.in_curve.sum()), 1)
        self._samples = [_sample(dataset) for dataset in model.datasets]

    def is_positive(self, parameter: Parameter) -> bool:
        return bool((self.lower[parameter.indices] >= 0).all())

    def distances(self, points: FloatArray, others: FloatArray) -> FloatArray:
        """Return how far each point's curve is from the other's, in standard deviations of the noise."""
        squares = [
            (np.nan_to_num(each.residuals(points)[0] - each.residuals(others)[0]) ** 2).mean(axis=1)
            * each.rows
            for each in self._samples
        ]
        return np.sqrt(sum(squares))

    def curves(self, points: FloatArray) -> FloatArray:
        """Return the (point, row) curves, at enough of the rows to tell whether two are the same."""
        return np.hstack(
            [np.ones((len(points), 1)) * each.curve(points)[0] / each.units for each in self._samples]
        )

    def sigmas(self, drop: FloatArray) -> FloatArray:
        """Turn a fall in log likelihood, with the noise held, into standard deviations of a Gaussian.

        If the noise was fitted, they leave about the same tail as Student's t, which few rows make heavy.
        """
        drop = np.maximum(drop, 0)
        if self.in_curve.all():
            return np.sqrt(2 * drop)
        return np.sqrt(self.dof * np.log1p(2 * drop / self.rows))

    def errors_for(self, sigmas: float) -> float:
        """Return how many standard errors from the best fit lie at `sigmas`."""
        if self.in_curve.all():
            return sigmas
        return float(np.sqrt(self.rows * np.expm1(sigmas**2 / self.dof)))

    def errors(self, point: FloatArray) -> FloatArray:
        """Return the standard errors, which are huge for whatever the data do not determine."""
        unit, lengths = self._unit_curvature(point[None], np.ones((1, len(point)), dtype=bool))
        inverse = np.linalg.inv(with_diagonal(unit, np.array(_DAMPINGS[0]))[0])
        return np.linalg.norm(inverse, axis=1) / lengths[0]

    def ridge(self, points: FloatArray, axes: IntArray, free: BoolArray) -> tuple[FloatArray, FloatArray]:
        """Return how the `free` parameters follow a unit change along each point's axis, and its error."""
        own = np.arange(points.shape[1]) == axes[:, None]
        unit, lengths = self._unit_curvature(points, free | own)
        covariances = _solve(unit, own * 1.0, _DAMPINGS[0])
        directions = covariances / covariances[own, None] * (lengths[own, None] / lengths)
        return np.nan_to_num(directions), np.sqrt(covariances[own]) / lengths[own]

    def climb(
        self, starts: FloatArray, free: BoolArray, *, tolerance: float = 0.01, steps: int = 10
    ) -> tuple[FloatArray, FloatArray]:
        """Maximise over the `free` parameters by damped Gauss-Newton. Return the points and their heights."""
        points, free = np.clip(starts, self.lower, self.upper), np.broadcast_to(free, starts.shape)
        heights = self.density(points)
        rows = np.flatnonzero(np.isfinite(heights) & free.any(axis=1))
        for _ in range(steps):
            if not rows.size:
                break
            before = heights[rows]
            points[rows], heights[rows] = self._step(points[rows], before, free[rows], tolerance)
            rows = rows[heights[rows] > before + tolerance]
        return points, heights

    def best_of(self, points: FloatArray, changes: list[FloatArray]) -> tuple[FloatArray, FloatArray]:
        """Move each point by the best of `changes`, each tried both as a sum and as a factor.

        The ridge of a product such as A·exp(−E/T) is straight in log A, and that of a polynomial in A itself.
        """
        trials = [points + change for change in changes]
        folds = [np.clip(np.nan_to_num(change / points), -MOST_FOLDS, MOST_FOLDS) for change in changes]
        trials += [points * np.exp(fold) for fold in folds]
        moved = np.clip(np.stack(trials, axis=1), self.lower, self.upper)
        heights = self.density(moved.reshape(-1, points.shape[1])).reshape(len(points), -1)
        best = np.arange(len(points)), heights.argmax(axis=1)
        return moved[best], heights[best]

    def _step(
        self, points: FloatArray, heights: FloatArray, free: BoolArray, tolerance: float
    ) -> tuple[FloatArray, FloatArray]:
        slopes = self.density.gradient(points)[1]
        free = free & ~(((points <= self.lower) & (slopes < 0)) | ((points >= self.upper) & (slopes > 0)))
        unit, lengths = self._unit_curvature(points, free)
        slopes = np.nan_to_num(np.where(free, slopes / lengths, 0))
        points, heights, rows = points.copy(), heights.copy(), np.arange(len(points))
        for damping in _DAMPINGS:
            changes = _solve(unit[rows], slopes[rows], damping)
            is_promising = (changes * slopes[rows]).sum(axis=1) / 2 > tolerance
            if not (rows := rows[is_promising]).size:
                break
            moved, reached = self.best_of(points[rows], [changes[is_promising] / lengths[rows]])
            gained = reached > heights[rows]
            points[rows[gained]], heights[rows[gained]] = moved[gained], reached[gained]
            if not (rows := rows[~gained]).size:
                break
        return points, heights

    def _unit_curvature(self, points: FloatArray, free: BoolArray) -> tuple[FloatArray, FloatArray]:
        """Return the curvature's factor with unit columns, or zeros where not `free`, and their lengths."""
        factors = self.density.curvature(points)
        lengths = np.maximum(np.hypot.reduce(factors, axis=1), 1e-290)
        return factors / lengths[:, None] * free[:, None], lengths


def _solve(factors: FloatArray, right: FloatArray, damping: float) -> FloatArray:
    # A parameter that is held, or has no effect, has a column of zeros.
    damped = with_diagonal(factors, np.where(factors.any(axis=1), damping, 1.0))
    return solve_upper(damped, solve_lower(damped, right))
