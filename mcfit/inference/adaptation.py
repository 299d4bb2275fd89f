"""Improves a proposal until another round would cost more than the sampling that it saves."""

from typing import NamedTuple

import numpy as np

from mcfit.density import FloatArray
from mcfit.diagnostics import normalised_weights, weight_ess
from mcfit.inference import moves
from mcfit.inference.coordinates import Coordinates
from mcfit.inference.mixture import Mixture, mixture_of
from mcfit.inference.moves import Population
from mcfit.inference.pool import Pool, autocorrelation_time, fill_pool, holding_times, resample
from mcfit.inference.refitting import refit, split

# The share kept for the search's own components, so that adapting cannot lose a mode.
_ANCHOR_SHARE = 0.04
_TAIL_SHARE = 0.04
_MOST_ROUNDS, _PATIENCE = 30, 4
_MOST_STAGES = 40
_LONG_WAIT, _LAGGING_SHARE = 12, 0.003
_POOR = 3  # steps per effective draw past which a proposal is adapted whatever the cost


class Adapted(NamedTuple):
    core: Mixture  # the fitted components, without the safeguards around them
    proposal: Mixture
    pool: Pool  # fresh from that proposal
    steps: float  # predicted, per effective draw


def with_tails(mixture: Mixture) -> Mixture:
    """Add wide, heavy-tailed copies of the main components, which bound the weights."""
    order = np.argsort(-mixture.weights)[:6]
    size = len(mixture.components[order[0]].mean) + 1
    copies = [mixture.components[number].widened(1 + 1.2 / np.sqrt(size), 3) for number in order]
    return mixture.with_share(mixture_of(copies, np.sqrt(mixture.weights[order])), _TAIL_SHARE)


def population_size(size: int) -> int:
    return int(np.clip(300 * size, 1000, 3000))


def point_nanoseconds(density: Coordinates, mixture: Mixture, size: int) -> float:
    """Estimate the cost of one proposal: evaluating it, weighing it and diagnosing it."""
    return density.nanoseconds + 150 + 130 * size + len(mixture.components) * (8 + 2 * size + 0.05 * size**2)


def _next_temperature(log_ratios: FloatArray, room: float) -> float:
    """Return the largest step, up to `room`, that leaves a third of the population effective."""
    low, high = 1e-12 * room, room
    if weight_ess(high * log_ratios) >= len(log_ratios) / 3:
        return high
    for _ in range(10):
        middle = np.sqrt(low * high)
        low, high = (
            (middle, high) if weight_ess(middle * log_ratios) >= len(log_ratios) / 3 else (low, middle)
        )
    return low


def _temper(
    density: Coordinates, proposal: Mixture, core: Mixture, pool: Pool, rng: np.random.Generator
) -> tuple[Population, Mixture]:
    """Carry a population from the proposal to the posterior, through proposal^(1 - β) posterior^β."""
    count = population_size(pool.points.shape[1])
    population, log_ratios, beta = Population(pool.points, pool.values), pool.log_weights, 0.0
    for stage in range(_MOST_STAGES + 1):
        step = _next_temperature(log_ratios, 1 - beta) if stage < _MOST_STAGES else 1 - beta
        last = step == 1 - beta
        beta += step
        core = refit(core, population.points, normalised_weights(step * log_ratios), 2)
        rows = resample(step * log_ratios, count, rng)
        population, log_ratios = (
            Population(population.points[rows], population.values[rows]),
            log_ratios[rows],
        )
        if last:
            break
        for independent in (True, False, False):
            if independent:
                points = core.draw(rng, count)
                correction = core.log_density(population.points) - core.log_density(points)
            else:
                points, correction = moves.local_proposals(
                    core if _has_shapes(core) else proposal, population.points, rng
                )
            proposed = Population(points, density(points))
            ratios = proposed.values - proposal.log_density(points)
            gain = proposed.values - population.values - (1 - beta) * (ratios - log_ratios)
            moved = moves.accepted(gain + correction, rng)
            population, log_ratios = (
                moves.updated(population, proposed, moved),
                np.where(moved, ratios, log_ratios),
            )
    return population, core


def _has_shapes(mixture: Mixture) -> bool:
    return any(not component.histograms for component in mixture.components)


def _explore(
    density: Coordinates, proposal: Mixture, population: Population, rng: np.random.Generator
) -> Population:
    """Local steps take the population into tails that the proposal does not reach."""
    points, correction = moves.local_proposals(proposal, population.points, rng)
    proposed = Population(points, density(points))
    return moves.updated(
        population, proposed, moves.accepted(proposed.values - population.values + correction, rng)
    )


