"""The rest of a round: scans of each block through its best modes, and climbs from what they show."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray, any_along
from mcfit.inference.search.climb import climb_cost, newton_step
from mcfit.inference.search.curvature import newton_cost
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import MOST_MODES, SAME_SDS, Modes, Symmetry
from mcfit.inference.search.scan import Heights, Scan, ScanTask, scan
from mcfit.inference.search.starts import FEW, ascended, guesses, has_periodic_members, with_ends
from mcfit.inference.search.swaps import swap_leads
from mcfit.target import Cost

_LARGEST_BLOCK = 6
_CONTENDER = 8.0  # a scan's peak is climbed if it is within this of the best fit
_LESSER_LEADS = 1 / 5  # the best √n / 5 peaks of a scan of n points are climbed, however low
_GUESSING_SHARE = 1 / 5  # of a round's effort, where there are no rows
_MOST_SWAPS = 3 * FEW


class Round(NamedTuple):
    number: int
    modes: Modes
    is_unanimous: bool  # whether the climbs from its guesses agreed, and no scan has found a rival
    scanned: FloatArray  # (mode, parameter) bases
    crowded: BoolArray  # the parameters that have many peaks
    seconds: float = 0.0
    is_resolved: bool = True  # whether the scans through its best mode were as fine as they needed to be
    is_complete: bool = True  # whether every contender among their peaks was climbed
    hidden: float = 0.0  # as in `Scan`, for the worst line

    @property
    def is_covered(self) -> bool:
        return self.is_resolved and self.is_complete


def blocks_of(landscape: Landscape, among: IntArray) -> list[IntArray]:
    """List the sets of parameters that are scanned together: each alone, each term's, neighbours, and all."""
    searched = among.tolist()
    terms = [tuple(axis for axis in term.tolist() if axis in searched) for term in landscape.structure.terms]
    pairs = [
        pair
        for row in landscape.structure.ordered
        for pair in pairwise(row.tolist())
        if {*pair} <= {*searched}
    ]
    blocks = dict.fromkeys([*((axis,) for axis in searched), *terms, *pairs, tuple(searched)])
    return [np.array(axes) for axes in blocks if 0 < len(axes) <= _LARGEST_BLOCK]


def is_one_line(landscape: Landscape) -> bool:
    """Whether one scan sees the whole posterior."""
    return len(landscape.searched) <= 1 and not landscape.groups


def next_bases(landscape: Landscape, now: Round, seconds: float) -> IntArray:
    """The best mode is always scanned, and others, from the top down, while the round's effort lasts."""
    if len(now.scanned) and is_one_line(landscape):
        return np.arange(0)
    is_waiting = ~any_along(now.modes.distances(now.scanned) < SAME_SDS, 1)
    if is_waiting[0] and len(now.scanned) < FEW * landscape.size:
        return np.arange(1)
    if not now.number or seconds <= now.seconds:
        return np.arange(0)
    affordable = (seconds / now.seconds - 1) * len(now.scanned)
    return np.flatnonzero(is_waiting)[: int(min(affordable / 2 + 1, 2 * FEW))]


def _tasks(landscape: Landscape, now: Round, bases: IntArray) -> list[ScanTask]:
    """A lesser mode skips a block if it differs from a scanned mode in that block alone."""
    tasks, scanned, blocks = [], now.scanned, blocks_of(landscape, landscape.searched)
    for base in bases:
        mode = now.modes.take(np.array([base]))
        is_apart = np.zeros(scanned.shape, dtype=bool)
        is_apart[:, mode.outer] = np.abs(mode.points - scanned)[:, mode.outer] >= mode.gaussians.sds
        is_apart &= landscape.marks(landscape.searched)
        for block in blocks:
            if not base or (is_apart & ~landscape.marks(block)).any(axis=1).all():
                tasks.append(ScanTask(mode.points[0], list(block[:, None])))
        scanned = np.vstack([scanned, mode.points])
    return tasks


