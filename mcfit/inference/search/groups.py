"""The modes of each group's own parameters, given the shared ones. One evaluation scans every group."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.search.climb import climb_cost, climb_groups, group_values, newton_step
from mcfit.inference.search.curvature import newton_cost
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.scan import Scan, ScanTask, scan

_MOST_LEADS = 24


class GroupModes(NamedTuple):
    points: FloatArray  # (lead, parameter); a group's leads may repeat, and are in no order
    values: FloatArray  # (lead, group)
    scans: list[Scan]

    def best(self, landscape: Landscape) -> FloatArray:
        """Return the point with every group at its highest mode."""
        assert landscape.groups
        point, members = self.points[0].copy(), landscape.groups.members
        point[members] = self.points[self.values.argmax(axis=0)[:, None], members]
        return point


def group_modes(
    landscape: Landscape, base: FloatArray, seconds: float, rng: np.random.Generator
) -> GroupModes:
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
    scans = (
        scan(landscape, [ScanTask(base, one) for one in blocks], heights, cost, seconds, rng) if block else []
    )
    most = climb_cost(landscape).affords(seconds / max(len(scans), 1), 2, _MOST_LEADS)
    leads = [solved(one.leads[:most]) for one in scans if len(one.leads)]
    return GroupModes(*climb_groups(landscape, np.vstack([base, *leads])), scans)
