"""The search for every mode that matters. It goes on, in rounds of growing effort, until its answer recurs.

A round owes nothing to those before it. It climbs from fresh guesses, then scans each block of parameters
through the best modes that it has, and climbs from what the scans show.
"""

from dataclasses import replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray, any_along
from mcfit.inference.search.climb import (
    HOPELESS,
    ROUGH_STEPS,
    ROUGH_TOLERANCE,
    climb,
    climb_cost,
    climb_groups,
    newton_step,
    settle_scatter,
)
from mcfit.inference.search.curvature import newton_cost
from mcfit.inference.search.landscape import Landscape, landscape_of
from mcfit.inference.search.modes import (
    MOST_MODES,
    SAME_SDS,
    Modes,
    Symmetry,
    distinct_modes,
    modes_at,
    symmetry_at,
)
from mcfit.inference.search.scan import Heights, Scan, ScanTask, scan
from mcfit.target import Cost, ZeroDensityError

# The effort of a round, in seconds by the cost model: the first, its growth, and the most.
_FIRST_SECONDS, _GROWTH, _MOST_SECONDS = 0.06, 3, 20.0
# Oscillations mimic one another, so unless its scans resolved them a round must have had this much effort.
# Under improper priors, where fits may recur without end, it is also the most.
_THOROUGH_SECONDS = 0.5
_SUBSAMPLE_ROWS = 2000
_GUESSES_PER_AXIS, _CLIMBERS_PER_AXIS = 300, 5  # in the first round
_LARGEST_BLOCK = 6
_SPARE_MODES = 24  # kept though they have no mass, as places to scan from
_CONTENDER = 8.0  # a scan's peak is climbed if it is within this of the best fit
_FEW = 8  # the size of a short list of places to climb from
# The answer has recurred if the modes that only one round found are light: the root sum of squares of their
# shares is below this. A crowd of light modes needs no list, since the proposal's wide components cover it.
_UNSEEN_SHARE, _TOP_MODES = 0.1, 10
_SAME_HEIGHT = 2.0
_MOST_HIDDEN = 0.25  # the share of a line that may stay unresolved
_RIVAL_SHARE = 1e-3
_POLE_MARGIN = 1e-3  # of the prior's width


class Survey(NamedTuple):
    """What the search found."""

    modes: Modes  # in the symmetry's order
    symmetry: Symmetry
    # For each parameter, p if the density grows as distance^-|p| towards its lower (p > 0) or upper bound.
    poles: FloatArray
    unsettled: IntArray | None  # if the answer never recurred, the parameters that have many peaks
    effort: float  # as a multiple of the first round's
    alarms: tuple[str, ...] = ()


class Round(NamedTuple):
    modes: Modes
    is_unanimous: bool  # whether the climbs from its guesses agreed, and no scan has found a rival
    scanned: FloatArray  # (mode, parameter) bases
    crowded: BoolArray
    seconds: float = 0.0
    is_resolved: bool = True  # whether the scans through its best mode were as fine as they needed to be
    is_complete: bool = True  # whether every contender among their peaks was climbed
    hidden: float = 0.0  # as in `Scan`, for the worst line


class Searching(NamedTuple):
    number: int = 0  # of the round
    earlier: Modes | None = None  # from the rounds before
    confirmed: FloatArray | None = None  # the points of those that two rounds found
    round: Round | None = None
    symmetry: Symmetry = Symmetry(())
    poles: FloatArray | None = None
    steps: int = 0
    effort: int = 1  # as a multiple of the first round's


def search(landscape: Landscape, start: FloatArray | float, rng: np.random.Generator) -> Survey:
    """`start` is in the user's units, with NaN where none was given."""
    state: Searching | Survey = Searching()
    while isinstance(state, Searching):
        state = advance(landscape, start, state, rng)
    return state


