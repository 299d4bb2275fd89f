"""Each row's log likelihood given all the other rows, which is what cross-validation needs.

Correlated Gaussian noise with precision matrix Q follows Bürkner, Gabry and Vehtari (2021): given the
others, row i has variance 1 / Qᵢᵢ and misses its mean by (Q r)ᵢ / Qᵢᵢ.
"""

from collections.abc import Iterator

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.formula.tree import substitute
from mcfit.model.dataset import Dataset
from mcfit.model.frame import block_rows, couples_rows
from mcfit.model.noise.correlation import previous_rows
from mcfit.model.noise.kinds import MODEL

Blocks = Iterator[tuple[IntArray, FloatArray]]


def log_likelihood_blocks(dataset: Dataset, points: FloatArray) -> Blocks:
    """Yield blocks of rows, each with its (point, row) log likelihood."""
    if dataset.covariance is not None:
        return _under_covariance(dataset, dataset.covariance, points)
    if dataset.noise and dataset.noise.ar1:
        return _autoregressive(dataset, points)
    return _independent(dataset, points)


def _independent(dataset: Dataset, points: FloatArray) -> Blocks:
    for rows, (values,) in dataset.frame.in_blocks([dataset.likelihood.log_density], points):
        yield rows, values


def _conditional(pull: FloatArray, precision: FloatArray) -> FloatArray:
    return 0.5 * (np.log(precision / (2 * np.pi)) - pull**2 / precision)


def _under_covariance(dataset: Dataset, covariance: FloatArray, points: FloatArray) -> Blocks:
    assert dataset.response and dataset.model and dataset.noise
    sd = dataset.noise.tree("sd", dataset.model)
    misses, sds = dataset.frame.evaluate([dataset.response - dataset.model, sd], points)
    if not sd.by_point:
        inverse = np.linalg.inv(covariance + np.diag(sds[0] ** 2))
        pull, precision = misses @ inverse, np.diag(inverse)
    elif not sd.by_row:
        variances, vectors = np.linalg.eigh(covariance)
        weights = 1 / (variances + sds**2)
        pull, precision = (misses @ vectors * weights) @ vectors.T, weights @ (vectors**2).T
    else:
        pull, precision = np.empty(misses.shape), np.empty(misses.shape)
        for index, (miss, added) in enumerate(zip(misses, sds, strict=True)):
            inverse = np.linalg.inv(covariance + np.diag(added**2))
            pull[index], precision[index] = miss @ inverse, np.diag(inverse)
    yield np.arange(dataset.frame.rows), _conditional(pull, precision)


def _autoregressive(dataset: Dataset, points: FloatArray) -> Blocks:
    """Q is tridiagonal, so a row needs only the rows before and after it."""
    assert dataset.response and dataset.model and dataset.noise and dataset.noise.ar1
    frame, sd = dataset.frame, dataset.noise.tree("sd", dataset.model)
    trees = [
        (dataset.response - dataset.model) / sd,
        sd,
        substitute(dataset.noise.ar1, {MODEL: dataset.model}),
    ]
    previous = previous_rows(frame, dataset.noise.ar1_by)
    following = np.full(frame.rows, -1)
    following[previous[previous >= 0]] = np.flatnonzero(previous >= 0)
    for rows, _ in frame.blocks(trees, block_rows(trees, len(points))):
        neighbours = np.stack([previous[rows], rows, following[rows]])
        needed = rows if couples_rows(trees) else np.unique(neighbours[neighbours >= 0])
        z, sds, rho = (frame if len(needed) == frame.rows else frame.take(needed)).evaluate(trees, points)
        before, own, after = np.searchsorted(needed, neighbours)
        # A neighbour that does not exist has no correlation with the row.
        back, forward = rho[:, own] * (neighbours[0] >= 0), rho[:, after] * (neighbours[2] >= 0)
        precision = 1 / (1 - back**2) + forward**2 / (1 - forward**2)
        pull = (z[:, own] - back * z[:, before]) / (1 - back**2)
        pull -= forward * (z[:, after] - forward * z[:, own]) / (1 - forward**2)
        yield rows, _conditional(pull, precision) - np.log(sds[:, own])
