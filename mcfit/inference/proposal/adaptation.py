"""Improves a proposal until another round would cost more than the sampling that it saves."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.diagnostics import weight_ess
from mcfit.inference.coordinates.natural import Coordinates
from mcfit.inference.proposal.mixture import Mixture, mixture_of
from mcfit.inference.proposal.pool import Pool, autocorrelation_time, fill_pool, holding_times, resample
from mcfit.inference.proposal.refitting import refit, split
from mcfit.inference.proposal.tempering import temper
from mcfit.inference.samplers import moves
from mcfit.inference.samplers.moves import Population
from mcfit.inference.search.survey import Survey

# The share kept for the search's own components, so that adapting cannot lose a mode.
_ANCHOR_SHARE = 0.04
_TAIL_SHARE = 0.04
_MOST_ROUNDS, _PATIENCE = 30, 4
_POOR = 3  # steps per effective draw past which a proposal is adapted whatever the cost
# If more than this share of the population would wait this long, it is in a tail not yet covered.
_LAGGING_SHARE, _LONG_WAIT = 0.003, 12
_NANOSECONDS_FOR_TAILS = 1.5e8


class Tuned(NamedTuple):
    """A proposal, and how well it does."""

    density: Coordinates
    searched: Mixture  # a component for each mode, stretch of ridge and sweep that the search found
    core: Mixture  # the fitted components
    proposal: Mixture  # the core with its safeguards
    pool: Pool  # fresh from the proposal
    steps: float  # predicted, per effective draw

    @property
    def size(self) -> int:
        return self.pool.points.shape[1]

    @property
    def nanoseconds(self) -> float:
        return point_nanoseconds(self.density, self.proposal, self.size)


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


def tried(
    density: Coordinates,
    searched: Mixture,
    core: Mixture,
    proposal: Mixture,
    count: int,
    rng: np.random.Generator,
) -> Tuned:
    pool = fill_pool(density, proposal, count, rng)
    return Tuned(density, searched, core, proposal, pool, autocorrelation_time(pool))


def _explore(
    density: Coordinates, proposal: Mixture, population: Population, rng: np.random.Generator
) -> Population:
    """Local steps take the population into tails that the proposal does not reach."""
    points, correction = moves.local_proposals(proposal, population.points, rng)
    proposed = Population(points, density(points))
    return moves.updated(
        population, proposed, moves.accepted(proposed.values - population.values + correction, rng)
    )


def _weighed(population: Population, tuned: Tuned) -> tuple[FloatArray, FloatArray]:
    """Return each member's log weight, and how many independence steps a chain would wait there."""
    log_weights = population.values - tuned.proposal.log_density(population.points)
    return log_weights, np.minimum(holding_times(tuned.pool, log_weights), len(log_weights))


def _exchange(
    population: Population, log_weights: FloatArray, pool: Pool, rng: np.random.Generator
) -> Population:
    """Give each member one independence step, to a proposal that is already evaluated."""
    rows = np.arange(len(log_weights)) % len(pool.points)
    moved = moves.accepted(pool.log_weights[rows] - log_weights, rng)
    return moves.updated(population, Population(pool.points[rows], pool.values[rows]), moved)


def _round_cost(tuned: Tuned) -> float:
    fitting = 25 * (tuned.size + 4) * len(tuned.proposal.components)
    return population_size(tuned.size) * (2.5 * tuned.nanoseconds + fitting) + 2e6


def _worth_a_round(tuned: Tuned, goal: float, gain: float) -> bool:
    """`gain` is the share of the excess steps that a round is expected to remove."""
    # A mixture fitted to a finite population has errors of its own, which grow with its parameters.
    floor = 1.3 + 2 * tuned.size * (tuned.size + 3) / population_size(tuned.size)
    # Long waits also mean poorly covered tails, which are worth more than the time alone.
    saving = gain * goal * (tuned.steps - floor) * tuned.nanoseconds * (3 if tuned.steps > 4 else 1)
    return saving > _round_cost(tuned)


