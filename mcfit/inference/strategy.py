"""Searches the posterior, then chooses and tunes the sampler that a run asks for."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.coordinates.natural import Natural
from mcfit.inference.proposal.adaptation import Tuned, adapt
from mcfit.inference.proposal.mixture import Component, mixture_of, scatter_factor
from mcfit.inference.proposal.pilot import (
    MOST_INDEPENDENT_PARAMETERS,
    first_proposal,
    pilot_of,
    suits_independence,
)
from mcfit.inference.proposal.pool import resample
from mcfit.inference.rebuilding import (
    FEWEST_HAMILTONIAN_PARAMETERS,
    MOST_PARAMETERS_INSTEAD,
    density_of,
    hamiltonian,
    marked,
    rebuild,
    tuned_on,
)
from mcfit.inference.samplers import independence
from mcfit.inference.samplers.base import Sampler, State
from mcfit.inference.search import improper
from mcfit.inference.search.families import Landmark
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import shares
from mcfit.inference.search.search import Found, search
from mcfit.inference.search.survey import Survey
from mcfit.target import DEFAULT_CHAINS, Plan, Target, ZeroDensityError

# Past this many independence steps per effective draw, a sampler that moves locally is safer.
_HAMILTONIAN_STEPS, _EVOLUTION_STEPS = 40, 300
# With very many parameters, a pilot that is not good is not to be trusted at all.
_STEPS_IF_MANY = 8


class Prepared(NamedTuple):
    landscape: Landscape
    survey: Survey
    sampler: Sampler


def _landmarks(found: Found) -> list[Landmark]:
    """Mark each rival mode on the axis where it differs most from the best."""
    landscape, best, marks = found.landscape, found.modes[0], list(found.landmarks)
    for mode, share in zip(found.modes[1:], shares(found.modes)[1:], strict=True):
        axis = int((np.abs(mode.point - best.point) / (mode.sd + best.sd)).argmax())
        position = landscape.density.to_user(mode.point[None])[0, axis]
        marks.append(
            Landmark(
                axis, position, mode.sd[axis] * (position if landscape.space.log_scale[axis] else 1), share
            )
        )
    return marks


def _metropolis_state(found: Found, survey: Survey, request: Plan, rng: np.random.Generator) -> State:
    from mcfit.inference.samplers.metropolis import StandIn, starting_state

    landscape, chains, mode = found.landscape, request.chains or DEFAULT_CHAINS, found.modes[0]
    best = landscape.density.to_user(mode.point[None])
    scattered = (
        survey.witnesses[resample(np.log(survey.weights), chains, rng)] if survey.weights.any() else best
    )
    scattered, best_start = (
        np.where(np.isnan(request.start), part, request.start) for part in (scattered, best)
    )
    position = np.resize(
        np.where(landscape.target(scattered)[:, None] > -np.inf, scattered, best_start),
        (chains, landscape.size),
    )
    if (landscape.target(position) == -np.inf).any():
        raise ZeroDensityError
    stand_in = StandIn(best[0], mode.factor / np.where(landscape.space.log_scale, best[0], 1))
    state = starting_state(
        position, landscape.target(position), request.widths, stand_in, request.uniform, request.burn
    )
    return marked("metropolis", None, state)


def _evolution_state(found: Found, tuned: Tuned | None, request: Plan, rng: np.random.Generator) -> State:
    from mcfit.inference.samplers.evolution import CHAINS, starting_state

    landscape, mode = found.landscape, found.modes[0]
    if not tuned:
        gaussian = mixture_of([Component(mode.point, scatter_factor(mode.axes), 30)], [1.0])
        tuned = pilot_of(Natural(landscape.target, found.symmetry or None), gaussian, rng)
    centre = tuned.density.from_user(landscape.density.to_user(mode.point[None]))
    higher = np.argsort(-tuned.pool.values)[: 1 + len(tuned.pool.points) // 2]
    state = starting_state(np.concatenate([centre, tuned.pool.points[higher]]), request.chains or CHAINS, rng)
    return marked("evolution", tuned.density, tuned.proposal.to_arrays("proposal"), state)


def _automatic_state(
    found: Found, survey: Survey, tuned: Tuned | None, request: Plan, rng: np.random.Generator
) -> State:
    landscape = found.landscape
    # Hamiltonian paths never cross between modes.
    has_one_mode = shares(found.modes).max() > 0.99
    follows_gradient = landscape.target.smooth and (
        not tuned or (has_one_mode and landscape.size >= FEWEST_HAMILTONIAN_PARAMETERS)
    )
    if tuned:
        most = _HAMILTONIAN_STEPS if follows_gradient else _EVOLUTION_STEPS
        if survey.alarms:
            tuned = tuned._replace(steps=1.0)  # the result is void, so a glimpse is enough
        elif landscape.size > MOST_INDEPENDENT_PARAMETERS:
            most = _STEPS_IF_MANY
        else:
            tuned = adapt(tuned, survey, request.ess, rng)
        if len(tuned.pool.points) and tuned.steps < most:
            starts = independence.starting_state(tuned, request.chains or DEFAULT_CHAINS, rng)
            return marked(
                "independence", tuned.density, independence.tuning_state(tuned, request.ess), starts
            )
    if follows_gradient:
        return hamiltonian(landscape, survey, request, rng).state
    return _evolution_state(found, tuned, request, rng)


def _weighted_state(survey: Survey, tuned: Tuned | None, request: Plan, rng: np.random.Generator) -> State:
    from mcfit.inference.samplers.weighted import starting_state

    empty = starting_state(request.chains or DEFAULT_CHAINS, len(survey.best))
    if request.proposal or not tuned:
        return marked(request.sampler, None, empty)
    goal = 4 * request.ess  # these need more of a proposal than a chain does
    tuned = tuned if survey.alarms else adapt(tuned, survey, goal, rng)
    return marked(request.sampler, tuned.density, independence.tuning_state(tuned, goal), empty)


def _scouted(
    landscape: Landscape, survey: Survey, request: Plan, rng: np.random.Generator
) -> tuple[Survey, Tuned, State]:
    """Take witnesses, a proposal and its coordinates from a short Hamiltonian run. No mode shows a funnel."""
    sampler, blocks = (
        hamiltonian(landscape, survey, request._replace(chains=None, ess=0), rng),
        list[FloatArray](),
    )
    state = sampler.state
    while sum(map(len, blocks)) < 2000:
        state, block = sampler.advance(state, rng)
        blocks.append(block.draws.reshape(-1, landscape.size))
    draws = np.concatenate(blocks)
    tuned = tuned_on(density_of(landscape, survey, state), draws, request.ess, rng)
    survey = survey._replace(witnesses=draws, weights=np.full(len(draws), 1 / len(draws)))
    return survey, tuned, {"members": state["members"]}


def prepare(target: Target, request: Plan, rng: np.random.Generator) -> Prepared:
    found = search(Landscape(target), request.start, rng)
    landscape, best = found.landscape, found.modes[0]
    survey = Survey(
        best.point,
        best.sd,
        found.symmetry,
        improper.alarms(found),
        np.empty((0, landscape.size)),
        np.empty(0),
        [],
    )
    tuned = None
    hierarchy: State = {}
    if suits_independence(found) or (survey.alarms and request.sampler != "auto"):
        survey, tuned = first_proposal(found, survey, rng)
    else:
        survey = survey._replace(landmarks=_landmarks(found))
        # A Hamiltonian run of fixed length, or of few chains, cannot cheaply start again if it goes badly.
        is_rigid = (
            (request.iterations or request.chains)
            and target.levels
            and landscape.size <= MOST_PARAMETERS_INSTEAD
        )
        if request.sampler != "auto" or (is_rigid and not survey.alarms):
            survey, tuned, hierarchy = _scouted(landscape, survey, request, rng)
    if request.sampler == "auto":
        state = _automatic_state(found, survey, tuned, request, rng)
    elif request.sampler == "metropolis":
        state = _metropolis_state(found, survey, request, rng)
    else:
        state = _weighted_state(survey, tuned, request, rng)
    return Prepared(landscape, survey, rebuild(landscape, survey, request, {**hierarchy, **state}))
