"""The fitted curve at any rows, with its credible and predictive bands, and residuals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcfit.analysis.statistics import band_levels, moments_of_sorted, quantiles_of_sorted
from mcfit.arrays import FloatArray
from mcfit.formula.tree import ZERO, HasLabel, Node, call
from mcfit.limits import MAX_PREDICTION_DRAWS, MAX_PREDICTION_VALUES
from mcfit.model.dataset import Dataset
from mcfit.model.frame import Frame
from mcfit.model.noise.simulation import Replicator, marginal_noise, stratified_normal

_FITTED = Node("column", ("median curve",))
# Conditioning a process takes about this many additions in all, and holds this many values.
_PROCESS_WORK, _PROCESS_VALUES = 200_000_000, 10_000_000
_FEWEST_PROCESS_DRAWS, _BLOCK_VALUES = 16, 1_000_000


class Bands(NamedTuple):
    """Each is (row,). The predictive band is NaN where it was not asked for."""

    mean: FloatArray
    sd: FloatArray
    median: FloatArray
    lower: FloatArray
    upper: FloatArray
    predictive_lower: FloatArray
    predictive_upper: FloatArray
    undefined: FloatArray  # the share of the draws that were left out as NaN


class Residuals(NamedTuple):
    raw: FloatArray  # observed minus expected
    standardised: FloatArray  # near standard normal under a good fit
    spread: FloatArray  # the noise's scatter


def curve_of(dataset: Dataset) -> Node:
    """Return the model, or where there is only a log likelihood, the density of a row."""
    return dataset.model or call("exp", dataset.likelihood.log_density)


def bands(
    curve: Node,
    frame: Frame,
    points: FloatArray,
    interval: float,
    replicator: Replicator | None = None,
    less: Node = ZERO,
) -> Bands:
    """Summarise a curve over the draws `points`. Draws at which a row is undefined are left out there.

    `less` is taken from the curve and from each new measurement.
    """
    levels = band_levels(interval)
    trees = [curve - less, less, *(replicator.trees if replicator else ())]
    points = replicator.points if replicator else points
    results = np.full((len(Bands._fields), frame.rows), np.nan)
    with np.errstate(all="ignore"):
        for rows, (values, taken, *arguments) in frame.in_blocks(trees, points):
            ordered = ordered_by_row(values)
            results[:2, rows] = moments_of_sorted(ordered)
            results[2:5, rows] = quantiles_of_sorted(ordered, levels)
            results[7, rows] = np.isnan(ordered).mean(axis=1) if np.isnan(ordered[:, -1]).any() else 0
            if replicator:
                replicates = ordered_by_row(replicator(arguments, len(rows)) - taken)
                results[5:7, rows] = quantiles_of_sorted(
                    replicates, levels[1:], stratified=True, whole=replicator.whole
                )
    return Bands(*results)


def process_trees(dataset: Dataset) -> list[Node]:
    """Return what a Gaussian process reads at new rows, or nothing if the noise has none."""
    process = dataset.correlation
    if not (process and process.is_process):
        return []
    return [*process.trees, *([Node("column", HasLabel(process.by, ""))] if process.by else [])]


def without_process(dataset: Dataset) -> Dataset:
    """Return the dataset with only the noise that is left once its Gaussian process is taken out."""
    if not (dataset.noise and process_trees(dataset)):
        return dataset
    return replace(dataset, noise=dataset.noise._replace(correlation=None))


@np.errstate(all="ignore")
def conditioned_bands(
    dataset: Dataset, curve: Node, frame: Frame, points: FloatArray, interval: float, rng: np.random.Generator
) -> Bands:
    """Summarise a curve plus the Gaussian process, given the data. At a draw, each row's is normal."""
    from mcfit.model.noise.correlated.factors import Factorised

    assert isinstance(dataset.correlation, Factorised) and dataset.noise
    rows = frame.rows + dataset.frame.rows
    most = min(_PROCESS_WORK // (dataset.correlation.sizes()[0] * rows), _PROCESS_VALUES // rows)
    points = points[:: -(-len(points) // max(most, _FEWEST_PROCESS_DRAWS))]
    means, sds = dataset.correlation.conditioned(frame, points)
    means = means + frame.evaluate([curve], points)[0]
    white = dataset.noise.tree("sd", dataset.formula)
    noise = frame.evaluate([white], points)[0] if frame.can_evaluate(white) else np.full(sds.shape, np.nan)
    count = int(np.clip(MAX_PREDICTION_VALUES // (10 * frame.rows), 200, MAX_PREDICTION_DRAWS))
    draws, normal = np.arange(count) * len(points) // count, stratified_normal(rng, count)[:, None]
    levels = band_levels(interval)
    results, step = np.zeros((len(Bands._fields), frame.rows)), _BLOCK_VALUES // count
    for block in (slice(first, first + step) for first in range(0, frame.rows, step)):
        mean, sd = means[draws, block], sds[draws, block]
        true, measured = (
            ordered_by_row(mean + each * normal) for each in (sd, np.hypot(sd, noise[draws, block]))
        )
        results[:2, block] = moments_of_sorted(true)
        results[2:5, block] = quantiles_of_sorted(true, levels, stratified=True)
        results[5:7, block] = quantiles_of_sorted(measured, levels[1:], stratified=True)
    return Bands(*results)


def innovations(dataset: Dataset, points: FloatArray) -> FloatArray:
    """Return the fitted rows' residuals with the process taken out, which leaves them independent."""
    assert dataset.likelihood.residual
    return dataset.frame.evaluate([dataset.likelihood.residual], np.median(points, axis=0)[None])[0][0]


def ordered_by_row(values: FloatArray) -> FloatArray:
    """Map (point, row) to (row, point), rising, with NaN last."""
    ordered = np.array(values.T, order="C")
    ordered.sort(axis=1)
    return ordered


def residuals(dataset: Dataset, frame: Frame, fitted: FloatArray, points: FloatArray) -> Residuals:
    """Compare the response with the (row,) curve `fitted`. A censored row has no residual."""
    assert dataset.response
    noise, y = marginal_noise(dataset), dataset.response
    miss, spread = y - noise.tree(noise.kind.expected, _FITTED), noise.tree(noise.kind.spread, _FITTED)
    standardised = noise.tree(noise.kind.residual, _FITTED, y) if noise.kind.residual else miss / spread
    if noise.uncertain and dataset.likelihood.residual:
        standardised = dataset.likelihood.residual
    frame = frame.with_extra({_FITTED: fitted})
    typical = np.sort(points, axis=0)[None, len(points) // 2]  # np.median would import numpy.ma
    raw, scaled, scatter = (row[0] for row in frame.evaluate([miss, standardised, spread], typical))
    exact = limit_directions(dataset, frame) == 0
    return Residuals(np.where(exact, raw, np.nan), np.where(exact, scaled, np.nan), scatter)


def limit_directions(dataset: Dataset, frame: Frame) -> FloatArray:
    """Return -1 for a row whose true value is below the one recorded, 1 if above, and 0 if it is exact."""
    directions = np.zeros(frame.rows)
    if dataset.noise:
        for marks, direction in ((dataset.noise.upper_limit, -1), (dataset.noise.lower_limit, 1)):
            if marks:
                directions[frame.constant(marks) != 0] = direction
    return directions
