"""Prepares the sampler that a run asks for, and rebuilds it from a stored state."""

from typing import NamedTuple

import numpy as np

from mcfit.density import FloatArray, Target
from mcfit.diagnostics import weight_ess
from mcfit.inference import independence
from mcfit.inference.adaptation import Adapted, adapt, with_tails
from mcfit.inference.climbing import column_lengths
from mcfit.inference.coordinates import Coordinates, Natural, Unchanged
from mcfit.inference.landscape import Landscape
from mcfit.inference.mixture import Component, mixture_of, scatter_factor
from mcfit.inference.modes import Mode, describe, shares
from mcfit.inference.pilot import (
    MOST_INDEPENDENT_PARAMETERS,
    Pilot,
    coordinates,
    gaussian_around,
    pilot_from,
    survey_and_pilot,
)
from mcfit.inference.pool import Proposal, fill_pool, resample
from mcfit.inference.sampler import Sampler, State
from mcfit.inference.search import Found, search
from mcfit.inference.standardised import Standardised
from mcfit.inference.survey import Survey

DEFAULT_CHAINS = 4
# Past this many independence steps per effective draw, a sampler that moves locally is safer.
_HAMILTONIAN_STEPS, _EVOLUTION_STEPS = 40, 300


class Request(NamedTuple):
    sampler: str
    chains: int | None
    ess: int
    iterations: int | None
    burn: int
    start: FloatArray  # NaN where not given, as in `widths`
    widths: FloatArray
    uniform: bool
    proposal: Proposal | None


class Prepared(NamedTuple):
    landscape: Landscape
    survey: Survey
    sampler: Sampler


def _marked(kind: str, density: Coordinates | None, *parts: State) -> State:
    state = {key: array for part in parts for key, array in part.items()}
    return state | {"kind": np.array(kind), "standardised": np.array(isinstance(density, Standardised))}


def _density(landscape: Landscape, survey: Survey, state: State) -> Coordinates:
    if "members" not in state:
        return coordinates(landscape, survey.best, survey.symmetry or None, bool(state["standardised"]))
    from mcfit.inference.unbounded import NonCentred

    return NonCentred(landscape.target, survey.symmetry or None, state["members"])


def rebuild(landscape: Landscape, survey: Survey, request: Request, state: State) -> Sampler:
    """Samplers are imported as they are needed, since most runs need only the first."""
    target, restriction, kind = landscape.target, survey.symmetry or None, str(state["kind"])
    density = _density(landscape, survey, state)
    if kind == "independence":

        def follow_gradient(rng: np.random.Generator) -> Sampler:
            mode = describe(landscape, survey.best[None], np.zeros(1))[0]
            return rebuild(landscape, survey, request, _hamiltonian_state(target, mode, request, rng))

        return independence.Independence(
            density, state, follow_gradient if landscape.size >= 10 and target.smooth else None
        )
    if kind == "hamiltonian":
        from mcfit.inference.hamiltonian import Hamiltonian

        return Hamiltonian(target, restriction, state)
    if kind == "evolution":
        from mcfit.inference.evolution import Evolution

        return Evolution(density, state)
    if kind == "metropolis":
        from mcfit.inference.metropolis import Metropolis

        return Metropolis(target, density.nanoseconds, target.space.names, state)
    from mcfit.inference.weighted import Importance, Rejection

    weighted = Importance if kind == "importance" else Rejection
    return weighted(
        Unchanged(target) if request.proposal else density, request.proposal, request.iterations, state
    )


def _metropolis_state(found: Found, survey: Survey, request: Request, rng: np.random.Generator) -> State:
    from mcfit.inference.metropolis import starting_state

    landscape, chains, mode = found.landscape, request.chains or DEFAULT_CHAINS, found.modes[0]
    best = landscape.density.to_user(mode.point[None])
    scattered = best
    if weight_ess(np.log(survey.weights)) > 1:
        scattered = survey.witnesses[resample(np.log(survey.weights), chains, rng)]
    position = np.where(
        np.isnan(request.start), np.broadcast_to(scattered, (chains, landscape.size)), request.start
    )
    conditional_sd = np.where(landscape.space.log_scale, best[0], 1) / column_lengths(mode.factor[None])[0]
    state = starting_state(
        position, landscape.target(position), request.widths, conditional_sd, request.uniform, request.burn
    )
    return _marked("metropolis", None, state)


def _hamiltonian_state(target: Target, mode: Mode, request: Request, rng: np.random.Generator) -> State:
    from mcfit.inference.hamiltonian import CHAINS, starting_state

    return _marked("hamiltonian", None, starting_state(target, mode, request.chains or CHAINS, rng))


