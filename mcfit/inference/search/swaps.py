"""Points at which a term has taken the place of an unlike one, as a roaming line may take a strong one's.

The other term takes the first's place in turn if its prior allows, and otherwise goes anywhere.
"""

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import MOST_MODES, NEGLIGIBLE, SAME_SDS, Modes, modes_at
from mcfit.inference.search.starts import FEW

_PLACES = 4  # at which a term that has lost its own is tried
_MOST_VACANCIES = 64  # for each mode
_LEAST_LOG_SHARE = -9.0  # of the heaviest mode's mass, for such a place to be kept


def _pairs(landscape: Landscape, base: FloatArray, axes: IntArray) -> tuple[IntArray, BoolArray]:
    """Return (taker, leaver) pairs, and whether each leaver can take its taker's value."""
    low, high = landscape.reach
    can_take = (low[axes, None] < base[axes]) & (base[axes] < high[axes, None])
    is_listed = can_take & ~np.tril(can_take.T)  # a mutual swap counts once
    for table in landscape.structure.interchangeable:
        for twins in table.T:
            is_listed &= ~np.outer(*[np.isin(axes, twins)] * 2)
    return axes[np.argwhere(is_listed)], can_take.T[is_listed]


def _swapped(base: FloatArray, pairs: IntArray, leaver_values: FloatArray) -> FloatArray:
    points, rows = np.tile(base, (len(pairs), 1)), np.arange(len(pairs))
    points[rows, pairs[:, 0]], points[rows, pairs[:, 1]] = base[pairs[:, 1]], leaver_values
    return points


def swap_leads(
    landscape: Landscape, base: FloatArray, crowded: BoolArray, is_thorough: bool, rng: np.random.Generator
) -> FloatArray:
    """Return swaps to climb from, the most promising first."""
    pairs, is_mutual = _pairs(landscape, base, landscape.searched[crowded[landscape.searched] | is_thorough])
    if not (rows := rng.permutation(len(pairs))[:MOST_MODES]).size:
        return np.empty((0, landscape.size))
    pairs, (low, high) = pairs[rows], landscape.reach
    anywhere = rng.uniform(low[pairs[:, 1]], high[pairs[:, 1]])
    points = _swapped(base, pairs, np.where(is_mutual[rows], base[pairs[:, 0]], anywhere))
    # Only a term with many peaks has many places to go; of the other swaps a few will do.
    order, roams = np.argsort(-landscape.profile(points)[1]), crowded[pairs[:, 0]] | crowded[pairs[:, 1]]
    return points[np.append(order[roams[order]], order[~roams[order]][: FEW // 2])]


def _vacancies(landscape: Landscape, mode: Modes) -> tuple[FloatArray, FloatArray]:
    """Return the best points near one mode at which a term has lost its place, and their log densities."""
    base, (low, high) = mode.points[0], landscape.reach
    pairs, is_mutual = _pairs(landscape, base, landscape.searched)
    pairs = pairs[~is_mutual][:MOST_MODES].repeat(_PLACES, axis=0)
    leavers, shares = pairs[:, 1], np.resize((np.arange(_PLACES) + 0.5) / _PLACES, len(pairs))
    places = low[leavers] + shares * (high - low)[leavers]
    has_left = np.abs(places - base[leavers]) > SAME_SDS * mode.gaussians.sds[0, leavers]
    if not has_left.any():
        return mode.points[:0], mode.values[:0]
    points, values = landscape.profile(_swapped(base, pairs[has_left], places[has_left]))
    count = min((values > mode.values[0] - 2 * NEGLIGIBLE).sum(), _MOST_VACANCIES)
    rows = np.argsort(-values)[:count]
    return points[rows], values[rows]


def with_vacancies(landscape: Landscape, modes: Modes) -> Modes:
    """Add Gaussians where a term has lost its place, and is free to roam. Groups must not be taken apart.

    Such a region can hold much mass and yet have no maximum, so that every climb leaves it.
    """
    least = modes.log_masses.max() + _LEAST_LOG_SHARE
    for rank in sorted({0, int(modes.shares.argmax())}):
        points, values = _vacancies(landscape, modes.take(slice(rank, rank + 1)))
        if len(points):
            found = modes_at(landscape, points, values)
            modes = modes.joined(found.take(found.log_masses > least))
    return modes
