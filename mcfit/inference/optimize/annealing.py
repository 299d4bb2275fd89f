"""Simulated annealing: Metropolis steps on a batch of walkers, as the temperature falls to zero."""

from collections.abc import Sequence

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.tuning.moves import accepted
from mcfit.target import ZeroDensityError

DEFAULT_STEPS = 300
# Below this temperature a walker no longer leaves its mode.
_FINAL_TEMPERATURE = 0.1
_QUENCHED_ONE_IN = 10  # the last tenth of the steps are at zero
_STEP_DECADES, _LONGEST_STEP = 4, 1.4  # times the prior's interquartile range
_JOINT_SHARE = 0.3  # of the steps, which move all the parameters
_WALKERS, _GUESSES_PER_WALKER = (1e-3, 16, 128), 16  # the seconds of a step, and the fewest and most walkers


def temperatures(schedule: str | Sequence[float], hottest: float, steps: int) -> FloatArray:
    """Return each step's temperature. The last is always zero."""
    if not isinstance(schedule, str):
        listed = [*schedule, 0.0] if schedule[-1] else list(schedule)
        return np.repeat(listed, max(1, steps // len(listed)))
    quench = max(1, steps // _QUENCHED_ONE_IN)
    if schedule == "linear" or not hottest:
        return np.append(np.linspace(hottest, 0, steps - quench, endpoint=False), np.zeros(quench))
    return np.append(
        np.geomspace(hottest, min(_FINAL_TEMPERATURE, hottest / 10), steps - quench), np.zeros(quench)
    )


def _proposals(landscape: Landscape, points: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Step on every scale up to the prior's, in one parameter or in all, so nothing needs tuning."""
    count, size = points.shape
    widths = _LONGEST_STEP * landscape.widths
    scales = np.where(
        landscape.space.proper, widths, np.where(rng.random((count, 1)) < 0.5, widths, np.abs(points))
    )
    steps = scales * 10 ** (-_STEP_DECADES * rng.random((count, 1)) ** 2) * rng.standard_normal((count, size))
    is_solved = landscape.projection and landscape.projection.linear.exact and landscape.searched.size
    movable = np.flatnonzero(~landscape.is_linear) if is_solved else np.arange(size)
    alone = np.arange(size) == rng.choice(movable, (count, 1))
    together = (rng.random((count, 1)) < _JOINT_SHARE) & np.isin(np.arange(size), movable)
    return points + steps * (alone | together)


def anneal(
    landscape: Landscape,
    start: FloatArray,
    schedule: str | Sequence[float],
    hottest: float | None,
    steps: int | None,
    rng: np.random.Generator,
) -> FloatArray:
    """Return the best point that each walker met. `start` is in the user's units, NaN where not given."""
    count = landscape.density.cost.affords(*_WALKERS)
    guesses = landscape.target.guess(rng, _GUESSES_PER_WALKER * count)
    points, values = drawn = landscape.profile(landscape.density.from_user(guesses))
    if hottest != np.inf:
        points, values = landscape.profile(
            landscape.density.from_user(np.where(np.isnan(start), guesses, start))
        )
    if not (rows := np.flatnonzero(values > -np.inf)).size:
        raise ZeroDensityError
    points, values = points[np.resize(rows, count)], values[np.resize(rows, count)]
    best, highest = points.copy(), values.copy()
    if hottest is None or hottest == np.inf:
        # Hot enough to cross from the best of the prior's draws to a typical one.
        heights = np.append(drawn[1][drawn[1] > -np.inf], values[0])
        hottest = max(float(heights.max() - np.median(heights)), 1.0)
    for temperature in temperatures(schedule, hottest, steps or DEFAULT_STEPS):
        proposed, heights = landscape.profile(_proposals(landscape, points, rng))
        moved = accepted((heights - values) / temperature, rng)
        points[moved], values[moved] = proposed[moved], heights[moved]
        is_higher = values > highest
        best[is_higher], highest[is_higher] = points[is_higher], values[is_higher]
    return best[np.argsort(-highest)]
