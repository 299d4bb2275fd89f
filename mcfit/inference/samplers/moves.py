"""Metropolis-Hastings steps for a whole population at once."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray
from mcfit.inference.proposal.mixture import Mixture


class Population(NamedTuple):
    points: FloatArray
    values: FloatArray


def accepted(log_ratios: FloatArray, rng: np.random.Generator) -> BoolArray:
    """The Metropolis rule. A NaN ratio is refused."""
    return log_ratios > -rng.standard_exponential(len(log_ratios))


def updated(current: Population, proposed: Population, moved: BoolArray) -> Population:
    return Population(
        np.where(moved[:, None], proposed.points, current.points),
        np.where(moved, proposed.values, current.values),
    )


def differences(archive: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """Draw differential-evolution steps (ter Braak and Vrugt 2008), on a wide range of scales."""
    size = archive.shape[1]
    first, second = rng.integers(len(archive), size=(2, count))
    # Half the steps move only some parameters, down to one, which suits those that are nearly independent.
    moving = rng.random((count, size)) < np.minimum(float(size) ** rng.uniform(-1, 1, (count, 1)), 1)
    moving[np.arange(count), rng.integers(size, size=count)] = True
    scales = 2.38 / np.sqrt(2 * moving.sum(axis=1, keepdims=True)) * np.exp(rng.uniform(-1, 0.3, (count, 1)))
    # A whole difference carries a point from one mode to the matching place in another.
    return np.where(rng.random((count, 1)) < 0.05, 1, scales) * moving * (archive[first] - archive[second])


def independent_proposals(
    mixture: Mixture, points: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Return fresh draws from the mixture, and the Hastings correction."""
    proposals = mixture.draw(rng, len(points))
    return proposals, mixture.log_density(points) - mixture.log_density(proposals)


def local_proposals(
    mixture: Mixture, points: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Step with the shape of a component that covers the point. Return the Hastings correction too."""
    count, size = points.shape
    shaped = [component for component in mixture.components if not component.histograms]
    weights = mixture.weights[[not component.histograms for component in mixture.components]]
    covering = Mixture(tuple(shaped), weights)

    def log_shares(where: FloatArray) -> FloatArray:
        parts = covering.log_parts(np.ascontiguousarray(where.T))
        parts -= parts.max(axis=0)
        return parts - np.log(np.exp(np.maximum(parts, -700)).sum(axis=0))

    before = log_shares(points)
    choice = (
        (np.cumsum(np.exp(np.maximum(before, -700)), axis=0) < rng.random(count))
        .sum(axis=0)
        .clip(max=len(shaped) - 1)
    )
    steps = rng.standard_normal((count, size)) * (
        2.38 / np.sqrt(size) * np.exp(rng.uniform(-1.2, 0.8, (count, 1)))
    )
    for number, component in enumerate(shaped):
        steps[choice == number] @= component.factor
    proposals, columns = points + steps, np.arange(count)
    return proposals, log_shares(proposals)[choice, columns] - before[choice, columns]
