"""The modes of each group's own parameters, given the shared ones. One evaluation scans every group."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.inference.search.climb import climb_cost, climb_groups, group_values, newton_step
from mcfit.inference.search.curvature import newton_cost
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import NEGLIGIBLE, SAME_SDS, laplace_factor
from mcfit.inference.search.scan import Scan, ScanTask, scan

_MOST_LEADS = 24
_GAIN = 0.5  # in a group's log density, that is worth a climb
_MOVING_SHARE = 0.3  # of the groups that must have another mode, for the population to have one


class GroupModes(NamedTuple):
    points: FloatArray  # (lead, parameter); a group's leads may repeat, and are in no order
    values: FloatArray  # (lead, group)
    scans: list[Scan]


def group_modes(
    landscape: Landscape, bases: FloatArray, seconds: float, rng: np.random.Generator, finest: int = 0
) -> list[GroupModes]:
    """Scan and climb through all the bases together, since a call costs far more than a point."""
    assert landscape.groups
    families = landscape.groups.members.T
    block = [axes for axes in families if not landscape.is_linear[axes[0]]]
    free = landscape.marks(families.ravel()) & landscape.is_linear

    def solved(points: FloatArray) -> FloatArray:
        return newton_step(landscape, points, free)[0] if free.any() else points

    def heights(points: FloatArray) -> FloatArray:
        return group_values(landscape, solved(points))

    cost = newton_cost(landscape) if free.any() else landscape.density.cost
    blocks = [[axes] for axes in block] + [block] * (len(block) > 1)
    tasks = [ScanTask(base, one) for base in bases for one in blocks]
    found = iter(scan(landscape, tasks, heights, cost, seconds, rng, finest) if tasks else [])
    scans = [[next(found) for _ in blocks] for _ in bases]
    most = climb_cost(landscape).affords(seconds / (len(tasks) or 1), 2, _MOST_LEADS)
    starts = [
        np.vstack([base, *(solved(one.leads[:most]) for one in own if len(one.leads))])
        for base, own in zip(bases, scans, strict=True)
    ]
    ends = np.cumsum([len(some) for some in starts])[:-1]
    points, values = (np.split(array, ends) for array in climb_groups(landscape, np.vstack(starts)))
    return list(map(GroupModes, points, values, scans))


def widened(landscape: Landscape, points: FloatArray) -> FloatArray:
    """Return the points with scatters so wide that each group is free to fit its own data."""
    wide = landscape.high_guess
    return np.where(landscape.is_scatter, np.maximum(points, wide), points)


def _assembled(base: FloatArray, found: GroupModes, members: IntArray, leads: IntArray) -> FloatArray:
    """Return the base with each group at its own one of the leads."""
    point = base.copy()
    point[members] = found.points[leads[:, None], members]
    return point[None]


def group_leads(landscape: Landscape, base: FloatArray, found: GroupModes) -> FloatArray:
    """Return places to climb from: with every group at its best mode, and with every group at another.

    A population can have a rival only if its groups all move at once. The modes `found` at a wide scatter
    show where to.
    """
    assert landscape.groups
    members, is_scatter = landscape.groups.members, landscape.is_scatter
    leads = [np.empty((0, landscape.size))]
    values = group_values(landscape, np.vstack([base, np.where(is_scatter, base, found.points)]))
    if (is_better := values[1:].max(axis=0) > values[0] + _GAIN).any():
        leads.append(_assembled(base, found, members, values[1:].argmax(axis=0)))
        leads[-1][0, members[~is_better]] = base[members[~is_better]]
    if is_scatter.any():
        roots = laplace_factor(landscape, found.points[:1]).inner[0]
        offsets = np.einsum("gij,lgj->lgi", roots, (found.points - found.points[0])[:, members])
        is_rival = (np.linalg.norm(offsets, axis=2) > SAME_SDS) & (
            found.values > found.values[0] - NEGLIGIBLE
        )
        if is_rival.any(axis=0).mean() > _MOVING_SHARE:
            rival = _assembled(base, found, members, np.where(is_rival, found.values, -np.inf).argmax(axis=0))
            parents = landscape.marks(landscape.outer) & ~is_scatter & ~landscape.is_linear
            leads.append(newton_step(landscape, rival, parents)[0])
    return np.vstack(leads)
