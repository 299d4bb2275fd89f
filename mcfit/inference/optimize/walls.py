"""Maxima that lie against a constraint, or the edge of where a model is defined.

A climb stops where it first meets such a wall, since it knows only the priors' bounds.
"""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.proposal.mixture import scatter_factor
from mcfit.inference.search.climbing import blocked
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import Mode


def is_walled(landscape: Landscape, mode: Mode) -> bool:
    """Whether a short step uphill, within the bounds, has zero density."""
    gradient = landscape.density.gradient(mode.point[None])[1]
    uphill = np.where(blocked(landscape, mode.point[None], gradient), 0, gradient)[0] @ mode.axes
    length = np.linalg.norm(uphill)
    steps = np.outer([0.01, 0.1, 1], mode.axes @ uphill / max(length, 1))
    return bool(length > 0.01) and bool(
        (landscape.density(np.clip(mode.point + steps, landscape.lower, landscape.upper)) == -np.inf).any()
    )


def slide(landscape: Landscape, mode: Mode, rng: np.random.Generator) -> FloatArray:
    """Find the highest point along the wall, by refitting a Gaussian to the best of its own draws."""
    best, value, factor = mode.point, mode.value, mode.axes.T
    count = 200 + 20 * landscape.size
    for _ in range(300):
        points = np.clip(
            best + rng.standard_normal((count, landscape.size)) @ factor, landscape.lower, landscape.upper
        )
        values = landscape.density(points)
        elite = np.argsort(-values)[: count // 8]
        # Measured from the old centre, the spread grows along the way up and shrinks across the wall.
        offsets = (points[elite] - best) * (values[elite, None] > -np.inf)
        factor = scatter_factor(np.vstack([1.3 * offsets / np.sqrt(len(elite)), 0.3 * factor]).T)
        if values[elite[0]] > value:
            best, value = points[elite[0]], values[elite[0]]
        if value - values[elite[-1]] < 1e-9:
            break
    return best
