"""Fits the independence proposal: a first mixture from the search, and then one loop that repairs it.

The loop is population Monte Carlo. A population from the posterior keeps exploring. Wherever the proposal is
thin it gains components (Raftery and Bao 2010), and is refitted, until a round costs more than it saves.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.diagnostics import normalised_weights
from mcfit.inference.coordinates.natural import Evaluated
from mcfit.inference.mixture import Mixture, blended
from mcfit.inference.search.modes import Modes
from mcfit.inference.tuning import moves
from mcfit.inference.tuning.chart import Chart, Choice
from mcfit.inference.tuning.factors import Product, WithProduct, product_for
from mcfit.inference.tuning.pool import FEWEST_POINTS, Pool, fill_pool, joined, pool_of, resample
from mcfit.inference.tuning.refit import as_counts, refit
from mcfit.target import BATCH_SECONDS, Cost

# The defensive mixture (Hesterberg 1995): the shares of the fitted components, of their heavy-tailed copies,
# and of what the search found, which tuning can then never lose.
_SHARES = np.array([0.92, 0.04, 0.04])
_TAIL_COPIES, _TAIL_DEGREES = 6, 2.0
_KEPT_MODES = 24
_LEAST_SHARE = 1e-5  # of a mode that gets a component
_FEWEST_PILOT, MOST_PILOT = 300, 1000
_WIDE_POINTS = 100  # for each wide component, in a search of one round
_POPULATION_PER_AXIS, _LARGEST_POPULATION = 600, 3000
_BIRTHS, _MOST_BORN = 6, 64  # in a round, and in all
_LONG_WAIT = 10  # steps, past which the proposal is thin at a point
# A mixture that stays this poor is too coarse for the posterior. Heavier tails bound its weights, and so
# do shares that are evened by this power, since its light components are the worst fitted.
_POOR_STEPS, _POOR_POWER = 5, 0.8
_RENEWED_SHARE, _LIGHTEST = 0.5, 0.03
# A second product is for points where a chain waits this many steps, if they earn it a share in this range.
_BOOSTED_WAIT, _BOOST_SHARES = 3, (0.05, 0.4)
_MOST_ROUNDS, _PATIENCE = 30, 4
_ROUND_GAIN = 0.5  # the share of the excess steps that the first round is expected to remove
_SECONDS_FOR_TAILS = 0.7  # spent on thin places, on top of what sampling will take, even if it saves none
_FEWEST_STEPS = 1.3  # that the heavy tails of even a perfect fit cost
_PROGRESS, _SETBACK = 0.9, 1.5  # multiples of the fewest steps so far: a gain, and a real loss
_FITTED_SAMPLES = 3  # the latest, to which the mixture is refitted
_BORN_SHARES = (0.01, 0.5)  # of the mixture, that new components take
_LONG_WAIT_AXES = 8  # past which a long wait grows in proportion
_AXES_PER_DEGREE = 4  # of freedom, in a poor mixture
_NO_WEIGHT = 1e-7
# A round evaluates each point three times and weighs it far more often, in this many calls.
_ROUND_EVALUATIONS, _ROUND_WEIGHINGS, _ROUND_CALLS = 3, 12, 15
_DIAGNOSIS_SECONDS = 1.3e-7  # for each value drawn


class Fitted(NamedTuple):
    """A proposal, as it is stored."""

    choice: Choice
    searched: Mixture  # a component for each mode, stretch of ridge and block that may wander
    core: Mixture  # the fitted components
    steps: float  # predicted, per effective draw
    products: tuple[Product, ...] = ()

    @property
    def proposal(self) -> Mixture | WithProduct:
        proposal: Mixture | WithProduct = self.mixture
        for product in self.products:
            proposal = WithProduct(proposal, product)
        return proposal

    @property
    def mixture(self) -> Mixture:
        return _defensive_mixture(
            self.core, self.searched, math.prod(1 - each.share for each in self.products)
        )


@lru_cache(maxsize=2)  # A mixture keeps the matrices that drawing and weighing need.
def _defensive_mixture(core: Mixture, searched: Mixture, core_share: float) -> Mixture:
    heaviest = core.take(np.argsort(-core.weights)[:_TAIL_COPIES])
    tails = _evened(heaviest).widened(1 + 1 / np.sqrt(core.size + 1), _TAIL_DEGREES)
    # A product takes its share from the fitted components, and leaves the safeguards whole.
    return blended([core, tails, searched], _SHARES * [core_share, 1, 1])


class Tuned(NamedTuple):
    chart: Chart
    fitted: Fitted
    pool: Pool  # fresh from the proposal
    sample: Pool  # the best picture of the posterior so far, which the proposal may not cover

    @property
    def cost(self) -> Cost:
        return proposal_cost(self.chart, self.fitted.proposal)


def proposal_cost(chart: Chart, proposal: Mixture | WithProduct) -> Cost:
    """The cost of drawing, evaluating, weighing and diagnosing a point."""
    return chart.coordinates.cost.times(1, proposal.seconds + _DIAGNOSIS_SECONDS * chart.landscape.size)


def _evened(mixture: Mixture) -> Mixture:
    return mixture.weighted(np.sqrt(mixture.weights))


def _surveyed(
    chart: Chart, fitted: Fitted, pool: Pool, wide: Mixture | None, count: int, rng: np.random.Generator
) -> Pool:
    """Add draws from the wide components to a pool of the proposal's, and weigh them all together."""
    if not wide:
        return pool
    # A draw that is out of order stands for its sorted copy.
    points = chart.fold(drawn := wide.draw(rng, count))
    both = joined(pool.inside, chart.coordinates.evaluate(points, rng))
    densities = wide.log_density(both.points)
    if (folded := np.flatnonzero((points != drawn).any(axis=1))).size:
        rows = pool.size + folded
        densities[rows] = np.maximum(densities[rows], wide.log_density(drawn[folded]))
    proposed = np.append(pool.inside.values - pool.log_weights, fitted.proposal.log_density(points))
    # The balance heuristic (Veach and Guibas 1995).
    return pool_of(both, np.logaddexp(densities + np.log(count), proposed + np.log(pool.drawn)), 1)


