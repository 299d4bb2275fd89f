"""Metropolis-Hastings moves that need no gradient, for many points at once.

Tuning explores with them. A chain uses them beside Hamiltonian paths, or in their place.
"""

import math

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, log_sum
from mcfit.inference.coordinates.natural import Evaluated
from mcfit.inference.mixture import Mixture
from mcfit.inference.tuning.chart import Chart

BEST_STEP = 2.38  # of a random walk, in sds (Roberts, Gelman and Gilks 1997)
_STEP_RANGE = (-1.2, 0.8)  # of the log of its multiples
# The chances of a local step, a jump, a block's step along a difference, and a block's fresh draw.
EXPLORING, SAMPLING = (0.7, 0.0, 0.2, 0.1), (0.15, 0.25, 0.5, 0.1)


def accepted(log_ratios: FloatArray, rng: np.random.Generator) -> BoolArray:
    """The Metropolis rule. A NaN ratio is refused."""
    return log_ratios > -rng.standard_exponential(log_ratios.shape)


def by_components(
    mixture: Mixture, points: FloatArray, jumps: BoolArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Step with the shape of a component that covers the point, or jump to the like place in another.

    Return the Hastings correction too.
    """
    (count, size), rows, parts = points.shape, np.arange(len(points)), mixture.log_parts(points)
    labels = (parts + rng.gumbel(size=parts.shape)).argmax(axis=0)
    ends = np.where(jumps, mixture.draw_labels(rng, count), labels)
    scales = (
        BEST_STEP / np.sqrt(size) * np.exp(rng.uniform(*_STEP_RANGE, count)) * (~jumps | (ends == labels))
    )
    standard = mixture.to_standard(points, labels) + scales[:, None] * rng.standard_normal(points.shape)
    later = mixture.log_parts(proposed := mixture.from_standard(standard, ends))
    # Each end has its own chance of its label. A jump also stretches the volume, and chose its end by weight.
    within = later[ends, rows] - parts[labels, rows]
    stretch = mixture.log_scales[labels] - mixture.log_scales[ends]
    return proposed, within + stretch + log_sum(parts) - log_sum(later)


def _by_blocks(
    chart: Chart, archive: FloatArray, points: FloatArray, afresh: BoolArray, rng: np.random.Generator
) -> FloatArray:
    """Move one block, by differential evolution (ter Braak and Vrugt 2008) or to anywhere in its reach.

    Both are symmetric. A whole difference carries a peak or a step from one of its places to another.
    """
    (count, size), (low, high) = points.shape, chart.reach
    masks = np.zeros((len(chart.blocks), size), dtype=bool)
    for row, block in enumerate(chart.blocks):
        masks[row, block] = True
    moving = masks[rng.integers(len(masks), size=count)]
    first, second = archive[rng.integers(len(archive), size=(2, count))]
    scales = np.where(rng.random((count, 1)) < 0.5, 1, np.exp(rng.uniform(*_STEP_RANGE, (count, 1)) - 0.5))
    is_within = (((points >= low) & (points <= high)) | ~moving).all(axis=1, keepdims=True)
    drawn = chart.fold(np.where(moving, low + (high - low) * rng.random(points.shape), points))
    return np.where(
        afresh[:, None], np.where(is_within, drawn, np.nan), points + moving * scales * (first - second)
    )


def moved(
    chart: Chart,
    mixture: Mixture,
    archive: FloatArray,
    current: Evaluated,
    chances: tuple[float, ...],
    rng: np.random.Generator,
) -> tuple[Evaluated, BoolArray]:
    """Give each point one move, of a kind drawn at random, in one call of the density."""
    kinds = rng.choice(len(chances), len(current.points), p=chances)
    points, corrections = current.points.copy(), np.zeros(len(kinds))
    is_block = (kinds > 1) & bool(chart.blocks)
    if (rows := np.flatnonzero(~is_block)).size:
        points[rows], corrections[rows] = by_components(mixture, points[rows], kinds[rows] == 1, rng)
    if (rows := np.flatnonzero(is_block)).size:
        points[rows] = _by_blocks(chart, archive, points[rows], kinds[rows] > 2, rng)
    return _tried(chart, current, points, corrections, rng)


def redrawn(
    chart: Chart, mixture: Mixture, current: Evaluated, rng: np.random.Generator
) -> tuple[Evaluated, BoolArray]:
    """Draw some terms afresh from the mixture's marginal, and keep the rest.

    This reaches combinations of the terms' places for which the mixture has no component.
    """
    count = math.ceil(len(chart.parts) ** rng.random())  # from a pair to all, evenly in its logarithm
    chosen = rng.choice(len(chart.parts), count, replace=False)
    axes = np.unique(np.concatenate([chart.parts[part] for part in chosen]))
    marginal, points = mixture.marginal(axes), current.points.copy()
    points[:, axes] = marginal.draw(rng, len(points))
    before, after = np.split(marginal.log_density(np.vstack([current.points, points])[:, axes]), 2)
    return _tried(chart, current, points, before - after, rng)


def _tried(
    chart: Chart, current: Evaluated, points: FloatArray, corrections: FloatArray, rng: np.random.Generator
) -> tuple[Evaluated, BoolArray]:
    proposed = chart.coordinates.evaluate(points, rng)
    moves = accepted(proposed.values - current.values + corrections, rng)
    return current.updated(proposed, moves), moves
