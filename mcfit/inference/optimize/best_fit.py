"""A target's maximum, and the errors there. Points and errors are in the user's units.

Errors are given as axes, (parameter, any), whose Gram matrix is the covariance. A parameter whose error is
undefined has NaN in its row.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray, column_lengths, diagonal, inverse_of, with_diagonal
from mcfit.inference.driver import SAMPLING, SEARCHING, stream
from mcfit.inference.search.climb import ROUGH_STEPS, climb
from mcfit.inference.search.curvature import curvature_at
from mcfit.inference.search.improper import redundant
from mcfit.inference.search.landscape import landscape_of
from mcfit.inference.search.modes import Modes, modes_at
from mcfit.inference.search.search import search
from mcfit.target import Target

# The schedule, the start temperature and the number of steps.
Annealing = tuple[str | Sequence[float], float | None, int | None]

_MOST_WALKERS, _MOST_FITS = 4, 12  # whose best points are refined
_NEAR_TOLERANCE, _EXACT_TOLERANCE, _EXACT_STEPS = 1e-9, 1e-14, 500
_DIFFERENCE_SDS = 1e-3
_LEAST_CURVATURE = 1e-2  # of the Hessian, as a share of the Fisher information, which serves below that


class Maximum(NamedTuple):
    point: FloatArray
    at_bounds: IntArray  # the parameters that lie on a bound of their prior
    is_walled: bool  # whether it lies against a constraint, or the edge of where the model is defined


class Optimiser:
    def __init__(self, target: Target, *, is_likelihood: bool = False) -> None:
        """`is_likelihood` says that the target's priors only bound it."""
        self._landscape = landscape_of(target, jacobian=False)
        self._exact = self._landscape.unregularised() if is_likelihood else self._landscape

    def maximum(self, start: FloatArray, seed: int, annealing: Annealing | None = None) -> Maximum:
        """Search everywhere. `start` has NaN where no value is given. May raise ZeroDensityError."""
        from mcfit.inference.optimize.annealing import anneal
        from mcfit.inference.optimize.walls import is_walled, slide

        landscape, rng = self._landscape, stream(seed, SEARCHING)
        if annealing:
            points, values = self._refined(anneal(landscape, start, *annealing, rng)[:_MOST_WALKERS])
            point = points[values.argmax()]
        else:
            point = self._searched(start, rng)
        walled = [mode for mode in self._modes_at(point) if is_walled(landscape, mode)]
        if walled and not landscape.structure.levels:
            point = slide(landscape.dense(), walled[0], stream(seed, SAMPLING))
        at_bounds = np.flatnonzero((point == landscape.lower) | (point == landscape.upper))
        return Maximum(landscape.density.to_user(point[None])[0], at_bounds, bool(walled))

    def nearest_maximum(self, point: FloatArray) -> FloatArray:
        # A posterior's mode is often off only in the noise scale, which is solved for without a step.
        start, value = self._exact.polish(self._natural(point)[None])
        points, _ = climb(self._exact, start, tolerance=_NEAR_TOLERANCE, steps=ROUGH_STEPS, polished=value)
        return self._exact.density.to_user(points)[0]

    def redundant(self, point: FloatArray, among: IntArray) -> IntArray:
        """Return those of the parameters `among` that can change together with no effect on the density."""
        return redundant(self._landscape, self._natural(point), among)

    def fisher_axes(self, point: FloatArray) -> FloatArray:
        """Return the errors from the Fisher information, as least squares gives them."""
        landscape = self._landscape.dense()
        curvature = curvature_at(landscape, self._natural(point)[None]).outer / landscape.density.slopes(
            point
        )
        lengths = column_lengths(curvature)
        unknown = lengths[0] == 0
        unknown[self.redundant(point, np.arange(len(point)))] = True
        factor = with_diagonal(curvature, np.where(lengths > 0, np.where(unknown, 1e-9 * lengths, 0), 1))[0]
        axes = inverse_of(factor) if (diagonal(factor) > 0).all() else np.full_like(factor, np.nan)
        axes[unknown] = np.nan
        return axes

    def laplace_axes(self, point: FloatArray) -> FloatArray:
        """Return the errors from the Hessian: the Laplace approximation."""
        for mode in self._modes_at(self._natural(point)):
            return self._observed_axes(mode) * self._landscape.density.slopes(point)[:, None]
        return np.full((len(point), len(point)), np.nan)

    def _natural(self, point: FloatArray) -> FloatArray:
        landscape = self._landscape
        return np.clip(landscape.density.from_user(point[None])[0], landscape.lower, landscape.upper)

    def _modes_at(self, point: FloatArray) -> list[Modes]:
        values = self._landscape.density(point[None])
        mode = replace(modes_at(self._landscape.dense(), point[None], values), values=values)
        return [mode] if mode.log_masses[0] > -np.inf else []

    def _refined(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        exact = partial(
            climb, held=self._exact.is_scatter, tolerance=_EXACT_TOLERANCE, steps=_EXACT_STEPS, to_beat=None
        )
        # A projection's log density has more rounding error, which hides the gain of the last steps.
        return exact(replace(self._exact, projection=None), exact(self._exact, points)[0])

    def maxima(self, start: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return the (fit, parameter) local maxima, best first. May raise ZeroDensityError."""
        return self._landscape.density.to_user(self._maxima(start, rng))

    def _maxima(self, start: FloatArray, rng: np.random.Generator) -> FloatArray:
        from mcfit.inference.optimize.aliases import plainest, slowest_alias

        landscape = self._landscape
        points = search(landscape, start, rng).modes.points
        values = landscape.density(points)
        best = plainest(landscape, *self._refined(points[values >= values.max() - 1][:_MOST_FITS]))
        return np.vstack([slowest_alias(landscape, best, rng), points])

    def _searched(self, start: FloatArray, rng: np.random.Generator) -> FloatArray:
        from mcfit.inference.optimize.aliases import TIE

        landscape, best = self._landscape, self._maxima(start, rng)[0]
        # Of equally good fits, the one that the user's start leads to comes first.
        given = landscape.density.from_user(start[None])[0]
        given = np.where(np.isnan(given), best, given)[None]
        from_start = [given, landscape.polish(given)[0]] if np.isfinite(start).any() else []
        points, values = self._refined(np.concatenate([*from_start, best[None]]))
        return points[(values >= values.max() - TIE).argmax()]

    def _observed_axes(self, mode: Modes) -> FloatArray:
        """Correct the Fisher information to the Hessian, by differences of the gradient along its axes."""
        axes = mode.gaussians.axes[0]
        (above, rising), (below, falling) = (
            self._landscape.density.gradient(mode.points + sign * _DIFFERENCE_SDS * axes.T)
            for sign in (1, -1)
        )
        hessian = (falling - rising) @ axes / (2 * _DIFFERENCE_SDS)
        sizes, vectors = np.linalg.eigh(np.nan_to_num(hessian + hessian.T) / 2)
        is_usable = np.isfinite(above + below).all() and sizes[0] > _LEAST_CURVATURE
        return axes @ (vectors / np.sqrt(sizes)) if is_usable else axes