def pilot(chart: Chart, modes: Modes, rng: np.random.Generator) -> Tuned:
    """Try a component at each mode, and look for mass elsewhere with components as wide as the priors."""
    core = chart.components(modes.take(modes.shares > _LEAST_SHARE))
    main, wide = _evened(core.take(np.argsort(-core.weights)[:_KEPT_MODES])), chart.wide(core, rng)
    fitted, cost = (
        Fitted(chart.choice, blended([main, wide], [1, 1]) if wide else main, core, 0.0),
        chart.coordinates.cost,
    )
    pool = fill_pool(chart.coordinates, fitted.proposal, cost.batch(_FEWEST_PILOT, MOST_PILOT), rng)
    effort = chart.survey.effort
    count = cost.affords(effort * BATCH_SECONDS, _WIDE_POINTS, effort * _WIDE_POINTS * len(wide or ()))
    return Tuned(
        chart, fitted._replace(steps=pool.steps), pool, _surveyed(chart, fitted, pool, wide, count, rng)
    )


def as_sample(evaluated: Evaluated) -> Pool:
    """Give equal weights to draws from the posterior."""
    return pool_of(evaluated, evaluated.values, 1)


def _waits(tuned: Tuned, points: Evaluated) -> FloatArray:
    """Return how many independence steps a chain would wait at each point."""
    return tuned.pool.holding_times(points.values - tuned.fitted.proposal.log_density(points.points))


def _population_size(tuned: Tuned) -> int:
    size = len(tuned.chart.axes)
    wanted = min(_POPULATION_PER_AXIS * (1 + size / 2), _LARGEST_POPULATION)
    return tuned.cost.affords(_SECONDS_FOR_TAILS / 5, min(MOST_PILOT, int(wanted)), wanted)


