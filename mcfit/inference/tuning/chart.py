"""The coordinates in which a proposal is fitted, and its first components there."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray, column_lengths
from mcfit.inference.coordinates.linear import Standardised
from mcfit.inference.coordinates.natural import Coordinates, Natural
from mcfit.inference.mixture import Mixture, roots_of_scatter
from mcfit.inference.search.landscape import FAR, Landscape
from mcfit.inference.search.modes import Modes, modes_at
from mcfit.inference.search.rounds import blocks_of
from mcfit.inference.search.search import Survey

if TYPE_CHECKING:
    from mcfit.inference.coordinates.groups import Sites

# An amplitude with a logarithmic prior is Gaussian given the rest only this many sds clear of zero.
_CLEAR_OF_ZERO = 5
_PROBE_SDS = 0.02
_WIDEST_STANDARD = 3  # the largest sd that is believed of a standardised coordinate
_FEW_LINEAR = 8  # up to which a factorisation for each point costs next to nothing
_FEWEST_WIDE, _MOST_WIDE, _WIDE_DEGREES = 16, 24, 6.0
_FEW_DEGREES = 8  # of freedom, below which the noise scale has a long tail
_WIDE_SDS = 10  # stand in for an improper prior's width


class Choice(NamedTuple):
    """Which coordinates: natural ones, standardised ones, or with sites the shared parameters alone."""

    standardised: bool = False
    sites: "Sites | None" = None
    particles: int = 0


def _set_apart(axes: FloatArray, is_apart: BoolArray, sds: FloatArray | float) -> FloatArray:
    """Return each component's axes, with some coordinates independent of the rest and given these sds."""
    return np.dstack([axes * ~is_apart[..., None], np.eye(axes.shape[1]) * (sds * is_apart)[:, None]])


