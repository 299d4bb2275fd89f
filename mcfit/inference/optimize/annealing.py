"""Simulated annealing: Metropolis steps on a batch of walkers, as the temperature falls to zero."""

from collections.abc import Sequence

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.samplers import moves
from mcfit.inference.samplers.moves import Population
from mcfit.inference.search.landscape import Landscape
from mcfit.target import ZeroDensityError

DEFAULT_STEPS = 300
# Below this temperature a walker no longer leaves its mode.
_FINAL_TEMPERATURE = 0.1


def temperatures(schedule: str | Sequence[float], hottest: float, steps: int) -> FloatArray:
    """Return each step's temperature. The last is always zero."""
    if not isinstance(schedule, str):
        listed = [*schedule, 0.0] if schedule[-1] else list(schedule)
        return np.repeat(listed, max(1, steps // len(listed)))
    quench = max(1, steps // 10)
    if schedule == "linear" or not hottest:
        return np.append(np.linspace(hottest, 0, steps - quench, endpoint=False), np.zeros(quench))
    return np.append(
        np.geomspace(hottest, min(_FINAL_TEMPERATURE, hottest / 10), steps - quench), np.zeros(quench)
    )


def _proposals(landscape: Landscape, points: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Step on every scale up to the prior's, in one parameter or in all, so nothing needs tuning."""
    count, size = points.shape
    widths = 1.4 * landscape.typical_widths
    scales = np.where(
        landscape.space.proper, widths, np.where(rng.random((count, 1)) < 0.5, widths, np.abs(points))
    )
    steps = scales * 10 ** (-4 * rng.random((count, 1)) ** 2) * rng.standard_normal((count, size))
    movable = (
        landscape.nonlinear
        if landscape.nonlinear.size and landscape.linear and landscape.linear.exact
        else np.arange(size)
    )
    alone = np.arange(size) == rng.choice(movable, (count, 1))
    together = (rng.random((count, 1)) < 0.3) & np.isin(np.arange(size), movable)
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
    count = int(np.clip(1e6 / landscape.density.nanoseconds, 16, 128))
    guesses = landscape.target.guess(rng, 16 * count)
    drawn = landscape.profile(landscape.density.from_user(guesses))
    starts = (
        drawn
        if hottest == np.inf
        else landscape.profile(landscape.density.from_user(np.where(np.isnan(start), guesses, start)))
    )
    if not (rows := np.flatnonzero(starts.values > -np.inf)).size:
        raise ZeroDensityError
    rows = np.resize(rows, count)
    current = best = Population(starts.points[rows], starts.values[rows])
    if hottest is None or hottest == np.inf:
        # Hot enough to cross from the best of the prior's draws to a typical one.
        heights = np.append(drawn.values[drawn.values > -np.inf], current.values[0])
        hottest = max(float(heights.max() - np.median(heights)), 1.0)
    for temperature in temperatures(schedule, hottest, steps or DEFAULT_STEPS):
        proposed = Population(*landscape.profile(_proposals(landscape, current.points, rng))[:2])
        current = moves.updated(
            current, proposed, moves.accepted((proposed.values - current.values) / temperature, rng)
        )
        best = moves.updated(best, current, current.values > best.values)
    return best.points[np.argsort(-best.values)]
