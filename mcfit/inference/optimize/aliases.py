"""Chooses among equally good fits. On evenly spaced data, endless frequencies fit exactly as well."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.search.climb import climb
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import NEGLIGIBLE, modes_at
from mcfit.inference.search.rounds import blocks_of

# Fits within this of each other in log density are the same fit, up to signs, labels and aliases.
TIE = 0.02
_TRIALS_PER_ROW, _TRIAL_SECONDS, _CLIMBERS, _MOST_PASSES = 100, 0.1, 12, 4
_FEWEST_TRIALS, _BANDS = 200, 4 * _CLIMBERS
_PHASE_WEIGHT, _SIGN_WEIGHT = 0.001, 0.01  # beside a frequency's, in choosing the plainest fit
# A wild alias can fit better than the truth by rounding alone: by up to this, times its frequency in sds.
_ROUNDING_GAIN = 100 * np.finfo(np.float64).eps
_SAME_FREQUENCY = 1e-3  # relative


def plainest(landscape: Landscape, points: FloatArray, values: FloatArray) -> FloatArray:
    """Of the best fits, return the one that oscillates most slowly, and then has fewest negative values."""
    near, space = values >= values.max() - NEGLIGIBLE, landscape.space
    modes = modes_at(landscape, points[near], values[near])
    # An alias has the same absolute error as the true frequency, so a smaller relative one.
    turns = np.where(space.log_scale, 1, np.abs(modes.points))[:, modes.outer] / modes.gaussians.sds
    negative = (landscape.density.to_user(modes.points) < 0)[:, landscape.searched]
    is_frequency = landscape.marks(list(landscape.structure.frequencies))
    heights = values[near] - _ROUNDING_GAIN * turns[:, is_frequency[modes.outer]].sum(axis=1)
    # A phase counts only between fits that are equally slow.
    weights = np.where(is_frequency, 1, _PHASE_WEIGHT * space.oscillating)
    oddness = np.log1p(turns) @ weights[modes.outer] + _SIGN_WEIGHT * negative.sum(axis=1)
    return modes.points[np.where(heights >= heights.max() - TIE, oddness, np.inf).argmin()]


def _alias_leads(landscape: Landscape, point: FloatArray, axis: int, rng: np.random.Generator) -> FloatArray:
    """Try the axis at fractions of its value, as for a frequency, and at multiples, as for a period."""
    count = landscape.profile_cost.affords(
        _TRIAL_SECONDS, _FEWEST_TRIALS, _TRIALS_PER_ROW * landscape.structure.rows
    )
    blocks = [block for block in blocks_of(landscape, landscape.searched) if axis in block and len(block) > 1]
    partners = min(blocks, key=len, default=np.arange(0))
    partners = partners[landscape.space.oscillating[partners] & (partners != axis)]
    points = np.tile(point, (count, 1))
    points[::2, partners] = landscape.positions(partners, rng.random((len(points[::2]), len(partners))))
    user = landscape.density.to_user(points)
    user[:, axis] *= rng.random(count) ** rng.choice([1.0, 2.0, -1.0], count)
    # No such factor may reach down from an alias that is thousands of times too fast.
    anew = landscape.positions(np.array([axis]), rng.random((len(points[::3]), 1)))
    points[::3, axis] = anew[:, 0]
    user[::3] = landscape.density.to_user(points[::3])
    points, values = landscape.profile(
        np.clip(landscape.density.from_user(user), landscape.lower, landscape.upper)
    )
    # The best in each band of values, since the best of all would crowd on one peak.
    bands = np.array_split(np.argsort(points[:, axis]), _BANDS)
    rows = np.array([band[values[band].argmax()] for band in bands])
    return points[rows[np.argsort(-values[rows])[:_CLIMBERS]]]


def slowest_alias(landscape: Landscape, point: FloatArray, rng: np.random.Generator) -> FloatArray:
    axes = np.intersect1d(landscape.searched, landscape.structure.frequencies).astype(int)
    for _ in range(_MOST_PASSES if axes.size else 0):
        leads = np.vstack([point, *(_alias_leads(landscape, point, axis, rng) for axis in axes)])
        ends, values = climb(landscape, leads, held=landscape.is_scatter, to_beat=None)
        earlier, point = point, plainest(landscape, ends, values)
        if np.allclose(point[axes], earlier[axes], rtol=_SAME_FREQUENCY, atol=0):
            break
    return point
