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
_LARGEST_LOG = 700.0
_VARIANCE = 0.4  # of the log density's estimate, which sets the number of particles (Pitt et al. 2012)
_FEATURE_SDS = 3.0  # past which the corrections level off


class Sites(NamedTuple):
    """In natural coordinates. The last axes are (site, mode, group), and the last site is the flat one."""

    modes: Mixture  # of the shared parameters; each has sites of its own
    points: FloatArray  # (mode, parameter), where the sites were taken
    centres: FloatArray  # (family, ...)
    precisions: FloatArray  # (family, family, ...)
    slopes: FloatArray  # (family, ...), of the log likelihood at the centres
    log_heights: FloatArray
    couplings: FloatArray  # (shared, family, ...): how the slopes change with the shared parameters
    frames: (
        FloatArray  # (2, mode, shared): the mean and sd by which `features` measures the shared parameters
    )
    # (feature, 2 * family + 1, ...): changes to each axis's mean in sds, its log scale, and the log mass
    corrections: FloatArray
    degrees: float
    defence: FloatArray  # the share of a group's draws that each site makes, whatever it seems to hold
    variance: float = 0.0  # of the log density's estimate from one particle

    def features(self, shared: FloatArray, modes: IntArray) -> FloatArray:
        """Return the (point, feature) terms of a quadratic in each shared parameter."""
        centres, sds = self.frames[:, modes]
        moves = self.moves(centres, shared) / sds
        moves /= np.hypot(1, moves / _FEATURE_SDS)
        return np.hstack([np.ones((len(moves), 1)), moves, moves**2])

    def moves(self, starts: FloatArray, shared: FloatArray) -> FloatArray:
        """Return the shortest steps between values of the shared parameters."""
        moves = shared - starts
        if (angles := self.modes.angles).size:
            moves[:, angles] -= whole_turns(moves[:, angles])
        return moves

    @property
    def groups(self) -> int:
        return self.log_heights.shape[-1]

    @property
    def particles(self) -> int:
        return 1 + int(self.variance / _VARIANCE)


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


def log_prior_heights(precisions: FloatArray) -> FloatArray:
    """Return the log height of the hierarchy's prior, less a constant, from those of `level_priors`."""
    return np.sum(np.log(np.where(precisions > 0, precisions, 1)), axis=0) / 2


def _dot(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("f...,f...->...", first, second))


def _cholesky(matrices: FloatArray) -> FloatArray:
    """Factor as L Lᵀ over the first two axes. For many tiny matrices this is far faster than LAPACK."""
    lower = np.zeros(matrices.shape)
    for column in range(len(matrices)):
        rest = matrices[column:, column]
        for earlier in range(column):
            rest = rest - lower[column:, earlier] * lower[column, earlier]
        np.sqrt(np.maximum(rest[0], 1e-12 * matrices[column, column]), out=lower[column, column])
        np.divide(rest[1:], lower[column, column], out=lower[column + 1 :, column])
    return lower


def _solve(lower: FloatArray, right: FloatArray) -> FloatArray:
    solution = np.empty(right.shape)
    for row, rest in enumerate(right):
        for column in range(row):
            rest = rest - lower[row, column] * solution[column]
        np.divide(rest, lower[row, row], out=solution[row])
    return solution


def _solve_transposed(lower: FloatArray, right: FloatArray) -> FloatArray:
    return _solve(lower.swapaxes(0, 1)[::-1, ::-1], right[::-1])[::-1]


