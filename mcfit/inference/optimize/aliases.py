"""Chooses among equally good fits. On evenly spaced data, endless frequencies fit exactly as well."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.search import scans
from mcfit.inference.search.climbing import climb
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import Mode, describe
from mcfit.inference.search.search import crossings

# Fits within this of each other in log density are the same fit, up to signs, labels and aliases.
TIE = 0.02


def _oddness(landscape: Landscape, mode: Mode) -> float:
    """An alias has the same absolute error as the true frequency, so a smaller relative one."""
    turns = np.where(landscape.space.log_scale, 1, np.abs(mode.point)) / mode.sd
    negative = (landscape.density.to_user(mode.point[None])[0] < 0)[landscape.nonlinear]
    return float(np.log1p(turns[landscape.space.oscillating]).sum() + 0.01 * negative.sum())


def plainest(landscape: Landscape, points: FloatArray, values: FloatArray) -> Mode:
    """Of the best fits, return the one that oscillates most slowly, and then has fewest negative values."""
    tied = values >= values.max() - TIE
    return min(describe(landscape, points[tied], values[tied]), key=lambda mode: _oddness(landscape, mode))


def slowest_alias(landscape: Landscape, mode: Mode, rng: np.random.Generator) -> Mode:
    for axis in (axis for axis in landscape.nonlinear if landscape.space.oscillating[axis]):
        profiles, leads = scans.scan(landscape, mode, [axis], rng), [mode.point[None]]
        for profile in (*profiles, *crossings(landscape, profiles, rng)):
            points, values = scans.peaks(profile, [], len(profile.grid))
            points = points[
                values > (values.max(initial=-np.inf) + np.sort(profile.values)[len(profile.values) // 2]) / 2
            ]
            # The slowest is the smallest frequency, or the longest period.
            order = np.argsort(np.abs(points[:, axis]))
            leads.append(points[np.concatenate([order[:4], order[-4:]])])
        mode = plainest(
            landscape, *climb(landscape, np.concatenate(leads), tolerance=1e-4, steps=60, to_beat=None)
        )
    return mode
