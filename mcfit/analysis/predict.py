"""The fitted curve at any rows, with its credible and predictive bands, and residuals."""

from typing import NamedTuple

import numpy as np

from mcfit.analysis.statistics import moments_of_sorted, quantiles_of_sorted
from mcfit.arrays import FloatArray
from mcfit.formula.tree import ZERO, Node, call
from mcfit.model.dataset import Dataset
from mcfit.model.frame import Frame
from mcfit.model.noise.simulation import Replicator, marginal_noise

_FITTED = Node("column", ("median curve",))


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
    levels = np.array([0.5, (1 - interval) / 2, (1 + interval) / 2])
    trees = [curve - less, less, *(replicator.trees if replicator else ())]
    points = replicator.points if replicator else points
    results = np.full((len(Bands._fields), frame.rows), np.nan)
    with np.errstate(all="ignore"):
        for rows, (values, taken, *arguments) in frame.in_blocks(trees, points):
            ordered = ordered_by_row(values)
            results[:2, rows], results[2:5, rows] = (
                moments_of_sorted(ordered),
                quantiles_of_sorted(ordered, levels),
            )
            results[7, rows] = np.isnan(ordered).mean(axis=1) if np.isnan(ordered[:, -1]).any() else 0
            if replicator:
                replicates = ordered_by_row(replicator(arguments, len(rows)) - taken)
                results[5:7, rows] = quantiles_of_sorted(
                    replicates, levels[1:], stratified=True, whole=replicator.whole
                )
    return Bands(*results)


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
    typical = np.median(points, axis=0)[None]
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
