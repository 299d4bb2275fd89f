"""A batch of evaluated proposals, and what their importance weights say."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray, log_sum
from mcfit.diagnostics import normalised_weights
from mcfit.inference.coordinates.natural import Coordinates, Evaluated
from mcfit.target import Proposal

FEWEST_POINTS = 16  # that say anything of a proposal
_MOST_REFILL = 20


class Pool(NamedTuple):
    """Only the proposals inside the support. Dropping the rest just truncates the proposal."""

    inside: Evaluated
    log_weights: FloatArray
    drawn: int  # with those outside

    @property
    def size(self) -> int:
        return len(self.log_weights)

    @property
    def share(self) -> float:
        """Of the proposals drawn, that were inside."""
        return self.size / self.drawn

    @property
    def log_evidence(self) -> float:
        return float(log_sum(np.append(self.log_weights, -np.inf)) - np.log(self.drawn))

    def holding_times(self, log_weights: FloatArray) -> FloatArray:
        """Return how many independence steps a chain waits, on average, at points of these weights."""
        ordered = np.sort(self.log_weights)
        lighter = np.searchsorted(ordered, log_weights)
        sums = np.append(0, np.cumsum(np.exp(ordered - ordered[-1])))
        accepted = sums[lighter] * np.exp(np.minimum(ordered[-1] - log_weights, 700)) + self.size - lighter
        return self.size / np.maximum(accepted, 1)

    @property
    def steps(self) -> float:
        """The independence steps that an effective draw will take: a wait of h steps costs 2h - 1."""
        if self.size < FEWEST_POINTS:
            return np.inf
        return float(normalised_weights(self.log_weights) @ (2 * self.holding_times(self.log_weights) - 1))


def pool_of(evaluated: Evaluated, log_proposal: FloatArray, drawn: int) -> Pool:
    log_weights = evaluated.values - log_proposal
    if (is_inside := np.isfinite(log_weights)).all():
        return Pool(evaluated, log_weights, drawn)
    return Pool(evaluated.take(is_inside), log_weights[is_inside], drawn)


def joined(*parts: Evaluated) -> Evaluated:
    return Evaluated(*map(np.concatenate, zip(*parts, strict=True)))


def draw_pool(coordinates: Coordinates, proposal: Proposal, count: int, rng: np.random.Generator) -> Pool:
    evaluated = coordinates.evaluate(proposal.draw(rng, count), rng)
    if not (is_inside := evaluated.values > -np.inf).all():  # Weighing can cost as much as the model.
        evaluated = evaluated.take(is_inside)
    return pool_of(evaluated, proposal.log_density(evaluated.points), count)


def fill_pool(coordinates: Coordinates, proposal: Proposal, count: int, rng: np.random.Generator) -> Pool:
    """Draw until about `count` proposals are inside the support, within a limit on the work."""
    pool = draw_pool(coordinates, proposal, count, rng)
    if 2 * pool.size > count:
        return pool
    more = draw_pool(
        coordinates, proposal, int(count * min(_MOST_REFILL, count / (pool.size + 1) - 0.9)), rng
    )
    log_weights = np.append(pool.log_weights, more.log_weights)
    return Pool(joined(pool.inside, more.inside), log_weights, count + more.drawn)


def resample(log_weights: FloatArray, count: int, rng: np.random.Generator) -> IntArray:
    """Choose rows in proportion to their weights (systematic resampling), in random order."""
    total = np.cumsum(normalised_weights(log_weights))
    rows = np.searchsorted(total, (np.arange(count) + rng.random()) / count * total[-1])
    return rng.permutation(np.minimum(rows, len(total) - 1))
