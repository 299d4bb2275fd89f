"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman, Gabry 2017)."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, log_sum
from mcfit.diagnostics import pareto_smooth
from mcfit.model.dataset import Dataset

# Weights whose logs span less than this have no tail to smooth. In large data that is nearly every row.
_LEVEL_WEIGHTS = 0.5


class LeaveOneOut(NamedTuple):
    elpd: FloatArray  # (row,): the log density of each row under the fit to all the others
    in_sample: FloatArray  # (row,): the same under the fit to all rows
    pareto_k: FloatArray  # (row,): NaN where the weights are level
    draws: FloatArray  # (): how many were used


def leave_one_out(dataset: Dataset, points: FloatArray) -> LeaveOneOut:
    results = np.empty((3, dataset.frame.rows))
    with np.errstate(all="ignore"):
        for rows, log_likelihood in dataset.pointwise(points):
            results[:, rows] = _scores(log_likelihood)
    elpd, in_sample, pareto_k = results
    return LeaveOneOut(elpd, in_sample, pareto_k, np.array(float(len(points))))


def _scores(log_likelihood: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    largest = log_likelihood.max(axis=0)
    likelihood = np.exp(log_likelihood - largest)
    in_sample = largest + np.log(likelihood.mean(axis=0))
    elpd = largest - np.log((1 / likelihood).mean(axis=0))
    pareto_k = np.full(len(elpd), np.nan)
    uneven = np.flatnonzero(largest - log_likelihood.min(axis=0) > _LEVEL_WEIGHTS)
    if uneven.size:
        values = np.ascontiguousarray(log_likelihood.T[uneven])
        log_weights, pareto_k[uneven] = pareto_smooth(-values)
        elpd[uneven] = log_sum((log_weights + values).T)
    return elpd, in_sample, pareto_k
