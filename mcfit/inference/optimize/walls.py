"""Maxima that lie against a constraint, or the edge of where a model is defined.

A climb stops where it first meets such a wall, since it knows only the priors' bounds.
"""

import numpy as np

from mcfit.arrays import FloatArray, factor_of_vectors
from mcfit.inference.search.curvature import blocked
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import Modes

_PROBE_SDS = (0.01, 0.1, 1)  # uphill; a slope below the first is level
_POINTS, _POINTS_PER_AXIS, _ELITE_ONE_IN = 200, 20, 8  # in each step of a slide
_GROWTH, _MEMORY = 1.3, 0.3  # multiples of the elite's spread and of the last, which make the next
_MOST_STEPS, _TOLERANCE = 300, 1e-9


def is_walled(landscape: Landscape, mode: Modes) -> bool:
    """Whether a short step uphill, within the bounds, has zero density."""
    gradient, axes = landscape.density.gradient(mode.points)[1], mode.gaussians.axes[0]
    uphill = np.where(blocked(landscape, mode.points, gradient), 0, gradient)[0] @ axes
    length = np.linalg.norm(uphill)
    steps = np.outer(_PROBE_SDS, axes @ uphill / max(length, 1))
    return bool(length > _PROBE_SDS[0]) and bool(
        (landscape.density(np.clip(mode.points + steps, landscape.lower, landscape.upper)) == -np.inf).any()
    )


def slide(landscape: Landscape, mode: Modes, rng: np.random.Generator) -> FloatArray:
    """Find the highest point along the wall, by refitting a Gaussian to the best of its own draws."""
    best, value, factor = mode.points[0], mode.values[0], mode.gaussians.axes[0].T
    count = _POINTS + _POINTS_PER_AXIS * landscape.size
    for _ in range(_MOST_STEPS):
        points = np.clip(
            best + rng.standard_normal((count, landscape.size)) @ factor, landscape.lower, landscape.upper
        )
        values = landscape.density(points)
        elite = np.argsort(-values)[: count // _ELITE_ONE_IN]
        # Measured from the old centre, the spread grows along the way up and shrinks across the wall.
        offsets = (points[elite] - best) * (values[elite, None] > -np.inf)
        vectors = np.vstack([_GROWTH * offsets / np.sqrt(len(elite)), _MEMORY * factor])
        factor = factor_of_vectors(vectors.T[None])[0]
        if values[elite[0]] > value:
            best, value = points[elite[0]], values[elite[0]]
        if value - values[elite[-1]] < _TOLERANCE:
            break
    return best