def _training_set(population: Population, pool: Pool) -> tuple[FloatArray, FloatArray]:
    """Return the pool and then the population, weighted by what each point is worth."""
    # Capped, so that one lucky proposal cannot claim a component.
    weights = np.minimum(np.exp(pool.log_weights - pool.log_mean_weight), np.sqrt(len(pool.points)))
    weights *= weight_ess(pool.log_weights) / len(weights)
    return np.concatenate([pool.points, population.points]), np.append(
        weights, np.ones(len(population.points))
    )


def _is_better(latest: Tuned, best: Tuned) -> bool:
    """A later proposal has seen more of the tails, so it may replace a poor one that seems better."""
    return latest.steps < (1.3 if best.steps > _POOR else 1.05) * best.steps


def adapt(first: Tuned, survey: Survey, goal: float, rng: np.random.Generator) -> Tuned:
    """Improve a first proposal, if it needs it. `goal` is the ESS that will be wanted."""
    if not len(first.pool.points) or not (
        first.steps > _POOR + first.size / 20 or _worth_a_round(first, goal, 0.6)
    ):
        return first
    population, core = temper(
        first.density, first.proposal, first.core, first.pool, population_size(first.size), rng
    )
    if survey.weights.any() and weight_ess(np.log(survey.weights)) > 2 * weight_ess(first.pool.log_weights):
        # The witnesses have seen more than the pilot, so they make up half the population.
        rows = resample(np.log(survey.weights), len(population.points) // 2, rng)
        population.points[: len(rows)] = first.density.from_user(survey.witnesses[rows])
        population.values[: len(rows)] = first.density(population.points[: len(rows)])
    best = refine(first._replace(core=core), population, goal, rng)
    return best if first.steps > 2 * _POOR or _is_better(best, first) else first


def refine(first: Tuned, population: Population, goal: float, rng: np.random.Generator) -> Tuned:
    """Refit the proposal, round by round, to a population from the posterior that keeps exploring."""
    density, searched, count = first.density, first.searched, len(population.points)
    anchors = mixture_of(searched.components, np.sqrt(searched.weights))
    best = latest = first
    training: list[tuple[FloatArray, FloatArray]] = []
    idle = 0
    for number in range(_MOST_ROUNDS):
        population = _explore(density, latest.proposal, population, rng)
        training = [*training[-1:], _training_set(population, latest.pool)]
        points, weights = (np.concatenate(parts) for parts in zip(*training, strict=True))
        core = latest.core
        if number or first.size < 6:  # with more parameters, one component is first worth refitting alone
            shortfall = np.minimum(_weighed(population, latest)[1], 30) - 1
            core = split(core, points, weights, np.pad(shortfall, (len(points) - count, 0)))
        core = refit(core, points, weights, 3)
        proposal = with_tails(core).with_share(anchors, _ANCHOR_SHARE)
        population = _explore(density, proposal, population, rng)
        latest = tried(density, searched, core, proposal, count, rng)
        if len(latest.pool.points) < 16:
            break
        log_weights, waits = _weighed(population, latest)
        latest = latest._replace(steps=(latest.steps + 2 * float(waits.mean()) - 1) / 2)
        population = _exchange(population, log_weights, latest.pool, rng)
        idle = 0 if latest.steps < 0.9 * best.steps else idle + 1
        best = latest if not number or _is_better(latest, best) else best
        lagging = (waits > _LONG_WAIT * max(1, first.size / 8)).mean() > _LAGGING_SHARE
        unsettled = lagging or (number < 2 and first.steps > 3 * _POOR)
        affordable = (number + 1) * _round_cost(best) < _NANOSECONDS_FOR_TAILS
        if idle >= _PATIENCE or not (
            (unsettled and affordable) or _worth_a_round(best, goal, 0.4 / (1 + idle))
        ):
            break
    return best
