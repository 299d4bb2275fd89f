"""Maxima of the posterior with their Laplace approximations, and the copies of one that symmetry makes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcfit.arrays import ROUNDING, FloatArray, IntArray, diagonal, in_chunks
from mcfit.inference.mixture import Mixture, students
from mcfit.inference.search.climb import group_values
from mcfit.inference.search.curvature import Factor, blocked, curvature_at, newton_cost, prior_roots
from mcfit.inference.search.landscape import FAR, Landscape

# A mode further below the best than this, in log density and in log mass, does not matter.
NEGLIGIBLE = 16.0
MOST_MODES = 256
SAME_SDS = 3.0  # fits that are found apart are the same mode if they come this close
_PROBES = 0.5 ** np.arange(20, -1, -1)
_RIDGE_VALUES, _RIDGE_SDS = 10, 100  # the widest Gaussian on a bounded ridge, in its value or conditional sds
_ON_BOUND = 1e-9  # of the prior's width
_SINGULAR_RATIO = 1e3  # of the information's root to the gradient


@dataclass(frozen=True, eq=False, repr=False)
class Modes:
    """In natural coordinates, highest first."""

    points: FloatArray  # (mode, parameter)
    values: FloatArray  # the log density; in a hierarchy, where that has no maximum, the log mass
    log_masses: FloatArray  # up to a constant
    roots: FloatArray  # of the outer parameters' precision, as in `Mixture`
    outer: IntArray
    angles: IntArray  # among the outer parameters

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray | slice) -> "Modes":
        if len(self) == 1 == len(self.values[rows]):
            return self  # with its Gaussian
        arrays = self.points[rows], self.values[rows], self.log_masses[rows], self.roots[rows]
        return Modes(*arrays, self.outer, self.angles)

    def joined(self, other: "Modes") -> "Modes":
        names = "points", "values", "log_masses", "roots"
        points, values, masses, roots = (
            np.concatenate([vars(one)[name] for one in (self, other)]) for name in names
        )
        return Modes(points, values, masses, roots, self.outer, self.angles)

    @cached_property
    def gaussians(self) -> Mixture:
        """Over the outer parameters, weighted by mass."""
        weights = np.exp(self.log_masses - self.log_masses.max(initial=-np.inf))
        return students(self.points[:, self.outer], self.roots, self.angles, weights)

    @property
    def shares(self) -> FloatArray:
        return self.gaussians.weights

    @property
    def below_rounding(self) -> IntArray:
        """The parameters that the best mode fixes more finely than floating-point numbers are spaced."""
        best = self.take(slice(1)).gaussians
        return self.outer[best.sds[0] < np.spacing(np.abs(best.means[0]))]

    def distances(self, points: FloatArray) -> FloatArray:
        """Return (mode, point) distances, in each mode's sds."""
        return np.sqrt(self.gaussians.squared_distances(points[:, self.outer]))


def laplace_factor(landscape: Landscape, points: FloatArray, narrowing: FloatArray | float = 0) -> Factor:
    """Fit a Gaussian at each point, with `narrowing` as a further 1 / sd on each axis."""
    gradients, curvature = landscape.density.gradient(points)[1], curvature_at(landscape, points)
    lengths = curvature.lengths
    # Against a bound, the density falls off at the rate of its gradient.
    roots = np.hypot(
        prior_roots(landscape, curvature), np.where(blocked(landscape, points, gradients), gradients, 0)
    )
    # Redundant parameters under improper priors have no width of their own, yet a bound may end their ridge.
    is_bounded = ~landscape.space.proper & (np.isfinite(landscape.lower) | np.isfinite(landscape.upper))
    widest = np.maximum(_RIDGE_VALUES * np.abs(points), _RIDGE_SDS / lengths)
    roots = np.hypot(np.hypot(roots, narrowing), is_bounded / widest)
    is_unseen = (landscape.is_jumping | (lengths == 0).any(axis=0)) & ~landscape.is_linear
    for axes in directions(landscape) if is_unseen.any() else ():
        if is_unseen[axes].any():
            missing = _probed_sds(landscape, points, axes) ** -2 - lengths[:, axes] ** 2
            roots[:, axes] = np.maximum(roots[:, axes], np.sqrt(np.maximum(missing, 0)))
    return curvature.factor(np.maximum(roots, np.where(lengths > 0, ROUNDING * lengths, 1e-150)))


def directions(landscape: Landscape) -> list[IntArray]:
    """List each outer parameter, and each family, whose members can all be moved at once."""
    return [*landscape.outer[:, None], *(landscape.groups.members.T if landscape.groups else ())]


def _probed_sds(landscape: Landscape, points: FloatArray, axes: IntArray) -> FloatArray:
    """Find the (point, axis) sds of a parameter with no curvature, such as a step's position."""
    spans = np.where(landscape.space.proper[axes], 0, np.abs(points[:, axes]))
    offsets = _PROBES[:, None, None] * np.maximum(spans, 2 * landscape.widths[axes] + 1e-300)
    probes = np.tile(points, (2, len(_PROBES), 1, 1))
    probes[..., axes] += [-offsets, offsets]
    probes = np.vstack([points, probes.reshape(-1, landscape.size)])
    values = (
        landscape.density(probes)[:, None] if axes[0] in landscape.outer else group_values(landscape, probes)
    )
    # Two sds out, a Gaussian's log density has fallen by 2.
    fallen = values[len(points) :].reshape(2, *offsets.shape) < values[: len(points)] - 2
    return np.where(fallen, offsets, offsets[-1]).min(axis=1).mean(axis=0) / 2