def advance(
    landscape: Landscape, start: FloatArray | float, state: Searching, rng: np.random.Generator
) -> Searching | Survey:
    """Take one step: begin a round, scan from its best modes, or judge it."""
    # A model with dear calls gets more time, since its climbs need as many.
    seconds = max(_FIRST_SECONDS, climb_cost(landscape).call) * state.effort
    landscape = landscape if state.poles is None else inside_poles(landscape, state.poles)
    state = state._replace(steps=state.steps + 1)
    if not state.round:
        return _begun(landscape, start, state, seconds, rng)
    if (bases := _next_bases(landscape, state, seconds)).size:
        return state._replace(round=_scanned(landscape, state, bases, seconds / 2, rng))
    return _judged(landscape, state, seconds)


def _begun(
    landscape: Landscape,
    start: FloatArray | float,
    state: Searching,
    seconds: float,
    rng: np.random.Generator,
) -> Searching:
    points, values = _first_climbs(landscape, start, state.effort, seconds, rng)
    if state.poles is None:
        state = state._replace(poles=(poles := _poles(landscape, points[values.argmax()])))
        if poles.any():
            landscape = inside_poles(landscape, poles)
            points, values = _ascended(landscape, np.clip(points, landscape.lower, landscape.upper))
    if landscape.structure.interchangeable and not state.number:
        best = modes_at(landscape, points[[values.argmax()]], values[[values.argmax()]])
        state = state._replace(symmetry=symmetry_at(landscape, best))
    if not len(modes := _with_ends(landscape, None, state.symmetry.fold(points), values)):
        raise ZeroDensityError
    is_unanimous = 3 * (values > values.max() - 1).sum() >= len(values)
    return state._replace(round=Round(modes, is_unanimous, points[:0], landscape.marks([])))


