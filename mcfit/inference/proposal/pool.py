"""A batch of evaluated proposals, and what their importance weights say."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.diagnostics import normalised_weights, weight_ess
from mcfit.inference.coordinates.natural import Coordinates
from mcfit.target import Proposal


class Pool(NamedTuple):
    """Only the proposals inside the support. Dropping the rest just truncates the proposal."""

    points: FloatArray
    values: FloatArray
    user: FloatArray
    log_posterior: FloatArray
    log_weights: FloatArray
    drawn: int  # with those outside

    def take(self, rows: IntArray | slice) -> "Pool":
        return Pool(
            self.points[rows],
            self.values[rows],
            self.user[rows],
            self.log_posterior[rows],
            self.log_weights[rows],
            self.drawn,
        )

    @property
    def log_mean_weight(self) -> float:
        """The log of the mean weight inside the support."""
        if not len(self.points):
            return -np.inf
        top = self.log_weights.max()
        return float(top + np.log(np.exp(self.log_weights - top).mean()))

    @property
    def log_evidence(self) -> float:
        return self.log_mean_weight + np.log(len(self.points) / self.drawn)

    @property
    def evidence_error(self) -> float:
        return float(np.sqrt(max(1 / max(weight_ess(self.log_weights), 1) - 1 / self.drawn, 0)))


def draw_pool(density: Coordinates, proposal: Proposal, count: int, rng: np.random.Generator) -> Pool:
    points = proposal.draw(rng, count)
    evaluated = density.evaluate(points)
    log_weights = evaluated.values - proposal.log_density(points)
    pool = Pool(points, *evaluated, log_weights, count)
    inside = np.isfinite(log_weights)
    return pool if inside.all() else pool.take(np.flatnonzero(inside))


def joined(*pools: Pool) -> Pool:
    *arrays, drawn = zip(*pools, strict=True)
    return Pool._make([*map(np.concatenate, arrays), sum(drawn)])


def fill_pool(density: Coordinates, proposal: Proposal, count: int, rng: np.random.Generator) -> Pool:
    """Draw until about `count` proposals are inside the support, within a limit on the work."""
    pool = draw_pool(density, proposal, count, rng)
    if len(pool.points) > 0.7 * count:
        return pool
    more = min(20 * count, int(count * (count / (len(pool.points) + 1) - 1)))
    return joined(pool, draw_pool(density, proposal, more, rng))


def resample(log_weights: FloatArray, count: int, rng: np.random.Generator) -> IntArray:
    """Choose rows in proportion to their weights (systematic resampling), in random order."""
    total = np.cumsum(normalised_weights(log_weights))
    rows = np.searchsorted(total, (np.arange(count) + rng.random()) / count * total[-1])
    return rng.permutation(np.minimum(rows, len(total) - 1))


def holding_times(pool: Pool, log_weights: FloatArray) -> FloatArray:
    """Return how many independence steps a chain waits, on average, at points of these weights."""
    ordered = np.sort(pool.log_weights)
    lighter = np.searchsorted(ordered, log_weights)
    sums = np.append(0, np.cumsum(np.exp(ordered - ordered[-1])))
    accepted = sums[lighter] * np.exp(np.minimum(ordered[-1] - log_weights, 700)) + len(ordered) - lighter
    return len(ordered) / np.maximum(accepted, 1e-3)


def autocorrelation_time(pool: Pool) -> float:
    """Predict the independence steps per effective draw: a wait of h steps costs 2h - 1."""
    if len(pool.points) < 16:
        return 1e6
    return float(normalised_weights(pool.log_weights) @ (2 * holding_times(pool, pool.log_weights) - 1))