def _off_singular_bounds(landscape: Landscape, points: FloatArray) -> FloatArray:
    """Step inside a bound at which the information is infinite, as a rate's is at zero if all counts are."""
    margins = np.minimum(points - landscape.lower, landscape.upper - points)
    rows = (is_near := margins < _ON_BOUND * landscape.widths).nonzero()[0][:1]
    if not rows.size or not landscape.is_linear.any():
        return points
    gradients, lengths = (
        landscape.density.gradient(points[rows])[1],
        curvature_at(landscape, points[rows]).lengths,
    )
    is_steep = is_near[rows] & (margins[rows] * lengths < 1 / _SINGULAR_RATIO)
    is_steep &= np.abs(gradients) * landscape.widths > 1
    is_singular = is_steep & ((lengths == 0) | (lengths > _SINGULAR_RATIO * np.abs(gradients)))
    points = points.copy()
    points[rows] -= np.where(is_singular, 1 / gradients, 0)
    return np.clip(points, landscape.lower, landscape.upper)


def modes_at(
    landscape: Landscape, points: FloatArray, values: FloatArray, narrowing: FloatArray | float = 0
) -> Modes:
    """A point at which no Gaussian fits has a log mass of -inf."""
    narrowings, points = narrowing + np.zeros(points.shape), _off_singular_bounds(landscape, points)

    def of_some(rows: IntArray) -> tuple[FloatArray, FloatArray]:
        factor = laplace_factor(landscape, points[rows], narrowings[rows])
        return factor.outer, factor.log_volumes

    roots, log_volumes = in_chunks(of_some, np.arange(len(points)), newton_cost(landscape).batch())
    is_sound = (
        np.isfinite(roots).all(axis=(1, 2)) & (diagonal(roots) > 0).all(axis=1) & np.isfinite(log_volumes)
    )
    roots[~is_sound] = np.eye(len(landscape.outer))
    log_masses = np.where(is_sound, values + log_volumes, -np.inf)
    angles = landscape.space.periodic[landscape.outer].nonzero()[0]
    heights = log_masses if landscape.structure.levels else values
    return Modes(points, heights, log_masses, roots, landscape.outer, angles)


def reach_of(landscape: Landscape, modes: Modes) -> FloatArray:
    """Return how far from the best mode mass is counted. Under improper priors, more raises an alarm."""
    scales = np.abs(modes.points[0])
    scales[modes.outer] = np.maximum(scales[modes.outer], modes.take(slice(1)).gaussians.sds[0])
    far = np.where(landscape.space.log_scale, np.log(FAR) / 2, np.sqrt(FAR) * scales)
    return np.where(landscape.space.proper, np.inf, far)


def distinct_modes(landscape: Landscape, modes: Modes, spare: int = 0) -> Modes:
    """Keep each mode that matters once, highest first, and the highest `spare` of the others."""
    modes = modes.take(np.argsort(-modes.values, kind="stable"))
    modes = modes.take(modes.log_masses > -np.inf)
    if len(modes) < 2:
        return modes
    extents = np.abs(modes.points - modes.points[0])
    extents[1:, modes.outer] += modes.gaussians.sds[1:]
    modes = modes.take((extents <= reach_of(landscape, modes)).all(axis=1))
    # Fits that differ only in some groups' members shift the shared parameters a little.
    is_near = modes.distances(modes.points) < (SAME_SDS if landscape.groups else 1)
    is_kept = np.ones(len(modes), dtype=bool)
    for rank in range(len(modes)):
        if is_kept[rank]:
            is_kept[rank + 1 :] &= ~is_near[rank, rank + 1 :]
    modes = modes.take(is_kept)
    shortfall = np.minimum(modes.values[0] - modes.values, modes.log_masses.max() - modes.log_masses)
    count = min((shortfall < NEGLIGIBLE).sum() + spare, MOST_MODES)
    return modes.take(np.sort(np.argsort(shortfall, kind="stable")[:count]))


class Symmetry(NamedTuple):
    """Terms that can swap labels are sampled in one order.

    As a log density this is the restriction to that order, scaled to keep the evidence.
    """

    tables: tuple[IntArray, ...]  # (term, parameter), in the order of the first parameter

    def __bool__(self) -> bool:
        return bool(self.tables)

    def fold(self, points: FloatArray) -> FloatArray:
        """Map each point to its ordered copy. Logarithms keep order, so natural coordinates work too."""
        points = points.copy()
        for table in self.tables:
            order = np.argsort(points[:, table[:, 0]], axis=1)
            points[:, table] = np.take_along_axis(points[:, table], order[:, :, None], axis=1)
        return points

    def __call__(self, points: FloatArray) -> FloatArray:
        inside = np.ones(len(points), dtype=bool)
        for table in self.tables:
            inside &= (np.diff(points[:, table[:, 0]], axis=1) >= 0).all(axis=1)
        return np.where(inside, sum(math.lgamma(len(table) + 1) for table in self.tables), -np.inf)


def symmetry_at(landscape: Landscape, modes: Modes) -> Symmetry:
    """Order terms by the parameter that best tells them apart in the best mode.

    That is a position or a lifetime rather than a height, and never an angle, which has no order.
    """
    point, sds, tables = modes.points[0], np.ones(landscape.size), []
    sds[modes.outer] = modes.take(slice(1)).gaussians.sds[0]
    for table in landscape.structure.interchangeable:
        gaps = np.diff(np.sort(point[table], axis=0), axis=0).min(axis=0) / sds[table].max(axis=0)
        unfit = 2 * landscape.space.periodic[table[0]] + landscape.is_linear[table[0]]
        tables.append(np.roll(table, -np.lexsort([-gaps, unfit])[0], axis=1))
    return Symmetry(tuple(tables))
