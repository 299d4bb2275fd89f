"""Groups are independent given the shared parameters, so each can be proposed, and weighed, on its own.

A group's likelihood is approximated by a few Gaussian *sites*, as in expectation propagation: one at each of
its modes, and a flat one for wherever the data say nothing. A site times the hierarchy's prior is Gaussian
again, so the proposal narrows with the scatter, and there is no funnel.
"""

import math
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray, in_chunks, log_sum
from mcfit.inference.coordinates.natural import Evaluated, Natural
from mcfit.inference.mixture import Mixture, whole_turns
from mcfit.target import Cost, Level, defined

_CHUNK_VALUES = 100_000


class Sites(NamedTuple):
    """In natural coordinates. The last axes are (site, mode, group), and the last site is the flat one."""

    modes: Mixture  # of the shared parameters; each has sites of its own
    points: FloatArray  # (mode, parameter), where the sites were taken
    centres: FloatArray  # (family, ...)
    precisions: FloatArray  # (family, family, ...)
    slopes: FloatArray  # (family, ...), of the log likelihood at the centres
    log_heights: FloatArray
    couplings: FloatArray  # (shared, family, ...): how the slopes change with the shared parameters
    degrees: float
    defensive_share: float  # spread over all of a group's sites, whatever they seem to hold


def gaussian_levels(natural: Natural) -> list[tuple[int, Level]]:
    """List the families whose prior is a hierarchy's Gaussian in natural coordinates, with that level."""
    structure, log_scale = natural.target.structure, natural.target.space.log_scale
    assert structure.groups
    return [
        (family, level)
        for family, first in enumerate(structure.groups.members[0])
        for level in structure.levels
        if level.indices[0] == first and level.logarithmic == log_scale[first]
    ]


