"""The evidence, the integral of prior times likelihood, with its Monte Carlo error."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, log_sum, median
from mcfit.diagnostics import effective_size
from mcfit.inference.mixture import Mixture, roots_of_scatter
from mcfit.inference.tuning.pool import Pool
from mcfit.records import Evidence
from mcfit.target import LogDensity, defined

_BRIDGE_DRAWS = 500
_BRIDGE_STEPS, _BRIDGE_TOLERANCE = 200, 1e-8
_POINTS_PER_AXIS = 4  # below which only the variances are trusted


class Weights(NamedTuple):
    """Running totals of importance weights, as logarithms."""

    total: float = -np.inf
    squares: float = -np.inf
    largest: float = -np.inf
    drawn: int = 0

    def adding(self, pool: Pool) -> "Weights":
        total = float(log_sum(np.append(pool.log_weights, self.total)))
        squares = float(log_sum(np.append(2 * pool.log_weights, self.squares)))
        return Weights(
            total, squares, float(pool.log_weights.max(initial=self.largest)), self.drawn + pool.drawn
        )

    @property
    def ess(self) -> float:
        return float(np.nan_to_num(np.exp(2 * self.total - self.squares)))

    @property
    def evidence(self) -> Evidence:
        error = np.sqrt(max(1 / max(self.ess, 1) - 1 / max(self.drawn, 1), 0))
        return {"value": float(self.total - np.log(self.drawn)), "error": float(error)}


def thinned(draws: FloatArray) -> FloatArray:
    """Keep as many of each chain's draws as a bridge needs."""
    return draws[:, :: max(1, draws.shape[1] // _BRIDGE_DRAWS)]


def halves(points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Part (chain, draw, parameter) points. Fitting a proposal to the draws that test it biases a bridge."""
    first, second = np.array_split(points, 2, axis=1)
    return first.reshape(-1, points.shape[-1]), second


def student_around(points: FloatArray) -> Mixture:
    """Fit points that are already near white: with few for each parameter, their variances suffice."""
    (count, size), mean = points.shape, points.mean(axis=0)
    shrinkage = min(1.0, _POINTS_PER_AXIS * size / count)
    spread = (points - mean).T * np.sqrt((1 - shrinkage) / count)
    roots = roots_of_scatter(np.hstack([spread, np.diag(points.std(axis=0)) * np.sqrt(shrinkage)])[None])
    return Mixture(np.ones(1), mean[None], roots, np.array([10.0 + 4 * size]), np.arange(0))


def by_bridge(
    density: LogDensity, proposal: Mixture, draws: FloatArray, rng: np.random.Generator
) -> Evidence:
    """Bridge sampling (Meng and Wong 1996) between (chain, draw, parameter) draws and a proposal."""
    points = draws.reshape(-1, draws.shape[-1])
    fresh = proposal.draw(rng, len(points))
    at_draws, at_fresh = (defined(density(part) - proposal.log_density(part)) for part in (points, fresh))
    estimate = float(median(at_draws))
    for _ in range(_BRIDGE_STEPS):
        numerator, denominator = 1 / (1 + np.exp(estimate - at_fresh)), 1 / (1 + np.exp(at_draws - estimate))
        estimate += (change := float(np.log(numerator.mean() / denominator.mean())))
        if not abs(change) > _BRIDGE_TOLERANCE:
            break
    ess = np.fmax(effective_size(denominator.reshape(len(draws), -1)), 1)
    variance = (
        numerator.var() / numerator.mean() ** 2 / len(fresh)
        + denominator.var() / denominator.mean() ** 2 / ess
    )
    return {"value": estimate, "error": float(np.sqrt(variance))}
