"""The search among grouped parameters, whose members can all be scanned at once."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray
from mcfit.inference.search.climbing import climb
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import Mode
from mcfit.target import Level


class Landmark(NamedTuple):
    """A second mode, which a sound run must visit."""

    axis: int
    position: float  # in the user's units
    sd: float
    share: float


def sets_scatter(level: Level, point: FloatArray) -> BoolArray:
    """Mark the parameters that a level's scale depends on, at one (1, parameter) point."""
    ones = np.ones((1, len(level.indices)))
    return level.pull_back(point, 0 * ones, ones)[0] != 0


def level_scales(landscape: Landscape) -> BoolArray:
    """Mark the parameters that set a hierarchy's scatter. The density has no maximum in these."""
    point, marks = landscape.density.to_user(landscape.centre[None]), np.zeros(landscape.size, dtype=bool)
    for level in landscape.target.levels:
        marks |= sets_scatter(level, point)
    return marks


def settle_scales(
    landscape: Landscape, point: FloatArray, scales: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """From a fit with wide scatter, set the scatter to that of the fitted members, and fit once more."""
    narrowed, _ = climb(landscape.solving(scales), point[None], held=~scales, steps=60)
    # Members that the data hardly constrain would otherwise collapse the scatter to nothing.
    floor = np.where(
        landscape.space.log_scale & landscape.space.proper,
        landscape.guesses[len(landscape.guesses) // 100],
        -np.inf,
    )
    return climb(
        landscape, np.where(scales, np.maximum(narrowed, np.minimum(floor, point)), narrowed), held=scales
    )


def scan_members(landscape: Landscape, mode: Mode, family: int) -> tuple[FloatArray, list[Landmark]]:
    """Return the point with each member at its best place on a grid, and any rival places."""
    members = landscape.target.families[family]
    grouped = np.zeros(landscape.size, dtype=bool)
    grouped[np.concatenate(landscape.target.families)] = True
    solver = landscape.solving(grouped)
    work = landscape.density.nanoseconds + 0.2 * solver.solved.sum() ** 3
    cells = int(np.clip(1e9 / work, 32, len(landscape.guesses)))
    grid = landscape.guesses[np.linspace(0, len(landscape.guesses) - 1, cells).astype(int), members[0]]
    points = np.tile(mode.point, (cells + 1, 1))
    points[1:, members] = np.clip(grid[:, None], landscape.lower[members], landscape.upper[members])
    if solver.can_solve:
        points[1:] = np.concatenate(
            [solver.solve(part).points for part in np.array_split(points[1:], cells // 16)]
        )
    user = landscape.density.to_user(np.where(np.isfinite(points), points, mode.point))
    values = landscape.target.by_member(user, family)
    values += np.where(landscape.space.log_scale[members], points[:, members], 0)
    best = (values - (np.arange(cells + 1) > 0)[:, None]).argmax(axis=0)
    improved = mode.point.copy()
    improved[members] = points[best, members]
    return improved, _rivals(landscape, mode, members, grid, values[1:] - values[0], user[1:, members])


def _rivals(
    landscape: Landscape,
    mode: Mode,
    members: np.ndarray,
    grid: FloatArray,
    heights: FloatArray,
    user: FloatArray,
) -> list[Landmark]:
    sd = mode.sd[members]
    remote = np.abs(grid[:, None] - mode.point[members]) > 8 * sd
    masses = np.where(remote, np.exp(np.minimum(heights, 50)) * np.gradient(grid)[:, None], 0) / (2.5 * sd)
    found = []
    for member in np.flatnonzero(masses.sum(axis=0) > 0.05):
        cell, total = masses[:, member].argmax(), masses[:, member].sum()
        width = max(sd[member], np.gradient(grid)[cell])
        width *= user[cell, member] if landscape.space.log_scale[members[member]] else 1
        found.append(Landmark(int(members[member]), user[cell, member], width, total / (1 + total)))
    return found