class Conditional(NamedTuple):
    """Each group's mixture of Student-t distributions, at some values of the shared parameters.

    The last axes are (site, point, group). Members are (family, particle, point, group).
    """

    means: FloatArray
    lower: FloatArray  # L, where L Lᵀ inverts the scatter
    weights: FloatArray
    log_heights: FloatArray  # of each weighted component, at its mean
    degrees: float
    angles: IntArray  # among the families

    def put(self, points: IntArray, other: "Conditional", others: IntArray) -> None:
        """Overwrite some points with those of another."""
        for own, new in zip(self[:-2], other[:-2], strict=True):
            own[..., points, :] = new.take(others, axis=-2)

    def standard(self, members: FloatArray) -> FloatArray:
        """Return the members in each component's own units, (family, site, particle, point, group)."""
        offsets = members[:, None] - self.means[:, :, None]
        if self.angles.size:
            offsets[self.angles] -= whole_turns(offsets[self.angles])
        for axis, own in enumerate(offsets):
            own *= self.lower[axis, axis, :, None]
            for later in range(axis + 1, len(offsets)):
                own += self.lower[later, axis, :, None] * offsets[later]
        return offsets

    def log_parts(self, standard: FloatArray) -> FloatArray:
        """Return each weighted component's log density, (site, particle, point, group)."""
        falls = np.log1p(_dot(standard, standard) / self.degrees)
        return self.log_heights[:, None] - (self.degrees + len(standard)) / 2 * falls

    def log_density(self, members: FloatArray) -> FloatArray:
        return log_sum(self.log_parts(self.standard(members)))

    def chosen(self, array: FloatArray, labels: IntArray) -> FloatArray:
        """Replace the site axis by that of the (particle, point, group) labels."""
        cells = labels[0].size
        return array.reshape(*array.shape[:-3], -1).take(
            labels * cells + np.arange(cells).reshape(labels[0].shape), axis=-1
        )

    def members(self, noise: FloatArray) -> FloatArray:
        """Turn `Marginal.noise` into draws. A component covers one turn of an angle, and NaN lies beyond."""
        labels = choose(self.weights[:, None], noise[0])
        offsets = _solve_transposed(self.chosen(self.lower, labels), noise[1:])
        for angle in self.angles:
            offsets[angle, np.abs(offsets[angle]) >= np.pi] = np.nan
        return self.chosen(self.means, labels) + offsets


class Particles(NamedTuple):
    """The last axis of the parts is the groups, and then the shared parameters' own part."""

    user: FloatArray  # (particle, point, parameter)
    log_posterior: FloatArray  # (particle, point, part)
    log_weights: FloatArray  # (particle, point, part)


def choose(chances: FloatArray, uniform: FloatArray) -> IntArray:
    """Choose along the first axis, over which the chances sum to 1."""
    labels, total = np.zeros(uniform.shape, dtype=np.intp), np.zeros(chances.shape[1:])
    for chance in chances[:-1]:
        total += chance
        labels += uniform > total
    return labels


def _by_mode(terms: FloatArray, coefficients: FloatArray, modes: IntArray) -> FloatArray:
    """Sum (point, term) values times the (term, axis, site, mode, group) coefficients of their modes."""
    by_mode = coefficients.transpose(3, 1, 2, 0, 4)
    if len(by_mode) == 1:
        return terms @ by_mode[0]
    sums = np.empty((*by_mode.shape[1:3], len(terms), by_mode.shape[-1]))
    for mode in np.flatnonzero(np.bincount(modes)):
        sums[:, :, modes == mode] = terms[modes == mode] @ by_mode[mode]
    return sums


