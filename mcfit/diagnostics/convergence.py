"""Rank-normalised R-hat, ESS and MCSE, after Vehtari et al. (2021), Bayesian Analysis 16, 667."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcfit.arrays import FloatArray, each_column
from mcfit.diagnostics.autocorrelation import effective_size, variance
from mcfit.diagnostics.ranks import doubled_ranks, score_table

# The paper's recommendations: below 400 effective draws, R-hat itself is unreliable.
MAX_R_HAT = 1.01
MIN_ESS = 400

# Each half of a chain needs two draws to have a variance.
_MIN_DRAWS = 4
_TAIL_PROBABILITIES = (0.05, 0.95)


class Diagnostics(NamedTuple):
    """One value per parameter in each field; NaN where the draws cannot give one."""

    r_hat: FloatArray
    ess_bulk: FloatArray
    ess_tail: FloatArray
    mcse_mean: FloatArray

    @property
    def converged(self) -> NDArray[np.bool_]:
        """Which parameters have R-hat <= 1.01, and bulk and tail ESS >= 400. NaN fails."""
        return (self.r_hat <= MAX_R_HAT) & (self.ess_bulk >= MIN_ESS) & (self.ess_tail >= MIN_ESS)


def diagnose(draws: FloatArray) -> Diagnostics:
    """Diagnose draws of shape (chain, draw, parameter). One chain is enough, as each is split in two."""
    chains, length, parameters = draws.shape
    results = np.full((4, parameters), np.nan)
    if chains and parameters and length >= _MIN_DRAWS:
        half = length // 2
        table = score_table(2 * chains * half)
        # One parameter at a time stays in cache, and bounds the memory.
        for index, values in enumerate(each_column(draws)):
            halves = np.concatenate([values[:, :half], values[:, -half:]], dtype=np.float64)
            results[:, index] = _diagnose_one(halves, table)
    return Diagnostics(*results)


def _diagnose_one(halves: FloatArray, table: FloatArray) -> tuple[float, float, float, float]:
    order = halves.argsort(axis=None)
    ordered = halves.ravel()[order]
    extent = float(ordered[-1]) - float(ordered[0])
    if not 0 < extent < math.inf:
        return math.nan, math.nan, math.nan, math.nan
    middle = ordered.size // 2
    median = ordered[middle - 1] / 2 + ordered[middle] / 2

    scores = table.take(doubled_ranks(ordered, order)).reshape(halves.shape)
    # Read outwards from the median, the distances are two sorted runs, which a stable sort just merges.
    outwards = np.concatenate([order[middle - 1 :: -1], order[middle:]])
    distances = np.abs(np.concatenate([ordered[middle - 1 :: -1], ordered[middle:]]) - median)
    merge = distances.argsort(kind="stable")
    folded = table.take(doubled_ranks(distances[merge], outwards[merge])).reshape(halves.shape)

    cuts = (ordered[int(probability * (ordered.size - 1))] for probability in _TAIL_PROBABILITIES)
    ess_tail = min(effective_size((halves <= cut).astype(np.float64)) for cut in cuts)
    # Rescaled, so that squares neither overflow nor underflow.
    scaled = (halves - median) / extent
    mcse_mean = extent * math.sqrt(variance(scaled) / effective_size(scaled))
    return max(_r_hat(scores), _r_hat(folded)), effective_size(scores), ess_tail, mcse_mean


def _r_hat(halves: FloatArray) -> float:
    chains, length = halves.shape
    means = halves.sum(axis=1, keepdims=True) / length
    centred = halves - means
    within, between = np.vdot(centred, centred) / (chains * (length - 1)), variance(means)
    if within == 0:
        return math.inf if between else 1.0
    return math.sqrt((length - 1) / length + between / within)
