"""Maxima that lie against a constraint, or the edge of where a model is defined.

A climb stops where it first meets such a wall, since it knows only the priors' bounds.
"""

import numpy as np

from mcfit.arrays import FloatArray, factor_of_vectors
from mcfit.inference.search.curvature import blocked
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import Modes


def is_walled(landscape: Landscape, mode: Modes) -> bool:
    """Whether a short step uphill, within the bounds, has zero density."""
    gradient, axes = landscape.density.gradient(mode.points)[1], mode.gaussians.axes[0]
    uphill = np.where(blocked(landscape, mode.points, gradient), 0, gradient)[0] @ axes
    length = np.linalg.norm(uphill)
    steps = np.outer([0.01, 0.1, 1], axes @ uphill / max(length, 1))
    return bool(length > 0.01) and bool(
        (landscape.density(np.clip(mode.points + steps, landscape.lower, landscape.upper)) == -np.inf).any()
    )


def slide(landscape: Landscape, mode: Modes, rng: np.random.Generator) -> FloatArray:
    """Find the highest point along the wall, by refitting a Gaussian to the best of its own draws."""
    best, value, factor = mode.points[0], mode.values[0], mode.gaussians.axes[0].T
    count = 200 + 20 * landscape.size
    for _ in range(300):
        points = np.clip(
            best + rng.standard_normal((count, landscape.size)) @ factor, landscape.lower, landscape.upper
        )
        values = landscape.density(points)
        elite = np.argsort(-values)[: count // 8]
        # Measured from the old centre, the spread grows along the way up and shrinks across the wall.
        offsets = (points[elite] - best) * (values[elite, None] > -np.inf)
        factor = factor_of_vectors(np.vstack([1.3 * offsets / np.sqrt(len(elite)), 0.3 * factor]).T[None])[0]
        if values[elite[0]] > value:
            best, value = points[elite[0]], values[elite[0]]
        if value - values[elite[-1]] < 1e-9:
            break
    return best