def _guesses(landscape: Landscape, count: int, rng: np.random.Generator) -> FloatArray:
    """Draw from the priors, mixed with the data's own scales in case the priors are far too wide."""
    points = landscape.density.from_user(landscape.target.guess(rng, count))
    points[::3] = landscape.plausible(rng, points[::3])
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
        tied = np.flatnonzero(np.arange(count) % 4)
        points[tied[:, None, None], groups.members] = points[tied][:, None, groups.members[0]]
    # A wide scatter leaves each member of a hierarchy free to fit its own data.
    points[:, landscape.is_scatter] = landscape.guesses[
        len(landscape.guesses) * 19 // 20, landscape.is_scatter
    ]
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
    freedom = (len(axes) + 3 * (~landscape.space.proper[axes]).sum()) * effort
    count = landscape.profile_cost.affords(seconds, _FEW, _FEW + _GUESSES_PER_AXIS * freedom)
    climbers = climb_cost(landscape).affords(seconds, 2, min(2 + _CLIMBERS_PER_AXIS * freedom, MOST_MODES))
    given = landscape.density.from_user(np.broadcast_to(start, (1, landscape.size)))
    own = count // _FEW if np.isfinite(given).any() else 0
    for attempt in range(4):
        points = _guesses(landscape, count * 6**attempt, rng)
        if attempt and landscape.structure.allowed:
            allowed = landscape.density.from_user(landscape.structure.allowed(rng, count).points)
            points = np.vstack([points, allowed])
        points[:own] = np.where(np.isfinite(given), given, points[:own])
        points, values = landscape.profile(points)
        if (order := np.argsort(-values)[: (values > -np.inf).sum()]).size:
            # The very best guesses tend to share one basin, so some come from further down.
            further = order[climbers : len(order) // 4 : len(order) // climbers + 1]
            return points[
                np.concatenate([values[:own].argsort()[-1:], order[: climbers - len(further)], further])
            ]
    raise ZeroDensityError


def _first_climbs(
    landscape: Landscape, start: FloatArray | float, effort: int, seconds: float, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """With many rows, begin on a few of them."""
    subsample = landscape.structure.subsample
    if smaller := subsample and subsample(rng, _SUBSAMPLE_ROWS):
        rough = landscape_of(smaller, jacobian=landscape.density.jacobian)
        points, values = _ascended(rough, _starts(rough, start, effort, seconds, rng))
        modes = _with_ends(rough, None, points, values).points[: _FEW // 2 * effort]
        ends, heights = landscape.polish(np.vstack([points[values.argmax()], modes[1:]]))
        if heights.max() > -np.inf:  # or else the model is undefined on rows that the subsample lacks
            return _ascended(landscape, ends)
    return _ascended(landscape, _starts(landscape, start, effort, seconds, rng))


def _ascended(
    landscape: Landscape, starts: FloatArray, to_beat: float = -np.inf
) -> tuple[FloatArray, FloatArray]:
    if _has_periodic_members(landscape):
        starts = climb_groups(landscape, starts, steps=4)[0]
    if not landscape.is_scatter.any():
        return climb(landscape, starts, to_beat=to_beat)
    points, values = climb(
        landscape, starts, held=landscape.is_scatter, tolerance=ROUGH_TOLERANCE, steps=ROUGH_STEPS
    )
    points = _with_ends(landscape, None, points, values).points[
        : climb_cost(landscape).affords(2 * _FIRST_SECONDS, 2, _FEW)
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


def _has_periodic_members(landscape: Landscape) -> bool:
    return bool(landscape.groups and landscape.space.oscillating[landscape.groups.members].any())


def _with_ends(landscape: Landscape, known: Modes | None, points: FloatArray, values: FloatArray) -> Modes:
    """Add the ends of some climbs to the known modes."""
    order = np.argsort(-values)[: (values > -np.inf).sum()]
    order = order[: (values > values.max(initial=-np.inf) - 2 * HOPELESS).sum() + _SPARE_MODES]
    # The rest often coincide with the first, and then need no Gaussian of their own.
    for count in (1, len(order)):
        if known and order.size and not landscape.structure.levels:
            is_known = (known.distances(points[order]) < 1) & (values[order] < known.values[:, None] + 0.1)
            order = order[~is_known.any(axis=0)]
        if order.size or known is None:
            found = modes_at(landscape, points[order[:count]], values[order[:count]])
            known, order = (
                distinct_modes(landscape, known.joined(found) if known else found, _SPARE_MODES),
                order[count:],
            )
    assert known is not None
    return known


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


def _is_scanned(modes: Modes, scanned: FloatArray, block: BoolArray) -> BoolArray:
    """Mark the modes that agree with a scanned one in all the searched parameters outside a block."""
    offsets = np.abs(modes.points[:, None] - scanned)[..., modes.outer] / modes.gaussians.sds[:, None]
    return any_along(offsets[..., block].max(axis=2, initial=0) < 1, 1)


def _next_bases(landscape: Landscape, state: Searching, seconds: float) -> IntArray:
    """The best mode is always scanned, and others, from the top down, while the round's effort lasts."""
    assert state.round
    modes, scanned = state.round.modes, state.round.scanned
    if len(scanned) and len(landscape.searched) <= 1 and not landscape.groups:
        return np.arange(0)  # a second scan would be the same
    is_waiting = ~any_along(modes.distances(scanned) < SAME_SDS, 1)
    if is_waiting[0] and len(scanned) < 8 * landscape.size:
        return np.arange(1)
    left = seconds - state.round.seconds if state.number else 0
    return np.flatnonzero(is_waiting)[
        : int(np.clip(left / state.round.seconds * len(scanned) / 2 + (left > 0), 0, 2 * _FEW))
    ]


def _scanned(
    landscape: Landscape, state: Searching, bases: IntArray, seconds: float, rng: np.random.Generator
) -> Round:
    assert state.round
    now, modes = state.round, state.round.modes
    tasks, scanned = [], now.scanned
    for base in bases:
        one = modes.take(np.array([base]))
        for block in blocks_of(landscape, landscape.searched):
            others = np.isin(modes.outer, np.setdiff1d(landscape.searched, block, assume_unique=True))
            if not (base and _is_scanned(one, scanned, others)[0]):
                tasks.append(ScanTask(one.points[0], list(block[:, None])))
        scanned = np.vstack([scanned, one.points])
    heights, cost = _heights(landscape)
    scans = scan(landscape, tasks, heights, cost, seconds, rng) if tasks else []
    best = float(landscape.density(modes.points[:1])[0])
    leads, is_complete = _chosen(landscape, scans, best, seconds)
    crowded = now.crowded | landscape.marks(np.concatenate([[], *(one.crowded for one in scans)]))
    leads = np.vstack([leads, _swapped(landscape, modes.points[bases[0]], crowded | bool(state.number))])
    if not landscape.structure.rows and not bases[0]:
        leads = np.vstack([leads, _unexplained(landscape, modes, seconds, rng)])
    spent = cost.of(sum(one.points for one in scans))
    if landscape.groups and not landscape.is_linear[landscape.groups.members].all():
        from mcfit.inference.search.groups import group_leads

        for base in bases:
            more, found = group_leads(landscape, modes.points[base], seconds / len(bases), rng)
            leads = np.vstack([more, leads])
            scans += found.scans
            spent += cost.of(sum(one.points for one in found.scans)) + climb_cost(landscape).of(
                len(found.points)
            )
            crowded |= landscape.marks(np.concatenate([one.crowded for one in found.scans]))
    if len(leads):
        starts = leads if _has_periodic_members(landscape) else landscape.polish(leads)[0]
        points, values = _ascended(landscape, starts, best)
        modes = _with_ends(landscape, modes, state.symmetry.fold(points), values)
    now = now._replace(
        modes=modes,
        is_unanimous=now.is_unanimous and modes.values[0] < now.modes.values[0] + 1,
        scanned=scanned,
        crowded=crowded,
        seconds=now.seconds + spent + climb_cost(landscape).of(len(leads)),
    )
    if bases[0]:
        return now
    waves = landscape.space.oscillating & landscape.space.proper
    is_resolved = all(one.is_resolved or not waves[one.crowded].any() for one in scans)
    hidden = max((one.hidden for one in scans if waves[one.crowded].any()), default=0.0)
    return now._replace(is_resolved=is_resolved, is_complete=is_complete, hidden=hidden)


def _heights(landscape: Landscape) -> tuple[Heights, Cost]:
    """A scan's height is the log density with what can be solved for solved. For groups it is predicted."""
    if landscape.groups and (_has_periodic_members(landscape) or not landscape.projection):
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
    order = order[(is_contender | (ranks < 1 / 5))[order]]
    count = climb_cost(landscape).affords(seconds, _FEW // 2, MOST_MODES)
    return points[order[:count]], bool(is_contender.sum() <= count)


def _unexplained(landscape: Landscape, modes: Modes, seconds: float, rng: np.random.Generator) -> FloatArray:
    """Return the guesses that lie highest above the known modes' Gaussians.

    With no rows to show them from afar, narrow modes are found only by many cheap guesses.
    """
    points, known = (
        _guesses(landscape, landscape.density.cost.affords(seconds / 5, _FEW, np.inf), rng),
        modes.take(slice(_FEW)),
    )
    explained = (known.values[:, None] - known.distances(points) ** 2 / 2).max(axis=0)
    return points[np.argsort(np.nan_to_num(explained - landscape.density(points), nan=np.inf))[:_FEW]]


def _swapped(landscape: Landscape, base: FloatArray, among: BoolArray) -> FloatArray:
    """Return the best few points at which two unlike terms have changed places."""
    axes, (low, high) = landscape.searched[among[landscape.searched]], landscape.reach
    twins = [set(column) for table in landscape.structure.interchangeable for column in table.T.tolist()]
    pairs = [
        [first, second]
        for first, second in combinations(axes.tolist(), 2)
        if low[first] < base[second] < high[first] and low[second] < base[first] < high[second]
        if not any({first, second} <= column for column in twins)
    ][:MOST_MODES]
    if not pairs:
        return np.empty((0, landscape.size))
    points = np.tile(base, (len(pairs), 1))
    points[np.arange(len(pairs))[:, None], pairs] = base[pairs][:, ::-1]
    return points[np.argsort(-landscape.profile(points)[1])[: _FEW // 2]]


def _judged(landscape: Landscape, state: Searching, seconds: float) -> Searching | Survey:
    """End the search, or call for a greater round."""
    assert state.round
    now, earlier = state.round, state.earlier
    modes = distinct_modes(landscape, earlier.joined(now.modes) if earlier else now.modes)
    is_covered = now.is_resolved and now.is_complete
    is_one_line = len(landscape.searched) <= 1 and not landscape.groups
    if (is_one_line and is_covered) or modes.below_rounding.size:
        is_settled, has_recurred = True, True  # the scan saw everything, or no fit could be closer
    elif not earlier:
        is_alone = (
            modes.shares[0] > 1 - _RIVAL_SHARE and not (now.crowded & landscape.space.oscillating).any()
        )
        is_settled = has_recurred = now.is_unanimous and is_alone and is_covered
    else:
        twice = earlier.points[(now.modes.distances(earlier.points) < SAME_SDS).any(axis=0)]
        confirmed = twice if state.confirmed is None else np.vstack([state.confirmed, twice])
        is_confirmed = any_along(modes.distances(confirmed) < SAME_SDS, 1)
        state = state._replace(confirmed=modes.points[is_confirmed])
        unseen = float(np.linalg.norm(modes.shares[~is_confirmed]))
        # Without oscillations, lesser modes lie on slopes that moves can cross, so only the top must recur.
        is_level = abs(now.modes.values[0] - earlier.values[0]) < _SAME_HEIGHT and state.number > 1
        is_smooth = not (now.crowded & landscape.space.oscillating).any()
        has_recurred = (unseen < _UNSEEN_SHARE or (is_level and is_smooth)) and now.hidden < _MOST_HIDDEN
        is_thorough = seconds >= _THOROUGH_SECONDS and is_confirmed[:_TOP_MODES].mean() > 0.5
        is_settled = has_recurred and (now.is_resolved or is_thorough)
    if (now.crowded & landscape.space.oscillating).any() and not modes.below_rounding.size:
        # A strong signal's aliases are so narrow that a scan can seem resolved, and yet miss some.
        is_settled &= seconds >= _THOROUGH_SECONDS
    most = _MOST_SECONDS if landscape.space.proper[landscape.searched].all() else _THOROUGH_SECONDS
    if not is_settled and (seconds < most / _GROWTH or state.number < 2):
        # A round that covered all it saw needs only to be confirmed.
        effort = state.effort * (1 if is_covered and not earlier and modes.shares.max() > 0.5 else _GROWTH)
        return state._replace(number=state.number + 1, earlier=modes, round=None, effort=effort)
    symmetry = symmetry_at(landscape, modes) if state.symmetry else state.symmetry
    if not np.array_equal(points := symmetry.fold(modes.points), modes.points):
        modes = distinct_modes(landscape, modes_at(landscape, points, landscape.density(points)))
    assert state.poles is not None
    return Survey(
        modes,
        symmetry,
        state.poles,
        None if has_recurred else np.flatnonzero(now.crowded),
        state.effort,
    )


def _poles(landscape: Landscape, point: FloatArray) -> FloatArray:
    """Near a pole, the log density gains the same in each decade."""
    orders = np.zeros(landscape.size)
    for bounds, inwards in ((landscape.lower, 1), (landscape.upper, -1)):
        for axis in np.flatnonzero(np.abs(point - bounds) < _POLE_MARGIN * landscape.widths):
            probes, scale = np.tile(point, (3, 1)), max(landscape.widths[axis], abs(bounds[axis]))
            probes[:, axis] = bounds[axis] + inwards * scale * np.array([1e-8, 1e-10, 1e-12])
            gains = np.diff(landscape.density(probes)) / np.log(100)
            if gains[1] > 0.05 and abs(gains[0] - gains[1]) < 0.02:
                orders[axis] = inwards * gains[1]
    return orders


def inside_poles(landscape: Landscape, poles: FloatArray) -> Landscape:
    """Return the landscape that keeps clear of bounds where the density is infinite."""
    if not poles.any():
        return landscape
    margins = _POLE_MARGIN * landscape.widths
    lower, upper = landscape.lower + margins * (poles > 0), landscape.upper - margins * (poles < 0)
    return replace(landscape, lower=lower, upper=upper)
