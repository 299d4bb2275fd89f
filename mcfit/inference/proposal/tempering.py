"""Carries a population from a proposal to the posterior, through proposal^(1 - β) posterior^β."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.diagnostics import normalised_weights, weight_ess
from mcfit.inference.proposal.mixture import Mixture
from mcfit.inference.proposal.pool import Pool, resample
from mcfit.inference.proposal.refitting import refit
from mcfit.inference.samplers import moves
from mcfit.inference.samplers.moves import Population
from mcfit.target import LogDensity

_MOST_STAGES = 40


def _next_temperature(log_ratios: FloatArray, room: float) -> float:
    """Return the largest step, up to `room`, that leaves a third of the population effective."""

    def is_gentle(step: float) -> bool:
        return weight_ess(step * log_ratios) >= len(log_ratios) / 3

    if is_gentle(room):
        return room
    low, high = 1e-12 * room, room
    for _ in range(10):
        middle = np.sqrt(low * high)
        low, high = (middle, high) if is_gentle(middle) else (low, middle)
    return low


def temper(
    density: LogDensity, proposal: Mixture, core: Mixture, pool: Pool, count: int, rng: np.random.Generator
) -> tuple[Population, Mixture]:
    """Return `count` points from the posterior, and `core` as refitted along the way."""
    population, log_ratios, room = Population(pool.points, pool.values), pool.log_weights, 1.0
    for stage in range(_MOST_STAGES + 1):
        step = _next_temperature(log_ratios, room) if stage < _MOST_STAGES else room
        room -= step
        core = refit(core, population.points, normalised_weights(step * log_ratios), 2)
        rows = resample(step * log_ratios, count, rng)
        population = Population(population.points[rows], population.values[rows])
        log_ratios = log_ratios[rows]
        if not room:
            break
        local = core if any(not component.histograms for component in core.components) else proposal
        for move, guide in (moves.independent_proposals, core), *[(moves.local_proposals, local)] * 2:
            points, correction = move(guide, population.points, rng)
            proposed = Population(points, density(points))
            ratios = proposed.values - proposal.log_density(points)
            gain = proposed.values - population.values - room * (ratios - log_ratios)
            moved = moves.accepted(gain + correction, rng)
            population = moves.updated(population, proposed, moved)
            log_ratios = np.where(moved, ratios, log_ratios)
    return population, core
