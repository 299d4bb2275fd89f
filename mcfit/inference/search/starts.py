"""Where a search begins: guesses from the priors and from the data's scales, and the first climb."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.search.climbing import climb
from mcfit.inference.search.families import level_scales, settle_scales
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import merged
from mcfit.target import ZeroDensityError

_SUBSAMPLE_ROWS = 2000


def affordable(
    landscape: Landscape, seconds: float, fewest: int, most: int, *, climbing: bool = False
) -> int:
    """Return how many points can be tried, or climbed from, in about this time by the fixed cost model."""
    linear, size = landscape.solved.sum(), landscape.size
    work = 2 * landscape.density.nanoseconds + 100 * linear**2 + 0.3 * linear**3
    if climbing:
        work = 20 * (8 * work + size**3)
    return int(np.clip(seconds * 1e9 / work, fewest, most))


def guesses(landscape: Landscape, count: int, rng: np.random.Generator) -> FloatArray:
    """Draw from the priors, mixed with the data's own scales in case the priors are far too wide."""
    target, space = landscape.target, landscape.space
    user = target.guess(rng, count)
    plausible = target.plausible(rng, count * min(landscape.size, 16)).reshape(count, -1)
    plausible = plausible[:, np.arange(landscape.size) % plausible.shape[1]]
    usable = (plausible > space.lower) & (plausible < space.upper) & (np.arange(count) % 3 == 0)[:, None]
    user = np.where(usable, plausible, user)
    for members in target.families:
        # Members drawn one by one are never all near the truth; a common value often is.
        tied = user[np.arange(count) % 4 > 0][:, members[:1]]
        user[np.ix_(np.arange(count) % 4 > 0, members)] = np.clip(
            tied, space.lower[members], space.upper[members]
        )
    return landscape.density.from_user(user)


def _starts(landscape: Landscape, start: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return the most promising guesses, after the user's own start if there is one."""
    # Members of a family are scanned together later, so each family counts as a few parameters.
    spare = sum(
        max(len(members) - 2, 0) for members in landscape.target.families if not landscape.solved[members[0]]
    )
    freedom = len(landscape.nonlinear) - spare
    unguided = (~landscape.space.proper[landscape.nonlinear]).sum()
    count = affordable(landscape, 0.1 * (1 + unguided), 32, 32 + 300 * freedom + 1000 * unguided)
    climbers = affordable(
        landscape, 0.2 * (1 + unguided), 2, min(2 + 5 * freedom + 10 * unguided, 64), climbing=True
    )
    scales = level_scales(landscape)
    given = landscape.density.from_user(start[None])[0]
    for attempt in range(4):
        points = guesses(landscape, count * 6**attempt, rng)
        points[:, scales] = landscape.guesses[len(landscape.guesses) * 19 // 20, scales]
        own = count // 8 if np.isfinite(given).any() else 0
        points[:own] = np.where(np.isfinite(given), given, points[:own])
        points, values, _ = (landscape.polish if landscape.target.levels else landscape.profile)(points)
        if (values > -np.inf).any():
            order = np.argsort(-values)[: (values > -np.inf).sum()]
            # The very best guesses tend to share one basin, so some come from further down.
            picks = np.concatenate(
                [
                    order[: climbers * 2 // 3 + 1],
                    order[climbers : len(order) // 4 : len(order) // climbers + 1],
                ]
            )
            return points[np.concatenate([values[:own].argsort()[-1:], picks])]
    raise ZeroDensityError


def first_climb(
    landscape: Landscape, start: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    target, scales = landscape.target, level_scales(landscape)
    smaller = target.subsample(rng, _SUBSAMPLE_ROWS)
    rough = landscape if smaller is target else landscape.on(smaller)
    points, values = climb(rough, _starts(rough, start, rng), held=scales)
    if smaller is not target:
        points = np.array(
            [points[values.argmax()], *(mode.point for mode in merged(rough, [], points, values)[1:8])]
        )
        points, values, _ = landscape.polish(points)
        if values.max() == -np.inf:  # the model is undefined on rows that the subsample lacks
            points = _starts(landscape, start, rng)
        points, values = climb(landscape, points, held=scales)
    return settle_scales(landscape, points[values.argmax()], scales) if scales.any() else (points, values)
