"""A maximum of the posterior, with the Gaussian that matches it there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, diagonal, inverse_of, with_diagonal
from mcfit.inference.search.climbing import blocked, column_lengths
from mcfit.inference.search.landscape import FAR, Landscape

# Modes further below the best than this, in log density and in log mass, are dropped.
NEGLIGIBLE = 16.0
MOST_MODES = 48


class Mode(NamedTuple):
    """In natural coordinates."""

    point: FloatArray
    value: float
    factor: FloatArray  # R, where the precision is RᵀR
    axes: FloatArray  # R⁻¹, whose columns are steps of one sd

    @property
    def sd(self) -> FloatArray:
        return np.sqrt((self.axes**2).sum(axis=1))

    @property
    def log_mass(self) -> float:
        return self.value - float(np.log(diagonal(self.factor)).sum())

    def distance(self, points: FloatArray) -> FloatArray:
        return np.sqrt((((points - self.point) @ self.factor.T) ** 2).sum(axis=-1))


def reach_of(landscape: Landscape, mode: Mode) -> FloatArray:
    """Return how far from a mode mass is counted. Under an improper prior, the rest is for the alarms."""
    far = np.where(
        landscape.space.log_scale, np.log(FAR) / 2, np.sqrt(FAR) * np.maximum(np.abs(mode.point), mode.sd)
    )
    return np.where(landscape.space.proper, np.inf, far)


def _width_by_probing(landscape: Landscape, point: FloatArray, value: float, axis: int) -> float:
    """Find how far a parameter with no curvature, such as a step's position, can move."""
    reach = max(abs(point[axis]), 1.5 * landscape.typical_widths[axis])
    offsets = (reach or 1.0) * 0.5 ** np.arange(45, -1, -1)
    probes = np.tile(point, (2, len(offsets), 1))
    probes[:, :, axis] += np.outer([-1, 1], offsets)
    fallen = landscape.density(probes.reshape(-1, len(point))).reshape(2, -1) < value - 2
    return float(offsets[np.where(fallen.any(axis=1), fallen.argmax(axis=1), -1)].mean() / 2)


def describe(
    landscape: Landscape, points: FloatArray, values: FloatArray, narrowing: FloatArray | float = 0
) -> list[Mode]:
    """Fit a Gaussian at each maximum, with `narrowing` as a further 1 / sd on each axis."""
    gradients, curvature = landscape.density.gradient(points)[1], landscape.curvature(points)
    lengths = column_lengths(curvature)
    # Against a bound, the density falls off at the rate of its gradient.
    roots = np.hypot(landscape.prior_root, np.where(blocked(landscape, points, gradients), gradients, 0))
    # Redundant parameters under improper priors have no width of their own, yet a bound may end their ridge.
    is_bounded = ~landscape.space.proper & (np.isfinite(landscape.lower) | np.isfinite(landscape.upper))
    roots = np.hypot(np.hypot(roots, narrowing), is_bounded / np.maximum(10 * np.abs(points), 100 / lengths))
    for row, axis in np.argwhere(lengths == 0)[:200]:
        roots[row, axis] = max(
            roots[row, axis], 1 / (_width_by_probing(landscape, points[row], values[row], axis) + 1e-300)
        )
    factors = with_diagonal(curvature, np.maximum(roots, np.where(lengths > 0, 1e-13 * lengths, 1e-150)))
    return [
        Mode(point, float(value), factor, inverse_of(factor))
        for point, value, factor in zip(points, values, factors, strict=True)
        if np.isfinite(factor).all() and (diagonal(factor) > 0).all()
    ]


def merged(landscape: Landscape, known: Sequence[Mode], points: FloatArray, values: FloatArray) -> list[Mode]:
    """Add the distinct maxima among `points` to those known, highest first."""
    best = max(values.max(initial=-np.inf), known[0].value if known else -np.inf)
    waiting = np.argsort(-values)
    waiting = waiting[values[waiting] > -np.inf]
    waiting = waiting[values[waiting] >= best - 2 * NEGLIGIBLE]
    for mode in known:
        waiting = waiting[(mode.distance(points[waiting]) > 1) | (values[waiting] > mode.value + 0.1)]
    found = list(known)
    count = 1  # the rest usually coincide with the first, and then need no curvature of their own
    while waiting.size and len(found) < 2 * MOST_MODES:
        batch, waiting, count = waiting[:count], waiting[count:], max(1, 50_000 // landscape.size**2)
        for mode in describe(landscape, points[batch], values[batch]):
            found.append(mode)
            waiting = waiting[mode.distance(points[waiting]) > 1]
    kept: list[Mode] = []
    found.sort(key=lambda mode: -mode.value)
    reach = reach_of(landscape, found[0]) if found else 0
    found = [
        mode
        for mode in found
        if (np.abs(mode.point - found[0].point) + mode.sd <= reach).all() or mode is found[0]
    ]
    heaviest = max((mode.log_mass for mode in found), default=0)
    for mode in found:
        matters = mode.value >= best - NEGLIGIBLE or mode.log_mass > heaviest - NEGLIGIBLE
        if matters and all(other.distance(mode.point) > 1 for other in kept):
            kept.append(mode)
    return kept[:MOST_MODES]


def shares(modes: Sequence[Mode]) -> FloatArray:
    masses = np.array([mode.log_mass for mode in modes])
    weights = np.exp(masses - masses.max())
    return weights / weights.sum()