def _is_worth_a_round(tuned: Tuned, steps: float, goal: float, rounds: int) -> bool:
    size, count = len(tuned.chart.axes), _population_size(tuned)
    # A mixture fitted to a finite population has errors of its own.
    floor = _FEWEST_STEPS + 2 * size * (size + 3) / count
    # Proposals outside the support cost less, but not nothing.
    steps *= np.sqrt(tuned.pool.drawn / tuned.pool.size)
    # A poor proposal is worse than it seems, since its longest waits have yet to be seen.
    excess = (steps - floor) * max(1, steps / _POOR_STEPS) * (2 if steps > _POOR_STEPS else 1)
    return tuned.cost.of(_ROUND_GAIN / max(rounds, 1) * goal * excess) > _round_seconds(tuned)


def _round_seconds(tuned: Tuned) -> float:
    cost = tuned.cost.times(_ROUND_EVALUATIONS, _ROUND_WEIGHINGS * tuned.fitted.core.seconds)
    return cost.of(_population_size(tuned), _ROUND_CALLS)


def _with_births(tuned: Tuned, population: Evaluated, rng: np.random.Generator) -> Mixture:
    """Add components at some of the points where a chain would wait longest."""
    waits = _waits(tuned, population)
    core, needs = tuned.fitted.core, np.clip(waits - 2, 0, 3 * _LONG_WAIT) ** 2
    room = min(
        _BIRTHS,
        len(tuned.chart.survey.modes) + _MOST_BORN - len(core),
        1 + _LARGEST_POPULATION // (1 + core.size) ** 2,
    )
    if room < 1 or not needs.any() or not core.size:
        return core
    rows = np.flatnonzero(np.bincount(resample(np.log(needs), room, rng)))
    born = tuned.chart.described(population.user[rows])
    born = born.take(np.flatnonzero(~np.triu(born.squared_distances(born.means) < 1, 1).any(axis=0)))
    share = np.clip((waits > _POOR_STEPS).mean(), *_BORN_SHARES)
    return blended([core, born], [1 - share, share])


def _capped(sample: Pool) -> FloatArray:
    """Return weights of which no lucky point holds much."""
    return as_counts(np.minimum(normalised_weights(sample.log_weights), sample.size**-0.5))


def _refitted(tuned: Tuned, population: Evaluated, samples: list[Pool], rng: np.random.Generator) -> Fitted:
    points, values, *_ = joined(population, *(sample.inside for sample in samples))
    weights = np.concatenate([np.ones(len(population.points)), *map(_capped, samples)])
    # Copies of a point count as one heavier point, and the lightest are left out.
    _, rows, copies = np.unique(points.sum(axis=1), return_index=True, return_inverse=True)
    weights = np.bincount(copies, weights)
    is_kept = weights > _LIGHTEST * weights.mean()
    points, values, weights = points[rows[is_kept]], values[rows[is_kept]], weights[is_kept]
    core = refit(refit(_with_births(tuned, population, rng), points, weights), points, weights)
    if _POOR_STEPS < tuned.fitted.steps < np.inf:
        core = core.widened(1, 1 + core.size / _AXES_PER_DEGREE).weighted(core.weights**_POOR_POWER)
    product = product_for(core, points, weights, core.log_density(points))
    fitted = tuned.fitted._replace(core=core, products=(product,) if product else ())
    return _boosted(fitted, points, values - samples[-1].log_evidence, weights)


def _boosted(fitted: Fitted, points: FloatArray, values: FloatArray, weights: FloatArray) -> Fitted:
    """Add a product for the places that are still thin, such as a crowd of rare combinations.

    `values` are the posterior's normalised log density.
    """
    densities = fitted.proposal.log_density(points)
    waits = np.exp(np.minimum(values - densities, 2 * np.log(_LONG_WAIT)))
    rows, (least, most) = np.flatnonzero(waits > _BOOSTED_WAIT), _BOOST_SHARES
    # A point adds to the variance of the weights in proportion to its wait.
    needs = weights[rows] * waits[rows]
    if len(rows) < FEWEST_POINTS or (share := float(needs.sum() / (weights @ waits))) < least:
        return fitted
    if not (product := product_for(fitted.core, points[rows], as_counts(needs), densities[rows])):
        return fitted
    product = product._replace(share=product.share * min(share, most))
    return fitted._replace(products=(*fitted.products, product))


