"""Where a round of the search begins: guesses from the priors, and the climbs from the best of them."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.search.climb import (
    HOPELESS,
    ROUGH_STEPS,
    ROUGH_TOLERANCE,
    climb,
    climb_cost,
    climb_groups,
    settle_scatter,
)
from mcfit.inference.search.landscape import Landscape, landscape_of
from mcfit.inference.search.modes import MOST_MODES, Modes, distinct_modes, modes_at
from mcfit.target import ZeroDensityError

FIRST_SECONDS = 0.06  # the effort of the first round, by the cost model
FEW = 8  # the size of a short list of places to climb from
_SUBSAMPLE_ROWS = 2000
_GUESSES_PER_AXIS, _CLIMBERS_PER_AXIS = 300, 5  # in the first round
_SPARE_MODES = 24  # kept though they have no mass, as places to scan from
# One guess in three is on the data's scales, and one in four lets the groups differ.
_PLAUSIBLE_ONE_IN, _UNTIED_ONE_IN = 3, 4
_IMPROPER_AXES = 3  # a parameter with an improper prior gets the guesses of this many more
_ATTEMPTS, _ATTEMPT_GROWTH = 4, 6  # if no guess has any probability, more are drawn
_GROUP_STEPS = 4  # that periodic members climb on their own first
_NO_GAIN = 0.1  # in log density, over a known mode


def guesses(landscape: Landscape, count: int, rng: np.random.Generator) -> FloatArray:
    """Draw from the priors, mixed with the data's own scales in case the priors are far too wide."""
    points = landscape.density.from_user(landscape.target.guess(rng, count))
    points[::_PLAUSIBLE_ONE_IN] = landscape.plausible(rng, points[::_PLAUSIBLE_ONE_IN])
    if located := landscape.structure.located:
        values = np.ones((1, landscape.size))
        values[0, list(located)] = list(located.values())
        points[:, list(located)] = landscape.density.from_user(values)[0, list(located)]
    # At a wild frequency, rounding alone makes an alias that fits better than the truth.
    waves = np.flatnonzero(landscape.space.oscillating & ~landscape.space.proper)
    if waves.size:
        points[:, waves] = landscape.positions(waves, rng.random((count, len(waves))))
    if groups := landscape.structure.groups:
        # Members drawn one by one are never all near the truth; a common value often is.
        tied = np.flatnonzero(np.arange(count) % _UNTIED_ONE_IN)
        points[tied[:, None, None], groups.members] = points[tied][:, None, groups.members[0]]
    points[:, landscape.is_scatter] = landscape.high_guess[landscape.is_scatter]
    return landscape.in_order(np.clip(points, landscape.lower, landscape.upper))


def _starts(
    landscape: Landscape, start: FloatArray | float, effort: int, seconds: float, rng: np.random.Generator
) -> FloatArray:
    """Return the most promising guesses, after the user's own start if there is one."""
    families = landscape.groups.members[0] if landscape.groups else []
    axes = np.append(landscape.searched, [axis for axis in families if not landscape.is_linear[axis]]).astype(
        int
    )
    # An improper prior gives no hint of where to look.
    freedom = (len(axes) + _IMPROPER_AXES * (~landscape.space.proper[axes]).sum()) * effort
    count = landscape.profile_cost.affords(seconds, FEW, FEW + _GUESSES_PER_AXIS * freedom)
    climbers = climb_cost(landscape).affords(seconds, 2, min(2 + _CLIMBERS_PER_AXIS * freedom, MOST_MODES))
    given = landscape.density.from_user(np.broadcast_to(start, (1, landscape.size)))
    own = count // FEW if np.isfinite(given).any() else 0
    for attempt in range(_ATTEMPTS):
        points = guesses(landscape, count * _ATTEMPT_GROWTH**attempt, rng)
        if attempt and landscape.structure.allowed:
            allowed = landscape.density.from_user(landscape.structure.allowed(rng, count).points)
            points = np.vstack([points, allowed])
        points[:own] = np.where(np.isfinite(given), given, points[:own])
        points, values = landscape.profile(points)
        if (order := np.argsort(-values)[: (values > -np.inf).sum()]).size:
            # Climbs from the start all end together, so many of them would pass for agreement among guesses.
            started, order = order[order < own][: 1 + climbers // FEW], order[order >= own]
            # The very best guesses tend to share one basin, so some come from further down.
            further = order[climbers : len(order) // 4 : len(order) // climbers + 1]
            return points[np.concatenate([started, order[: climbers - len(further)], further])]
    raise ZeroDensityError


def first_climbs(
    landscape: Landscape, start: FloatArray | float, effort: int, seconds: float, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """With many rows, begin on a few of them."""
    subsample = landscape.structure.subsample
    if smaller := subsample and subsample(rng, _SUBSAMPLE_ROWS):
        rough = landscape_of(smaller, jacobian=landscape.density.jacobian)
        points, values = ascended(rough, _starts(rough, start, effort, seconds, rng))
        modes = with_ends(rough, None, points, values).points[: FEW // 2 * effort]
        ends, heights = landscape.polish(np.vstack([points[values.argmax()], modes[1:]]))
        if heights.max() > -np.inf:  # or else the model is undefined on rows that the subsample lacks
            return ascended(landscape, ends)
    return ascended(landscape, _starts(landscape, start, effort, seconds, rng))


def ascended(
    landscape: Landscape, starts: FloatArray, to_beat: float = -np.inf
) -> tuple[FloatArray, FloatArray]:
    if has_periodic_members(landscape):
        starts = climb_groups(landscape, starts, steps=_GROUP_STEPS)[0]
    if not landscape.is_scatter.any():
        return climb(landscape, starts, to_beat=to_beat)
    points, values = climb(
        landscape, starts, held=landscape.is_scatter, tolerance=ROUGH_TOLERANCE, steps=ROUGH_STEPS
    )
    points = with_ends(landscape, None, points, values).points[
        : climb_cost(landscape).affords(2 * FIRST_SECONDS, 2, FEW)
    ]
    for _ in range(2):
        points, values = climb(
            landscape,
            settle_scatter(landscape, points),
            held=landscape.is_scatter,
            tolerance=ROUGH_TOLERANCE,
            steps=ROUGH_STEPS,
            to_beat=None,
        )
    return points, values


def has_periodic_members(landscape: Landscape) -> bool:
    return bool(landscape.groups and landscape.space.oscillating[landscape.groups.members].any())


def with_ends(landscape: Landscape, known: Modes | None, points: FloatArray, values: FloatArray) -> Modes:
    """Add the ends of some climbs to the known modes."""
    order = np.argsort(-values)[: (values > -np.inf).sum()]
    order = order[: (values > values.max(initial=-np.inf) - 2 * HOPELESS).sum() + _SPARE_MODES]
    # The rest often coincide with the first, and then need no Gaussian of their own.
    for count in (1, len(order)):
        if known and order.size and not landscape.structure.levels:
            is_lower = values[order] < known.values[:, None] + _NO_GAIN
            is_known = (known.distances(points[order]) < 1) & is_lower
            order = order[~is_known.any(axis=0)]
        if order.size or known is None:
            found = modes_at(landscape, points[order[:count]], values[order[:count]])
            known, order = (
                distinct_modes(landscape, known.joined(found) if known else found, _SPARE_MODES),
                order[count:],
            )
    assert known is not None
    return known