def level_priors(natural: Natural, points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the (family, point, group) locations and precisions. They are 0 outside a hierarchy."""
    assert natural.target.structure.groups
    groups, families = natural.target.structure.groups.members.shape
    (locations, precisions), user = np.zeros((2, families, len(points), groups)), natural.to_user(points)
    for family, level in gaussian_levels(natural):
        location, scale = level.location_and_scale(user)
        locations[family], precisions[family] = location, 1 / np.square(scale)
    return locations, precisions


def _cholesky(matrices: FloatArray) -> FloatArray:
    """Factor as L Lᵀ over the first two axes. For many tiny matrices this is far faster than LAPACK."""
    lower = np.zeros_like(matrices)
    for column in range(len(matrices)):
        rest = matrices[column:, column] - (lower[column:, :column] * lower[column, :column]).sum(axis=1)
        pivot = np.sqrt(np.maximum(rest[0], 1e-12 * matrices[column, column]))
        lower[column:, column] = rest / pivot
        lower[column, column] = pivot
    return lower


def _solve(lower: FloatArray, right: FloatArray) -> FloatArray:
    solution = np.empty_like(right)
    for row in range(len(right)):
        known = sum(lower[row, column] * solution[column] for column in range(row))
        solution[row] = (right[row] - known) / lower[row, row]
    return solution


def _solve_transposed(lower: FloatArray, right: FloatArray) -> FloatArray:
    return _solve(lower.swapaxes(0, 1)[::-1, ::-1], right[::-1])[::-1]


class Conditional(NamedTuple):
    """Each group's mixture of Student-t distributions, at some values of the shared parameters.

    The last axes are (site, point, group). Members are (family, particle, point, group).
    """

    means: FloatArray
    lower: FloatArray  # L, where L Lᵀ inverts the scatter
    log_weights: FloatArray
    log_heights: FloatArray  # of each weighted component, at its mean
    degrees: float
    angles: IntArray  # among the families

    def _standard(self, members: FloatArray, means: FloatArray, lower: FloatArray) -> list[FloatArray]:
        offsets, size = members - means, len(members)
        offsets[self.angles] -= whole_turns(offsets[self.angles])
        return [(lower[axis:, axis] * offsets[axis:]).sum(axis=0) for axis in range(size)]

    def log_parts(self, members: FloatArray) -> FloatArray:
        """Return each weighted component's log density, (site, particle, point, group)."""
        standard = self._standard(members[:, None], self.means[:, :, None], self.lower[:, :, :, None])
        falls = np.log1p(sum(part * part for part in standard) / self.degrees)
        return self.log_heights[:, None] - (self.degrees + len(members)) / 2 * falls

    def chosen(self, array: FloatArray, labels: IntArray) -> FloatArray:
        """Replace the site axis by that of the (particle, point, group) labels."""
        cells = labels[0].size
        return array.reshape(*array.shape[:-3], -1).take(
            labels * cells + np.arange(cells).reshape(labels[0].shape), axis=-1
        )

    def to_standard(self, members: FloatArray, labels: IntArray) -> FloatArray:
        return np.array(
            self._standard(members, self.chosen(self.means, labels), self.chosen(self.lower, labels))
        )

    def from_standard(self, standard: FloatArray, labels: IntArray) -> FloatArray:
        """A component covers one turn of an angle. Beyond it the result is NaN."""
        offsets = _solve_transposed(self.chosen(self.lower, labels), standard)
        offsets[self.angles] = np.where(np.abs(offsets[self.angles]) < np.pi, offsets[self.angles], np.nan)
        return self.chosen(self.means, labels) + offsets

    def draw(self, rng: np.random.Generator, particles: int) -> FloatArray:
        shape = (particles, *self.log_weights.shape[1:])
        labels = choose(np.exp(self.log_weights)[:, None], rng.random(shape))
        scales = np.sqrt(self.degrees / rng.chisquare(self.degrees, shape))
        return self.from_standard(rng.standard_normal((len(self.means), *shape)) * scales, labels)


def choose(chances: FloatArray, uniform: FloatArray) -> IntArray:
    """Choose along the first axis, over which the chances sum to 1."""
    labels, total = np.zeros(uniform.shape, dtype=np.intp), np.zeros(chances.shape[1:])
    for chance in chances[:-1]:
        total += chance
        labels += uniform > total
    return labels


class Marginal:
    """Coordinates of the shared parameters alone. Each group is integrated out by importance sampling.

    The estimate is unbiased, so a Metropolis-Hastings chain on it is exact (Andrieu and Roberts 2009). The
    user's values hold one particle of each group, chosen by its weight.
    """

    def __init__(self, natural: Natural, sites: Sites, particles: int) -> None:
        assert natural.target.structure.groups
        self.natural, self.sites, self.particles = natural, sites, particles
        self.groups = natural.target.structure.groups
        self._angles = np.flatnonzero(natural.target.space.periodic[self.groups.members[0]])
        linear, log_scale = natural.target.structure.linear, natural.target.space.log_scale
        self._is_scale = (self.groups.shared == (linear and linear.scale)) & log_scale[self.groups.shared]
        algebra = 1e-8 * self.groups.members.size * (3 + len(sites.log_heights))
        self.cost = Cost((particles + 1) * (1.5 * natural.cost.point + algebra), 5 * natural.cost.call)

    def from_user(self, user: FloatArray) -> FloatArray:
        return self.natural.from_user(user)[:, self.groups.shared]

    def nearest(self, shared: FloatArray) -> IntArray:
        """Return the mode whose sites serve at each point."""
        if len(self.sites.modes) == 1:
            return np.zeros(len(shared), dtype=np.intp)
        return self.sites.modes.log_parts(shared).argmax(axis=0)

    def conditional(self, shared: FloatArray) -> Conditional:
        sites, modes = self.sites, self.nearest(shared)
        points, size = sites.points[modes], len(sites.centres)
        moves = shared - points[:, self.groups.shared]
        moves[:, sites.modes.angles] -= whole_turns(moves[:, sites.modes.angles])
        # The likelihood's information goes as 1 / σ².
        gains = np.exp(-2 * moves[:, self._is_scale].sum(axis=1, keepdims=True))
        points[:, self.groups.shared] = shared
        locations, tightness = (array[:, None] for array in level_priors(self.natural, points))
        centres, precisions = sites.centres[..., modes, :], gains * sites.precisions[..., modes, :]
        precisions[np.arange(size), np.arange(size)] += tightness
        lower, gaps = _cholesky(precisions), locations - centres
        pivots = np.log(lower[np.arange(size), np.arange(size)]).sum(axis=0)
        half = _solve(lower, gains * sites.slopes[..., modes, :] + tightness * gaps)
        masses = sites.log_heights[:, modes] + (half**2 - tightness * gaps**2).sum(axis=0) / 2 - pivots
        masses[-1] = sites.log_heights[-1, modes]
        is_site = sites.log_heights[:, modes] > -np.inf
        weights = np.exp(masses - log_sum(masses)) + sites.defensive_share * is_site / is_site.sum(axis=0)
        log_weights = np.log(weights / weights.sum(axis=0))
        pulls = np.empty_like(half)
        for mode in np.flatnonzero(np.bincount(modes)):
            pull = np.tensordot(moves[modes == mode], sites.couplings[..., mode, :], axes=1)
            pulls[:, :, modes == mode] = np.moveaxis(pull, 0, 2)
        means = centres + _solve_transposed(lower, half + _solve(lower, gains * pulls))
        degrees = sites.degrees
        constant = (
            math.lgamma((degrees + size) / 2)
            - math.lgamma(degrees / 2)
            - size / 2 * math.log(degrees * math.pi)
        )
        return Conditional(means, lower, log_weights, log_weights + pivots + constant, degrees, self._angles)

    def parts(self, shared: FloatArray, members: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the user's values, and the log density's parts in the user's units and in natural ones.

        The parts are (particle, point, group + 1). A member out of bounds spoils only its own group's part.
        """
        natural, families, shape = self.natural, self.groups.members.T, members.shape[1:3]
        lower, upper = natural.lower[families][:, None, None], natural.upper[families][:, None, None]
        is_inside = (members >= lower) & (members <= upper)
        points = np.empty((*shape, len(natural.lower)))
        for indices, own, is_kept in zip(families, members, is_inside, strict=True):
            points[..., indices] = np.where(is_kept, own, self.sites.points[0, indices])
        points[..., self.groups.shared] = shared
        points = points.reshape(-1, points.shape[-1])
        user, slopes = natural.to_user(points), natural.log_slopes(points)
        plain = self.groups.values(user)
        plain[:, :-1][~is_inside.all(axis=0).reshape(len(points), -1)] = -np.inf
        values = plain + np.column_stack(
            [slopes.take(families, axis=1).sum(axis=1), slopes[:, self.groups.shared].sum(axis=1)]
        )
        if natural.restriction:
            values[:, -1] += natural.restriction(user)
        return user.reshape(*shape, -1), plain.reshape(*shape, -1), values.reshape(*shape, -1)

    def members_of(self, user: FloatArray) -> FloatArray:
        """Return the members of (point, parameter) values, as one particle."""
        return np.moveaxis(self.natural.from_user(user)[:, self.groups.members], -1, 0)[:, None]

    def evaluate(self, points: FloatArray, rng: np.random.Generator) -> Evaluated:
        fitting = _CHUNK_VALUES // (self.particles * self.groups.members.size * len(self.sites.log_heights))
        # A dear call is filled, though its arrays then outgrow the cache.
        filling = self.natural.cost.affords(10 * self.natural.cost.call, 1, np.inf) // self.particles
        return in_chunks(lambda some: self._evaluate(some, rng), points, max(fitting, filling))

    def _evaluate(self, points: FloatArray, rng: np.random.Generator) -> Evaluated:
        conditional = self.conditional(points)
        members = conditional.draw(rng, self.particles)
        user, plain, values = self.parts(points, members)
        log_weights = defined(values[..., :-1] - log_sum(conditional.log_parts(members)))
        totals = log_sum(log_weights)
        picks = choose(np.exp(log_weights - totals), rng.random(totals.shape))[None]
        chosen, indices = user[0].copy(), self.groups.members
        chosen[:, indices] = np.take_along_axis(user[:, :, indices], picks[..., None], axis=0)[0]
        log_posterior = np.take_along_axis(plain[..., :-1], picks, axis=0)[0].sum(axis=1) + plain[0, :, -1]
        estimate = (totals - np.log(self.particles)).sum(axis=1) + values[0, :, -1]
        return Evaluated(points, defined(estimate), chosen, log_posterior)