class Marginal:
    """Coordinates of the shared parameters alone. Each group is integrated out by importance sampling.

    The estimate is unbiased, so it serves as an importance weight. The user's values hold one particle of
    each group, chosen by its weight.
    """

    def __init__(self, natural: Natural, sites: Sites, particles: int) -> None:
        assert natural.target.structure.groups
        self.natural, self.sites, self.particles = natural, sites, particles
        self.groups = natural.target.structure.groups
        self._angles = np.flatnonzero(natural.target.space.periodic[self.groups.members[0]])
        linear, log_scale = natural.target.structure.linear, natural.target.space.log_scale
        self._is_scale = (self.groups.shared == (linear and linear.scale)) & log_scale[self.groups.shared]
        # A member that overflowed would put the whole point out of bounds.
        largest = np.where(log_scale, _LARGEST_LOG, np.inf)
        bounds = np.clip([natural.lower, natural.upper], -largest, largest)
        self._bounds = bounds.take(self.groups.members.T, axis=1)[:, :, None, None]
        self._is_corrected = bool(sites.corrections.any())
        algebra = 1e-8 * self.groups.members.size * (3 + len(sites.log_heights))
        self.cost = Cost(particles * (natural.cost.point + algebra) + algebra, natural.cost.call + 5e-4)

    def from_user(self, user: FloatArray) -> FloatArray:
        return self.natural.from_user(user)[:, self.groups.shared]

    def nearest(self, shared: FloatArray) -> IntArray:
        """Return the mode whose sites serve at each point."""
        if len(self.sites.modes) == 1:
            return np.zeros(len(shared), dtype=np.intp)
        return self.sites.modes.log_parts(shared).argmax(axis=0)

    def conditional(self, shared: FloatArray) -> Conditional:
        sites, modes, size = self.sites, self.nearest(shared), len(self.sites.centres)

        def own(array: FloatArray) -> FloatArray:
            return array.take(modes, axis=-2) if len(sites.modes) > 1 else array

        points = sites.points[modes]
        moves = sites.moves(points[:, self.groups.shared], shared)
        points[:, self.groups.shared] = shared
        locations, tightness = (array[:, None] for array in level_priors(self.natural, points))
        # The likelihood's information goes as 1 / σ².
        gains = np.exp(-2 * moves[:, self._is_scale].sum(axis=1, keepdims=True))
        precisions, gaps = gains * own(sites.precisions), locations - own(sites.centres)
        for family in range(size):
            precisions[family, family] += tightness[family]
        lower, pulls = _cholesky(precisions), tightness * gaps
        pivots = np.log(np.einsum("ff...->f...", lower)).sum(axis=0)
        half = _solve(lower, gains * own(sites.slopes) + pulls)
        masses = (_dot(half, half) - _dot(pulls, gaps)) / 2 - pivots
        masses[-1] = -log_prior_heights(tightness[:, 0])  # which the other sites' masses leave out
        masses += own(sites.log_heights)
        half += _solve(lower, _by_mode(gains * moves, sites.couplings, modes))
        if self._is_corrected:
            corrections = _by_mode(sites.features(shared, modes), sites.corrections, modes)
            scales = np.exp(corrections[size:-1])
            lower /= scales
            half = (half + corrections[:size]) / scales
            pivots -= corrections[size:-1].sum(axis=0)
            masses += corrections[-1]
        means = _solve_transposed(lower, half)
        means += own(sites.centres)
        weights = np.exp(masses - masses.max(axis=0))
        weights *= own(1 - sites.defence.sum(axis=0)) / weights.sum(axis=0)
        weights += own(sites.defence)
        degrees = sites.degrees
        constant = (
            math.lgamma((degrees + size) / 2)
            - math.lgamma(degrees / 2)
            - size / 2 * math.log(degrees * math.pi)
        )
        log_heights = np.log(weights) + pivots + constant
        return Conditional(means, lower, weights, log_heights, degrees, self._angles)

    def parts(self, shared: FloatArray, members: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the user's values, and the log density's parts in the user's units and in natural ones.

        The parts are (particle, point, group + 1). A member out of bounds spoils only its own group's part.
        """
        natural, families, shape = self.natural, self.groups.members.T, members.shape[1:3]
        is_inside = (members >= self._bounds[0]) & (members <= self._bounds[1])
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

    def noise(self, rng: np.random.Generator, particles: int, points: int) -> FloatArray:
        """Draw (1 + family, particle, point, group) values: uniform to choose a site, then Student's t."""
        groups, families = self.groups.members.shape
        noise, degrees = np.empty((1 + families, particles, points, groups)), self.sites.degrees
        rng.random(out=noise[0])
        rng.standard_normal(out=noise[1:])
        noise[1:] *= np.sqrt(degrees / rng.chisquare(degrees, noise[0].shape))
        return noise

    def weighed(self, shared: FloatArray, conditional: Conditional, noise: FloatArray) -> Particles:
        members = conditional.members(noise)
        user, plain, values = self.parts(shared, members)
        values[..., :-1] -= conditional.log_density(members)
        return Particles(user, plain, defined(values))

    @property
    def chunk(self) -> int:
        """The points to weigh at a time."""
        fitting = _CHUNK_VALUES // (self.particles * self.groups.members.size * len(self.sites.log_heights))
        # A dear call is filled, though its arrays then outgrow the cache.
        filling = self.natural.cost.affords(10 * self.natural.cost.call, 1, np.inf) // self.particles
        return max(fitting, filling)

    def evaluate(self, points: FloatArray, rng: np.random.Generator) -> Evaluated:
        return in_chunks(lambda some: self._evaluate(some, rng), points, self.chunk)

    def _evaluate(self, points: FloatArray, rng: np.random.Generator) -> Evaluated:
        noise = self.noise(rng, self.particles, len(points))
        user, plain, values = self.weighed(points, self.conditional(points), noise)
        log_weights = values[..., :-1]
        totals = log_sum(log_weights)
        picks = choose(np.exp(log_weights - totals), rng.random(totals.shape))[None]
        chosen, indices = user[0].copy(), self.groups.members
        chosen[:, indices] = np.take_along_axis(user[:, :, indices], picks[..., None], axis=0)[0]
        log_posterior = np.take_along_axis(plain[..., :-1], picks, axis=0)[0].sum(axis=1) + plain[0, :, -1]
        estimate = (totals - np.log(self.particles)).sum(axis=1) + values[0, :, -1]
        return Evaluated(points, defined(estimate), chosen, log_posterior)
