"""The evidence, the integral of prior times likelihood, with its Monte Carlo error."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.diagnostics import effective_size
from mcfit.inference.proposal.mixture import Component, log_sum, scatter_factor
from mcfit.inference.proposal.pool import Pool
from mcfit.target import LogDensity

NO_WEIGHTS = np.array([-np.inf, -np.inf, 0.0])


def with_weights(totals: FloatArray, pool: Pool) -> FloatArray:
    """Add a pool to the running log Σw, log Σw² and count."""
    first, second = (log_sum(np.append(power * pool.log_weights, totals[power - 1])) for power in (1, 2))
    return np.array([first, second, totals[2] + pool.drawn])


def from_weights(totals: FloatArray) -> dict[str, float]:
    first, second, count = totals
    error = np.sqrt(max(np.exp(second - 2 * first) - 1 / max(count, 1), 0))
    return {"value": float(first - np.log(count)), "error": float(error)}


def by_bridge(density: LogDensity, points: FloatArray, rng: np.random.Generator) -> dict[str, float]:
    """Bridge sampling (Meng and Wong 1996) between (chain, draw, parameter) points and a fitted Student-t.

    Half of each chain fits the proposal and the other half tests it, since using the same draws
    for both biases the result.
    """
    chains, length, size = points.shape
    training, testing = points[:, : length // 2].reshape(-1, size), points[:, length // 2 :].reshape(-1, size)
    mean = training.mean(axis=0)
    # The coordinates are already near white, so with few draws per parameter the variances suffice.
    shrinkage = min(1.0, 4 * size / len(training))
    spread = (training - mean).T * np.sqrt((1 - shrinkage) / len(training))
    factor = scatter_factor(np.hstack([spread, np.diag(training.std(axis=0)) * np.sqrt(shrinkage)]))
    proposal = Component(mean, factor, 10.0 + 4 * size)
    fresh = proposal.draw(rng, len(testing))
    at_draws, at_fresh = (density(part) - proposal.log_density(part.T) for part in (testing, fresh))
    estimate = float(np.median(at_draws))
    for _ in range(200):
        numerator, denominator = 1 / (1 + np.exp(estimate - at_fresh)), 1 / (1 + np.exp(at_draws - estimate))
        estimate += (change := float(np.log(numerator.mean() / denominator.mean())))
        if not abs(change) > 1e-8:
            break
    variance = numerator.var() / numerator.mean() ** 2 / len(fresh)
    variance += (
        denominator.var()
        / denominator.mean() ** 2
        / np.fmax(effective_size(denominator.reshape(chains, -1)), 1)
    )
    return {"value": estimate, "error": float(np.sqrt(variance))}