def _explored(tuned: Tuned, population: Evaluated, rng: np.random.Generator) -> Evaluated:
    """Move the population, and renew part of it from the latest sample."""
    rows = resample(np.log(_capped(tuned.sample)), len(population.points), rng)
    population = population.updated(tuned.sample.inside.take(rows), rng.random(len(rows)) < _RENEWED_SHARE)
    if not tuned.fitted.core.size:
        return population
    return moves.moved(tuned.chart, tuned.fitted.core, population.points, population, moves.EXPLORING, rng)[0]


def judged(tuned: Tuned, sample: Pool) -> tuple[float, float]:
    """Return the steps per effective draw that a sample foretells, and its share that is thinly covered."""
    weights = normalised_weights(sample.log_weights)
    rows = np.flatnonzero(weights > _NO_WEIGHT)
    waits = _waits(tuned, sample.inside.take(rows))
    long_wait = _LONG_WAIT * max(1, len(tuned.chart.axes) / _LONG_WAIT_AXES)
    return float(weights[rows] @ (2 * waits - 1)), float(weights[rows] @ (waits > long_wait))


def repaired(first: Tuned, goal: float, tail: float, rng: np.random.Generator) -> Tuned:
    """Improve a proposal, if it needs it. `goal` is the ESS wanted, and `tail` the mass that matters."""
    if first.pool.size < FEWEST_POINTS or not first.sample.size:
        return first
    steps, thin = judged(first, first.sample)
    if thin < tail / 4 and not _is_worth_a_round(first, max(steps, first.fitted.steps), goal, 0):
        return first
    chart, count, samples, fewest, idle = first.chart, _population_size(first), [first.sample], np.inf, 0
    population = first.sample.inside.take(resample(first.sample.log_weights, count, rng))
    best = latest = first._replace(fitted=first.fitted._replace(steps=np.inf))
    population = _explored(latest, population, rng)
    for number in range(1, _MOST_ROUNDS + 1):
        fitted = _refitted(latest, population, samples[-_FITTED_SAMPLES:], rng)
        if (pool := fill_pool(chart.coordinates, fitted.proposal, count, rng)).size < FEWEST_POINTS:
            break
        samples.append(_surveyed(chart, fitted, pool, chart.wide(fitted.core, rng), count, rng))
        population = _explored(latest := Tuned(chart, fitted, pool, samples[-1]), population, rng)
        unseen = samples[-1], as_sample(population)
        steps, thin = np.mean([judged(latest, one) for one in unseen], axis=0)
        latest = Tuned(chart, fitted._replace(steps=steps), pool, samples[-1])
        if steps > best.fitted.steps:  # which may only seem better, as its own sample missed a thin place
            again = np.mean([judged(best, one)[0] for one in unseen])
            best = best._replace(fitted=best.fitted._replace(steps=(best.fitted.steps + again) / 2))
        fewest, idle = (steps, 0) if steps < _PROGRESS * fewest else (fewest, idle + 1)
        # A later proposal has seen more of the tails, so it may replace one that seems a little better.
        best = latest if steps < _SETBACK * best.fitted.steps else best
        allowance = _SECONDS_FOR_TAILS + best.cost.of(goal * steps)
        is_thin = thin > tail / 2 and number * _round_seconds(best) < allowance
        if idle >= _PATIENCE or not (is_thin or _is_worth_a_round(best, best.fitted.steps, goal, number)):
            break
    if best.fitted.steps == np.inf:
        return first
    # Each sample counts by its worth, unless it found much less mass than the last.
    samples = [sample for sample in samples if sample.log_evidence > samples[-1].log_evidence - 1]
    log_weights = np.log(np.concatenate([_capped(sample) for sample in samples]))
    return best._replace(sample=Pool(joined(*(sample.inside for sample in samples)), log_weights, 1))
