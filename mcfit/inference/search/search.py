"""The search for every mode that matters. It goes on, in rounds of growing effort, until its answer recurs.

A round owes nothing to those before it. It climbs from fresh guesses, then scans each block of parameters
through the best modes that it has, and climbs from what the scans show.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray, any_along
from mcfit.inference.search.climb import climb_cost
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import SAME_SDS, Modes, Symmetry, distinct_modes, modes_at, symmetry_at
from mcfit.inference.search.rounds import Round, is_one_line, next_bases, scanned
from mcfit.inference.search.starts import FIRST_SECONDS, ascended, first_climbs, with_ends
from mcfit.target import ZeroDensityError

# The growth of a round's effort, and the most, in seconds by the cost model.
_GROWTH, _MOST_SECONDS = 3, 20.0
# Aliases are so narrow that a scan can seem resolved and yet miss some, so they need a round of this effort.
# Under improper priors, where fits may recur without end, it is also the most.
_THOROUGH_SECONDS = 0.5
# The answer has recurred if the modes that only one round found are light: the root sum of squares of their
# shares is below this. A crowd of light modes needs no list, since the proposal's wide components cover it.
_UNSEEN_SHARE = 0.1
_TOP_MODES = 10  # of which half must recur, where scans are too coarse to see every peak
_SAME_HEIGHT = 2.0  # in log density
_MOST_HIDDEN = 0.25  # the share of a line that may stay unresolved
_RIVAL_SHARE = 1e-3  # of a second mode that calls for a second round
_POLE_MARGIN = 1e-3  # of the prior's width
_POLE_PROBES = np.array([1e-8, 1e-10, 1e-12])  # distances from a bound, two decades apart
_LEAST_POLE, _SAME_POLE = 0.05, 0.02  # the least order that counts, and how closely two measures must agree
_UNANIMOUS_ONE_IN = 3  # the first climbs agree if one in this many ends at the top


class Survey(NamedTuple):
    """What the search found."""

    modes: Modes  # in the symmetry's order
    symmetry: Symmetry
    # For each parameter, p if the density grows as distance^-|p| towards its lower (p > 0) or upper bound.
    poles: FloatArray
    unsettled: IntArray | None  # if the answer never recurred, the parameters that have many peaks
    effort: float  # as a multiple of the first round's
    alarms: tuple[str, ...] = ()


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
    seconds = max(FIRST_SECONDS, climb_cost(landscape).call) * state.effort
    landscape = landscape if state.poles is None else inside_poles(landscape, state.poles)
    state = state._replace(steps=state.steps + 1)
    if not state.round:
        return _begun(landscape, start, state, seconds, rng)
    if (bases := next_bases(landscape, state.round, seconds)).size:
        return state._replace(round=scanned(landscape, state.round, bases, state.symmetry, seconds / 2, rng))
    return _judged(landscape, state, state.round, seconds)


def _begun(
    landscape: Landscape,
    start: FloatArray | float,
    state: Searching,
    seconds: float,
    rng: np.random.Generator,
) -> Searching:
    points, values = first_climbs(landscape, start, state.effort, seconds, rng)
    if state.poles is None:
        state = state._replace(poles=(poles := _poles(landscape, points[values.argmax()])))
        if poles.any():
            landscape = inside_poles(landscape, poles)
            points, values = ascended(landscape, np.clip(points, landscape.lower, landscape.upper))
    if landscape.structure.interchangeable and not state.number:
        best = modes_at(landscape, points[[values.argmax()]], values[[values.argmax()]])
        state = state._replace(symmetry=symmetry_at(landscape, best))
    if not len(modes := with_ends(landscape, None, state.symmetry.fold(points), values)):
        raise ZeroDensityError
    is_unanimous = _UNANIMOUS_ONE_IN * (values > values.max() - 1).sum() >= len(values)
    return state._replace(round=Round(state.number, modes, is_unanimous, points[:0], landscape.marks([])))


def _has_aliases(landscape: Landscape, now: Round) -> bool:
    return bool((now.crowded & landscape.space.oscillating).any())


def _confirmed(state: Searching, now: Round, modes: Modes) -> BoolArray:
    """Mark the modes that two rounds have found."""
    if not state.earlier:
        return np.zeros(len(modes), dtype=bool)
    twice = state.earlier.points[(now.modes.distances(state.earlier.points) < SAME_SDS).any(axis=0)]
    points = twice if state.confirmed is None else np.vstack([state.confirmed, twice])
    return any_along(modes.distances(points) < SAME_SDS, 1)


def _has_recurred(
    landscape: Landscape, state: Searching, now: Round, modes: Modes, is_confirmed: BoolArray
) -> bool:
    if now.is_covered and is_one_line(landscape):
        return True
    if not state.earlier:
        return now.is_covered and now.is_unanimous and modes.shares[0] > 1 - _RIVAL_SHARE
    # Without aliases, lesser modes lie on slopes that moves can cross, so in the end only the top must recur.
    is_level = abs(now.modes.values[0] - state.earlier.values[0]) < _SAME_HEIGHT
    if is_level and state.number > 1 and not _has_aliases(landscape, now):
        return True
    return bool(np.linalg.norm(modes.shares[~is_confirmed]) < _UNSEEN_SHARE and now.hidden < _MOST_HIDDEN)


def _judged(landscape: Landscape, state: Searching, now: Round, seconds: float) -> Searching | Survey:
    """End the search, or call for a greater round."""
    modes = distinct_modes(landscape, state.earlier.joined(now.modes) if state.earlier else now.modes)
    if modes.below_rounding.size:  # no fit could be closer
        return _survey(landscape, state, modes, None)
    is_confirmed, has_aliases = _confirmed(state, now, modes), _has_aliases(landscape, now)
    has_recurred = _has_recurred(landscape, state, now, modes, is_confirmed)
    has_seen_all = now.is_resolved or is_confirmed[:_TOP_MODES].mean() >= 0.5
    is_sure = not has_aliases or (has_seen_all and seconds >= _THOROUGH_SECONDS)
    most = _MOST_SECONDS if landscape.space.proper[landscape.searched].all() else _THOROUGH_SECONDS
    is_last = seconds >= most / _GROWTH and state.number > 1
    if (has_recurred and is_sure) or is_last:
        return _survey(landscape, state, modes, None if has_recurred else np.flatnonzero(now.crowded))
    # A first round that covered all it saw needs only to be confirmed.
    is_clear = now.is_covered and modes.shares.max() > 0.5 and not (state.earlier or has_aliases)
    return state._replace(
        number=state.number + 1,
        earlier=modes,
        confirmed=modes.points[is_confirmed],
        round=None,
        effort=state.effort * (1 if is_clear else _GROWTH),
    )


def _survey(landscape: Landscape, state: Searching, modes: Modes, unsettled: IntArray | None) -> Survey:
    symmetry = symmetry_at(landscape, modes) if state.symmetry else state.symmetry
    if not np.array_equal(points := symmetry.fold(modes.points), modes.points):
        modes = distinct_modes(landscape, modes_at(landscape, points, landscape.density(points)))
    assert state.poles is not None
    return Survey(modes, symmetry, state.poles, unsettled, state.effort)


def _poles(landscape: Landscape, point: FloatArray) -> FloatArray:
    """Near a pole, the log density gains the same in each decade."""
    orders = np.zeros(landscape.size)
    for bounds, inwards in ((landscape.lower, 1), (landscape.upper, -1)):
        for axis in np.flatnonzero(np.abs(point - bounds) < _POLE_MARGIN * landscape.widths):
            probes, scale = np.tile(point, (3, 1)), max(landscape.widths[axis], abs(bounds[axis]))
            probes[:, axis] = bounds[axis] + inwards * scale * _POLE_PROBES
            gains = np.diff(landscape.density(probes)) / np.log(100)
            if gains[1] > _LEAST_POLE and abs(gains[0] - gains[1]) < _SAME_POLE:
                orders[axis] = inwards * gains[1]
    return orders


def inside_poles(landscape: Landscape, poles: FloatArray) -> Landscape:
    """Return the landscape that keeps clear of bounds where the density is infinite."""
    if not poles.any():
        return landscape
    margins = _POLE_MARGIN * landscape.widths
    lower, upper = landscape.lower + margins * (poles > 0), landscape.upper - margins * (poles < 0)
    return replace(landscape, lower=lower, upper=upper)