def scanned(
    landscape: Landscape,
    now: Round,
    bases: IntArray,
    symmetry: Symmetry,
    seconds: float,
    rng: np.random.Generator,
) -> Round:
    """Scan through the modes of these ranks, and add the modes that this leads to."""
    modes, points, (heights, cost) = now.modes, now.modes.points[bases], _heights(landscape)
    tasks, best = _tasks(landscape, now, bases), float(landscape.density(modes.points[:1])[0])
    scans = scan(landscape, tasks, heights, cost, seconds, rng) if tasks else []
    leads, is_complete = _chosen(landscape, scans, best, seconds)
    regrouped, group_scans, group_climbs = _of_groups(landscape, points, seconds, rng)
    scans += group_scans
    crowded = now.crowded | landscape.marks(np.concatenate([[], *(one.crowded for one in scans)]))
    most = climb_cost(landscape).affords(seconds, FEW // 2, _MOST_SWAPS)
    leads = np.vstack(
        [*regrouped, leads, swap_leads(landscape, points[0], crowded, now.number > 0, rng)[:most]]
    )
    if not landscape.structure.rows and not bases[0]:
        leads = np.vstack([leads, _unexplained(landscape, modes, seconds, rng)])
    if len(leads):
        starts = leads if has_periodic_members(landscape) else landscape.polish(leads)[0]
        ends, values = ascended(landscape, starts, best)
        modes = with_ends(landscape, modes, symmetry.fold(ends), values)
    spent = cost.of(sum(one.points for one in scans)) + climb_cost(landscape).of(len(leads) + group_climbs)
    now = now._replace(
        modes=modes,
        is_unanimous=now.is_unanimous and modes.values[0] < now.modes.values[0] + 1,
        scanned=np.vstack([now.scanned, points]),
        crowded=crowded,
        seconds=now.seconds + spent,
    )
    if bases[0]:
        return now
    is_wave = landscape.space.oscillating & landscape.space.proper
    waves = [one for one in scans if is_wave[one.crowded].any()]
    return now._replace(
        is_resolved=all(one.is_resolved for one in waves),
        is_complete=is_complete,
        hidden=max((one.hidden for one in waves), default=0.0),
    )


def _of_groups(
    landscape: Landscape, bases: FloatArray, seconds: float, rng: np.random.Generator
) -> tuple[list[FloatArray], list[Scan], int]:
    """Scan each group's own parameters. Return places to climb from, the scans and the count of climbs."""
    if not landscape.groups or landscape.is_linear[landscape.groups.members].all():
        return [], [], 0
    from mcfit.inference.search.groups import group_leads, group_modes, widened

    found = group_modes(landscape, widened(landscape, bases), seconds, rng)
    leads = [group_leads(landscape, base, own) for base, own in zip(bases, found, strict=True)]
    return leads, [each for one in found for each in one.scans], sum(len(one.points) for one in found)


def _heights(landscape: Landscape) -> tuple[Heights, Cost]:
    """A scan's height is the log density with what can be solved for solved. For groups it is predicted."""
    if landscape.groups and (has_periodic_members(landscape) or not landscape.projection):
        free = landscape.marks(landscape.groups.members.ravel()) | landscape.is_linear
        if (linear := landscape.structure.linear) and linear.scale is not None:
            free[linear.scale] = False
        return lambda points: newton_step(landscape, points, free)[1][:, None], newton_cost(landscape)
    return lambda points: landscape.profile(points)[1][:, None], landscape.profile_cost


def _chosen(landscape: Landscape, scans: list[Scan], best: float, seconds: float) -> tuple[FloatArray, bool]:
    """Choose the leads to climb from, and say whether all the contenders were affordable.

    Each scan's best few are climbed however low they are, since the other parameters may raise them.
    """
    points = np.vstack([np.empty((0, landscape.size)), *(one.leads for one in scans)])
    values = np.concatenate([[], *(one.values[:, 0] for one in scans)])
    ranks = np.concatenate([[], *(np.arange(len(one.leads)) / np.sqrt(one.points) for one in scans)])
    is_contender = values > max(best, values.max(initial=-np.inf)) - _CONTENDER
    order = np.lexsort([-values, ranks * ~is_contender])
    order = order[(is_contender | (ranks < _LESSER_LEADS))[order]]
    count = climb_cost(landscape).affords(seconds, FEW // 2, MOST_MODES)
    return points[order[:count]], bool(is_contender.sum() <= count)


def _unexplained(landscape: Landscape, modes: Modes, seconds: float, rng: np.random.Generator) -> FloatArray:
    """Return the guesses that lie highest above the known modes' Gaussians.

    With no rows to show them from afar, narrow modes are found only by many cheap guesses.
    """
    points, known = (
        guesses(landscape, landscape.density.cost.affords(seconds * _GUESSING_SHARE, FEW, np.inf), rng),
        modes.take(slice(FEW)),
    )
    explained = (known.values[:, None] - known.distances(points) ** 2 / 2).max(axis=0)
    return points[np.argsort(np.nan_to_num(explained - landscape.density(points), nan=np.inf))[:FEW]]