class Chart:
    """One choice of coordinates, with the means to build components of a mixture in them."""

    def __init__(self, landscape: Landscape, survey: Survey, choice: Choice) -> None:
        self.landscape = landscape if choice.sites else landscape.dense()
        self.survey, self.choice = survey, choice
        self.natural = Natural(landscape.target, survey.symmetry or None)
        self.axes = self.landscape.outer  # the parameter that each coordinate stands for
        self.is_solved: BoolArray = np.zeros(len(self.axes), dtype=bool)
        self.coordinates: Coordinates = self.natural
        if choice.sites:
            from mcfit.inference.coordinates.groups import Marginal

            self.coordinates = Marginal(self.natural, choice.sites, choice.particles)
        elif choice.standardised:
            self.coordinates = standardised = self._standardised()
            self.is_solved[standardised.solved] = True

    def own(self, modes: Modes) -> Modes:
        """Describe the search's modes again, if it took apart groups that this chart keeps together."""
        if len(modes.outer) == len(self.axes):
            return modes
        return modes_at(self.landscape, modes.points, self.landscape.density(modes.points))

    @cached_property
    def best(self) -> Modes:
        return self.own(self.survey.modes.take(slice(1)))

    def _standardised(self) -> Standardised:
        landscape, point, sds = self.landscape, self.best.points[0], self.best.gaussians.sds[0]
        assert landscape.projection
        space, (linear, _, scale, _, root, *_) = landscape.space, landscape.projection
        indices = linear.indices
        # An improper prior is explored only so far: an amplitude could otherwise make up for any misfit.
        root = np.where(
            (space.proper | space.log_scale)[indices], root, 1 / (FAR * np.maximum(abs(point), sds))[indices]
        )
        # Nothing can stand in for a lone amplitude, so no ridge takes it to zero.
        given_rest = 1 / column_lengths(self.best.roots[0])
        may_vanish = space.log_scale & ((sds if len(indices) > 1 else given_rest) * _CLEAR_OF_ZERO > 1)
        projection = landscape.projection.only(~may_vanish[indices])
        projection = projection._replace(
            linear=linear.around(self.natural.to_user(point[None])[0]), root=root
        )
        prior = (0.0, 0.0) if scale is None else (landscape.centre[scale], landscape.prior_root[scale])
        kind = Standardised
        if linear.constant and projection.free.all() and len(indices) > _FEW_LINEAR:
            from mcfit.inference.coordinates.constant import ConstantStandardised

            kind = ConstantStandardised
        return kind(self.natural, projection, point, given_rest, prior)

    def components(self, modes: Modes) -> Mixture:
        """Carry the modes' Gaussians into these coordinates, by differences along their axes."""
        gaussians = self.unbiased(modes.gaussians)
        if not self.is_solved.any():
            return gaussians
        steps = _PROBE_SDS * gaussians.axes.swapaxes(1, 2)
        probes = gaussians.means[:, None] + np.hstack([0 * steps[:, :1], steps, -steps])
        moved = self.coordinates.from_user(self.natural.to_user(probes.reshape(-1, len(self.axes))))
        centres, above, below = np.split(moved.reshape(probes.shape), [1, 1 + len(self.axes)], axis=1)
        axes = np.nan_to_num((above - below) / (2 * _PROBE_SDS), posinf=0, neginf=0).swapaxes(1, 2)
        # A probe that crosses a bound, a constraint or a step seems to move a solved coordinate far.
        is_spoilt = self.is_solved & (np.linalg.norm(axes, axis=2) > _WIDEST_STANDARD)
        roots = roots_of_scatter(_set_apart(axes, is_spoilt, 1) if is_spoilt.any() else axes)
        angles = gaussians.angles[~self.is_solved[gaussians.angles]]
        return replace(gaussians, means=np.nan_to_num(centres[:, 0]), roots=roots, angles=angles)

    def unbiased(self, gaussians: Mixture) -> Mixture:
        """The noise level at a maximum is too low, by the degrees of freedom that the fit uses up."""
        landscape, linear = self.landscape, self.landscape.structure.linear
        if not linear or linear.scale is None or not landscape.space.log_scale[linear.scale]:
            return gaussians
        used = landscape.size - ((gaussians.sds * landscape.prior_root[self.axes]) ** 2).sum(axis=1)
        axis, means = self.axes == linear.scale, gaussians.means.copy()
        rises = np.log(linear.rows / np.maximum(linear.rows - used, 1))[:, None] / 2
        rises = np.minimum(rises, landscape.upper[linear.scale] - means[:, axis])
        means[:, axis] += rises
        return replace(gaussians, means=means, roots=gaussians.roots / np.exp(rises)[..., None])

    def described(self, user: FloatArray) -> Mixture:
        """Return a component at each point, shaped by the curvature there."""
        points = self.natural.from_user(user)
        found = self.components(modes_at(self.landscape, points, np.zeros(len(points))))
        return replace(
            found, means=self.coordinates.from_user(user), weights=np.full(len(user), 1 / len(user))
        )

    @cached_property
    def blocks(self) -> list[IntArray]:
        """The sets of coordinates that may wander together, as a peak's do when it vanishes."""
        landscape, linear = self.landscape, self.landscape.structure.linear
        is_scale = self.axes == (linear.scale if linear else None)
        is_located = np.isin(self.axes, list(landscape.structure.located))
        blocks = blocks_of(landscape, self.axes[~(self.is_solved | is_scale | is_located)])
        if linear and is_scale.any() and linear.rows < landscape.size + _FEW_DEGREES:
            blocks.append(self.axes[is_scale])
        return [np.searchsorted(self.axes, block) for block in blocks]

    @cached_property
    def parts(self) -> list[IntArray]:
        """The blocks that are in no larger one, and then all the coordinates that are in none."""
        blocks = [set(block.tolist()) for block in self.blocks]
        parts = [block for block in blocks if not any(block < other for other in blocks)]
        parts.append(set(range(len(self.axes))).difference(*blocks))
        return [np.array(sorted(part)) for part in parts if part]

    def wide(self, core: Mixture, rng: np.random.Generator) -> Mixture | None:
        """Return components that are as wide as the prior in one block, and elsewhere like one of `core`."""
        if not self.blocks:
            return None
        blocks = self.blocks * min(len(core), -(-_FEWEST_WIDE // len(self.blocks)))
        # Every point pays for every component, so of many blocks only some of the largest have one.
        blocks = sorted(blocks, key=lambda block: len(block) + rng.random())[-_MOST_WIDE:]
        landscape, size, base = self.landscape, len(self.axes), core.take(core.draw_labels(rng, len(blocks)))
        is_known = landscape.prior_root[self.axes] > 0
        centres = np.where(is_known, landscape.centre[self.axes], base.means)
        sds = np.where(is_known, 1 / landscape.prior_root[self.axes], _WIDE_SDS * base.sds)
        sds[:, base.angles] = np.pi / 2
        # Away from a mode, the solved parameters are standard normal whatever the rest are.
        centres[:, self.is_solved], sds[:, self.is_solved] = 0, 1
        is_wide = np.tile(self.is_solved, (len(blocks), 1))
        for row, block in enumerate(blocks):
            is_wide[row, block] = True
            sds[row, block[self.is_solved[block]]] = _WIDE_SDS / 2
        vectors = _set_apart(base.axes, is_wide, sds)
        means, degrees = (
            np.where(is_wide, centres, base.means),
            np.full(len(blocks), _WIDE_DEGREES + size / 2),
        )
        return Mixture(
            np.full(len(blocks), 1 / len(blocks)), means, roots_of_scatter(vectors), degrees, base.angles
        )

    def fold(self, points: FloatArray) -> FloatArray:
        """Sort the terms that can swap labels, and the parameters that constraints keep in order."""
        points = points.copy()
        for table in self._tables:
            order = np.argsort(points[:, table[:, 0]], axis=1)
            points[:, table] = np.take_along_axis(points[:, table], order[:, :, None], axis=1)
        return points

    @cached_property
    def _tables(self) -> list[IntArray]:
        tables = [*self.survey.symmetry.tables, *(row[:, None] for row in self.landscape.structure.ordered)]
        own = [np.searchsorted(self.axes, table) for table in tables if np.isin(table, self.axes).all()]
        return [table for table in own if not self.is_solved[table[:, 0]].any()]

    @cached_property
    def reach(self) -> tuple[FloatArray, FloatArray]:
        """The range of each coordinate's prior. It is the same for those that `fold` may swap."""
        low, high = (ends[self.axes] for ends in self.landscape.reach)
        for table in self._tables:
            low[table], high[table] = low[table].min(axis=0), high[table].max(axis=0)
        return low, high


class Charts:
    """Builds each choice's chart once."""

    def __init__(self, landscape: Landscape, survey: Survey) -> None:
        self.landscape, self._survey = landscape, survey
        self._built: dict[tuple[bool, int, int], Chart] = {}

    def __getitem__(self, choice: Choice) -> Chart:
        if (key := (choice.standardised, id(choice.sites), choice.particles)) not in self._built:
            self._built[key] = Chart(self.landscape, self._survey, choice)
        return self._built[key]
