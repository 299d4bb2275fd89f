"""Sampling from a target's condensed rows, for as long as they agree with all of them."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import Modes
from mcfit.target import Target

_TOLERANCE = 1e-3  # in the log density, which moves no probability by more than this share of itself
_TRIAL_POINTS, _TRIAL_SDS = 8, 3.0  # around the modes
_CHECKED_DRAWS = 16


def condensed_near(landscape: Landscape, modes: Modes, rng: np.random.Generator) -> Target | None:
    """Return the coarsest stand-in that holds at every mode, and well out into the tails."""
    full = landscape.target
    for condensed in full.structure.condensed() if full.structure.condensed else ():
        points = _around(landscape, modes, rng)
        if _agree(condensed(points), full(points)):
            return condensed
    return None


def holds_at(draws: FloatArray, log_posterior: FloatArray, full: Target) -> bool:
    """Check (chain, draw) log densities at evenly spaced draws, and at the extremes of every parameter."""
    points, values = draws.reshape(-1, draws.shape[-1]), log_posterior.ravel()
    if not len(points):
        return True
    spaced, columns = np.linspace(0, len(points) - 1, _CHECKED_DRAWS), np.column_stack([points, values])
    rows = list({*spaced.astype(int), *columns.argmin(axis=0), *columns.argmax(axis=0)})
    return _agree(values[rows], full(points[rows]))


def _around(landscape: Landscape, modes: Modes, rng: np.random.Generator) -> FloatArray:
    ranks = np.arange(max(_TRIAL_POINTS, len(modes))) % len(modes)
    points, steps = modes.points[ranks], _TRIAL_SDS * rng.standard_normal((len(ranks), len(modes.outer)))
    points[:, modes.outer] = modes.gaussians.from_standard(steps, ranks)
    return landscape.density.to_user(np.vstack([modes.points, points]))


def _agree(values: FloatArray, expected: FloatArray) -> bool:
    return bool(np.isclose(values, expected, rtol=0, atol=_TOLERANCE).all())
