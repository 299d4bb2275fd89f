"""The posterior as a search sees it, in natural coordinates: its extent, and what can be solved for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.inference.coordinates.linear import Projection
from mcfit.inference.coordinates.natural import Natural
from mcfit.target import Cost, Groups, Space, Structure, Target, parents

# Under an improper prior, a plateau too low to matter within this many times the fitted scale is ignored.
FAR = 1e12
_GUESSES, _KNOTS = 512, 16
# With more members than this, even linear ones are handled group by group and not in one dense matrix.
_MOST_DENSE_MEMBERS = 40
_TAMEST_SHARE = 0.97  # of the guesses under an improper prior, which scans follow
# Under a logarithmic prior, a coefficient's floor and sd are these multiples of its least and greatest guess.
_LEAST_MULTIPLE, _SPREAD_MULTIPLE = 1e-3, 10


@dataclass(frozen=True, eq=False, repr=False)
class Landscape:
    density: Natural
    lower: FloatArray
    upper: FloatArray
    guesses: FloatArray  # from the priors, with each column sorted
    centre: FloatArray
    prior_root: FloatArray  # 1 / sd of a Gaussian that stands in for the prior; 0 if improper or periodic
    projection: Projection | None
    groups: Groups | None  # if the search takes them apart

    @property
    def target(self) -> Target:
        return self.density.target

    @property
    def space(self) -> Space:
        return self.target.space

    @property
    def structure(self) -> Structure:
        return self.target.structure

    @property
    def size(self) -> int:
        return len(self.lower)

    def marks(self, indices: IntArray | list[int]) -> BoolArray:
        marks = np.zeros(self.size, dtype=bool)
        marks[np.asarray(indices, dtype=np.intp)] = True
        return marks

    @cached_property
    def outer(self) -> IntArray:
        """The parameters that tell modes apart: all but the groups' members."""
        return self.groups.shared if self.groups else np.arange(self.size)

    @cached_property
    def is_linear(self) -> BoolArray:
        """Marks the linear parameters and the noise scale, which have one best value given the rest."""
        linear = self.structure.linear
        return self.marks(
            [*linear.indices, *([] if linear.scale is None else [linear.scale])] if linear else []
        )

    @cached_property
    def is_jumping(self) -> BoolArray:
        return self.marks(list(self.structure.jumping))

    @cached_property
    def is_scatter(self) -> BoolArray:
        """Marks the parameters that set a hierarchy's scatter. The density has no maximum in these."""
        point, marks = self.density.to_user(self.centre[None]), self.marks([])
        for level in self.structure.levels:
            marks |= parents(level, point)[1]
        return marks

    @cached_property
    def searched(self) -> IntArray:
        """The outer parameters that may have several peaks."""
        is_known = self.is_linear | self.is_scatter | self.marks(list(self.structure.located))
        return self.outer[~is_known[self.outer]]

    @cached_property
    def widths(self) -> FloatArray:
        """The priors' interquartile ranges."""
        return self.guesses[-1 - len(self.guesses) // 4] - self.guesses[len(self.guesses) // 4]

    @property
    def high_guess(self) -> FloatArray:
        """Near the top of each prior. With such a scatter, each member of a hierarchy fits its own data."""
        return self.guesses[len(self.guesses) * 19 // 20]

    @cached_property
    def reach(self) -> tuple[FloatArray, FloatArray]:
        """The range worth trying with no lead from the data: the bounds, or a little past all guesses."""
        low, high = self.guesses[[0, -1]]
        low, high = np.where(
            self.space.periodic, [[-np.pi], [np.pi]], [low - self.widths, high + self.widths]
        )
        return np.maximum(low, self.lower), np.minimum(high, self.upper)

    @cached_property
    def knots(self) -> FloatArray:
        """Sorted (knot, parameter) values that follow the priors, their whole reach and the data's scales."""
        rng, (low, high) = np.random.default_rng(0), self.reach
        middles = (np.arange(_KNOTS) + 0.5) / _KNOTS * len(self.guesses)
        quantiles = self.guesses[middles.astype(int)]
        # The wildest guesses under an improper prior suit a first climb, but a scan would be lost among them.
        low, high = np.where(self.space.proper, [low, high], quantiles[[0, -1]])
        even = np.where(
            self.space.proper,
            np.linspace(low, high, _KNOTS),
            self.guesses[(middles * _TAMEST_SHARE).astype(int)],
        )
        plausible = np.clip(self.plausible(rng, quantiles), low, high)
        return np.sort(np.vstack([quantiles, even, plausible]), axis=0)

    def plausible(self, rng: np.random.Generator, points: FloatArray) -> FloatArray:
        """Put values on the data's own scales in place of these, wherever the priors allow them."""
        if not self.structure.plausible:
            return points
        values = self.density.from_user(self.structure.plausible(rng, points.size).reshape(points.shape))
        return np.where((values > self.reach[0]) & (values < self.reach[1]), values, points)

    def positions(self, axes: IntArray, shares: FloatArray) -> FloatArray:
        """Map shares, from 0 to 1, to (count, axis) values. Equal shares lie between knots."""
        places = shares * (len(self.knots) - 1)
        below = np.minimum(places.astype(int), len(self.knots) - 2)
        low, high = self.knots[below, axes], self.knots[below + 1, axes]
        return low + (places - below) * (high - low)

    def in_order(self, points: FloatArray) -> FloatArray:
        """Sort, in place, the parameters that constraints keep in order."""
        for indices in self.structure.ordered:
            points[:, indices] = np.sort(points[:, indices], axis=1)
        return points

    @property
    def profile_cost(self) -> Cost:
        return self.projection.cost(self.density.cost) if self.projection else self.density.cost

    def polish(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the better of each point and its projection, and the log density."""
        values = self.density(points)
        if not self.projection:
            return points, values
        solved, heights = self.projection.best(self.density, points)
        return np.where((heights > values)[:, None], solved, points), np.maximum(heights, values)

    def profile(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """As `polish`, but trusting an exact projection unless it breaks a constraint."""
        if not (self.projection and self.projection.linear.exact) or self.structure.levels:
            return self.polish(points)
        solved, values = self.projection.best(self.density, points)
        if (refused := values == -np.inf).any():
            solved[refused], values[refused] = points[refused], self.density(points[refused])
        return solved, values

    def solving(self, free: BoolArray) -> "Landscape":
        """Return the landscape that solves only for these parameters."""
        if not (projection := self.projection):
            return self
        scale = projection.scale if projection.scale is not None and free[projection.scale] else None
        projection = projection.only(free[projection.linear.indices])._replace(scale=scale)
        return replace(self, projection=projection if projection.axes.size else None)

    def dense(self) -> "Landscape":
        """Return the landscape that does not take groups apart."""
        return replace(self, groups=None)

    def unregularised(self) -> "Landscape":
        """Return the landscape without stand-ins for the priors, for the last digits of a maximum."""
        projection = self.projection and self.projection._replace(root=0 * self.projection.root)
        return replace(self, prior_root=np.zeros(self.size), projection=projection)


def landscape_of(target: Target, *, jacobian: bool = True) -> Landscape:
    """Without `jacobian`, maxima are those in the user's units."""
    space, density = target.space, Natural(target, jacobian=jacobian)
    user = target.guess(np.random.default_rng(0), _GUESSES)
    user = user[np.isfinite(user).all(axis=1)]
    user = np.sort(user if len(user) else np.ones((1, len(space.names))), axis=0)
    guesses = density.from_user(user)
    guesses = np.where(space.log_scale, np.clip(guesses, -700, 700), guesses)
    centre, spread = _centre_and_spread(guesses)
    prior_root = np.where(space.proper & ~space.periodic & (spread > 0), 1 / spread, 0)
    projection = _projection(target, user)
    groups = target.structure.groups
    if groups and projection:
        is_solved = np.isin(groups.members, projection.axes)
        if is_solved.sum() > _MOST_DENSE_MEMBERS:
            projection = None
        elif is_solved.all() and not target.structure.levels:
            groups = None
    return Landscape(density, density.lower, density.upper, guesses, centre, prior_root, projection, groups)


def _centre_and_spread(draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Summarise sorted draws by a Gaussian that is wide enough for heavy tails."""
    shares = np.array([0.01, 0.16, 0.5, 0.84, 0.99])  # of a Gaussian, 2.33 and 1 sds each side
    far_low, low, centre, high, far_high = draws[(shares * len(draws)).astype(int)]
    return centre, np.maximum((high - low) / 2, (far_high - far_low) / 4.65)


def _projection(target: Target, guesses: FloatArray) -> Projection | None:
    """`guesses` are sorted, and in the user's units."""
    if not (linear := target.structure.linear):
        return None
    space, indices = target.space, linear.indices
    guesses, logarithmic = guesses[:, indices], space.log_scale[indices]
    centre, spread = _centre_and_spread(guesses)
    spread = np.where(logarithmic, _SPREAD_MULTIPLE * np.abs(guesses).max(axis=0), spread)
    root = np.where(space.proper[indices] & (spread > 0), 1 / spread, 0)
    # A logarithm must stay clear of zero.
    lower, upper = space.lower[indices], space.upper[indices]
    lower = np.where(logarithmic & (lower == 0), _LEAST_MULTIPLE * guesses[0], lower)
    upper = np.where(logarithmic & (upper == 0), _LEAST_MULTIPLE * guesses[-1], upper)
    scale = linear.scale if linear.scale is not None and space.log_scale[linear.scale] else None
    if scale is None and not indices.size:
        return None
    free = np.ones(len(indices), dtype=bool)
    centre = np.where(logarithmic | (root == 0), 0, centre)
    # A wave's two coefficients take either sign, up to the size of its amplitude.
    amplitudes = linear.waves[:, :1]
    root[linear.waves] = root[amplitudes] / np.hypot(1, root[amplitudes] * centre[amplitudes])
    centre[linear.waves], lower[linear.waves], upper[linear.waves] = 0, -np.inf, np.inf
    return Projection(linear, free, scale, centre, root, lower, upper)