def _exchange(
    population: Population, log_weights: FloatArray, pool: Pool, rng: np.random.Generator
) -> Population:
    """Give each member one independence step, to a proposal that is already evaluated."""
    rows = np.arange(len(log_weights)) % len(pool.points)
    moved = moves.accepted(pool.log_weights[rows] - log_weights, rng)
    return moves.updated(population, Population(pool.points[rows], pool.values[rows]), moved)


def _round_cost(density: Coordinates, best: Adapted) -> float:
    size = best.pool.points.shape[1]
    point = point_nanoseconds(density, best.proposal, size)
    return population_size(size) * (2.5 * point + 25 * (size + 4) * len(best.proposal.components)) + 2e6


def _worth_a_round(density: Coordinates, best: Adapted, goal: float, gain: float) -> bool:
    size = best.pool.points.shape[1]
    point = point_nanoseconds(density, best.proposal, size)
    # Long waits also mean poorly covered tails, which are worth more than the time alone.
    # A mixture fitted to a finite population has errors of its own, which grow with its parameters.
    floor = 1.3 + 2 * size * (size + 3) / population_size(size)
    saving = gain * goal * (best.steps - floor) * point * (3 if best.steps > 4 else 1)
    return saving > _round_cost(density, best)


def adapt(
    density: Coordinates,
    searched: Mixture,
    first: Adapted,
    goal: float,
    rng: np.random.Generator,
    population: Population | None = None,
) -> Adapted:
    """`searched` holds the search's own components. `goal` is the ESS that will be needed."""
    insist = population is not None
    if not len(first.pool.points) or not (
        insist
        or first.steps > _POOR + first.pool.points.shape[1] / 20
        or _worth_a_round(density, first, goal, 0.6)
    ):
        return first
    core, anchors = first.core, mixture_of(searched.components, np.sqrt(searched.weights))
    best = latest = first
    if population is None:
        population, core = _temper(density, first.proposal, core, first.pool, rng)
    count, size = population.points.shape
    training: list[tuple[FloatArray, FloatArray]] = []
    idle = 0
    for number in range(_MOST_ROUNDS):
        population = _explore(density, latest.proposal, population, rng)
        pool = latest.pool
        # Capped, so that one lucky proposal cannot claim a component.
        weights = np.minimum(np.exp(pool.log_weights - pool.log_mean_weight), np.sqrt(len(pool.points)))
        fresh = [
            (population.points, np.ones(count)),
            (pool.points, weights * weight_ess(pool.log_weights) / len(weights)),
        ]
        training = [*training[-2:], *fresh]
        points, weights = (np.concatenate(parts) for parts in zip(*training, strict=True))
        if number or insist or size < 6:
            members = np.minimum(
                holding_times(pool, population.values - latest.proposal.log_density(population.points)), 30
            )
            shortfall = np.concatenate(
                [np.zeros(len(points) - count - len(pool.points)), members - 1, np.zeros(len(pool.points))]
            )
            core = split(core, points, weights, shortfall)
        core = refit(core, points, weights, 3)
        proposal = with_tails(core).with_share(anchors, _ANCHOR_SHARE)
        population = _explore(density, proposal, population, rng)
        pool = fill_pool(density, proposal, count, rng)
        if len(pool.points) < 16:
            break
        log_weights = population.values - proposal.log_density(population.points)
        waits = np.minimum(holding_times(pool, log_weights), count)
        latest = Adapted(core, proposal, pool, (autocorrelation_time(pool) + 2 * float(waits.mean()) - 1) / 2)
        population = _exchange(population, log_weights, pool, rng)
        idle = 0 if latest.steps < 0.9 * best.steps else idle + 1
        # A later proposal has seen more of the tails, so it is preferred even if it seems a little worse.
        if latest.steps < (1.3 if best.steps > _POOR else 1.05) * best.steps or (
            best is first and (insist or first.steps > 2 * _POOR)
        ):
            best = latest
        # Members that would wait long are in a tail that the proposal has yet to reach.
        lagging = (waits > _LONG_WAIT * max(1, size / 8)).mean() > _LAGGING_SHARE
        unsettled = (lagging or (number < 2 and first.steps > 3 * _POOR)) and (number + 1) * _round_cost(
            density, best
        ) < 1.5e8
        if idle >= _PATIENCE or not (unsettled or _worth_a_round(density, best, goal, 0.4 / (1 + idle))):
            break
    return best
