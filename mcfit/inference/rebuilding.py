"""Builds a sampler from its state, whether fresh or read from a chain.

Samplers are imported as they are needed, since most runs need only the first.
"""

from functools import partial

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.coordinates.natural import Coordinates, Unchanged
from mcfit.inference.coordinates.standardised import Standardised
from mcfit.inference.coordinates.straightened import Straightened, bend_from_array
from mcfit.inference.proposal.adaptation import Tuned, population_size, refine
from mcfit.inference.proposal.mixture import mixture_of
from mcfit.inference.proposal.pilot import coordinates, gaussian_around, pilot_of
from mcfit.inference.samplers.base import Sampler, State
from mcfit.inference.samplers.independence import Independence, starting_state, tuning_state
from mcfit.inference.samplers.moves import Population
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import describe
from mcfit.inference.search.survey import Survey
from mcfit.target import DEFAULT_CHAINS, Plan

# With fewer parameters, even a poor independence proposal outruns Hamiltonian paths.
FEWEST_HAMILTONIAN_PARAMETERS = 10
# Up to this many, a mixture may replace Hamiltonian paths, if it needs no more steps than this.
MOST_PARAMETERS_INSTEAD, _MOST_STEPS_INSTEAD = 24, 15


def marked(kind: str, density: Coordinates | None, *parts: State) -> State:
    """Join the parts of a state, and record its sampler and coordinates."""
    state = {key: array for part in parts for key, array in part.items()}
    if isinstance(density, Straightened):
        state["bend"], density = density.bend.to_array(), density.inner
    return state | {"kind": np.array(kind), "standardised": np.array(isinstance(density, Standardised))}


def density_of(landscape: Landscape, survey: Survey, state: State) -> Coordinates:
    if "members" in state:
        from mcfit.inference.coordinates.unbounded import NonCentred

        return NonCentred(landscape.target, survey.symmetry or None, state["members"])
    density = coordinates(landscape, survey.best, survey.symmetry or None, bool(state["standardised"]))
    return (
        Straightened(density, bend_from_array(state["bend"], landscape.size)) if "bend" in state else density
    )


def tuned_on(density: Coordinates, draws: FloatArray, goal: float, rng: np.random.Generator) -> Tuned:
    """Fit an independence proposal to another sampler's (..., parameter) draws."""
    user = draws.reshape(-1, draws.shape[-1])
    points = density.from_user(user[rng.integers(len(user), size=population_size(user.shape[1]))])
    first = pilot_of(density, mixture_of([gaussian_around(points)], [1.0]), rng)
    return refine(first, Population(points, density(points)), goal, rng) if len(first.pool.points) else first


def _independent_instead(
    landscape: Landscape,
    survey: Survey,
    request: Plan,
    state: State,
    draws: FloatArray,
    rng: np.random.Generator,
) -> Sampler | None:
    """A mixture can follow what one metric cannot, such as the mean of very few groups."""
    tuned = tuned_on(density_of(landscape, survey, state), draws, 4 * request.ess, rng)
    if tuned.steps > _MOST_STEPS_INSTEAD:
        return None
    parts = tuning_state(tuned, request.ess), starting_state(tuned, request.chains or DEFAULT_CHAINS, rng)
    return rebuild(
        landscape, survey, request, marked("independence", None, {"members": state["members"]}, *parts)
    )


def hamiltonian(landscape: Landscape, survey: Survey, request: Plan, rng: np.random.Generator) -> Sampler:
    from mcfit.inference.samplers import hamiltonian

    mode = describe(landscape, survey.best[None], landscape.density(survey.best[None]))[0]
    chains = request.chains or hamiltonian.chains_for(landscape.target, request.ess)
    state = hamiltonian.starting_state(landscape.target, mode, chains, rng)
    return rebuild(landscape, survey, request, marked("hamiltonian", None, state))


def rebuild(landscape: Landscape, survey: Survey, request: Plan, state: State) -> Sampler:
    target, density, kind = landscape.target, density_of(landscape, survey, state), str(state["kind"])
    # A function that takes one point at a time may be very slow, and a checkpoint must wait for its block.
    state = {**state, "largest block": np.array(128 if target.is_unbatched else 65_536)}
    if kind == "independence":
        has_fallback = (
            landscape.size >= FEWEST_HAMILTONIAN_PARAMETERS and target.smooth and "members" not in state
        )
        return Independence(
            density, state, partial(hamiltonian, landscape, survey, request) if has_fallback else None
        )
    if kind == "hamiltonian":
        from mcfit.inference.samplers.hamiltonian import Hamiltonian

        instead = partial(_independent_instead, landscape, survey, request)
        return Hamiltonian(
            target,
            survey.symmetry or None,
            state,
            instead if landscape.size <= MOST_PARAMETERS_INSTEAD else None,
        )
    if kind == "evolution":
        from mcfit.inference.samplers.evolution import Evolution

        return Evolution(density, state)
    if kind == "metropolis":
        from mcfit.inference.samplers.metropolis import Metropolis

        return Metropolis(target, density.nanoseconds, target.space.names, state)
    from mcfit.inference.samplers.weighted import Importance, Rejection

    weighted = Importance if kind == "importance" else Rejection
    return weighted(
        Unchanged(target) if request.proposal else density, request.proposal, request.iterations, state
    )