def _evolution_state(
    found: Found, pilot: Pilot | None, adapted: Adapted | None, request: Request, rng: np.random.Generator
) -> State:
    from mcfit.inference.evolution import CHAINS, starting_state

    mode = found.modes[0]
    density = pilot.density if pilot else Natural(found.landscape.target, found.symmetry or None)
    proposal = (
        adapted.proposal
        if adapted
        else with_tails(mixture_of([Component(mode.point, scatter_factor(mode.axes), 30)], [1.0]))
    )
    pool = fill_pool(density, proposal, 2000, rng)
    centre = density.from_user(found.landscape.density.to_user(mode.point[None]))
    archive = np.concatenate([centre, pool.points[np.argsort(-pool.values)[: 1 + len(pool.points) // 2]]])
    return _marked(
        "evolution",
        density,
        proposal.to_arrays("proposal"),
        starting_state(archive, request.chains or CHAINS, rng),
    )


def _automatic_state(
    found: Found, survey: Survey, pilot: Pilot | None, request: Request, rng: np.random.Generator
) -> State:
    target, adapted = found.landscape.target, None
    can_follow_gradient = target.smooth and (not pilot or shares(found.modes).max() > 0.99)
    if pilot:
        is_final = survey.alarms or found.landscape.size > MOST_INDEPENDENT_PARAMETERS
        adapted = (
            pilot.first if is_final else adapt(pilot.density, pilot.first.core, pilot.first, request.ess, rng)
        )
        most = _HAMILTONIAN_STEPS if can_follow_gradient and found.landscape.size >= 10 else _EVOLUTION_STEPS
        most = 8 if found.landscape.size > MOST_INDEPENDENT_PARAMETERS else most
        if len(adapted.pool.points) and (adapted.steps < most or survey.alarms):
            adapted = adapted._replace(steps=1.0) if survey.alarms else adapted  # a glimpse is enough
            starts = independence.starting_state(adapted, request.chains or DEFAULT_CHAINS, rng)
            return _marked(
                "independence",
                pilot.density,
                independence.tuning_state(pilot.first.core, adapted, request.ess),
                starts,
            )
    if can_follow_gradient and (not pilot or found.landscape.size >= 10):
        return _hamiltonian_state(target, found.modes[0], request, rng)
    return _evolution_state(found, pilot, adapted, request, rng)


def _weighted_state(survey: Survey, pilot: Pilot | None, request: Request, rng: np.random.Generator) -> State:
    from mcfit.inference.weighted import starting_state

    empty = starting_state(request.chains or DEFAULT_CHAINS, len(survey.best))
    if request.proposal or not pilot:
        return _marked(request.sampler, None, empty)
    goal = 4 * request.ess  # these need more of a proposal than a chain does
    adapted = pilot.first if survey.alarms else adapt(pilot.density, pilot.first.core, pilot.first, goal, rng)
    return _marked(
        request.sampler, pilot.density, independence.tuning_state(pilot.first.core, adapted, goal), empty
    )


def _scouted(
    found: Found, survey: Survey, request: Request, rng: np.random.Generator
) -> tuple[Survey, Pilot, State]:
    """Take witnesses and a proposal from a short Hamiltonian run: no mode shows a hierarchy's funnel."""
    landscape = found.landscape
    state = _hamiltonian_state(landscape.target, found.modes[0], request._replace(chains=None), rng)
    sampler, blocks = rebuild(landscape, survey, request, state), list[FloatArray]()
    while sum(map(len, blocks)) < 2000:
        state, block = sampler.advance(state, rng)
        blocks.append(block.draws.reshape(-1, landscape.size))
    draws, members = np.concatenate(blocks), {"members": state["members"]}
    density = _density(landscape, survey, state)
    survey = survey._replace(witnesses=draws, weights=np.full(len(draws), 1 / len(draws)))
    return (
        survey,
        pilot_from(density, mixture_of([gaussian_around(density.from_user(draws))], [1.0]), rng),
        members,
    )


def prepare(target: Target, request: Request, rng: np.random.Generator) -> Prepared:
    found = search(Landscape(target), request.start, rng)
    is_weighted = request.sampler in ("importance", "rejection")
    survey, pilot = survey_and_pilot(
        found, rng, always=is_weighted and not (request.proposal or target.levels)
    )
    members: State = {}
    if target.levels and request.sampler != "auto" and not survey.alarms:
        survey, pilot, members = _scouted(found, survey, request, rng)
    if is_weighted:
        state = {**_weighted_state(survey, pilot, request, rng), **members}
    elif request.sampler == "metropolis":
        state = _metropolis_state(found, survey, request, rng)
    else:
        state = _automatic_state(found, survey, pilot, request, rng)
    return Prepared(found.landscape, survey, rebuild(found.landscape, survey, request, state))
